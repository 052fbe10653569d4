package service

import (
	"cmp"
	"fmt"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/leader"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Target is a job with spans of its tasks, or with nil for all.
type Target struct {
	Job   model.JobID
	Tasks model.TaskSet
}

// Change is a request to change jobs.
type Change struct {
	Targets []Target
	// Edit is for Edit alone.
	Edit api.Changes
}

// changer checks a change of one live job, and returns what makes it.
type changer func(leader.Turn, Caller, *model.Job, Target) (func(), error)

// Cancel ends jobs or tasks. What has ended already is left as it is.
func Cancel(c *Call, request Change) ([]api.Job, error) {
	return changeJobs(c, "cancel", request.Targets, func(t leader.Turn, _ Caller, job *model.Job, target Target) (func(), error) {
		t.Carry(64 * (len(target.Tasks) + int(job.Tasks.Running)))
		return func() { t.Cancel(job, target.Tasks) }, nil
	})
}

// Hold keeps the pending tasks of jobs from starting. Only an admin releases what an admin has held of another user's.
func Hold(c *Call, request Change) ([]api.Job, error) {
	return changeJobs(c, "hold", request.Targets, func(t leader.Turn, caller Caller, job *model.Job, target Target) (func(), error) {
		return func() {
			if !job.Locked {
				t.Hold(job, caller.User.Name+" asked for that", caller.User != job.Owner)
			}
		}, checkWhole(target, "held")
	})
}

// Release lets held jobs run.
func Release(c *Call, request Change) ([]api.Job, error) {
	return changeJobs(c, "release", request.Targets, func(t leader.Turn, caller Caller, job *model.Job, target Target) (func(), error) {
		if job.Locked && !caller.Admin {
			return nil, model.Errorf(model.Forbidden, "job %d was held by an admin, and only an admin may release it", job.ID)
		}
		return func() { t.Hold(job, "", false) }, checkWhole(target, "released")
	})
}

// Edit changes what the pending tasks of jobs ask for, and how they run.
func Edit(c *Call, request Change) ([]api.Job, error) {
	return changeJobs(c, "edit", request.Targets, func(t leader.Turn, _ Caller, job *model.Job, target Target) (func(), error) {
		edited, err := request.Edit.ApplyTo(job)
		if err == nil {
			err = cmp.Or(checkWhole(target, "edited"), t.CheckEdit(edited))
		}
		t.Carry(1024)
		return func() { t.Edit(edited) }, model.In(fmt.Sprint("job ", job.ID), err)
	})
}

func checkWhole(target Target, what string) error {
	if target.Tasks != nil {
		return model.Errorf(model.Invalid, "a job is %s whole, so name it without tasks; tasks that should not run can be cancelled", what)
	}
	return nil
}

// changeJobs changes all live targets or, if one is wrong, none. It returns them as they are afterwards.
func changeJobs(c *Call, kind string, targets []Target, prepare changer) ([]api.Job, error) {
	views := func(l *ledger.Ledger, caller Caller) ([]api.Job, error) {
		jobs := make([]api.Job, len(targets))
		for i, target := range targets {
			job, err := findJob(l, caller, target.Job)
			if err == nil {
				err = checkTasks(job, target.Tasks)
			}
			if err != nil {
				return nil, err
			}
			jobs[i] = viewJobBriefly(l, job)
		}
		return jobs, nil
	}
	jobs, err := read(c, views) // only the committed ledger knows finished jobs
	if err != nil {
		return nil, err
	}
	_, err = once(c, kind, func(t leader.Turn, caller Caller) (_ uint64, err error) {
		changes := make([]func(), len(targets))
		for i, target := range targets {
			if job := t.Ledger().Jobs.Get(target.Job); job != nil {
				if changes[i], err = prepare(t, caller, job, target); err != nil {
					return 0, err
				}
			}
		}
		for i, target := range targets {
			if t.Ledger().Jobs.Get(target.Job) != nil { // it may be named twice
				changes[i]()
			}
		}
		return 0, nil
	})
	if err != nil {
		return nil, err
	}
	err = c.Leader.Replica.View(func(l *ledger.Ledger) error {
		for i, target := range targets {
			if job := l.Job(target.Job); job != nil {
				jobs[i] = viewJobBriefly(l, job)
			}
		}
		return nil
	})
	return jobs, err
}
