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
		if c := s.bySlot[slot]; c.gang != nil || s.unsuited(c, h) == admitted {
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
		if h.evictsOn != nil && h.evictsOn.isStopping() || h.evictsOn == nil && slices.ContainsFunc(hosts, (*host).isStopping) {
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
