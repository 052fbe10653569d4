package model

import (
	"fmt"
	"maps"
	"slices"
)

// Condition is how another job must end for a job to run.
type Condition uint8

// The conditions. AfterFail takes any end but success, and AfterEach and AfterEachAny are AfterOK and AfterAny task by task.
// AfterStart is met once any task has started, or the job has ended.
const (
	AfterOK Condition = iota
	AfterFail
	AfterAny
	AfterEach
	AfterEachAny
	AfterStart
	// Conditions counts them.
	Conditions
)

// IsByTask reports whether the condition joins two arrays task by task.
func (c Condition) IsByTask() bool { return c == AfterEach || c == AfterEachAny }

// String returns the flag's name.
func (c Condition) String() string {
	return [...]string{"after-ok", "after-fail", "after-any", "after-each", "after-each-any", "after-start"}[c]
}

// IsMetBy reports whether a job or task that ended in this state meets the condition.
func (c Condition) IsMetBy(state State) bool {
	if c == AfterOK || c == AfterEach || c == AfterFail {
		return (c == AfterFail) != (state == Succeeded)
	}
	return true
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
	// Tasks has, for each job that is followed task by task, those that have yet to end there.
	Tasks map[JobID]TaskSet
}

// Count returns the number of jobs that are awaited.
func (a *Awaited) Count() int { return len(a.Jobs) + len(a.Tasks) }

// Has reports whether a job is awaited.
func (a *Awaited) Has(id JobID) bool {
	_, whole := a.Jobs[id]
	return whole || a.Tasks[id] != nil
}

func (a Awaited) clone() Awaited {
	a.Jobs, a.Tasks = maps.Clone(a.Jobs), maps.Clone(a.Tasks)
	for id, tasks := range a.Tasks {
		a.Tasks[id] = slices.Clone(tasks)
	}
	return a
}
