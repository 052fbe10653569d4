package sched

import (
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// Each exit on a held node costs a forecast, so a large cluster holds at most one node in heldOneIn.
const heldOneIn, fewHolds = 16, 8

func (s *Scheduler) maxHolds() int { return max(len(s.members)/heldOneIn, fewHolds) }

func (s *Scheduler) mayHoldMore() bool {
	return s.heldShare < s.policy.MaxReserved && len(s.holds) < s.maxHolds()
}

// holdForPassed holds room for a lane that next is about to pass, and reports whether the order must be gone through again.
func (s *Scheduler) holdForPassed(next *lane) bool {
	if !s.mayHoldMore() {
		return false
	}
	// A user's own limit, or a shortage of licences, must not let small tasks overtake a more urgent one for ever.
	if urgent := next.user.lanes[0].lane; urgent.priority > next.priority && len(urgent.holds) == 0 && urgent.competes(next) && s.mayClaim(urgent) {
		s.claim(urgent)
		return true
	}
	s.mask.copyOf(s.feasible)
	s.mask.removeAll(s.unholdable)
	s.mask.addAll(s.open)
	passed := s.first(s.root, s.mask, (*lane).wants)
	if s.open.has(passed.class.slot) {
		return false
	}
	if parts := s.planHold(passed, nil, false); parts != nil {
		s.newHold(passed, parts)
	} else {
		s.unholdable.add(passed.class.slot)
	}
	return true
}

// serveHolds starts the tasks for which room is held: there, or at once wherever else they fit.
func (s *Scheduler) serveHolds() {
	if len(s.holds) == 0 {
		return
	}
	for i := 0; i < len(s.freedHosts) && s.grantsLeft > 0; i++ {
		if h := s.freedHosts[i].hold; h != nil {
			s.serveInPlace(h)
		}
	}
	for slot := range s.holding.all() {
		for i := 0; s.open.has(slot) && s.holding.has(slot) && i < len(s.bySlot[slot].holds) && s.grantsLeft > 0; {
			h := s.bySlot[slot].holds[i]
			if !s.withinLimits(h) {
				i++
			} else if plan := s.planNow(h.lane, h); plan != nil {
				s.start(h.lane, plan, h)
			}
		}
	}
	for i := len(s.placeless) - 1; i >= 0; i = min(i, len(s.placeless)) - 1 {
		if h := s.placeless[i]; h.evictsOn == nil && s.withinLimits(h) {
			s.occupy(h, s.planHold(h.lane, nil, h.firm))
		} else if on := h.evictsOn; on != nil && on.hold == nil && on.takesAny() {
			s.occupy(h, []*part{partOf(on, h.lane.class)})
		}
	}
}

// serveInPlace starts a hold's task in its room, or evicts the guests if only they are left in the way.
func (s *Scheduler) serveInPlace(h *hold) {
	if h.ready > s.now || !s.withinLimits(h) {
		return
	}
	l, host := h.lane, h.hosts[0]
	if l.class.gang != nil {
		if plan := s.planGangNow(l, h); plan != nil {
			s.start(l, plan, h)
			return
		}
	} else if why := s.refuses(l.class, host, true); why == admitted {
		s.start(l, s.planOn(l, host), h)
		return
	} else if why != refusedFull {
		return
	}
	for _, host := range h.hosts {
		victims, _ := s.victimsOn(host, host.part, func(r *run) bool { return r.guest })
		for _, r := range victims {
			s.evict(host, r)
		}
	}
}

// challenged is how many of the latest holds a newcomer is compared with.
const challenged = 8

// challengeHolds gives up holds that would not have been made had a newcomer been there. A user who was waiting
// already cannot do that, or the very draining of a node would make those who lose room there deserve it.
func (s *Scheduler) challengeHolds() {
	for _, l := range s.newcomers {
		if len(s.holds) == 0 || len(l.demands) == 0 || l.class.obstacle != "" || l.limiting() != nil || s.planNow(l, nil) != nil {
			continue
		}
		for _, h := range slices.Clone(s.holds[max(len(s.holds)-challenged, 0):]) {
			wanted := func(host *host) bool { return l.class.gang != nil || s.barred(l.class, host) == admitted }
			if !h.firm && slices.ContainsFunc(h.hosts, wanted) && s.outranks(l, h) {
				s.release(h)
			}
		}
	}
	clear(s.newcomers)
	s.newcomers = s.newcomers[:0]
}

func (s *Scheduler) outranks(l *lane, h *hold) bool {
	mine, theirs := diverge(l.user, h.lane.user)
	switch {
	case mine == nil:
		return l.priority > h.lane.priority
	case mine.isUser && s.policy.Order == model.OrderArrival:
		return false
	}
	s.chargeHold(h.lane.user, h.lane.class.size, -1)
	defer s.chargeHold(h.lane.user, h.lane.class.size, 1)
	return mine.standing.need < theirs.standing.need
}
