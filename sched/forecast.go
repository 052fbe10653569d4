package sched

import (
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// part is what a hold needs on one host: a container of each class.
type part struct {
	host    *host
	classes []*class
	need    need
}

func partOf(h *host, c *class) *part { return &part{host: h, classes: []*class{c}, need: c.need()} }

func (p *part) add(c *class) {
	p.classes, p.need = append(p.classes, c), need{p.need.cpu + c.shape.CPU, p.need.memory + c.shape.Memory}
}

func (p *part) fitsIn(room *model.Room) bool {
	if !(need{room.CPU, room.Memory}).holds(p.need) {
		return false
	}
	if len(p.classes) > 1 {
		room = room.Clone()
	}
	for i, c := range p.classes {
		if !room.Fits(c.shape) {
			return false
		}
		if i < len(p.classes)-1 {
			room.Book(c.shape, room.Pick(c.shape))
		}
	}
	return true
}

func (p *part) sharesNamed(c *class) bool {
	for name := range c.shape.Named {
		if slices.ContainsFunc(p.classes, func(held *class) bool { return held.shape.Named[name] > 0 }) {
			return true
		}
	}
	return false
}

// gate is the terms on which a task gets room of a host beyond what is open.
type gate struct {
	hold *hold
	part *part
	// awaited has the holds whose victims run here.
	awaited []*hold
	// A task passes if its time limit ends by sure, or if it is guessed to end by likely; without a limit, by blind.
	sure, likely, blind model.Time
	// guests lets preemptible tasks pass however long they run.
	guests bool
	// workers lets the applications' containers pass, since the hold waits for a master that may wait for them.
	workers bool
	// gatedAt is one more than the host's place in fleet.gated, or zero.
	gatedAt int
}

// doubtWait is how long room is held before a doubtful guess is risked in it:
// for a task whose own limit says that it may not end in time, or of whose kind nothing is known.
const doubtWait = 30 * second

// leewayFactor is by how much of a typical run time a task that passes a hold may delay it.
const leewayFactor = 0.1

// passes reports whether the next task of a lane may go past the gate of h.
func (s *Scheduler) passes(l *lane, h *host) bool {
	switch {
	case h.guests && l.class.preemptible || l.limit != 0 && s.now+l.limit <= h.sure:
		return true
	case h.hold == nil || l.class.role == master: // a wrong guess about one would open the gate to workers
		return false
	case h.workers && l.class.role == worker:
		return true
	case l.limit != 0:
		return s.now+l.guess() <= h.likely && s.now-h.hold.made >= doubtWait
	}
	guess, longest := l.guess(), l.head().habit.longest
	if h.hold.firm {
		guess = max(guess, longest/4*3)
	}
	return s.now+guess <= h.blind && (longest != 0 || s.now-h.hold.made >= doubtWait)
}

// roomWithout returns what would be free on h if the runs that are leaving had left, and those after last too.
func (s *Scheduler) roomWithout(h *host, last model.ContainerID) model.Room {
	room := *h.room.Clone()
	if h.leaving > 0 || last != 0 {
		for i := range h.runs {
			if r := &h.runs[i]; r.isGone(last) {
				s.releaseIn(&room, r)
			}
		}
	}
	return room
}

func (r *run) isGone(last model.ContainerID) bool { return r.isLeaving() || last != 0 && r.id > last }

// outlook returns when p should fit on its host, and the CPU and memory that will be left beside it then.
// It is now only if nothing is in the way but runs that are leaving, or that came after last.
func (s *Scheduler) outlook(p *part, last model.ContainerID) (ready model.Time, spare need) {
	room := s.roomWithout(p.host, last)
	ready, fits := s.now, p.fitsIn(&room)
	s.byEnd(p.host, func(r *run, end model.Time) bool {
		if fits && end > ready {
			return false
		}
		if !r.isGone(last) && !r.outlasts(p) {
			s.releaseIn(&room, r)
			ready, fits = end, fits || p.fitsIn(&room)
		}
		return true
	})
	if !fits {
		return s.now + forever, need{}
	}
	return ready, need{room.CPU - p.need.cpu, room.Memory - p.need.memory}
}

// forecast works out when a hold's room should be free, and sets the gates of its hosts by that.
func (s *Scheduler) forecast(h *hold) {
	h.ready = s.now
	unpassed := s.now
	for _, host := range h.hosts {
		before := host.open
		ready, spare := s.outlook(host.part, 0)
		h.ready = max(h.ready, ready)
		if ready == s.now { // what is counted on has yet to leave
			spare = need{min(spare.cpu, host.room.CPU-host.part.need.cpu), min(spare.memory, host.room.Memory-host.part.need.memory)}
		}
		if host.open = (need{min(host.room.CPU, spare.cpu), min(host.room.Memory, spare.memory)}); len(host.Offer.Slots) > 0 {
			host.open = need{}
		}
		if host.open.cpu > before.cpu || host.open.memory > before.memory {
			s.reopen(host)
		}
		if h.lastBefore < host.newest {
			ready, _ = s.outlook(host.part, max(h.lastBefore, 1))
		}
		unpassed = max(unpassed, ready)
	}
	// A task that is a little late costs the holder far less than waiting would cost the task.
	var leeway span
	if s.policy.Order == model.OrderFair && unpassed > s.now && s.now-h.made >= doubtWait {
		leeway = span(s.typical * leewayFactor)
	}
	for _, host := range h.hosts {
		// Tasks without a limit do not count on each other, or one wrong guess would lead to the next for ever.
		host.sure, host.likely, host.blind, host.guests = h.ready, h.ready+leeway, unpassed, h.ready > s.now
		host.workers = s.isBehindMaster(host.part)
		if h.firm {
			host.sure, host.likely = max(h.ready, unpassed+leeway), 0
		}
		s.setGated(host, true)
	}
}

// setGate is forecast for a host without a hold.
func (s *Scheduler) setGate(h *host) {
	draining := h.usable && h.Drain.On
	if h.open = (need{}); draining {
		h.sure, h.likely, h.blind, h.guests = s.lastCall(h), 0, 0, true
	} else if h.usable {
		h.open = need{h.room.CPU, h.room.Memory}
	}
	s.setGated(h, draining)
}

func (s *Scheduler) setGated(h *host, gated bool) {
	if s.index.touch(h); h.tier > 0 {
		h.findUnkept()
	}
	if gated && h.gatedAt == 0 {
		s.gated = append(s.gated, h)
		h.gatedAt = len(s.gated)
	} else if !gated && h.gatedAt != 0 {
		last := s.gated[len(s.gated)-1]
		s.gated[h.gatedAt-1], last.gatedAt = last, h.gatedAt
		s.gated, h.gatedAt = s.gated[:len(s.gated)-1], 0
	}
}

// mayHold reports whether room on h may be held for c. A firm hold may take over from one that is not.
func (s *Scheduler) mayHold(c *class, h *host, firm bool) bool {
	return (h.hold == nil || firm && !h.hold.firm) && !h.Drain.On && s.barred(c, h) == admitted
}

func (s *Scheduler) neverComes(ready model.Time) bool { return ready-s.now > forever/2 }

const (
	// In a cluster of up to allSampled nodes a hold looks at every one, and in a larger one at the freed ones and a few more.
	allSampled = 64
	fewSampled = 6
)

// planHold returns where room for the next task of a lane should be free first, with hosts before others, or nil.
func (s *Scheduler) planHold(l *lane, hosts []*host, firm bool) []*part {
	c := l.class
	if c.gang != nil {
		return s.planGangHold(c, hosts, firm)
	}
	trial := partOf(nil, c)
	var best *host
	var soonest model.Time
	seen := 0
	consider := func(h *host) bool {
		if !s.mayHold(c, h, firm) || s.intrudes(c, h) {
			return true
		}
		trial.host = h
		if ready, _ := s.outlook(trial, 0); !s.neverComes(ready) {
			if seen++; best == nil || ready < soonest {
				best, soonest = h, ready
			}
		}
		return seen < fewSampled || len(s.members) <= allSampled
	}
	for _, h := range slices.Concat(hosts, s.freedHosts[:min(len(s.freedHosts), fewSampled/2)]) {
		consider(h)
	}
	if s.sample(consider); best == nil {
		return nil
	}
	trial.host = best
	return []*part{trial}
}
