package api

import (
	"encoding/json"
	"maps"

	"github.com/covey-sched/covey/sched/model"
)

// Changes are the fields of a Submission that can be edited. What is left out keeps its value,
// an empty value brings the default back, and a resource with an amount of zero is dropped.
type Changes struct {
	Name        *string            `json:"name,omitempty"`
	Queue       *string            `json:"queue,omitempty"`
	Priority    *int32             `json:"priority,omitempty"`
	CPUs        *float64           `json:"cpus,omitempty"`
	Memory      *string            `json:"memory,omitempty"`
	Resources   map[string]float64 `json:"resources,omitempty"`
	Time        *string            `json:"time,omitempty"`
	Workdir     *string            `json:"workdir,omitempty"`
	Output      *string            `json:"output,omitempty"`
	Error       *string            `json:"error,omitempty"`
	Require     *string            `json:"require,omitempty"`
	Rank        *string            `json:"rank,omitempty"`
	PreferNodes *[]string          `json:"prefer_nodes,omitempty"`
	PreferRacks *[]string          `json:"prefer_racks,omitempty"`

	// These three are for a job that is parallel.
	Slots         *string `json:"slots,omitempty"`
	MasterMemory  *string `json:"master_memory,omitempty"`
	MasterRequire *string `json:"master_require,omitempty"`

	// Tags are set one by one.
	Tags         map[string]string `json:"tags,omitempty"`
	Retries      *int32            `json:"retries,omitempty"`
	Preemptible  *bool             `json:"preemptible,omitempty"`
	NoRequeue    *bool             `json:"no_requeue,omitempty"`
	WaitForNodes *bool             `json:"wait_for_nodes,omitempty"`
}

// Edit is the body of a request to change unfinished jobs.
type Edit struct {
	Targets []Target `json:"targets"`
	Changes Changes  `json:"changes"`
}

// ApplyTo returns a changed clone of a job, checked as a submission is.
func (c *Changes) ApplyTo(job *model.Job) (*model.Job, error) {
	submission := submissionOf(job)
	overlay, err := json.Marshal(c)
	if err != nil {
		return nil, model.Errorf(model.Invalid, "%v", err)
	}
	if err := json.Unmarshal(overlay, &submission); err != nil {
		return nil, err
	}
	maps.DeleteFunc(submission.Resources, func(_ string, amount float64) bool { return amount == 0 })
	draft, err := submission.Draft()
	if err != nil {
		return nil, err
	}
	if (job.Spec.Gang == nil) != (draft.Job.Spec.Gang == nil) {
		return nil, model.Errorf(model.Invalid, "whether a job has slots is fixed at its submission")
	}
	edited := job.Clone()
	edited.Spec, draft.Job.Asks[0].Pending = draft.Job.Spec, edited.Asks[0].Pending
	edited.Spec.Script, edited.Spec.Environment, edited.Spec.Array = job.Spec.Script, job.Spec.Environment, job.Spec.Array
	edited.Spec.After, edited.Spec.Lines, edited.Spec.Manner, edited.Spec.Image = job.Spec.After, job.Spec.Lines, job.Spec.Manner, job.Spec.Image
	if copy(edited.Asks, draft.Job.Asks); job.Spec.Gang != nil {
		gang := *job.Spec.Gang // which has the terms of its environment
		gang.Min, gang.Max, edited.Spec.Gang = edited.Spec.Gang.Min, edited.Spec.Gang.Max, &gang
	}
	return edited, nil
}

func submissionOf(job *model.Job) Submission {
	spec, ask := &job.Spec, job.EachAsk()
	s := Submission{
		Name: spec.Name, Command: spec.Command, Workdir: spec.Workdir, Output: spec.Output, Error: spec.Error, Umask: new(spec.Umask),
		CPUs: new(ask.Shape.CPU.Float()), Resources: ask.Resources(), Queue: spec.Queue, Priority: spec.Priority,
		NoRequeue: spec.NoRequeue, WaitForNodes: spec.WaitForNodes, Preemptible: spec.Preemptible, Restart: RestartOf(spec),
		Require: spec.Require, Rank: spec.Rank, App: job.App != nil, External: job.App != nil && job.App.External,
		Begin: spec.Begin.Std(), Tags: maps.Clone(spec.Tags),
		Parallel: ParallelOf(job), Retries: int32(spec.Retries), Stdin: StdinName(spec.Stdin), Image: ImageOf(spec.Image).Image,
		// JSON decodes into a slice's own storage.
		PreferNodes: append([]string(nil), ask.PreferNodes...), PreferRacks: append([]string(nil), ask.PreferRacks...),
	}
	for _, input := range spec.Inputs {
		s.Inputs = append(s.Inputs, Input{Name: input.Name, Archive: input.Archive})
	}
	if ask.Shape.Memory > 0 {
		s.Memory = ask.Shape.Memory.Exact()
	}
	if spec.TimeLimit > 0 {
		s.Time = model.FormatDuration(spec.TimeLimit)
	}
	return s
}
