package model

import (
	"fmt"
	"time"
)

// ContainerID is a container's number. Numbers are never used twice, even across generations.
type ContainerID uint64

// Container is one attempt of a task, holding its ask's shape on a node.
type Container struct {
	ID   ContainerID
	Job  JobID
	Ask  int
	Task Task
	// Tries includes this attempt.
	Tries Tries
	Node  NodeID
	// Keeper is the only incarnation that may start it.
	Keeper   Incarnation
	Devices  Devices
	Granted  Time
	Stopping bool
	// Evicted says that it is stopping to make room, and that its task is to run again.
	Evicted bool
	// Guest says that it was let into room that is kept for others, because it can be evicted.
	Guest bool
	// Rider says that it is a further slot of a gang on the node of the container before it. The node knows them as one.
	Rider bool
	// Launched says that its process has started, if it is one that a master asked for or a gang's on a further node.
	Launched bool
	// The rest is for a container that a master asked for. Released is why it is Stopping.
	Released bool
	Locality Locality
}

// Cause is why a container ended.
type Cause uint8

// The causes. The zero value is not success, so that a missing one is never taken for it.
const (
	CauseUnknown Cause = iota
	CauseExit
	CauseSignal
	CauseOutOfMemory
	CauseTimeLimit
	CauseNotFound
	CauseCannotStart
	CauseCancelled
	CauseLogLimit
	CauseProcessLimit
	// CauseNodeLost: nobody knows how far it came.
	CauseNodeLost
	// CauseNodeDown: it was stopped together with its node.
	CauseNodeDown
	// CausePassedOver: it never started, since the node lacks the job's folder or account.
	CausePassedOver
	// CauseNotStarted: it never started, through no fault of the job.
	CauseNotStarted
	CausePreempted
	// CauseReleased: its master gave it back. CauseExpired: its master did not launch it in time.
	CauseReleased
	CauseExpired
	// CauseSilent ends an application whose master is outside the cluster.
	CauseSilent
	// CauseUnmet: it never started, since a job that it was to follow ended otherwise.
	CauseUnmet
	// CauseInputLost: it could not get the whole of its standard input, or its terminal hung up.
	CauseInputLost
)

var causeNames = [...]string{
	"unknown", "exit code", "signal", "out of memory", "time limit", "command not found", "cannot start", "cancelled",
	"log limit", "process limit", "node lost", "node stopped", "no suitable node", "not started", "preempted",
	"released", "expired", "its master was silent", "dependency not met", "input lost",
}

func (c Cause) String() string {
	if int(c) >= len(causeNames) {
		c = CauseUnknown
	}
	return causeNames[c]
}

// Ending is how a container or a task ended.
type Ending struct {
	Cause Cause
	// Code is the process's exit code, or 128 plus the signal that ended it.
	Code   int
	Detail string
}

// State returns the final state of a task that ended this way.
func (e Ending) State() State {
	switch {
	case e.Cause == CauseExit && e.Code == 0:
		return Succeeded
	case e.Cause == CauseCancelled, e.Cause == CauseReleased:
		return Cancelled
	}
	return Failed
}

// String is the reason that users are given, which is empty for a success.
func (e Ending) String() string {
	switch {
	case e.State() == Succeeded:
		return ""
	case e.Cause == CauseExit && e.Detail != "":
		return fmt.Sprint(e.Cause, " ", e.Code, ": ", e.Detail)
	case e.Cause == CauseExit:
		return fmt.Sprint(e.Cause, " ", e.Code)
	case e.Detail == "":
		return e.Cause.String()
	case e.Cause == CauseSignal, e.Cause == CauseTimeLimit, e.Cause == CauseNodeLost, e.Cause == CauseNodeDown,
		e.Cause == CausePreempted, e.Cause == CauseNotStarted, e.Cause == CauseSilent:
		return fmt.Sprint(e.Cause, " ", e.Detail)
	}
	return fmt.Sprint(e.Cause, ": ", e.Detail)
}

// ExitCode is Code, except that only success gives zero.
func (e Ending) ExitCode() int {
	if e.Code == 0 && e.State() != Succeeded {
		return 1
	}
	return e.Code
}

// Usage is what a container consumed.
type Usage struct {
	CPUTime    time.Duration
	PeakMemory Bytes
}

// Add sums the CPU time, and takes the larger peak.
func (u *Usage) Add(other Usage) {
	u.CPUTime, u.PeakMemory = u.CPUTime+other.CPUTime, max(u.PeakMemory, other.PeakMemory)
}

// Exit is the report of a container's end.
type Exit struct {
	Container ContainerID
	Ending    Ending
	Usage     Usage
	// LogEnd is a length of the job's log on the node that covers all of this container's output.
	LogEnd int64
	// Scratch is the folder on the node in which the task left files.
	Scratch string
}
