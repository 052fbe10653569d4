package sched

import (
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// pass is what has changed since the last call of Place, which is all that the next one looks at.
type pass struct {
	// freedHosts have gained room, or may take what they did not.
	freedHosts []*host
	// open has the classes that may fit in open room. Those that are not in anywhere fit at most on freedHosts.
	open, anywhere bitset
	// firstFit has, by slot, how many of freedHosts a class is known not to fit on. It is all zero unless placing.
	firstFit []int32
	placing  bool
	// shortened has the classes with a lane that may now end in time.
	shortened bitset
	// newcomers are lanes of users who had none, or none as urgent.
	newcomers []*lane
	// grantsLeft ends a pass, and again asks for another round since room has opened.
	grantsLeft int
	again      bool
	// mask and plan are buffers.
	mask bitset
	plan []placement
}

// placement is where the next pending task of a demand goes.
type placement struct {
	demand *demand
	host   *host
	guest  bool
	rider  bool
}

// Place grants containers. It stops after about limit grants, and then the next call goes on.
func (s *Scheduler) Place(limit int) {
	s.refresh()
	s.ringTimers()
	s.passOn()
	defer s.passOn() // an outcome must reach its dependents in the same batch, or a new leader would not know of it
	if s.now-s.swept > span(s.policy.HalfLife)/256 {
		s.sweep()
	}
	for s.grantsLeft, s.again, s.placing = limit, true, true; s.again && s.grantsLeft > 0; {
		s.again = false
		s.markAwaitingMasters()
		s.closeMisfits()
		s.challengeHolds()
		s.serveHolds()
		s.serveOverdue()
		s.serveOwners()
		s.serveInOrder()
		if !s.again {
			s.backfill()
			s.reclaim()
		}
		if len(s.outcomes) > 0 { // a start may let another job start
			s.passOn()
			s.again = true
		}
	}
	s.placing = false
	if clear(s.firstFit); s.grantsLeft <= 0 {
		return
	}
	for _, h := range s.freedHosts {
		h.freedAt = 0
	}
	s.freedHosts = s.freedHosts[:0]
	s.anywhere.copyOf(s.open) // only a limit has kept these from starting
	clear(s.shortened)
}

// freed has the next pass look at a host.
func (s *Scheduler) freed(h *host) {
	s.regate(h)
	s.reopen(h)
}

func (s *Scheduler) regate(h *host) {
	if h.hold != nil {
		s.forecast(h.hold)
	} else {
		s.setGate(h)
	}
}

func (s *Scheduler) reopen(h *host) {
	if h.freedAt == 0 {
		s.freedHosts = append(s.freedHosts, h)
		h.freedAt = int32(len(s.freedHosts))
	} else if s.placing {
		for slot, at := range s.firstFit {
			s.firstFit[slot] = min(at, h.freedAt-1)
		}
	}
	s.addFitting(&s.open, h.open)
	s.open.addAll(s.gangs)
	s.again, s.reclaimable = true, true
}

// closeMisfits closes the classes that no longer fit on any freed host, which spares a search for each.
// Room only shrinks between calls of reopen, so a class passes each host once.
func (s *Scheduler) closeMisfits() {
	s.mask.copyOf(s.open)
	s.mask.removeAll(s.anywhere)
	s.mask.removeAll(s.gangs)
	for slot := range s.mask.all() {
		n, plain, at := s.needs[slot], s.plain.has(slot), s.firstFit[slot]
		for ; int(at) < len(s.freedHosts); at++ {
			if h := s.freedHosts[at]; h.open.holds(n) && (plain && h.plain && h.tier == 0 || s.refuses(s.bySlot[slot], h, false) == admitted) {
				break
			}
		}
		if s.firstFit[slot] = at; int(at) == len(s.freedHosts) {
			s.open.remove(slot)
		}
	}
}

// serveInOrder gives open room to the most deserving lanes that fit, having held room for those that they pass.
func (s *Scheduler) serveInOrder() {
	for misses := 0; s.grantsLeft > 0 && !s.open.isEmpty(); {
		l := s.first(s.root, s.open, (*lane).wants)
		if l == nil {
			return
		}
		switch plan := s.planNow(l, nil); {
		case plan == nil:
			if misses++; misses == maxMisses {
				s.closeAll()
			}
		case s.holdForPassed(l):
		case s.policy.Order == model.OrderArrival && l.class.gang == nil && plan[0].host.hold != nil:
			s.backfillOn(plan[0].host, s.feasible) // an earlier job that ends in time comes before this one
		default:
			if quick := s.quickerThan(l); quick != nil {
				l, plan = quick, s.planNow(quick, nil)
			}
			if misses = 0; plan != nil {
				s.start(l, plan, nil)
			}
		}
	}
}

// maxMisses is how many classes in a row may turn out not to fit before all are tried, which spares a walk of the order for each.
const maxMisses = 32

func (s *Scheduler) closeAll() {
	for slot := range s.open.all() {
		if lanes := s.bySlot[slot].lanes; len(lanes[0]) > 0 {
			s.planNow(lanes[0][0].item, nil)
		} else {
			s.planNow(lanes[1][0].item, nil)
		}
	}
}

// planNow finds room for the next task of a lane, which may be that of its own hold. A class that has none is closed.
func (s *Scheduler) planNow(l *lane, own *hold) []placement {
	c := l.class
	var plan []placement
	if c.gang != nil {
		plan = s.planGangNow(l, own)
	} else if h := s.choose(l); h != nil {
		plan = s.planOn(l, s.awayFromFailure(l, s.leastWasteful(l, h)))
	}
	if plan == nil {
		s.open.remove(c.slot)
		s.anywhere.remove(c.slot)
	}
	return plan
}

func (s *Scheduler) planOn(l *lane, h *host) []placement {
	s.plan = append(s.plan[:0], placement{demand: l.head(), host: h, guest: s.isGuest(l, l.class, h)})
	return s.plan
}

// isGuest reports whether a task is let onto h only because it can be evicted, or goes into room that another waits for.
func (s *Scheduler) isGuest(l *lane, c *class, h *host) bool {
	return c.preemptible && (s.encroaches(c, h) || h.hold != nil && h.hold.lane != l && !h.open.holds(c.need()))
}

// start grants a plan for the head of a lane, in place of the hold if there is one.
func (s *Scheduler) start(l *lane, plan []placement, own *hold) {
	d := l.head()
	if l.class.gang == nil {
		if local := s.localTo(d, plan[0].host); local != nil {
			d, plan[0].demand = local, local
		} else if (own == nil || !own.evicting) && s.holdsOut(d, plan[0].host) {
			return
		}
	}
	for _, p := range plan {
		s.grant(p)
	}
	if own != nil {
		s.release(own)
	}
	for _, p := range plan {
		if p.rider {
			continue
		}
		before := p.host.unkept
		if s.regate(p.host); p.host.unkept.cpu > before.cpu || p.host.unkept.memory > before.memory {
			s.reopen(p.host)
		}
	}
	s.grantsLeft -= len(plan)
	newest := &s.newestStarted[sizeClass(s.share(l.class.size, nil))]
	l.started, s.lastStart, *newest = s.now, s.now, max(*newest, d.job.ID)
	if l.overdueSince != 0 {
		s.endOverdue(l)
	}
	if s.requeueAfter(d); d.class.role == master {
		s.masterStarted()
	}
	s.closeMisfits()
}

func (s *Scheduler) grant(p placement) {
	d, h := p.demand, p.host
	var task model.Task
	var locality model.Locality
	switch {
	case d.class.role == worker:
		if task = d.job.App.LastTask + 1; d.near != nil {
			locality = s.localityOf(d.near, h)
		}
	case d.ask == model.SlotAsk && d.job.gang != nil:
		task = s.grants[len(s.grants)-1].Task
	default:
		task = d.job.Asks[d.ask].Pending[0].First
	}
	tries := d.job.TriesOf(task)
	if tries.Attempts++; d.ask == model.SlotAsk && d.job.gang != nil {
		tries = s.grants[len(s.grants)-1].Tries
	}
	s.grants = append(s.grants, model.Container{
		ID: s.ledger.LastContainer + 1, Job: d.job.ID, Ask: d.ask, Task: task, Tries: tries,
		Node: h.ID, Keeper: h.Keeper, Devices: s.pickDevices(d, h), Granted: s.now, Guest: p.guest, Rider: p.rider, Locality: locality,
	})
	container := &s.grants[len(s.grants)-1]
	s.jobStarts(d.job.Job)
	s.Record(ledger.Change{Grant: container})
	s.addRun(h, d, container)
}
