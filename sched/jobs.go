package sched

import (
	"fmt"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Submit queues a job that has its owner, spec and asks, and fills in the rest.
func (s *Scheduler) Submit(job *model.Job, script, environment []byte) (model.JobID, error) {
	if len(s.ledger.Jobs) >= model.MaxLiveJobs {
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
	s.track(s.ledger.Jobs[job.ID], s.now)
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
		if (!container.Stopping || container.Evicted) && spans.Has(container.Task) {
			s.Record(ledger.Change{Stop: container.ID})
			h := s.hosts[container.Node]
			s.markStopping(h, &h.runs[h.find(container.ID)], false)
		}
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

// Exited takes a node's report. A repeated report, or one about another node's container, changes nothing.
func (s *Scheduler) Exited(node model.NodeID, exit model.Exit) {
	container := s.ledger.Containers[exit.Container]
	if container == nil || container.Node != node {
		return
	}
	if s.stale {
		s.refresh()
	}
	h := s.hosts[node]
	r := s.removeRun(h, container.ID)
	job := r.job.Job
	end := &ledger.End{Job: job.ID, Exit: exit}
	end.Requeue, end.Exit.Ending = s.judge(job, container, exit.Ending)
	s.Record(ledger.Change{End: end})
	s.freed(h)
	if cause := exit.Ending.Cause; cause >= model.CauseExit && cause <= model.CauseTimeLimit {
		s.learn(&r)
	}
	if end.Requeue != nil && job.Spec.Restart && !container.Evicted {
		s.pauseRestart(&r)
	}
	if end.Requeue != nil && len(job.PassedOver) > 0 {
		s.failIfStranded(job)
	}
	s.settle(r.job)
}

// pauseRestart doubles the pause before a task is started again for as long as its runs are short.
func (s *Scheduler) pauseRestart(r *run) {
	j := r.job
	if j.lastPause = min(max(2*j.lastPause, second), minute); s.now-r.started > minute {
		j.lastPause = second
	}
	s.setTimer(&j.pause, s.now+j.lastPause, func() { s.requeue(j) })
}

// judge decides whether a task goes back into the queue, and otherwise what its result is.
func (s *Scheduler) judge(job *model.Job, container *model.Container, ending model.Ending) (*model.Tries, model.Ending) {
	tries := container.Tries
	switch ending.Cause {
	case model.CausePassedOver, model.CauseNotStarted:
		tries.Attempts--
	case model.CauseNodeLost:
		tries.Losses++
	case model.CauseNodeDown:
	case model.CauseCancelled:
		if !container.Evicted {
			return nil, ending
		}
		ending.Cause = model.CausePreempted
	default:
		if !job.Spec.Restart {
			return nil, ending
		}
	}
	mayHaveRun := tries.Attempts == container.Tries.Attempts
	name := s.ledger.Nodes[container.Node].Offer.Name
	switch limit := s.ledger.Cluster.Settings.MaxRequeues; {
	case container.Stopping && !container.Evicted:
		ending = model.Ending{Cause: model.CauseCancelled, Code: ending.Code}
	case mayHaveRun && job.Spec.NoRequeue:
		ending.Detail = fmt.Sprintf("on %s, and the job has --no-requeue", name)
	case ending.Cause == model.CauseNodeLost && tries.Losses > limit && !job.Spec.Restart:
		ending.Detail = fmt.Sprintf("on %s, after the limit of %d requeues", name, limit)
	default:
		return &tries, ending
	}
	return nil, ending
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
	if j.Tasks.Running > 0 || j.Tasks.Pending() > 0 {
		s.requeue(j)
		return
	}
	s.untrack(j)
	s.Record(ledger.Change{Finish: j.ID})
}
