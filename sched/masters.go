package sched

import (
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// A master holds room while it waits for more. This file keeps masters from blocking each other, and reservations, for ever.

// role is what a task is to an application.
type role uint8

const (
	batch role = iota
	master
	worker
)

func roleOf(record *model.Job, ask *model.Ask) role {
	switch {
	case record.App == nil:
		return batch
	case ask.Key == "":
		return master
	}
	return worker
}

// applications is what concerns all of them.
type applications struct {
	// asking has the jobs whose masters have asked for containers, by id.
	asking []*job
	// masterClasses has the slots of the classes of masters.
	masterClasses bitset
	untangling    timer
	// closed has the members whose free room is no headroom, as of closedVersion.
	closed        []*host
	closedVersion uint64
}

// mastersFull reports whether masters have their share of the cluster, or of a limit that c's user is under.
// The share does not count c itself, so that small masters cannot keep a larger one out.
func (s *Scheduler) mastersFull(c *class) bool {
	for a := c.user; a != nil; a = a.parent {
		for i, used := range a.masters {
			whole := int64(unlimited)
			if a.limit != nil {
				whole = a.limit[i]
			}
			if a.parent == nil && s.capacity[i] > 0 {
				whole = s.capacity[i]
			}
			if used > 0 && c.size[i] > 0 && whole != unlimited && (float64(used) >= s.policy.MasterShare*float64(whole) || used+c.size[i] >= whole) {
				return true
			}
		}
	}
	return false
}

func (s *Scheduler) tallyMaster(h *host, r *run, sign int) {
	h.masters += sign
	for a := r.user; a != nil; a = a.parent {
		if a.masters == nil {
			a.masters = s.zero()
		}
		a.masters.add(r.class.size, int64(sign))
	}
}

// masterStarted gives up the room that is held for masters which may no longer start.
func (s *Scheduler) masterStarted() {
	for _, h := range slices.Clone(s.holds) {
		if c := h.lane.class; c.role == master && s.mastersFull(c) {
			s.release(h)
		}
	}
}

func (s *Scheduler) masterEnded() {
	s.open.addAll(s.masterClasses)
	s.anywhere.addAll(s.masterClasses)
	s.unholdable.removeAll(s.masterClasses)
	s.holdVersion++
}

// roomBeside returns the room that h would have with only those of its masters that stay.
func (s *Scheduler) roomBeside(h *host, stays func(*run) bool) *model.Room {
	room := h.empty.Clone()
	for i := 0; h.masters > 0 && i < len(h.runs); i++ {
		if r := &h.runs[i]; r.class.role == master && !r.stopping && stays(r) {
			room.Book(r.class.shape, s.devicesOf(r))
		}
	}
	return room
}

// isBehindMaster reports whether a hold needs a master to end, and so must let the applications' containers pass.
func (s *Scheduler) isBehindMaster(p *part) bool {
	return p.host.masters > 0 && !p.fitsIn(s.roomBeside(p.host, func(*run) bool { return true }))
}

// outlasts reports whether r cannot be counted on to end before p starts, since it waits for a container as well.
func (r *run) outlasts(p *part) bool {
	return r.class.role == master && p.classes[0].role == worker && r.job.Tasks.Pending() > 0
}

func (s *Scheduler) obstacleBesideMaster(j *job, c *class) string {
	own := func(r *run) bool { return r.job == j }
	if s.fitsEmpty(c, func(h *host) bool { return h.masters == 0 || s.roomBeside(h, own).Fits(c.shape) }) {
		return ""
	}
	return "the only node that could hold it has too little room beside the master"
}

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
