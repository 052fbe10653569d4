package sched

import (
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Submit queues a job that has its owner, spec and asks, and fills in the rest.
func (s *Scheduler) Submit(job *model.Job, script, environment []byte) (model.JobID, error) {
	if s.ledger.Jobs.Len() >= model.MaxLiveJobs {
		return 0, model.Errorf(model.TooLarge, "the cluster holds its limit of %d unfinished jobs; use arrays, or wait", model.MaxLiveJobs)
	}
	if err := s.vet(job); err != nil {
		return 0, err
	}
	predecessors, err := s.predecessorsOf(job, job.Spec.After)
	if err != nil {
		return 0, err
	}
	job.ID, job.Submitted = s.ledger.LastJob+1, s.now
	for _, ask := range job.Asks {
		job.Tasks.Total += ask.Pending.Count()
	}
	var unmet []ledger.Drop
	if len(predecessors) > 0 {
		if job.Awaited, unmet = s.await(job, job.AllTasks(), predecessors); job.Awaited.Count() > 0 {
			ledger.Defer(job, job.AllTasks())
		}
	}
	submit := withBlobs(s.ledger, job, script, environment)
	s.Record(ledger.Change{Submit: submit})
	s.track(s.ledger.Jobs.Get(job.ID), s.now)
	s.skip(job.ID, unmet)
	return job.ID, nil
}

// withBlobs gives a job its script and environment, and adds those that the ledger lacks.
func withBlobs(l *ledger.Ledger, job *model.Job, script, environment []byte) *ledger.Submit {
	submit := &ledger.Submit{Job: job}
	attach := func(content []byte) model.Digest {
		digest := model.DigestOf(content)
		if digest != "" && l.Blob(digest) == nil {
			submit.Blobs = append(submit.Blobs, content)
		}
		return digest
	}
	job.Spec.Script, job.Spec.Environment = attach(script), attach(environment)
	return submit
}

// Cancel ends the tasks of a live job in the given spans; with none, the whole job.
// Running tasks keep their containers until their exits are reported.
func (s *Scheduler) Cancel(job *model.Job, spans model.TaskSet) {
	if spans == nil {
		spans = model.TaskSet{model.AllTasks}
		s.Record(ledger.Change{Mark: &ledger.Mark{Job: job.ID, Cancelled: true}})
	}
	for _, span := range spans {
		s.drop(&ledger.Drop{Job: job.ID, First: span.First, Last: span.Last, Ending: model.Ending{Cause: model.CauseCancelled}})
	}
	for _, container := range s.ledger.OfJob(job.ID) {
		if spans.Has(container.Task) {
			s.stop(container)
		}
	}
	if job.Cancelled && job.App != nil && job.App.Outcome == nil {
		s.Record(ledger.Change{Conclude: &ledger.Conclude{Job: job.ID, Ending: model.Ending{Cause: model.CauseCancelled}}})
	}
	s.jobChanged(job)
}

// Hold keeps a live job's pending tasks from starting; an empty reason releases them. Only an admin may release a locked one.
func (s *Scheduler) Hold(job *model.Job, reason string, locked bool) {
	mark := ledger.MarkOf(job)
	mark.Held, mark.Locked = reason, locked
	if s.Record(ledger.Change{Mark: mark}); reason == "" {
		s.resumeParked(job)
	}
	s.jobChanged(job)
}

// failIfStranded fails the pending tasks of a job that every node able to hold them has turned down.
func (s *Scheduler) failIfStranded(job *model.Job) {
	if job.Spec.WaitForNodes || s.obstacleToJob(job) == "" {
		return
	}
	s.drop(&ledger.Drop{
		Job: job.ID, Last: model.MaxTaskIndex,
		Ending: model.Ending{Cause: model.CausePassedOver, Detail: DescribePassedOver(s.ledger, job.PassedOver)},
	})
}

// drop ends pending tasks.
func (s *Scheduler) drop(drop *ledger.Drop) {
	if len(s.following[drop.Job]) > 0 {
		if tasks := s.ledger.Jobs.Get(drop.Job).Waiting(drop.First, drop.Last); len(tasks) > 0 {
			s.outcomes = append(s.outcomes, outcome{drop.Job, tasks, drop.Ending.State()})
		}
	}
	s.Record(ledger.Change{Drop: drop})
}

func (s *Scheduler) jobChanged(job *model.Job) {
	s.refresh()
	s.settle(s.jobs[job.ID])
}

func (s *Scheduler) settle(j *job) {
	if j.app != nil && j.App.Outcome != nil && !j.app.woundUp {
		s.windUp(j)
	}
	if !j.IsOver() {
		s.requeue(j)
		return
	}
	s.untrack(j)
	s.Record(ledger.Change{Finish: j.ID})
	s.jobEnded(j.Job)
}
