package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Condition is how another job must end for a job to run.
type Condition uint8

// The conditions. AfterFail takes any end but success, and AfterEach is AfterOK task by task.
const (
	AfterOK Condition = iota
	AfterFail
	AfterAny
	AfterEach
)

// String returns the flag's name.
func (c Condition) String() string {
	return [...]string{"after-ok", "after-fail", "after-any", "after-each"}[c]
}

// IsMetBy reports whether a job that ended in this state meets the condition.
func (c Condition) IsMetBy(state State) bool {
	return c == AfterAny || (c == AfterFail) != (state == Succeeded)
}

// Dependency is a condition on an earlier job, so there can be no cycle.
type Dependency struct {
	Job JobID
	On  Condition
}

func (d Dependency) String() string { return fmt.Sprintf("--%s %d", d.On, d.Job) }

// Awaited is the dependencies of a job that are yet to be met.
type Awaited struct {
	Jobs map[JobID]Condition
	// Tasks has, for each job that is followed task by task, those that have yet to succeed there.
	Tasks map[JobID]TaskSet
}

// Count returns the number of jobs that are awaited.
func (a *Awaited) Count() int { return len(a.Jobs) + len(a.Tasks) }

// Any returns the condition on the earliest of them.
func (a *Awaited) Any() (first Dependency) {
	for id, on := range a.Jobs {
		if id <= cmp.Or(first.Job, id) {
			first = Dependency{id, on}
		}
	}
	for id := range a.Tasks {
		if id <= cmp.Or(first.Job, id) {
			first = Dependency{id, AfterEach}
		}
	}
	return first
}

func (a Awaited) clone() Awaited {
	a.Jobs, a.Tasks = maps.Clone(a.Jobs), maps.Clone(a.Tasks)
	for id, tasks := range a.Tasks {
		a.Tasks[id] = slices.Clone(tasks)
	}
	return a
}
