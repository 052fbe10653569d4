package sched

import (
	"maps"
	"slices"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// job is what the scheduler keeps of a live job.
type job struct {
	*model.Job
	user  *account
	habit *habit
	rank  *rule
	// demands is only, unless the job has several asks.
	demands []demand
	only    [1]demand
	// pause keeps a task that is restarted from doing so in a tight loop.
	pause     timer
	lastPause span
}

// demand is one ask of a job. A group is stood for by its first ask with pending tasks.
type demand struct {
	job   *job
	ask   int
	class *class
	// private is what it waits as, if that is narrower than its class.
	private *class
	near    *preference

	// lane is nil unless it wants containers now: count of them, since then.
	lane  *lane
	count int64
	since model.Time
}

// track takes up a job of the ledger, which has waited since then.
func (s *Scheduler) track(record *model.Job, since model.Time) {
	j := &job{Job: record, user: s.userIn(s.queueOf(record), record.Owner.Name)}
	j.demands = slices.Grow(j.only[:0], len(record.Asks))[:len(record.Asks)]
	j.rank, j.habit = s.useRule(ruleKey{text: record.Spec.Rank, score: true}), s.habitOf(record)
	j.user.jobs++
	s.jobs[j.ID] = j
	for i := range j.demands {
		ask := &record.Asks[i]
		j.demands[i] = demand{job: j, ask: i, class: s.classOf(record, ask), near: preferenceOf(ask), since: since}
	}
	if record.Tasks.Running > 0 {
		for _, container := range s.ledger.OfJob(j.ID) {
			s.addRun(s.hosts[container.Node], &j.demands[container.Ask], container)
		}
	}
	s.requeue(j)
}

// untrack undoes track.
func (s *Scheduler) untrack(j *job) {
	if j.Tasks.Running > 0 {
		for _, container := range s.ledger.OfJob(j.ID) {
			s.removeRun(s.hosts[container.Node], container.ID)
		}
	}
	for i := range j.demands {
		d := &j.demands[i]
		s.setWanted(d, nil, 0)
		s.dropClass(d.class)
		if d.near != nil {
			s.timers.drop(&d.near.timer)
		}
	}
	s.timers.drop(&j.pause)
	s.dropRule(j.rank)
	j.user.jobs--
	delete(s.jobs, j.ID)
}

// requeue brings the lanes in line with a job that has changed.
func (s *Scheduler) requeue(j *job) {
	allowed := int64(model.MaxArrayTasks)
	if j.AtOnce > 0 {
		allowed = j.AtOnce - j.Tasks.Running
	}
	if j.Held != "" || j.pause.place != 0 {
		allowed = 0
	}
	// Only the most urgent of a job's asks wait, which makes their priority strict.
	urgent, found := int32(0), false
	for i := range j.Asks {
		if ask := &j.Asks[i]; len(ask.Pending) > 0 && (!found || ask.Priority > urgent) {
			urgent, found = ask.Priority, true
		}
	}
	for i := range j.demands {
		d, ask := &j.demands[i], &j.Asks[i]
		switch {
		case allowed <= 0 || len(ask.Pending) == 0 || ask.Priority != urgent:
			s.setWanted(d, nil, 0)
		case ask.Group == 0:
			s.setWanted(d, s.narrowed(d), min(allowed, j.pendingOf(ask)))
		case j.leads(i):
			s.setWanted(d, s.groupOf(d), 1)
		default:
			s.setWanted(d, nil, 0)
		}
	}
	s.noteObstacle(j)
}

func (j *job) pendingOf(ask *model.Ask) int64 {
	if len(j.Asks) == 1 {
		return j.Tasks.Pending() // without a walk over its ranges
	}
	return ask.Pending.Count()
}

// narrowed returns the class that a demand waits as.
func (s *Scheduler) narrowed(d *demand) *class {
	within := d.near.allowed()
	if len(d.job.PassedOver) == 0 && within == anywhere {
		return d.class
	}
	if d.private == nil || len(d.private.passedOver) != len(d.job.PassedOver) || d.private.within != within {
		d.private = &class{wish: d.class.wish}
		d.private.passedOver, d.private.near, d.private.within = maps.Clone(d.job.PassedOver), d.near, within
	}
	return d.private
}

// noteObstacle keeps the ledger's word on why a job can never start, so that reading it costs nothing.
func (s *Scheduler) noteObstacle(j *job) {
	obstacle := ""
	for i := range j.demands {
		if l := j.demands[i].lane; l != nil && obstacle == "" {
			obstacle = l.class.obstacle
		}
	}
	if obstacle != j.Obstacle {
		mark := ledger.MarkOf(j.Job)
		mark.Obstacle = obstacle
		s.Record(ledger.Change{Mark: mark})
	}
}
