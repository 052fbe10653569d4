package sched

import "github.com/covey-sched/covey/sched/model"

const (
	// revisited is how many gated hosts one pass offers a new or shorter lane. The rest see it at their next change.
	revisited = 32
	// fairSearch is how many lanes are looked at for a fairer choice than the shortest.
	fairSearch = 256
	// shortestTries is how many lanes of a class that seem short enough are looked at.
	shortestTries = 16
)

// backfill lets tasks into held or draining room that will be gone in time.
func (s *Scheduler) backfill() {
	if len(s.gated) == 0 {
		return
	}
	for i := 0; i < len(s.freedHosts); i++ {
		s.backfillOn(s.freedHosts[i], s.feasible)
	}
	for i := 0; i < min(len(s.gated), revisited) && !s.shortened.isEmpty(); i++ {
		s.revisit = (s.revisit + 1) % len(s.gated)
		if h := s.gated[s.revisit]; h.freedAt == 0 {
			s.backfillOn(h, s.shortened)
		}
	}
}

func (s *Scheduler) backfillOn(h *host, classes bitset) {
	for h.gatedAt != 0 && h.room.CPU > 0 && s.grantsLeft > 0 {
		l := s.passerOn(h, classes)
		if l == nil {
			return
		}
		s.start(l, s.planOn(l, h), nil)
	}
}

// passerOn returns the lane that should go past the gate of h next, or nil. That is the shortest, which does most
// for waiting times, unless its user or queue has half of the cluster already. A user's priorities count too.
func (s *Scheduler) passerOn(h *host, classes bitset) *lane {
	fitting := &s.mask
	clear(*fitting)
	s.addFitting(fitting, need{h.room.CPU, h.room.Memory})
	fitting.keepOnly(classes)
	fitting.removeAll(s.gangs)
	accept := func(l *lane) bool { return l.wants() && s.passes(l, h) }
	if s.policy.Order == model.OrderArrival {
		return s.first(s.root, *fitting, func(l *lane) bool { return l.wants() && s.refuses(l.class, h, s.passes(l, h)) == admitted })
	}
	search := shortestSearch{accept: accept}
	for slot := range fitting.all() {
		c, windows := s.bySlot[slot], [2]span{h.blind - s.now, max(h.sure, h.likely) - s.now}
		if h.guests && c.preemptible || h.workers && c.role == worker {
			windows = [2]span{forever, forever}
		}
		if s.refuses(c, h, true) != admitted {
			fitting.remove(slot)
			continue
		}
		for i, lanes := range c.lanes {
			search.lanes, search.within, search.tries = lanes, windows[i], shortestTries
			search.from(0)
		}
	}
	shortest := search.best
	switch {
	case shortest == nil:
		return nil
	case shortest.user.dominates():
		looked := 0
		fair := s.first(s.root, *fitting, func(l *lane) bool { looked++; return looked > fairSearch || accept(l) })
		if looked <= fairSearch && fair.user != shortest.user {
			return fair
		}
	}
	if shortest.user.lanes[0].priority > shortest.priority {
		if urgent := s.first(shortest.user, *fitting, func(l *lane) bool { return accept(l) && l.limiting() == nil }); urgent.priority > shortest.priority {
			return urgent
		}
	}
	return shortest
}

// quickFactor is the part of a typical run time within which a task counts as quick.
const quickFactor = 0.05

// quickerThan returns a lane that goes ahead of the most deserving one, or nil: the shortest of the quick lanes in that
// queue, for as long as its user stays within an equal share. That costs the others little, and is most of its own wait.
func (s *Scheduler) quickerThan(next *lane) *lane {
	within := span(s.typical * quickFactor)
	if next.guess() <= within || s.policy.Order != model.OrderFair {
		return nil
	}
	queue := next.user.parent
	search := shortestSearch{within: within, accept: func(l *lane) bool {
		return l.user.parent == queue && l.wants() && l.priority == l.user.lanes[0].priority &&
			(l.user.share+s.share(l.class.size, nil))*float64(len(queue.waiting)) <= 1
	}}
	for slot := range s.open.all() {
		for _, lanes := range s.bySlot[slot].lanes {
			search.lanes, search.tries = lanes, 1
			search.from(0)
		}
	}
	return search.best
}

// shortestSearch looks in heaps for the shortest lane that is accepted, and guessed to end within a time.
type shortestSearch struct {
	lanes  minHeap[*lane]
	within span
	tries  int
	accept func(*lane) bool
	best   *lane
	least  span
}

func (x *shortestSearch) from(at int) {
	if at >= len(x.lanes) || x.lanes[at].key > x.within || x.best != nil && x.lanes[at].key >= x.least || x.tries == 0 {
		return
	}
	if l := x.lanes[at].item; x.accept(l) && l.limiting() == nil {
		x.best, x.least = l, x.lanes[at].key
		return
	}
	x.tries--
	x.from(2*at + 1)
	x.from(2*at + 2)
}

// dominates reports whether a, or a queue above it, has half of the cluster while others wait beside it.
func (a *account) dominates() bool {
	for ; a.parent != nil; a = a.parent {
		if len(a.parent.waiting) > 1 && a.share >= modestShare {
			return true
		}
	}
	return false
}
