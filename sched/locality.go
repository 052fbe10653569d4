package sched

import (
	"fmt"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// preference is where a demand would like to run. It waits for that only once it has been offered something worse.
type preference struct {
	nodes, racks []string
	// within is the least that it takes now. It is anywhere both before the wait and after it.
	within model.Locality
	waited bool
	timer  timer
}

func preferenceOf(ask *model.Ask) *preference {
	if len(ask.PreferNodes)+len(ask.PreferRacks) == 0 {
		return nil
	}
	return &preference{nodes: ask.PreferNodes, racks: ask.PreferRacks}
}

func (p *preference) equals(other *preference) bool {
	return p == other || p != nil && other != nil && slices.Equal(p.nodes, other.nodes) && slices.Equal(p.racks, other.racks)
}

func (p *preference) namedNodes() []string {
	if p == nil {
		return nil
	}
	return p.nodes
}

func (p *preference) allowed() model.Locality {
	if p == nil {
		return model.Anywhere
	}
	return p.within
}

func (p *preference) best() model.Locality {
	if len(p.nodes) > 0 {
		return model.OnNode
	}
	return model.InRack
}

func (s *Scheduler) localityOf(p *preference, h *host) model.Locality {
	sharesRack := func(name string) bool { return s.byName[name] != nil && s.byName[name].Offer.Rack == h.Offer.Rack }
	switch {
	case slices.Contains(p.nodes, h.Offer.Name):
		return model.OnNode
	case slices.Contains(p.racks, h.Offer.Rack) || slices.ContainsFunc(p.nodes, sharesRack):
		return model.InRack
	}
	return model.Anywhere
}

// preferred returns the nodes that p names, and then those of its racks.
func (s *Scheduler) preferred(p *preference) (levels [2][]*host) {
	racks := slices.Clone(p.racks)
	for _, name := range p.nodes {
		if h := s.byName[name]; h != nil {
			levels[0], racks = append(levels[0], h), append(racks, h.Offer.Rack)
		}
	}
	slices.Sort(racks)
	for _, rack := range slices.Compact(racks) {
		levels[1] = append(levels[1], s.byRack[rack]...)
	}
	return levels
}

// maxHoldingOut bounds the demands that wait for their nodes, since each is a class of its own meanwhile.
const maxHoldingOut = 1024

// holdsOut begins a demand's wait if h is the first node to be offered that is not what it prefers.
func (s *Scheduler) holdsOut(d *demand, h *host) bool {
	p := d.near
	if p == nil || p.waited || s.holdingOut >= maxHoldingOut || s.policy.LocalityWait == 0 || s.localityOf(p, h) == p.best() {
		return false
	}
	p.waited, s.again = true, true
	s.waitWithin(d, p.best())
	return true
}

func (s *Scheduler) waitWithin(d *demand, within model.Locality) {
	if d.near.within = within; within > model.Anywhere {
		s.setTimer(&d.near.timer, s.now+span(s.policy.LocalityWait), func() { s.waitWithin(d, within-1) })
	}
	s.requeueAfter(d)
}

// confines is the nodes that an ask rules out by name.
type confines struct {
	avoid []string
	// strict allows only nodes and racks.
	strict       bool
	nodes, racks []string
}

func confinesOf(ask *model.Ask) *confines {
	switch {
	case ask.Strict:
		return &confines{avoid: ask.Avoid, strict: true, nodes: ask.PreferNodes, racks: ask.PreferRacks}
	case len(ask.Avoid) > 0:
		return &confines{avoid: ask.Avoid}
	}
	return nil
}

func (c *confines) allow(h *host) bool {
	return !slices.Contains(c.avoid, h.Offer.Name) && (!c.strict || slices.Contains(c.nodes, h.Offer.Name) || slices.Contains(c.racks, h.Offer.Rack))
}

func (c *confines) appendKey(key []byte) []byte {
	if c == nil {
		return key
	}
	return fmt.Append(key, c.avoid, c.nodes, c.racks)
}
