package sched

import (
	"cmp"
	"maps"
	"slices"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// The pause before a failed task runs again doubles from firstBackoff to longestBackoff.
const firstBackoff, longestBackoff = second, 5 * minute

// backoffAfter returns when a task that is requeued with this past may start, or zero for at once.
func (s *Scheduler) backoffAfter(job *model.Job, attempt *model.Container, requeue *model.Tries, ending model.Ending) model.Time {
	if requeue == nil {
		return 0
	}
	switch again, held := asksToRunAgain(job, ending); {
	case held:
		return model.UntilReleased
	case again:
		return s.now + firstBackoff
	case requeue.Failures == attempt.Tries.Failures || job.App != nil:
		return 0
	}
	return s.now + min(firstBackoff<<min(attempt.Tries.Failures, 16), longestBackoff)
}

// asksToRunAgain reports whether the job's manner has a task that ended so requeued, and whether it is held first.
func asksToRunAgain(job *model.Job, ending model.Ending) (again, held bool) {
	manner, exited := job.Spec.How(), ending.Cause == model.CauseExit && ending.Code != 0
	held = exited && ending.Code == manner.HoldCode || manner.HoldCode != 0 && ending.Cause == model.CauseCannotStart
	return held || exited && ending.Code == manner.RequeueCode, held
}

// resumeParked lets the tasks run that have asked to be held.
func (s *Scheduler) resumeParked(job *model.Job) {
	for _, task := range slices.Sorted(maps.Keys(job.Backoff)) {
		if job.Backoff[task] == model.UntilReleased {
			s.Record(ledger.Change{Resume: &ledger.Resume{Job: job.ID, Task: task}})
		}
	}
}

func (s *Scheduler) trackBackoffs(j *job) {
	for _, task := range slices.Sorted(maps.Keys(j.Backoff)) {
		s.backOff(j, task, j.Backoff[task])
	}
}

func (s *Scheduler) backOff(j *job, task model.Task, until model.Time) {
	if until == model.UntilReleased {
		return
	}
	if j.backoffs == nil {
		j.backoffs = map[model.Task]*timer{}
	}
	j.backoffs[task] = cmp.Or(j.backoffs[task], new(timer))
	s.setTimer(j.backoffs[task], min(until, s.now+longestBackoff), func() { // the clock may have been set back
		if delete(j.backoffs, task); j.Backoff[task] != 0 { // unless it was cancelled meanwhile
			s.Record(ledger.Change{Resume: &ledger.Resume{Job: j.ID, Task: task}})
			s.requeue(j)
		}
	})
}

func (j *job) nextResumption() (next model.Time) {
	for _, until := range j.Backoff {
		if until != model.UntilReleased {
			next = min(cmp.Or(next, until), until)
		}
	}
	return next
}

// awayFromFailure returns another node with room if the next task of a lane last failed on the chosen one.
func (s *Scheduler) awayFromFailure(l *lane, chosen *host) *host {
	d, c, other := l.head(), l.class, chosen
	if len(d.job.Tries) == 0 || d.job.Tries[d.job.Asks[d.ask].Pending[0].First].FailedOn != chosen.id {
		return chosen
	}
	s.search(c, s.anyScarce && s.mayUseKept(c), func(h *host) bool {
		if h != chosen && s.refuses(c, h, false) == admitted {
			other = h
		}
		return other == chosen
	})
	return other
}

func checkRetry(job *model.Job) error {
	switch {
	case job.App != nil:
		return model.Errorf(model.Conflict, "an application's tasks are its master's business; submit it again")
	case job.Tasks.Failed == 0:
		return model.Errorf(model.Conflict, "none of its tasks has failed; its state is %s", job.State())
	case job.Spec.Stdin == model.StdinData || job.Spec.Stdin == model.StdinTerminal:
		return model.Errorf(model.Conflict, "its standard input came from `covey run` and was not stored; run that again")
	case job.Cancelled && job.Ended == 0:
		return model.Errorf(model.Conflict, "it is being cancelled")
	case job.FailedTasks.Count() != job.Tasks.Failed:
		return model.Errorf(model.Conflict, "its failed tasks were not listed, as when they are too scattered; submit it again")
	}
	return nil
}

// ErrFinishing refuses a retry until the job's end is committed, which is a matter of moments.
var ErrFinishing = model.Errorf(model.NotLeader, "the job is just ending")

// Retry makes a job's failed tasks pending again. If it has finished, revive is to complete it from the committed history.
func (s *Scheduler) Retry(id model.JobID, revive func(*model.Job) (ledger.Revivable, error)) (err error) {
	s.passOn()
	again := ledger.Revivable{Job: s.find(id)}
	switch {
	case again.Job == nil:
		return model.Errorf(model.NotFound, "it is no longer in the history")
	case again.Job.Ended != 0 && s.justFinished(id) != nil:
		return ErrFinishing
	}
	if err = checkRetry(again.Job); err == nil && again.Job.Ended != 0 {
		again, err = revive(again.Job)
	}
	if err != nil {
		return err
	}
	return s.retry(again)
}

// retry has the tasks that never started wait afresh for their dependencies, and all of a finished job's for any job that is live again.
func (s *Scheduler) retry(again ledger.Revivable) error {
	job, retry := again.Job, &ledger.Retry{Job: again.Job.ID}
	trial := job.Clone()
	trial.PassedOver, trial.Asks[0].Pending = nil, job.FailedTasks
	if err := s.vet(trial); err != nil {
		return err
	}
	unstarted := slices.Clone(job.Skipped)
	unstarted.Include(job.Stranded, job.AllTasks())
	predecessors, err := s.predecessorsOf(job, slices.DeleteFunc(slices.Clone(job.Spec.After), func(d model.Dependency) bool {
		if d.On.IsByTask() {
			return len(unstarted) == 0
		}
		return job.Ended == 0 || job.Started != 0 && s.jobs[d.Job] == nil // it still awaits that, or has seen it met
	}))
	if err != nil {
		return err
	}
	var unmet []ledger.Drop
	if retry.Awaited, unmet = s.await(job, unstarted, predecessors); len(unmet) > 0 && countDropped(unstarted, unmet) == job.Tasks.Failed {
		return model.Errorf(model.Conflict, "its dependency is still not met: %s", unmet[0].Ending.Detail)
	}
	if j := s.jobs[job.ID]; j != nil {
		s.untrack(j)
	} else {
		retry.Revived = withBlobs(s.ledger, trial, again.Script, again.Environment)
		trial.Asks[0].Pending = nil
	}
	s.Record(ledger.Change{Retry: retry})
	s.track(s.ledger.Jobs.Get(job.ID), s.now)
	s.skip(job.ID, unmet)
	return nil
}

func countDropped(tasks model.TaskSet, unmet []ledger.Drop) (count int64) {
	left := slices.Clone(tasks)
	for _, drop := range unmet {
		count += left.Cut(drop.First, drop.Last).Count()
	}
	return count
}
