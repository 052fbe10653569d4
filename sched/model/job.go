package model

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
	"time"
)

// JobID is a job's number.
type JobID uint64

// User is an account. A node runs a job only where both fields match.
type User struct {
	Name string
	UID  uint32
}

// Digest names a script or an environment, which the ledger stores once. Empty means none.
type Digest string

// DigestOf returns the name of content.
func DigestOf(content []byte) Digest {
	if len(content) == 0 {
		return ""
	}
	sum := sha256.Sum256(content)
	return Digest(sum[:])
}

// Spec says how a job's tasks run. Its slices are never changed in place.
type Spec struct {
	Name string
	// Command is the program and its arguments; with a Script, the script's name and arguments.
	Command []string
	Script  Digest
	// Environment names NAME=VALUE entries, each ended by a NUL.
	Environment Digest
	// Workdir is empty if each task gets a scratch folder.
	Workdir   string
	Output    string
	Error     string
	Umask     uint32
	TimeLimit time.Duration
	// Array is empty unless the job was submitted as one.
	Array        TaskSet
	Priority     int32
	NoRequeue    bool
	WaitForNodes bool
	// Queue is empty for the default one.
	Queue       string
	Preemptible bool
	// Restart runs a task again however it ends, so it never ends.
	Restart bool
	Stdin   Stdin
	// Require and Rank are expressions over a node.
	Require, Rank string
	// Gang is nil unless the job is parallel.
	Gang *Gang
	// Image is nil unless its tasks run in one.
	Image *Image
	// After names each job at most once.
	After []Dependency
	// Retries is how often a task that fails by itself is run again.
	Retries uint32
	Inputs  []Input
	// Lines, if set, is text of which task N gets line N.
	Lines Object
	// Begin, unless zero, is the earliest that a task may start.
	Begin Time
	// Manner is nil for the usual one. Tags mean nothing to covey.
	Manner *Manner
	Tags   map[string]string
}

// QueueName returns the job's queue.
func (s *Spec) QueueName() string { return cmp.Or(s.Queue, DefaultQueue) }

// BriefCommand returns the first kilobyte of the command's words.
func (s *Spec) BriefCommand() []string {
	size := 0
	for i, word := range s.Command {
		if size += len(word) + 1; size > 1024 {
			return append(slices.Clone(s.Command[:i]), "...")
		}
	}
	return s.Command
}

// Ask is a wish for one container of a shape for each pending task. No task is in two asks.
type Ask struct {
	Shape   Resources
	Pending TaskSet
	// Priority orders the asks of one job.
	Priority int32
	// Shared is what each container takes of the resources that are counted across the cluster.
	Shared map[string]Milli
	// PreferNodes are tried first, then their racks and PreferRacks.
	PreferNodes, PreferRacks []string

	// Require must hold of a node as well as the job's.
	Require string

	// Only the asks of a master have the rest. Their Pending counts on from Granted, and names no tasks.
	Key     string
	Granted int64
	// Inherited says that only an earlier attempt of the master has asked under the key.
	Inherited bool
	// Strict allows only the preferred nodes and racks.
	Strict bool
	Avoid  []string
}

// SameSize reports whether the containers of two asks book the same.
func (a *Ask) SameSize(other *Ask) bool {
	return a.Shape.CPU == other.Shape.CPU && a.Shape.Memory == other.Shape.Memory && maps.Equal(a.Shape.Named, other.Shape.Named) && maps.Equal(a.Shared, other.Shared)
}

// Weight is at least the size of the ask in a snapshot.
func (a *Ask) Weight() Bytes {
	size := 200 + len(a.Key) + len(a.Require) + 80*(len(a.Shape.Named)+len(a.Shared))
	for _, names := range [...][]string{a.PreferNodes, a.PreferRacks, a.Avoid} {
		for _, name := range names {
			size += len(name) + 2
		}
	}
	return Bytes(size)
}

// Resources returns the named resources of both kinds, in whole units.
func (a *Ask) Resources() map[string]float64 {
	all := map[string]Milli{}
	maps.Copy(all, a.Shape.Named)
	maps.Copy(all, a.Shared)
	return Floats(all)
}

