package model

import (
	"bytes"
	"math"
	"strings"
	"time"
)

// Manner is how a job's tasks are started, stopped and judged, where that differs from the usual. It is never changed in place.
type Manner struct {
	// Interpreter replaces the script's #! line.
	Interpreter []string
	// Variables are templates, filled in for each task.
	Variables map[string]string
	HostFiles []HostFile
	// StdinFile is a pattern, as Spec.Output is.
	StdinFile string
	// Overwrite has a first attempt empty its output files.
	Overwrite bool
	// StopSignal names the one that replaces SIGTERM.
	StopSignal string
	Warning    *Warning
	// CPUTime, unless zero, bounds what a task uses on each of its nodes.
	CPUTime time.Duration
	// SoftMemory has the memory booked, but not enforced.
	SoftMemory bool
	// RequeueCode and HoldCode, unless zero, are exit codes with which a task asks to run again: soon, or once it is released.
	RequeueCode, HoldCode int
}

// HostFile is a list of a task's nodes, whose path it gets in a variable.
type HostFile struct {
	Variable string
	// Line is a template for each node, or with PerSlot for each slot.
	Line    string
	PerSlot bool
}

// Warning is a signal that a task gets once it has run for a time: all of its processes, or only the first.
type Warning struct {
	After     time.Duration
	Signal    string
	FirstOnly bool
}

var usualManner Manner

// How returns the job's manner, which may be the usual one.
func (s *Spec) How() *Manner {
	if s.Manner == nil {
		return &usualManner
	}
	return s.Manner
}

// UntilReleased is the back-off of a task that has asked to be held.
const UntilReleased Time = math.MaxInt64

// InterpreterOf reads the #! line as Linux does: a program, and the rest as one argument.
func InterpreterOf(script []byte) []string {
	first, _, _ := bytes.Cut(script, []byte("\n"))
	line, ok := strings.CutPrefix(string(first), "#!")
	if line = strings.Trim(line, " \t"); !ok || line == "" {
		return []string{"/bin/sh"}
	}
	if at := strings.IndexAny(line, " \t"); at >= 0 {
		return []string{line[:at], strings.TrimLeft(line[at:], " \t")}
	}
	return []string{line}
}
