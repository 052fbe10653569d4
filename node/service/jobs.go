package service

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/leader"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Submit queues a job.
func Submit(c *Call, draft api.Draft) (api.Submitted, error) {
	id, err := once(c, "submit", func(t leader.Turn, caller Caller) (uint64, error) {
		id, err := submitAs(t, caller, draft)
		return uint64(id), err
	})
	return api.Submitted{ID: model.JobID(id)}, err
}

func submitAs(t leader.Turn, caller Caller, draft api.Draft) (model.JobID, error) {
	if err := cmp.Or(caller.maySubmit(), checkObjects(t.Ledger(), caller, &draft)); err != nil {
		return 0, err
	}
	job := draft.Job.Clone() // the draft is used again if the leader changes
	job.Owner = caller.User
	size := len(draft.Script) + len(draft.Environment)
	for _, word := range job.Spec.Command {
		size += len(word)
	}
	t.Carry(size + 32*(len(job.Spec.Array)+len(job.Spec.After)) + 256*len(job.Spec.Inputs))
	return t.Submit(job, draft.Script, draft.Environment)
}

func (c Caller) maySubmit() error {
	if c.Bystander {
		return model.Errorf(model.Forbidden, "this is a personal cluster: only its owner and holders of tokens may submit")
	}
	return nil
}

// Retry runs a job's failed tasks again, and returns the job as it then stands.
func Retry(c *Call, id model.JobID) (api.Job, error) {
	if _, err := Job(c, JobRequest{ID: id}); err != nil { // only the committed ledger knows whose a finished job is
		return api.Job{}, err
	}
	_, err := once(c, "retry", func(t leader.Turn, caller Caller) (uint64, error) {
		if err := caller.maySubmit(); err != nil {
			return 0, err
		}
		t.Carry(int(model.MaxScript))
		return 0, t.Retry(id, func(job *model.Job) (again ledger.Revivable, err error) {
			err = c.Leader.Replica.View(func(l *ledger.Ledger) (err error) {
				again, err = l.Revivable(job, c.Leader.Now())
				return err
			})
			return again, err
		})
	})
	if err != nil {
		return api.Job{}, model.In(fmt.Sprint("job ", id), err)
	}
	return Job(c, JobRequest{ID: id})
}

func findJob(l *ledger.Ledger, caller Caller, id model.JobID) (*model.Job, error) {
	job := l.Job(id)
	switch {
	case job != nil && caller.owns(job.Owner):
		return job, nil
	case job != nil:
		return nil, model.Errorf(model.Forbidden, "job %d belongs to another user", id)
	case id > 0 && id <= l.LastJob:
		return nil, model.Errorf(model.NotFound, "job %d is no longer in the history; `covey config` shows the retention", id)
	}
	return nil, model.Errorf(model.NotFound, "there is no job %d; `covey jobs` lists them", id)
}

// JobRequest asks for a job, once it has ended or Wait has passed.
type JobRequest struct {
	ID   model.JobID
	Wait time.Duration
}

// Job describes a job.
func Job(c *Call, request JobRequest) (api.Job, error) {
	ended := func(_ *ledger.Ledger, job *model.Job) bool { return job.Ended != 0 }
	return watchJob(c, request.ID, request.Wait, ended, func(l *ledger.Ledger, job *model.Job) (api.Job, error) {
		return viewJob(l, job), nil
	})
}

// watchJob answers once news holds of the job, or after wait. News needs no commit
// to prove it fresh, since it is of a kind that stays true; all else does.
func watchJob[Out any](c *Call, id model.JobID, wait time.Duration, news func(*ledger.Ledger, *model.Job) bool,
	answer func(*ledger.Ledger, *model.Job) (Out, error),
) (out Out, err error) {
	answered := false
	err = c.Leader.Await(c, id, wait, func(l *ledger.Ledger) bool {
		job, err := as(c, l, func(l *ledger.Ledger, caller Caller) (*model.Job, error) { return findJob(l, caller, id) })
		if err == nil && !news(l, job) {
			return false
		}
		if err == nil && c.Origin.Token == "" { // a token may have been revoked
			out, err = answer(l, job)
			answered = err == nil
		}
		return true
	})
	if err != nil || answered {
		return out, err
	}
	return read(c, func(l *ledger.Ledger, caller Caller) (Out, error) {
		job, err := findJob(l, caller, id)
		if err != nil {
			return out, err
		}
		return answer(l, job)
	})
}

// Jobs lists the caller's jobs, or for an admin everybody's, newest first.
func Jobs(c *Call, query api.JobQuery) ([]api.Job, error) {
	return read(c, func(l *ledger.Ledger, caller Caller) ([]api.Job, error) {
		var matches []model.JobID
		consider := func(id model.JobID, owner model.User, name string, state model.State) {
			if caller.owns(owner) && (query.Before == 0 || id < query.Before) &&
				(query.User == "" || query.User == owner.Name) && (query.Name == "" || query.Name == name) &&
				(query.State == "" || query.State == string(state) || query.State == api.Ended && state.Ended() || query.State == api.Active && !state.Ended()) {
				matches = append(matches, id)
			}
		}
		if query.State != api.Active {
			for _, job := range l.History.Jobs() {
				consider(job.ID, job.Owner, job.Name, job.State)
			}
		}
		for job := range l.Jobs.All() {
			consider(job.ID, job.Owner, job.Spec.Name, job.State())
		}
		slices.Sort(matches)
		views := make([]api.Job, min(len(matches), query.Limit))
		for i := range views {
			views[i] = viewJobBriefly(l, l.Job(matches[len(matches)-1-i]))
		}
		return views, nil
	})
}
