package sched

import (
	"maps"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

func (s *Scheduler) explainNodes(l *lane, e *Explanation) (counts [refusedScarce + 1]int) {
	c := l.class
	if c.gang != nil {
		c = c.gang.worker
	}
	names := map[string][]string{}
	for _, h := range s.members {
		pastGate := h.gatedAt != 0 && (h.hold != nil && h.hold.lane == l || s.passes(l, h))
		if g := l.class.gang; g != nil && g.master != c {
			if why := s.refuses(g.master, h, pastGate); why != admitted {
				reason := "for its master, " + s.describeRefusal(why, g.master, h)
				names[reason] = append(names[reason], h.Offer.Name)
			}
		}
		why := s.refuses(c, h, pastGate)
		if counts[why]++; why != admitted {
			reason := s.describeRefusal(why, c, h)
			names[reason] = append(names[reason], h.Offer.Name)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(names)) {
		e.RuledOut = append(e.RuledOut, RuledOut{Reason: reason, Count: len(names[reason]), Examples: nameFew(names[reason])})
	}
	slices.SortStableFunc(e.RuledOut, func(a, b RuledOut) int { return b.Count - a.Count })
	return counts
}

func (s *Scheduler) describeRefusal(why refusal, c *class, h *host) string {
	switch why {
	case refusedPassedOver:
		return c.passedOver[h.ID]
	case refusedImage:
		return describeNoRuntime(h)
	case refusedRequire:
		return "does not meet --require"
	case refusedOwner:
		return "its owner's policy does not accept the job"
	case refusedNamed:
		return "ruled out by the ask's nodes, racks or avoid"
	case refusedMasters:
		return "left for the containers of running applications"
	case refusedSize:
		return "too small: " + lackIn(&h.empty, c.shape)
	case refusedAway:
		if h.State == model.NodeReady {
			return "unreachable"
		}
		return h.State.String()
	case refusedDrain:
		if h.usable {
			return "draining, and the job might not end in time"
		}
		return "draining"
	case refusedLoad:
		if sensor := s.overloaded(nil, h); sensor != "" {
			return describeOverload(h, sensor, "its")
		}
		return describeOverload(h, s.overloaded(c, h), "the queue's")
	case refusedLocality:
		return "not preferred"
	case refusedFull:
		return "in use: " + lackIn(h.room, c.shape)
	case refusedHeld:
		return "reserved for another job"
	default:
		return "kept for jobs that need its memory or devices"
	}
}

func describeOverload(h *host, sensor, whose string) string {
	if _, read := h.readings[sensor]; !read && slices.Contains(h.Offer.Sensors, sensor) {
		return "its sensor " + sensor + " gives no value"
	}
	return "over " + whose + " threshold for " + sensor
}

func lackIn(room *model.Room, shape model.Resources) string {
	switch {
	case shape.CPU > room.CPU:
		return "too few CPUs"
	case shape.Memory > max(room.Memory, 0):
		return "too little memory"
	}
	for _, name := range slices.Sorted(maps.Keys(shape.Named)) {
		if !room.Fits(model.Resources{Named: map[string]model.Milli{name: shape.Named[name]}}) {
			return "too little " + name
		}
	}
	return "no slot that fits"
}
