package sched

import (
	"maps"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// job is what the scheduler keeps of a live job.
type job struct {
	*model.Job
	user *account
	rank *rule
	// backlog is nil until one of several asks has pending tasks, and app unless the job has a master.
	backlog *backlog
	app     *app
	// gang is the class of a whole one, and privateGang that less the nodes that it has passed over.
	gang, privateGang *class
	// demands has one for each ask. Most jobs have one, which is kept close by.
	demands []*demand
	first   [1]*demand
	only    demand
	// pause keeps a task that is restarted from doing so in a tight loop, and a job from beginning early.
	pause     timer
	lastPause span
	// backoffs end those of its tasks.
	backoffs map[model.Task]*timer
}

// demand is one ask of a job. The first stands for a whole gang.
type demand struct {
	job   *job
	ask   int
	class *class
	// private is what it waits as, if that is narrower than its class.
	private *class
	near    *preference
	habit   *habit

	// lane is nil unless it wants containers now: count of them, since then.
	lane  *lane
	count int64
	since model.Time
	// listed says that it is in the job's backlog, under that priority.
	listed   bool
	priority int32
	// weight is that of an application's ask.
	weight model.Bytes
}

// track takes up a job of the ledger, which has waited since then.
func (s *Scheduler) track(record *model.Job, since model.Time) {
	j := &job{Job: record, user: s.userIn(s.queueOf(record), record.Owner.Name)}
	j.rank, j.demands = s.useRule(ruleKey{text: record.Spec.Rank, score: true}), j.first[:0]
	j.user.jobs++
	s.jobs[j.ID] = j
	for i := range record.Asks {
		ask, d := &record.Asks[i], &j.only
		if i > 0 {
			d = new(demand)
		}
		*d = demand{job: j, ask: i, class: s.classOf(record, ask), near: preferenceOf(ask), habit: s.habitOf(record, ask), since: since}
		j.demands = append(j.demands, d)
	}
	if record.App != nil {
		s.trackApp(j)
	} else if record.Spec.Gang != nil {
		j.gang = s.gangClassOf(record.Spec.Gang, j.demands[0].class, j.demands[model.SlotAsk].class)
	}
	if record.Tasks.Running > 0 {
		for _, container := range s.ledger.OfJob(j.ID) {
			s.addRun(s.hosts[container.Node], j.demands[container.Ask], container)
		}
	}
	if record.Spec.Begin > s.now {
		s.setTimer(&j.pause, record.Spec.Begin, func() { s.requeue(j) })
	}
	if record.Tasks.Deferred > 0 {
		s.trackDependencies(record)
		s.trackBackoffs(j)
	}
	s.requeue(j)
}

// untrack undoes track.
func (s *Scheduler) untrack(j *job) {
	if j.Tasks.Running > 0 {
		for _, container := range s.ledger.OfJob(j.ID) {
			s.removeRun(s.hosts[container.Node], container)
		}
	}
	for _, d := range j.demands {
		s.setWanted(d, nil, 0)
		s.dropClass(d.class)
		if d.near != nil {
			s.timers.drop(&d.near.timer)
		}
	}
	if j.app != nil {
		s.untrackApp(j)
	} else if j.gang != nil {
		s.dropClass(j.gang)
	}
	for _, backoff := range j.backoffs {
		s.timers.drop(backoff)
	}
	s.timers.drop(&j.pause)
	s.dropRule(j.rank)
	j.user.jobs--
	delete(s.jobs, j.ID)
}

// requeue brings the lanes in line with a job that has changed.
func (s *Scheduler) requeue(j *job) {
	if j.app != nil {
		j.app.stalled = len(j.App.News) >= model.MaxNews
	}
	for _, d := range j.demands {
		j.relist(d)
	}
	for _, d := range j.demands {
		s.want(d)
	}
	s.noteObstacle(j)
}

// requeueAfter follows a grant to a demand, or a change in how far it has relaxed.
func (s *Scheduler) requeueAfter(d *demand) {
	if d.class.role != worker {
		s.requeue(d.job)
		return
	}
	s.requeueAsk(d, d.job.urgency())
	s.followNews(d.job)
}

// want has a demand wait for what its ask may be granted now.
func (s *Scheduler) want(d *demand) {
	j, ask := d.job, &d.job.Asks[d.ask]
	allowed := int64(model.MaxArrayTasks)
	if j.AtOnce > 0 {
		allowed = j.AtOnce - j.Tasks.Running
	}
	switch {
	case allowed <= 0 || len(ask.Pending) == 0 || j.Held != "" || j.pause.place != 0:
		s.setWanted(d, nil, 0)
	case d.listed && (int64(d.priority) != j.urgency() || d.class.role == worker && j.app.stalled):
		s.setWanted(d, nil, 0)
	case j.gang != nil:
		s.setWanted(d, s.narrowedGang(j), min(allowed, j.Tasks.Ready()))
	default:
		if s.setWanted(d, s.narrowed(d), min(allowed, j.pendingOf(ask))); d.class.role != batch && d.listed {
			s.expectTangle()
		}
	}
}

func (j *job) pendingOf(ask *model.Ask) int64 {
	if len(j.Asks) == 1 {
		return j.Tasks.Ready() // without a walk over its ranges
	}
	return ask.Pending.Count()
}

// narrowed returns the class that a demand waits as.
func (s *Scheduler) narrowed(d *demand) *class {
	within := d.near.allowed()
	if len(d.job.PassedOver) == 0 && within == model.Anywhere {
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
	obstacle, demands := "", j.demands
	if j.app != nil && j.backlog != nil { // its first stands for what may be very many
		demands = j.backlog.pending[:min(len(j.backlog.pending), 1)]
	}
	for _, d := range demands {
		if l := d.lane; l != nil && obstacle == "" {
			obstacle = l.class.obstacle
		}
	}
	if obstacle != j.Obstacle {
		mark := ledger.MarkOf(j.Job)
		mark.Obstacle = obstacle
		s.Record(ledger.Change{Mark: mark})
	}
}
