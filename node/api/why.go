package api

import (
	"time"

	"github.com/covey-sched/covey/sched/model"
)

// Why says why a job's pending tasks wait.
type Why struct {
	Job    model.JobID `json:"job"`
	State  model.State `json:"state"`
	Reason string      `json:"reason"`
	// Ahead has the first few queues and users that are served before it, and MoreAhead counts the others.
	Ahead     []Ahead `json:"ahead"`
	MoreAhead int     `json:"more_ahead,omitempty"`
	// RuledOut counts each node under the first condition that rules it out.
	RuledOut []RuledOut `json:"ruled_out"`
	// Reserved names the nodes on which room is held for it, and Overdue says that it goes ahead of fair share.
	Reserved []string `json:"reserved,omitempty"`
	Overdue  bool     `json:"overdue,omitempty"`
	// ExpectedStart is an estimate from time limits and past run times.
	ExpectedStart time.Time `json:"expected_start,omitzero"`
	// Unforeseeable says that tasks in the way have neither to go by.
	Unforeseeable bool `json:"unforeseeable,omitempty"`
}

// Ahead is a queue, or a user in it, with tasks that wait. Job is the first of them if they have the same owner.
type Ahead struct {
	Queue string      `json:"queue"`
	User  string      `json:"user,omitempty"`
	Tasks int64       `json:"tasks"`
	Job   model.JobID `json:"job,omitempty"`
}

// RuledOut is the nodes that do not take a task for one reason.
type RuledOut struct {
	Reason string `json:"reason"`
	Count  int    `json:"count"`
	// Examples names the first few.
	Examples string `json:"examples"`
}
