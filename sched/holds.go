package sched

import (
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// hold is a reservation: room kept for the next task of a lane, and charged to its user from the start.
type hold struct {
	lane *lane
	// hosts is empty while the lane waits for a limit and not for room, or for its turn on evictsOn.
	hosts []*host
	// firm is for an overdue lane, or one for which tasks are evicted: it gives way to nobody.
	firm, evicting bool
	// evictsOn is where its victims run. Of several such holds on one host, one has it at a time.
	evictsOn *host
	// size is its share of the cluster, and ready when its room should be free.
	size        float64
	made, ready model.Time
	// lastBefore is the last container granted before it. Later ones have passed it.
	lastBefore model.ContainerID
	review     timer
}

// reservations is the holds.
type reservations struct {
	// holds has the oldest first, and placeless those without hosts.
	holds, placeless []*hold
	// heldShare sums the sizes of the holds that evict nothing, and firmShare those of the firm ones among them.
	heldShare, firmShare float64
	// holding has the classes with holds, and unholdable those for which no node was left to hold.
	holding, unholdable bitset
	// holdVersion rises whenever a node may have become free to hold.
	holdVersion uint64
}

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

func (s *Scheduler) newHold(l *lane, parts []*part) *hold {
	c := l.class
	h := &hold{lane: l, size: s.share(c.size, nil), made: s.now, lastBefore: s.ledger.LastContainer}
	s.holds, s.placeless, c.holds, l.holds = append(s.holds, h), append(s.placeless, h), append(c.holds, h), append(l.holds, h)
	s.holding.add(c.slot)
	s.weigh(h, 1)
	s.chargeHold(l.user, c.size, 1)
	s.occupy(h, parts)
	return h
}

// weigh counts a hold against the bounds, or with a sign of -1 stops doing so.
func (s *Scheduler) weigh(h *hold, sign float64) {
	if h.evicting {
		h.lane.user.addShift(h.lane.class.size, int64(sign))
		return
	}
	if s.heldShare += sign * h.size; h.firm {
		s.firmShare += sign * h.size
	}
}

func (s *Scheduler) harden(h *hold, evicting bool) {
	s.weigh(h, -1)
	h.firm, h.evicting, h.made, h.lastBefore = true, evicting, s.now, s.ledger.LastContainer
	s.weigh(h, 1)
	s.forecast(h)
}

// occupy gives a hold without hosts these, and takes them from the holds that had them.
func (s *Scheduler) occupy(h *hold, parts []*part) {
	if parts == nil {
		return
	}
	s.placeless = without(s.placeless, h)
	for _, p := range parts {
		if p.host.hold != nil {
			s.release(p.host.hold)
		}
		p.host.hold, p.host.part, h.hosts = h, p, append(h.hosts, p.host)
	}
	s.forecast(h)
	for _, host := range h.hosts {
		s.reopen(host) // others may pass it there
	}
	// Forecasts go wrong, so it looks round again, ever more rarely.
	s.setTimer(&h.review, s.now+max(second, s.now-h.made, min((h.ready-s.now)/2, doubtWait)), func() { s.replan(h) })
}

func (s *Scheduler) vacate(h *hold) {
	if len(h.hosts) == 0 {
		return
	}
	for _, host := range h.hosts {
		host.hold, host.part = nil, nil
		s.reopenHolding(host)
		s.freed(host)
	}
	h.hosts, s.placeless, s.again = nil, append(s.placeless, h), true
}

// reopenHolding lets the classes that a host is large enough for try to hold again.
func (s *Scheduler) reopenHolding(h *host) {
	s.holdVersion++
	for slot := range s.unholdable.all() {
		if c := s.bySlot[slot]; c.members != nil || s.unsuited(c, h) == admitted {
			s.unholdable.remove(slot)
		}
	}
}

func (s *Scheduler) release(h *hold) {
	l, c := h.lane, h.lane.class
	s.vacate(h)
	s.timers.drop(&h.review)
	if on := h.evictsOn; on != nil {
		on.awaited = without(on.awaited, h)
	}
	s.holds, s.placeless, c.holds, l.holds = without(s.holds, h), without(s.placeless, h), without(c.holds, h), without(l.holds, h)
	if len(c.holds) == 0 {
		s.holding.remove(c.slot)
	}
	if s.weigh(h, -1); len(s.holds) == 0 {
		s.heldShare, s.firmShare = 0, 0 // which ends rounding errors
	}
	s.chargeHold(l.user, c.size, -1)
	s.again = true
}

// replan moves a hold to where room now looks nearest. It then counts those that have passed it as having been there
// before, so one of them that never ends does not leave the node idle. A firm hold is patient first.
func (s *Scheduler) replan(h *hold) {
	hosts := h.hosts
	if h.evicting {
		if h.evictsOn != nil && h.evictsOn.isStopping() {
			s.setTimer(&h.review, s.now+second, func() { s.replan(h) })
		} else {
			s.release(h) // something else keeps it from starting there
		}
		return
	}
	s.vacate(h)
	if !h.firm || s.now-h.made >= s.patience() {
		h.lastBefore = s.ledger.LastContainer
	}
	if parts := s.planHold(h.lane, hosts, h.firm); parts != nil {
		s.occupy(h, parts)
	} else {
		s.release(h)
	}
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
	if l.class.members != nil {
		if plan := s.planGroupNow(l, h); plan != nil {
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
			wanted := func(host *host) bool { return l.class.members != nil || s.barred(l.class, host) == admitted }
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
