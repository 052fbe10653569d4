package sched

// refusal is why a node does not take a task. Deciding and explaining both go by it.
type refusal uint8

const (
	admitted refusal = iota
	// These hold for as long as the node and the job stay as they are.
	refusedPassedOver
	refusedImage
	refusedRequire
	refusedOwner
	refusedNamed
	refusedSize
	// These hold whatever room the node has.
	refusedAway
	refusedDrain
	refusedLoad
	refusedLocality
	refusedMasters
	// These are about room.
	refusedFull
	refusedHeld
	refusedScarce
)

// unsuited says why h could not run c even if it were up and empty.
func (s *Scheduler) unsuited(c *class, h *host) refusal {
	if c.passedOver != nil {
		if _, passed := c.passedOver[h.ID]; passed {
			return refusedPassedOver
		}
	}
	if c.image && h.Offer.Runtime == "" {
		return refusedImage
	}
	if c.confines != nil && !c.confines.allow(h) {
		return refusedNamed
	}
	if c.require != nil && !c.require.Live && s.valueOn(c.require, h) == 0 {
		return refusedRequire
	}
	if h.owner >= 0 && !c.verdicts[h.owner].accepted {
		return refusedOwner
	}
	if !h.empty.Fits(c.shape) {
		return refusedSize
	}
	return admitted
}

// barred says why h would not start c now even if it were empty.
func (s *Scheduler) barred(c *class, h *host) refusal {
	switch unsuited := s.unsuited(c, h); {
	case unsuited != admitted:
		return unsuited
	case !h.usable && h.Drain.On:
		return refusedDrain
	case !h.usable:
		return refusedAway
	case s.overloaded(c, h) != "":
		return refusedLoad
	case c.require != nil && c.require.Live && s.valueOn(c.require, h) == 0:
		return refusedRequire
	case c.near != nil && s.localityOf(c.near, h) < c.within:
		return refusedLocality
	case c.role == master && s.mastersFull(c):
		return refusedMasters
	}
	return admitted
}

// refuses says why h does not start c now. With pastGate, room that is held or drains counts as open.
func (s *Scheduler) refuses(c *class, h *host, pastGate bool) refusal {
	// For most classes on most nodes, enough CPU and memory settles all of the first three.
	if !h.plain || !h.usable || !c.isPlain() || !(need{h.room.CPU, h.room.Memory}).holds(c.need()) {
		if barred := s.barred(c, h); barred != admitted {
			return barred
		}
		if !h.room.Fits(c.shape) {
			return refusedFull
		}
		if !pastGate && h.Drain.On {
			return refusedDrain
		}
	}
	if !pastGate && h.hold != nil && (!h.open.holds(c.need()) || h.part.sharesNamed(c)) {
		return refusedHeld
	}
	if !c.preemptible && s.encroaches(c, h) {
		return refusedScarce
	}
	return admitted
}

func (c *class) isPlain() bool {
	return len(c.shape.Named) == 0 && c.require == nil && !c.watchesLoad && c.passedOver == nil && c.near == nil && c.confines == nil && c.role != master && !c.image
}

func (c *class) need() need { return need{c.shape.CPU, c.shape.Memory} }

func (room need) holds(n need) bool { return n.cpu <= room.cpu && n.memory <= max(room.memory, 0) }