// Tries is the past of a task that has been granted before.
type Tries struct {
	// Attempts counts the times it may have started.
	Attempts uint32
	// Losses counts those that were lost with their node.
	Losses uint32
	// Failures counts those that failed by themselves, the last of them on FailedOn.
	Failures uint32
	FailedOn NodeID
	// Afresh says that the last one failed by itself, so that the next is not to find its files.
	Afresh bool
}

// Counts sums a job's tasks up.
type Counts struct {
	Total, Running, Succeeded, Failed, Cancelled int64
	// Deferred is the part of the pending ones that may not start yet.
	Deferred int64
}

// Pending returns the number of tasks that wait for a container.
func (c Counts) Pending() int64 { return c.Total - c.Running - c.Succeeded - c.Failed - c.Cancelled }

// Ready returns the number of pending tasks that may start.
func (c Counts) Ready() int64 { return c.Pending() - c.Deferred }

// TaskEnding is how one task ended.
type TaskEnding struct {
	Task   Task
	Ending Ending
}

// Job is one submission, however many tasks it has.
type Job struct {
	// The fields that each grant and exit reads come first, to share cache lines.
	ID    JobID
	Asks  []Ask
	Tasks Counts
	// AtOnce, unless zero, bounds the tasks running at one time.
	AtOnce int64
	// App is nil unless the job has a master.
	App *App
	// Granted is the ledger's index of the job's containers, among which some may have ended.
	Granted []ContainerID `msgpack:"-"`
	// Tries has an entry for each pending task that was requeued.
	Tries map[Task]Tries
	// PassedOver says why nodes turned out to be unable to run this job.
	PassedOver                map[NodeID]string
	Submitted, Started, Ended Time
	// Held says why no further task may start.
	Held string
	// Obstacle says why no member could run the pending tasks, even if all were up and empty.
	Obstacle string

	Owner User
	Spec  Spec
	// Pulled is nil unless it came from a source.
	Pulled *Pulled
	// Locked says that only an admin may release the job.
	Locked    bool
	Cancelled bool
	// Failure is that of the lowest failed task.
	Failure *TaskEnding
	// Tasks that end while pending have no result: Dropped ones were cancelled, Stranded ones had no node, and Skipped ones a dependency that was not met.
	Dropped, Stranded, Skipped TaskSet
	// FailedTasks and CancelledTasks have all that ended so, unless they are too scattered to list. The counts tell.
	FailedTasks, CancelledTasks TaskSet
	// Deferred tasks are pending but in no ask. They wait for what is Awaited, or until their time in Backoff.
	Deferred TaskSet
	Awaited  Awaited
	Backoff  map[Task]Time
	// Parked says why the latest task was held that has asked for that.
	Parked *TaskEnding
	// Retried tasks count their attempts on from PastAttempts, which was MostAttempts, the most of any failed task, when they were put back.
	Retried                    TaskSet
	PastAttempts, MostAttempts uint32
	// Requeues counts the attempts that were given up to run again, Preemptions the evicted ones among them, and Backoffs the failed ones.
	Requeues, Preemptions, Backoffs int64
	// Hosts has every node that was granted a task, with the known length of the job's log there.
	Hosts map[NodeID]int64
	// LostOn has the nodes that lost an attempt, whose output has no known length: true if one was a task's last.
	LostOn map[NodeID]bool
	// FilesOn has the nodes on which tasks left files in their scratch folders.
	FilesOn map[NodeID]bool
	// Reran has the nodes of the latest attempt of each task in scratch that has had several, up to MaxScattered tasks. Its slices are never changed in place.
	Reran map[Task][]NodeID
	// Gangs has the tasks that run as one, and Layout the nodes of the latest, the master's first.
	Gangs  map[Task]GangRun
	Layout []Share
	// Usage sums the CPU time, and takes the largest peak, of the attempts that ended.
	Usage Usage
}

