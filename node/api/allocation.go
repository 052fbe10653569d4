package api

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/covey-sched/covey/sched/model"
)

// ParseContainerID reads the ID of a Grant.
func ParseContainerID(id string) (model.JobID, model.Task, error) {
	jobText, taskText, _ := strings.Cut(id, ".")
	job, jobErr := strconv.ParseUint(jobText, 10, 63)
	task, taskErr := strconv.ParseUint(taskText, 10, 31)
	if jobErr != nil || taskErr != nil {
		return 0, 0, model.Errorf(model.Invalid, "%.40q is not the id of a container, which is like 42.7", id)
	}
	return model.JobID(job), model.Task(task), nil
}

// Parse checks a call of the job's master against every limit that does not depend on the cluster.
func (a *Allocation) Parse(job model.JobID) (call model.Allocation, wait time.Duration, err error) {
	switch {
	case a.Sequence == 0:
		return call, 0, model.Errorf(model.Invalid, "a call needs a sequence, which starts at 1")
	case a.Received != nil && *a.Received >= a.Sequence:
		return call, 0, model.Errorf(model.Invalid, "received must be less than the sequence")
	case a.Wait != "":
		if wait, err = ParseWait(a.Wait); err != nil {
			return call, 0, model.In("wait", err)
		}
	}
	call = model.Allocation{Sequence: a.Sequence, Received: a.Received, Asks: make([]model.AskChange, len(a.Asks))}
	seen := make(map[string]bool, len(a.Asks))
	for i, ask := range a.Asks {
		if call.Asks[i], err = ask.parse(); err == nil && seen[ask.Key] {
			err = model.Errorf(model.Invalid, "its key is given twice")
		}
		if seen[ask.Key] = true; err != nil {
			return call, 0, model.In(fmt.Sprintf("the ask %.130q", ask.Key), err)
		}
	}
	for _, id := range a.Release {
		of, task, err := ParseContainerID(id)
		if err == nil && of != job {
			err = model.Errorf(model.Invalid, "%s is not a container of job %d", id, job)
		}
		if err != nil {
			return call, 0, model.In("release", err)
		}
		call.Release = append(call.Release, task)
	}
	return call, wait, nil
}

func (a *Ask) parse() (model.AskChange, error) {
	change := model.AskChange{Key: a.Key, Count: a.Count, Priority: a.Priority, Strict: a.Strict}
	shape, err := (&Submission{CPUs: a.CPUs, Memory: *cmp.Or(a.Memory, new("")), Resources: a.Resources}).shape()
	if a.CPUs != nil {
		change.CPU = &shape.CPU
	}
	if a.Memory != nil {
		change.Memory = &shape.Memory
	}
	if a.Resources != nil {
		change.Resources = &shape.Named
	}
	if a.Require != nil {
		change.Require = new(strings.TrimSpace(*a.Require))
		err = cmp.Or(err, checkString("require", *change.Require, model.MaxExpression))
	}
	switch {
	case a.Key == "":
		return change, model.Errorf(model.Invalid, "it needs a key")
	case a.Count != nil && (*a.Count < 0 || *a.Count > model.MaxTaskIndex):
		return change, model.Errorf(model.Invalid, "count must be from 0 to %d", model.MaxTaskIndex)
	}
	return change, cmp.Or(err, model.CheckText("the key", a.Key),
		setNames("nodes", a.Nodes, &change.Nodes), setNames("racks", a.Racks, &change.Racks), setNames("avoid", a.Avoid, &change.Avoid))
}

func setNames(field string, names []string, into **[]string) (err error) {
	if len(names) > model.MaxNamed {
		return model.Errorf(model.TooLarge, "%s may name at most %d", field, model.MaxNamed)
	}
	for _, name := range names {
		err = cmp.Or(err, model.CheckIdentifier("in "+field+",", name))
	}
	if names != nil {
		*into = new(slices.Compact(append([]string{}, slices.Sorted(slices.Values(names))...)))
	}
	return err
}

// Check applies the limits of a submission, and returns the variables as the keeper takes them.
func (l *Launch) Check() (environment []byte, err error) {
	s := Submission{Command: l.Command, Script: l.Script, Env: l.Env}
	if err := s.checkCommand(); err != nil {
		return nil, err
	}
	return s.environment()
}
