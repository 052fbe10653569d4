package sched

import (
	"maps"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// scarcity is what a node has that others lack.
type scarcity struct {
	// rare has its named resources that not every node has, and large says that it has over twice the median memory.
	rare  []string
	large bool
	// tier orders nodes for placement; an ordinary one has zero.
	tier int
	// unkept is the free room that those who do not need the node may have.
	unkept need
}

const (
	tierLarge = 1 << iota
	tierRare
	// tierKept is added in the index, for the entry that includes the kept room.
	tierKept
)

func (s *Scheduler) findScarce() {
	var sizes []model.Bytes
	having := map[string]int{}
	for _, h := range s.members {
		sizes = append(sizes, h.Offer.Capacity.Memory)
		for name := range h.Offer.Capacity.Named {
			having[name]++
		}
	}
	slices.Sort(sizes)
	s.common, s.anyScarce = nil, false
	for name, count := range having {
		if count == len(s.members) {
			s.common = append(s.common, name)
		}
	}
	for _, h := range s.members {
		h.scarcity = scarcity{large: h.Offer.Capacity.Memory > 2*sizes[(len(sizes)-1)/2]}
		if len(h.Offer.Capacity.Named) > len(s.common) {
			h.rare = slices.DeleteFunc(slices.Collect(maps.Keys(h.Offer.Capacity.Named)), func(name string) bool { return slices.Contains(s.common, name) })
			h.tier = tierRare
		}
		if h.large {
			h.tier |= tierLarge
		}
		s.anyScarce = s.anyScarce || h.tier > 0
	}
}

func (s *Scheduler) needsRare(c *class) bool {
	for name := range c.shape.Named {
		if !slices.Contains(s.common, name) {
			return true
		}
	}
	return false
}

// needsScarce reports whether the ordinary nodes that are up could not run c.
// For a gang it is about the slots that would not need a scarce node by themselves.
func (s *Scheduler) needsScarce(c *class) bool {
	if c.homedVersion != s.version {
		c.homedVersion = s.version
		c.homed = !s.needsRare(c) && s.fitsEmptyAs(c, func(slot *class, h *host) bool {
			return h.takesAny() && (h.tier == 0 || slot != c && s.needsScarce(slot))
		})
	}
	return !c.homed
}

// intrudes reports whether h is kept for others, and c could run elsewhere.
func (s *Scheduler) intrudes(c *class, h *host) bool {
	return h.tier > 0 && s.policy.KeepScarce && c.rankOn(h) <= 0 && (c.near == nil || s.localityOf(c.near, h) != model.OnNode) && !s.needsScarce(c)
}

// encroaches reports whether c would leave too little of h for the tasks that need it.
func (s *Scheduler) encroaches(c *class, h *host) bool {
	return h.tier > 0 && !h.unkept.holds(c.need()) && s.intrudes(c, h)
}

// findUnkept keeps a CPU with its part of the memory for each free unit of a rare resource, and on a large node half the memory.
func (h *host) findUnkept() {
	capacity := &h.Offer.Capacity
	var kept need
	for _, name := range h.rare {
		kept.cpu = max(kept.cpu, model.Milli(h.room.Free(name).Ceil())*model.Whole)
	}
	kept.cpu = min(kept.cpu, capacity.CPU/2)
	kept.memory = model.Bytes(float64(capacity.Memory) * float64(kept.cpu) / float64(capacity.CPU))
	if h.large && h.room.Memory >= capacity.Memory/2 {
		kept = need{max(kept.cpu, min(model.Whole, capacity.CPU/2)), capacity.Memory / 2}
	}
	h.unkept = need{h.room.CPU - kept.cpu, h.room.Memory - kept.memory}
}

// mayUseKept reports whether c gets the kept room of some scarce node.
func (s *Scheduler) mayUseKept(c *class) bool {
	return !s.policy.KeepScarce || c.preemptible || c.near != nil || slices.ContainsFunc(c.verdicts, func(v verdict) bool { return v.rank > 0 }) || s.needsScarce(c)
}