// Clone returns a copy that shares only what never changes.
func (j *Job) Clone() *Job {
	// Most jobs have one ask of one range, and a grant reads all three, so they are kept together.
	block := &struct {
		pending [1]Range
		asks    [1]Ask
		job     Job
	}{job: *j}
	clone := &block.job
	clone.Granted, clone.Asks, clone.App = nil, append(block.asks[:0], j.Asks...), j.App.clone()
	storage := block.pending[:0]
	for i, ask := range j.Asks {
		storage = append(storage, ask.Pending...)
		clone.Asks[i].Pending, storage = storage, nil
	}
	for _, set := range [...]*TaskSet{&clone.Dropped, &clone.Stranded, &clone.Skipped, &clone.FailedTasks, &clone.CancelledTasks, &clone.Deferred, &clone.Retried} {
		*set = slices.Clone(*set)
	}
	clone.Awaited, clone.Backoff, clone.FilesOn = j.Awaited.clone(), maps.Clone(j.Backoff), maps.Clone(j.FilesOn)
	clone.Reran = maps.Clone(j.Reran)
	clone.Tries, clone.PassedOver = maps.Clone(j.Tries), maps.Clone(j.PassedOver)
	clone.Hosts, clone.LostOn = maps.Clone(j.Hosts), maps.Clone(j.LostOn)
	clone.Gangs, clone.Layout = maps.Clone(j.Gangs), slices.Clone(j.Layout)
	return clone
}

// TriesOf returns the past of a pending task.
func (j *Job) TriesOf(task Task) Tries {
	tries, requeued := j.Tries[task]
	if !requeued && j.Retried != nil && j.Retried.Has(task) {
		tries.Attempts, tries.Afresh = j.PastAttempts, true
	}
	return tries
}

// Waiting returns the job's own tasks from first to last that are pending, in no order.
func (j *Job) Waiting(first, last Task) TaskSet {
	waiting := j.Deferred.Within(first, last)
	for _, ask := range j.OwnAsks() {
		waiting = append(waiting, ask.Pending.Within(first, last)...)
	}
	return waiting
}

// IsGang looks at the asks first, which spares the scheduler a fetch from memory for most jobs.
func (j *Job) IsGang() bool { return len(j.Asks) > 1 && j.Spec.Gang != nil }

// EachAsk returns the ask whose size the job's flags give: that of a task, or of a slot.
func (j *Job) EachAsk() *Ask {
	if j.Spec.Gang != nil {
		return &j.Asks[SlotAsk]
	}
	return &j.Asks[0]
}

// AllTasks returns the tasks that the job was submitted with, and those that its master has been granted.
func (j *Job) AllTasks() TaskSet {
	switch {
	case j.App != nil && j.App.LastTask == 0:
		return nil
	case j.App != nil:
		return TaskSet{{First: 1, Last: j.App.LastTask, Step: 1}}
	case j.Spec.Array == nil:
		return OneTask(1)
	}
	return j.Spec.Array
}

// OwnAsks returns the asks that the job was submitted with, whose Pending names tasks.
func (j *Job) OwnAsks() []Ask {
	if j.App != nil {
		return j.Asks[:1]
	}
	return j.Asks
}

// IsOver reports whether nothing is left to run or wait for.
func (j *Job) IsOver() bool {
	return j.Tasks.Running == 0 && j.Tasks.Pending() == 0 && (j.App == nil || j.App.Outcome != nil)
}

// State is the state of a job or a task, as users see it.
type State string

// The states of jobs and tasks.
const (
	Held      State = "held"
	Pending   State = "pending"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Ended reports whether s is final.
func (s State) Ended() bool { return s == Succeeded || s == Failed || s == Cancelled }

// State sums the job up.
func (j *Job) State() State {
	switch {
	case j.Ended == 0 && j.Tasks.Running > 0:
		return Running
	case j.Ended == 0 && j.Held != "":
		return Held
	case j.Ended == 0 && j.App != nil && j.App.External:
		return Running
	case j.Ended == 0:
		return Pending
	case j.App != nil && !j.Cancelled:
		return j.App.Outcome.State()
	case j.Tasks.Failed > 0 && !j.Cancelled:
		return Failed
	case j.Tasks.Cancelled > 0 || j.Cancelled:
		return Cancelled
	}
	return Succeeded
}
