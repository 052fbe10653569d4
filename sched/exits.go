package sched

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Exited takes a node's report. A repeated report, or one about another node's container, changes nothing.
func (s *Scheduler) Exited(node model.NodeID, exit model.Exit) {
	container := s.ledger.Containers.Get(exit.Container)
	if container == nil || container.Node != node || container.Rider {
		return
	}
	if s.stale {
		s.refresh()
	}
	h, job := s.hosts[node], s.ledger.Jobs.Get(container.Job)
	if job.IsGang() {
		s.gangExited(s.jobs[job.ID], container, exit)
		return
	}
	r := s.removeRun(h, container)
	s.learnFrom(&r, exit.Ending)
	s.ends = append(s.ends, ledger.End{Job: job.ID, Exit: exit})
	end := &s.ends[len(s.ends)-1]
	end.Requeue, end.Exit.Ending = s.judge(job, container, exit.Ending)
	if container.Released && end.Exit.Ending.Cause == model.CauseCancelled {
		end.Exit.Ending.Cause = model.CauseReleased
	}
	end.NotBefore = s.backoffAfter(job, container, end.Requeue, end.Exit.Ending)
	s.Record(ledger.Change{End: end})
	s.freed(h)
	if end.Requeue != nil {
		s.requeued(r.job, container)
	} else {
		s.taskEnded(job.ID, container.Task, end.Exit.Ending)
	}
	switch {
	case r.class.role == worker && exit.Ending.Cause != model.CausePassedOver && !job.IsOver():
		s.followNews(r.job)
	case end.Requeue != nil || job.AtOnce > 0 || job.Tasks.Running == 0 || job.App != nil:
		s.settle(r.job)
	}
	if r.class.role == worker && exit.Ending.Cause == model.CausePassedOver && job.Obstacle != "" && !job.Spec.WaitForNodes && job.App.Outcome == nil {
		s.Conclude(job, model.Ending{Cause: model.CausePassedOver, Detail: DescribePassedOver(s.ledger, job.PassedOver)})
	}
}

func (s *Scheduler) learnFrom(r *run, ending model.Ending) {
	if ending.Cause >= model.CauseExit && ending.Cause <= model.CauseTimeLimit {
		s.learn(r)
	}
}

// requeued follows the end of an attempt whose task is pending again.
func (s *Scheduler) requeued(j *job, attempt *model.Container) {
	if j.Spec.Restart && !attempt.Evicted {
		s.pauseRestart(j, attempt.Granted)
	}
	if until := j.Backoff[attempt.Task]; until != 0 {
		s.backOff(j, attempt.Task, until)
	}
	if len(j.PassedOver) > 0 {
		s.failIfStranded(j.Job)
	}
}

// pauseRestart doubles the pause before a task is started again for as long as its runs are short.
func (s *Scheduler) pauseRestart(j *job, started model.Time) {
	if j.lastPause = min(max(2*j.lastPause, second), minute); s.now-started > minute {
		j.lastPause = second
	}
	s.setTimer(&j.pause, s.now+j.lastPause, func() { s.requeue(j) })
}

var deaths = []model.Cause{model.CauseExit, model.CauseSignal, model.CauseOutOfMemory, model.CauseProcessLimit}

// restartsMaster reports whether a container is a master that has died, and gets another attempt for that.
func (s *Scheduler) restartsMaster(job *model.Job, container *model.Container, ending model.Ending) bool {
	return job.App != nil && container.Ask == 0 && job.App.Outcome == nil && !job.Spec.NoRequeue &&
		ending.State() == model.Failed && slices.Contains(deaths, ending.Cause) && container.Tries.Failures < s.policy.MasterRestarts
}

// judge decides whether a task goes back into the queue, and otherwise what its result is.
func (s *Scheduler) judge(job *model.Job, container *model.Container, ending model.Ending) (*model.Tries, model.Ending) {
	tries := container.Tries
	tries.Afresh = false
	switch ending.Cause {
	case model.CausePassedOver, model.CauseNotStarted:
		tries.Attempts, tries.Afresh = tries.Attempts-1, container.Tries.Afresh
	case model.CauseNodeLost:
		tries.Losses++
	case model.CauseNodeDown:
	case model.CauseInputLost: // as it would be for any further attempt
		return nil, ending
	case model.CauseCancelled:
		if !container.Evicted {
			return nil, ending
		}
		ending.Cause = model.CausePreempted
	default:
		if again, _ := asksToRunAgain(job, ending); again && !container.Stopping {
			return &tries, ending
		}
		if s.restartsMaster(job, container, ending) || ending.State() == model.Failed && tries.Failures < job.Spec.Retries {
			tries.Failures, tries.FailedOn, tries.Afresh = tries.Failures+1, container.Node, job.App == nil
		} else if !job.Spec.Restart {
			return nil, ending
		}
	}
	mayHaveRun := tries.Attempts == container.Tries.Attempts
	name := s.ledger.Nodes[container.Node].Offer.Name
	switch limit := s.ledger.Cluster.Settings.MaxRequeues; {
	case container.Stopping && !container.Evicted:
		ending = model.Ending{Cause: model.CauseCancelled, Code: ending.Code}
	case job.App != nil && (container.Ask > 0 || job.App.Outcome != nil): // that is for its master to decide
		ending.Detail = cmp.Or(ending.Detail, "on "+name)
	case mayHaveRun && job.Spec.NoRequeue:
		ending.Detail = fmt.Sprintf("on %s, and the job has --no-requeue", name)
	case ending.Cause == model.CauseNodeLost && tries.Losses > limit && !job.Spec.Restart:
		ending.Detail = fmt.Sprintf("on %s, after the limit of %d requeues", name, limit)
	default:
		return &tries, ending
	}
	return nil, ending
}
