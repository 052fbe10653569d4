package api

import "github.com/covey-sched/covey/sched/model"

// MaxActivity is the most jobs in one answer about activity.
const MaxActivity = 50_000

// Activity is an unfinished job in brief, with where each of its tasks stands. Times are in Unix seconds.
type Activity struct {
	ID        model.JobID `json:"id"`
	Name      string      `json:"name"`
	User      string      `json:"user"`
	Queue     string      `json:"queue"`
	Submitted int64       `json:"submitted"`
	// Array is set if it is one, and Slots is the least that a task of a parallel job takes.
	Array bool  `json:"array,omitempty"`
	Slots int64 `json:"slots,omitempty"`
	// Held is set if the job is, and Early while it waits for the time at which it may begin.
	Held  bool `json:"held,omitempty"`
	Early bool `json:"early,omitempty"`
	// Its pending tasks, in lists such as 1-9:2,12: Ready ones want room, Dependent ones wait for other jobs, and Parked ones have asked to be held.
	Ready     string        `json:"ready,omitempty"`
	Dependent string        `json:"dependent,omitempty"`
	Parked    string        `json:"parked,omitempty"`
	Running   []RunningTask `json:"running,omitempty"`
}

// RunningTask is a task with its nodes, the first one first.
type RunningTask struct {
	Task     model.Task `json:"task"`
	Started  int64      `json:"started"`
	Stopping bool       `json:"stopping,omitempty"`
	Layout   []Share    `json:"layout"`
}

// ActivityQuery selects unfinished jobs, oldest first.
type ActivityQuery struct {
	User string
	// After skips the jobs up to this id, and Job, unless zero, all but that one.
	After, Job model.JobID
}
