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
// Only the younger gives way, so there are no cycles. It also makes room for a master that is to be restarted.
func (s *Scheduler) untangle() {
	var idle []*job
	for _, j := range s.asking {
		if j.urgency() != noUrgency {
			s.expectTangle()
		}
		if j.idleLane() != nil {
			idle = append(idle, j)
		} else if s.rescueMaster(j) {
			return
		}
	}
	for _, j := range idle {
		l := j.idleLane()
		yields := func(r *run) bool { return r.isMaster() && r.yieldsTo(j) }
		if s.now-j.backlog.pending[0].since >= tangleWait && (s.untangleLimit(j, l, idle) || s.untangleRoom(l, yields)) {
			return
		}
	}
}

// rescueMaster evicts an application's own containers if they fill all the room in which its master could be restarted.
// Those that were launched may yet end by themselves, so they get a while for that.
func (s *Scheduler) rescueMaster(j *job) bool {
	d := j.demands[0]
	if d.lane == nil || j.Tasks.Running == 0 || s.now-d.since < tangleWait {
		return false
	}
	own := func(r *run) bool { return r.job == j }
	empty := func(r *run) bool { return own(r) && !s.ledger.Containers.Get(r.id).Launched }
	return s.untangleRoom(d.lane, empty) || s.now-d.since >= span(s.policy.LaunchTimeout) && s.untangleRoom(d.lane, own)
}

// isStuck reports whether r is a master that waits for a container, or a container that may be waiting for its master.
func (r *run) isStuck() bool {
	return !r.stopping && (r.isMaster() && r.job.idleLane() != nil || r.class.role == worker && r.job.demands[0].lane != nil)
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

// untangleRoom evicts the fewest of the tasks that may go, those of the youngest job first, if nothing in l's way will end by itself.
func (s *Scheduler) untangleRoom(l *lane, mayGo func(*run) bool) bool {
	var best *host
	var fewest []*run
	if l.limiting() != nil || slices.ContainsFunc(l.holds, func(h *hold) bool { return h.evicting }) {
		return false
	}
	for _, h := range s.members {
		if h.Drain.On || s.barred(l.class, h) != admitted || s.intrudes(l.class, h) {
			continue
		}
		room := s.roomBeside(h, (*run).isStuck)
		var victims []*run
		for i := len(h.runs) - 1; i >= 0; i-- {
			if r := &h.runs[i]; r.isStuck() && mayGo(r) {
				victims = append(victims, r)
			}
		}
		slices.SortStableFunc(victims, func(a, b *run) int { return compareJobs(b.job, a.job) })
		needed := 0
		for ; needed < len(victims) && !room.Fits(l.class.shape); needed++ {
			s.releaseIn(room, victims[needed])
		}
		switch {
		case !room.Fits(l.class.shape):
		case needed == 0 && !s.isHeldBehindOrphan(h, l):
			return false
		case best == nil || needed < len(fewest):
			best, fewest = h, victims[:needed]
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

// isHeldBehindOrphan reports whether a master is kept off h by a hold that may be waiting for that master's containers.
func (s *Scheduler) isHeldBehindOrphan(h *host, l *lane) bool {
	return l.class.role == master && h.hold != nil && h.hold.lane != l && !h.part.fitsIn(s.roomBeside(h, (*run).isStuck))
}
