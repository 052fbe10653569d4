package api

import (
	"time"

	"github.com/covey-sched/covey/sched/model"
)

// Job is a job as its owner sees it. Sizes are in bytes and spans of time in seconds.
type Job struct {
	ID     model.JobID `json:"id"`
	Name   string      `json:"name"`
	User   string      `json:"user"`
	Queue  string      `json:"queue"`
	State  model.State `json:"state"`
	Reason string      `json:"reason"`
	// ExitCode is null until the job has ended, and zero only if it succeeded.
	ExitCode *int       `json:"exit_code" jsonschema:"nullable"`
	Tasks    TaskCounts `json:"tasks"`

	Command   []string           `json:"command"`
	Array     string             `json:"array,omitempty"`
	Workdir   string             `json:"workdir,omitempty"`
	Output    string             `json:"output,omitempty"`
	Error     string             `json:"error,omitempty"`
	CPUs      float64            `json:"cpus"`
	Memory    model.Bytes        `json:"memory"`
	Resources map[string]float64 `json:"resources,omitempty"`
	TimeLimit float64            `json:"time_limit,omitempty"`
	Priority  int32              `json:"priority"`
	NoRequeue bool               `json:"no_requeue,omitempty"`

	// Order is left out of lists, and so are Inputs.
	Order
	// RetriesUsed counts the attempts of all tasks that failed and were given another.
	Retries     uint32            `json:"retries,omitempty"`
	RetriesUsed int64             `json:"retries_used,omitempty"`
	EachLine    bool              `json:"each_line,omitempty"`
	Inputs      []string          `json:"inputs,omitempty"`
	Begin       time.Time         `json:"begin,omitzero"`
	Tags        map[string]string `json:"tags,omitempty"`
	// Files is set if tasks have left some in their scratch folders.
	Files *Files `json:"files,omitempty"`
	// Source is the one from which the job was pulled, and SourceID its id there.
	Source   string `json:"source,omitempty"`
	SourceID string `json:"source_id,omitempty"`
	ImageView

	// App is set if the job has a master, whose containers are its further tasks.
	App *App `json:"app,omitempty"`

	// Parallel is set if its tasks have slots, and Layout is where the latest was given those, the master's node first.
	Parallel *Parallel `json:"parallel,omitempty"`
	Layout   []Share   `json:"layout,omitempty"`

	Preemptible bool     `json:"preemptible,omitempty"`
	Restart     string   `json:"restart,omitempty"`
	Require     string   `json:"require,omitempty"`
	Rank        string   `json:"rank,omitempty"`
	PreferNodes []string `json:"prefer_nodes,omitempty"`
	PreferRacks []string `json:"prefer_racks,omitempty"`

	Submitted time.Time `json:"submitted"`
	Started   time.Time `json:"started,omitzero"`
	Ended     time.Time `json:"ended,omitzero"`
	// Nodes are those that were given a task, and PassedOver says which could not run it and why.
	Nodes       []string    `json:"nodes"`
	PassedOver  string      `json:"passed_over,omitempty"`
	Requeues    int64       `json:"requeues"`
	Preemptions int64       `json:"preemptions,omitempty"`
	CPUTime     float64     `json:"cpu_time"`
	PeakMemory  model.Bytes `json:"peak_memory"`
}

// TaskCounts says how many of a job's tasks are in each state.
type TaskCounts struct {
	Total     int64 `json:"total"`
	Pending   int64 `json:"pending"`
	Running   int64 `json:"running"`
	Succeeded int64 `json:"succeeded"`
	Failed    int64 `json:"failed"`
	Cancelled int64 `json:"cancelled"`
}

// Ended returns the number of tasks that are over.
func (c TaskCounts) Ended() int64 { return c.Succeeded + c.Failed + c.Cancelled }

// Task is one task of a job, as of its latest attempt.
type Task struct {
	Job    model.JobID `json:"job"`
	Task   model.Task  `json:"task"`
	State  model.State `json:"state"`
	Reason string      `json:"reason"`
	// ExitCode is null until the task has ended, and once it is forgotten.
	ExitCode *int      `json:"exit_code" jsonschema:"nullable"`
	Attempts uint32    `json:"attempts"`
	Node     string    `json:"node,omitempty"`
	Started  time.Time `json:"started,omitzero"`
	Ended    time.Time `json:"ended,omitzero"`
	// CPUTime is in seconds, and PeakMemory in bytes.
	CPUTime    float64     `json:"cpu_time"`
	PeakMemory model.Bytes `json:"peak_memory"`
	// Scratch is the folder on Node in which the task left files.
	Scratch string `json:"scratch,omitempty"`
}

// Forgotten is the state of a task that has ended, and whose result has passed the retention.
const Forgotten model.State = "forgotten"

// MaxPage is the most jobs or tasks in one answer.
const MaxPage = 5000

// JobQuery selects jobs, newest first.
type JobQuery struct {
	// State is a job's state, or Active or Ended.
	State      string
	User, Name string
	// Before, unless zero, skips the jobs from this id up.
	Before model.JobID
	Limit  int
}

// The groups of states in a JobQuery.
const (
	Active = "active"
	Ended  = "ended"
)

// Target is a job, or those of its tasks that a list such as "3,7-9" names.
type Target struct {
	Job   model.JobID `json:"job"`
	Tasks string      `json:"tasks,omitempty"`
}

// Targets is the body of a request to cancel, hold or release.
type Targets struct {
	Targets []Target `json:"targets"`
}

// LogFrame is one line of a stream of output. Size bytes of output follow the line.
type LogFrame struct {
	Task    model.Task `json:"task,omitempty"`
	Attempt uint32     `json:"attempt,omitempty"`
	// Stream is "stdout", "stderr", or "end" after an attempt's last output.
	Stream string `json:"stream,omitempty"`
	Size   int    `json:"size,omitempty"`
	// To resume a followed stream, send each Node's latest Next.
	Node model.NodeID `json:"node,omitempty"`
	Next int64        `json:"next,omitempty"`

	// Job is the job's state, sent first and as it changes.
	Job *Job `json:"job,omitempty"`
	// Missing says that some output cannot be had, and why.
	Missing string `json:"missing,omitempty"`
	// The stream is whole only if its last frame is Done.
	Done  bool         `json:"done,omitempty"`
	Error *model.Error `json:"error,omitempty"`
}

// The streams of a LogFrame.
const (
	Stdout      = "stdout"
	Stderr      = "stderr"
	EndOfOutput = "end"
)
