package sched

import (
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// locality is how close a node is to where a demand would like to run.
type locality uint8

const (
	anywhere locality = iota
	inRack
	onNode
)

// preference is where a demand would like to run. It waits for that only once it has been offered something worse.
type preference struct {
	nodes, racks []string
	// within is the least that it takes now. It is anywhere both before the wait and after it.
	within locality
	waited bool
	timer  timer
}

func preferenceOf(ask *model.Ask) *preference {
	if len(ask.PreferNodes)+len(ask.PreferRacks) == 0 {
		return nil
	}
	return &preference{nodes: ask.PreferNodes, racks: ask.PreferRacks}
}

func (p *preference) allowed() locality {
	if p == nil {
		return anywhere
	}
	return p.within
}

func (p *preference) best() locality {
	if len(p.nodes) > 0 {
		return onNode
	}
	return inRack
}

func (s *Scheduler) localityOf(p *preference, h *host) locality {
	sharesRack := func(name string) bool { return s.byName[name] != nil && s.byName[name].Offer.Rack == h.Offer.Rack }
	switch {
	case slices.Contains(p.nodes, h.Offer.Name):
		return onNode
	case slices.Contains(p.racks, h.Offer.Rack) || slices.ContainsFunc(p.nodes, sharesRack):
		return inRack
	}
	return anywhere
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

// holdsOut begins a demand's wait if h is the first node to be offered that is not what it prefers.
func (s *Scheduler) holdsOut(d *demand, h *host) bool {
	p := d.near
	if p == nil || p.waited || s.policy.LocalityWait == 0 || s.localityOf(p, h) == p.best() {
		return false
	}
	p.waited, s.again = true, true
	s.waitWithin(d, p.best())
	return true
}

func (s *Scheduler) waitWithin(d *demand, within locality) {
	if d.near.within = within; within > anywhere {
		s.setTimer(&d.near.timer, s.now+span(s.policy.LocalityWait), func() { s.waitWithin(d, within-1) })
	}
	s.requeue(d.job)
}
