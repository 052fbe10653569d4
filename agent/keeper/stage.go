package keeper

import (
	"path/filepath"
	"sync"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// staging is a request that the node's process get what a job needs. Once that has succeeded, it serves all of the job's containers.
type staging struct {
	job *wire.Job
	// done is closed once answer is set.
	done   chan struct{}
	answer *wire.Staged
	lines  func() (*lines, error)
}

func (k *keeper) objectPath(object model.Object) string {
	return filepath.Join(wire.ObjectDir(k.dir), string(object))
}

// stage returns once the node has what the job needs. It also makes the container's line known.
func (c *container) stage() error {
	for again := c.job.NeedsStaging(); again; again = c.staging.answer.Again {
		c.keeper.locked(func() { c.staging = c.keeper.stagingOf(c.job.Job) })
		select {
		case <-c.staging.done:
		case why := <-c.stops:
			return neverStarted(why)
		}
		if refused := c.staging.answer.Refusal; refused != nil {
			return refuse(refused.Cause, refused.Code, "%s", refused.Detail)
		}
	}
	return c.readLine()
}

func (k *keeper) stagingOf(job *wire.Job) *staging {
	if k.stagings[job.ID] == nil {
		k.stagings[job.ID] = &staging{
			job: job, done: make(chan struct{}),
			lines: sync.OnceValues(func() (*lines, error) { return indexLines(k.objectPath(job.Spec.Lines)) }),
		}
		k.report(wire.Report{Stage: job})
	}
	return k.stagings[job.ID]
}

// repeatStagings asks a new process of the node what the last one did not answer.
func (k *keeper) repeatStagings() {
	for _, s := range k.stagings {
		if s.answer == nil {
			k.report(wire.Report{Stage: s.job})
		}
	}
}

func (k *keeper) takeStaged(answer *wire.Staged) {
	s := k.stagings[answer.Job]
	if s == nil || s.answer != nil {
		return
	}
	if s.answer = answer; answer.Again || answer.Refusal != nil || k.jobs[answer.Job] == nil {
		delete(k.stagings, answer.Job)
	}
	close(s.done)
}

func (k *keeper) forgetStaging(id model.JobID) {
	if s := k.stagings[id]; s != nil && s.answer != nil {
		delete(k.stagings, id)
	}
}
