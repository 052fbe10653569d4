package model

import (
	"fmt"
	"slices"
)

// MasterTask is the task of a master that runs in the cluster.
const MasterTask Task = 1

// App is the state of a job whose master asks for containers. The job's first ask is the master's own,
// and the others have keys. Their containers become the job's next tasks, and never run again.
type App struct {
	// External says that the master runs outside the cluster, and so has no task.
	External bool
	// LastTask is the master's, or else that of the latest container.
	LastTask Task
	// Sequence is that of the master's latest call, and zero before its first. Answer is nil until that call has one.
	Sequence uint64
	Answer   *Answer
	// News is what the master has not confirmed, oldest first.
	News []Event
	// Outcome is set once the application is over, though its containers may have yet to stop.
	Outcome *Ending
}

// Answer is what a call was told: the first so many of the news. It is never changed in place.
type Answer struct {
	Told     int
	Headroom Resources
}

// EventKind says what has happened to a container.
type EventKind uint8

// The kinds of event.
const (
	EventGranted EventKind = iota
	EventCompleted
	EventPreempting
)

// Event is one piece of news for a master.
type Event struct {
	Kind      EventKind
	Locality  Locality
	Launched  bool
	Node      NodeID
	Container ContainerID
	Task      Task
	Ask       int
	Keeper    Incarnation
	Ending    Ending
}

// EventOf returns the news of a container.
func EventOf(kind EventKind, c *Container) Event {
	return Event{Kind: kind, Locality: c.Locality, Launched: c.Launched, Node: c.Node, Container: c.ID, Task: c.Task, Ask: c.Ask, Keeper: c.Keeper}
}

func (a *App) clone() *App {
	if a == nil {
		return nil
	}
	clone := *a
	clone.News = slices.Clone(a.News)
	return &clone
}

// Locality is how close a node is to where an ask would like to run.
type Locality uint8

// The localities, the closest last.
const (
	Anywhere Locality = iota
	InRack
	OnNode
)

func (l Locality) String() string { return [...]string{"any", "rack", "node"}[l] }

// TaskName is how users and masters name a task, and so a container of an application.
func TaskName(job JobID, task Task) string { return fmt.Sprintf("%d.%d", job, task) }

// Allocation is a master's call.
type Allocation struct {
	Sequence uint64
	// Received, if set, is the last sequence whose answer arrived. Otherwise that is the one before this.
	Received *uint64
	Asks     []AskChange
	Release  []Task
}

// AskChange is an ask as a master sends it. What is nil keeps its value.
type AskChange struct {
	Key                 string
	Count               *int64
	CPU                 *Milli
	Memory              *Bytes
	Resources           *map[string]Milli
	Priority            *int32
	Nodes, Racks, Avoid *[]string
	Strict              *bool
	Require             *string
}

// NewAsk is what a key that is new asks for, before its change.
func NewAsk(key string) Ask { return Ask{Key: key, Shape: Resources{CPU: Whole}, Pending: OneTask(1)} }

// Over returns ask with the change.
func (c *AskChange) Over(ask Ask) Ask {
	if old := ask; old.Inherited { // a new master must get what it would have got had it been the first
		if ask = NewAsk(old.Key); old.Granted > 0 {
			ask.Granted, ask.Pending, ask.Shape, ask.Shared = old.Granted, nil, old.Shape, old.Shared
		}
	}
	replace(&ask.Shape.CPU, c.CPU)
	replace(&ask.Shape.Memory, c.Memory)
	replace(&ask.Priority, c.Priority)
	replace(&ask.PreferNodes, c.Nodes)
	replace(&ask.PreferRacks, c.Racks)
	replace(&ask.Avoid, c.Avoid)
	replace(&ask.Strict, c.Strict)
	replace(&ask.Require, c.Require)
	if c.Resources != nil {
		ask.Shape.Named, ask.Shared = *c.Resources, nil
	}
	count := ask.Granted + ask.Pending.Count()
	replace(&count, c.Count)
	if ask.Pending = nil; count > ask.Granted {
		ask.Pending = TaskSet{{First: Task(ask.Granted + 1), Last: Task(count), Step: 1}}
	}
	return ask
}

func replace[T any](value, with *T) {
	if with != nil {
		*value = *with
	}
}
