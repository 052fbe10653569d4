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
	job.ID, job.Submitted = s.ledger.LastJob+1, s.now
	for _, ask := range job.Asks {
		job.Tasks.Total += ask.Pending.Count()
	}
	submit := &ledger.Submit{Job: job}
	attach := func(content []byte) model.Digest {
		digest := model.DigestOf(content)
		if digest != "" && s.ledger.Blob(digest) == nil {
			submit.Blobs = append(submit.Blobs, content)
		}
		return digest
	}
	job.Spec.Script, job.Spec.Environment = attach(script), attach(environment)
	s.Record(ledger.Change{Submit: submit})
	s.track(s.ledger.Jobs.Get(job.ID), s.now)
	return job.ID, nil
}

// Cancel ends the tasks of a live job in the given spans; with none, the whole job.
// Running tasks keep their containers until their exits are reported.
func (s *Scheduler) Cancel(job *model.Job, spans model.TaskSet) {
	if spans == nil {
		spans = model.TaskSet{model.AllTasks}
		s.Record(ledger.Change{Mark: &ledger.Mark{Job: job.ID, Cancelled: true}})
	}
	for _, span := range spans {
		s.Record(ledger.Change{Drop: &ledger.Drop{
			Job: job.ID, First: span.First, Last: span.Last, Ending: model.Ending{Cause: model.CauseCancelled},
		}})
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
	s.Record(ledger.Change{Mark: mark})
	s.jobChanged(job)
}

// failIfStranded fails the pending tasks of a job that every node able to hold them has turned down.
func (s *Scheduler) failIfStranded(job *model.Job) {
	if job.Spec.WaitForNodes || s.obstacleToJob(job) == "" {
		return
	}
	s.Record(ledger.Change{Drop: &ledger.Drop{
		Job: job.ID, Last: model.MaxTaskIndex,
		Ending: model.Ending{Cause: model.CausePassedOver, Detail: DescribePassedOver(s.ledger, job.PassedOver)},
	}})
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
}
