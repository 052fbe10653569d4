package sched

import (
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// tangleWait is how long an application waits without any container before others' masters are stopped for it.
const tangleWait = 2 * second

func (s *Scheduler) expectTangle() {
	if s.untangling.place == 0 {
		s.setTimer(&s.untangling, s.now+tangleWait, s.untangle)
	}
}

// idleLane returns the lane of an application that waits and has no container, or nil.
func (j *job) idleLane() *lane {
	if j.urgency() == noUrgency || len(j.app.byTask) > 1 || len(j.app.byTask) == 1 && j.App.External {
		return nil
	}
	if l := j.backlog.pending[0].lane; l != nil && l.class.role == worker && l.class.obstacle == "" {
		return l
	}
	return nil
}

// untangle stops idle masters that are all that keeps an older idle application from its container.
// Only the younger gives way, so there are no cycles.
func (s *Scheduler) untangle() {
	var idle []*job
	for _, j := range s.asking {
		if j.urgency() != noUrgency {
			s.expectTangle()
		}
		if j.idleLane() != nil {
			idle = append(idle, j)
		}
	}
	for _, j := range idle {
		l := j.idleLane()
		if s.now-j.backlog.pending[0].since >= tangleWait && (s.untangleLimit(j, l, idle) || s.untangleRoom(j, l)) {
			return
		}
	}
}

func (r *run) isIdleMaster() bool {
	return r.class.role == master && !r.stopping && r.job.idleLane() != nil
}

func (r *run) yieldsTo(j *job) bool { return r.job.ID > j.ID && !r.job.Spec.NoRequeue }

func (s *Scheduler) masterOf(j *job) (*host, *run) {
	container := s.ledger.Containers.Get(j.app.byTask[model.MasterTask])
	if j.App.External || container == nil {
		return nil, nil
	}
	h := s.hosts[container.Node]
	return h, &h.runs[h.find(container.ID)]
}

func (s *Scheduler) untangleLimit(j *job, l *lane, idle []*job) bool {
	a := l.limiting()
	if a == nil {
		return false
	}
	var on *host
	var youngest *run
	taken := slices.Clone(l.class.size)
	for _, other := range idle {
		if h, r := s.masterOf(other); r != nil && !r.stopping && r.user.isWithin(a) {
			if taken.add(r.class.size, 1); r.yieldsTo(j) {
				on, youngest = h, r
			}
		}
	}
	for i, limit := range a.limit {
		if youngest != nil && l.class.size[i] > 0 && youngest.class.size[i] > 0 && taken[i] > limit {
			if s.evict(on, youngest); len(l.holds) == 0 {
				s.claim(l)
			}
			return true
		}
	}
	return false
}

func (s *Scheduler) untangleRoom(j *job, l *lane) bool {
	var best *host
	var fewest []*run
	if l.limiting() != nil || slices.ContainsFunc(l.holds, func(h *hold) bool { return h.evicting }) {
		return false
	}
	for _, h := range s.members {
		if h.Drain.On || s.barred(l.class, h) != admitted || s.intrudes(l.class, h) {
			continue
		}
		room := s.roomBeside(h, (*run).isIdleMaster)
		if room.Fits(l.class.shape) {
			return false // what is in the way there will end
		}
		var victims []*run
		for i := range h.runs {
			if r := &h.runs[i]; r.isIdleMaster() && r.yieldsTo(j) {
				victims = append(victims, r)
			}
		}
		slices.SortFunc(victims, func(a, b *run) int { return compareJobs(b.job, a.job) })
		for i, r := range victims {
			if s.releaseIn(room, r); room.Fits(l.class.shape) && (best == nil || i+1 < len(fewest)) {
				best, fewest = h, victims[:i+1]
			}
		}
	}
	if best == nil {
		return false
	}
	for !l.wants() {
		s.release(l.holds[0])
	}
	s.evictOn(best, l, fewest)
	return true
}
