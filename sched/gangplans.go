package sched

import (
	"slices"
	"sort"

	"github.com/covey-sched/covey/sched/model"
)

// fitsEmpty reports whether the members that are chosen could run c if they were empty.
func (s *Scheduler) fitsEmpty(c *class, chosen func(*host) bool) bool {
	return s.fitsEmptyAs(c, func(_ *class, h *host) bool { return chosen(h) })
}

// fitsEmptyAs is fitsEmpty with a choice for each kind of slot.
func (s *Scheduler) fitsEmptyAs(c *class, chosen func(*class, *host) bool) bool {
	suits := func(c *class, h *host) bool { return chosen(c, h) && s.unsuited(c, h) == admitted }
	g := c.gang
	if g == nil {
		return slices.ContainsFunc(s.members, func(h *host) bool { return suits(c, h) })
	}
	var sites []site
	for i, h := range s.members {
		sites = append(sites, g.siteOn(h, &h.empty, g.Least(), suits))
		if i&(i+1) != 0 && i < len(s.members)-1 { // it looks each time that their number has doubled
			continue
		}
		if master, _ := g.chooseMaster(sites, g.Least()); master != nil {
			return true
		}
	}
	return false
}

// mostSlots returns how far the limits let a gang grow beyond its least.
func (l *lane) mostSlots(own *hold) int64 {
	g := l.class.gang
	more := g.Max - g.Least()
	for a := l.user; a != nil; a = a.parent {
		for i, limit := range a.limit {
			left := limit - a.used[i] - a.held[i]
			if own == nil {
				left -= l.class.size[i]
			}
			if each := g.worker.size[i]; each > 0 {
				more = min(more, max(left, 0)/each)
			}
		}
	}
	return g.Least() + more
}

// planGangNow places a gang in its own hold's room, in open room, and past the gates that let it.
func (s *Scheduler) planGangNow(l *lane, own *hold) (plan []placement) {
	if s.root.used[0]+l.class.size[0] > s.capacity[0] {
		return nil
	}
	g, d, most := l.class.gang, l.head(), l.mostSlots(own)
	isPast := func(h *host) bool { return h.gatedAt != 0 && (own != nil && h.hold == own || s.passes(l, h)) }
	admits := func(c *class, h *host) bool {
		why := s.refuses(c, h, isPast(h))
		return why == admitted || why == refusedScarce && s.needsScarce(l.class)
	}
	var sites []site
	add := func(h *host) bool {
		if at := g.siteOn(h, h.room, most, admits); at.workers > 0 || at.beside >= 0 {
			at.appeal = s.candidateOf(d, h, false)
			sites = append(sites, at)
		}
		return true
	}
	for _, h := range s.gated {
		if isPast(h) {
			add(h)
		}
	}
	smallest := &class{shape: model.Resources{CPU: min(g.master.shape.CPU, g.worker.shape.CPU), Memory: min(g.master.shape.Memory, g.worker.shape.Memory)}}
	s.search(smallest, true, func(h *host) bool { return isPast(h) || add(h) })
	for i, each := range g.layOut(sites, most) {
		if i == 0 {
			plan = append(plan, placement{demand: d, host: each.host})
		}
		for range each.workers {
			rider := plan[len(plan)-1].host == each.host
			plan = append(plan, placement{demand: d.job.demands[model.SlotAsk], host: each.host, rider: rider})
		}
	}
	for i, p := range plan {
		// Being let in as a guest goes by what it takes of the node in all, and one guest makes the whole gang leave.
		plan[i].guest = s.isGuest(l, p.demand.class, p.host) || l.class.preemptible && p.host.hold != nil && p.host.hold.lane != l
	}
	return plan
}

// planGangHold finds the earliest time at which some of the nodes should have room for the least of a gang.
func (s *Scheduler) planGangHold(gang *class, first []*host, firm bool) []*part {
	const choice = 4 // times the CPUs that it needs, to choose from
	var hosts []*host
	var offered model.Milli
	g := gang.gang
	mayHold := func(c *class, h *host) bool {
		return s.mayHold(c, h, firm) && (!s.intrudes(c, h) || s.needsScarce(gang))
	}
	ends, seen := []model.Time{s.now}, map[*host]bool{}
	consider := func(h *host) {
		if seen[h] || !mayHold(g.master, h) && !mayHold(g.worker, h) {
			return
		}
		hosts, seen[h], offered = append(hosts, h), true, offered+h.Offer.Capacity.CPU
		s.byEnd(h, func(_ *run, end model.Time) bool {
			if !s.neverComes(end) {
				ends = append(ends, end)
			}
			return true
		})
	}
	planAt := func(at model.Time) layout {
		sites := make([]site, len(hosts))
		for i, h := range hosts {
			room := s.roomWithout(h, 0)
			s.byEnd(h, func(r *run, end model.Time) bool {
				if end <= at && !r.isLeaving() {
					s.releaseIn(&room, r)
				}
				return end <= at
			})
			sites[i] = g.siteOn(h, &room, g.Least(), mayHold)
		}
		return g.layOut(sites, g.Least())
	}
	for _, h := range first {
		consider(h)
	}
	s.sample(func(h *host) bool {
		consider(h)
		return len(hosts) < allSampled || int64(offered) < choice*gang.size[0]
	})
	if planAt(s.now+forever/2) == nil {
		for _, h := range s.members {
			consider(h)
		}
	}
	slices.Sort(ends)
	ends = slices.Compact(ends)
	at := sort.Search(len(ends), func(i int) bool { return planAt(ends[i]) != nil })
	if at == len(ends) {
		return nil
	}
	return g.partsOf(planAt(ends[at]))
}

func (g *gangWish) partsOf(chosen layout) (parts []*part) {
	for i, each := range chosen {
		p := &part{host: each.host}
		if parts = append(parts, p); i == 0 {
			p.add(g.master)
		}
		for range each.workers {
			p.add(g.worker)
		}
	}
	return parts
}

// evictForGang is evictFor for a gang. Nobody is stopped unless that makes room for all of it.
func (s *Scheduler) evictForGang(l *lane, old *hold) bool {
	g := l.class.gang
	var sites []site
	for _, h := range s.members {
		if s.examined += 1 + len(h.runs); h.Drain.On || h.hold != nil && h.hold.firm && h.hold != old {
			continue
		}
		room := h.room.Clone()
		for i := range h.runs {
			if r := &h.runs[i]; r.stopping || r.class.preemptible && s.mayEvict(l, h, r) {
				s.releaseIn(room, r)
			}
		}
		at := g.siteOn(h, room, g.Least(), func(c *class, h *host) bool {
			return s.barred(c, h) == admitted && (!s.intrudes(c, h) || s.needsScarce(l.class))
		})
		at.appeal.merit = float64(room.CPU - h.room.CPU) // where least must go
		sites = append(sites, at)
	}
	parts, enough := g.partsOf(g.layOut(sites, g.Least())), true
	var all []*run
	shift := func(runs []*run, sign int64) {
		for _, r := range runs {
			r.user.addShift(r.class.size, sign)
		}
	}
	for i := 0; i < len(parts) && enough; i++ { // those chosen so far count as gone, or a queue could lose more than it owes
		var victims []*run
		victims, enough = s.victimsOn(parts[i].host, parts[i], func(r *run) bool { return s.mayEvict(l, parts[i].host, r) })
		shift(victims, -1)
		all = append(all, victims...)
	}
	if shift(all, 1); !enough || len(all) == 0 {
		return false
	}
	if old != nil {
		s.release(old)
	}
	for _, p := range parts { // afresh, since a victim that is a gang leaves its other nodes too
		needed, _ := s.victimsOn(p.host, p, func(r *run) bool { return slices.Contains(all, r) })
		for _, r := range needed {
			s.evict(p.host, r)
		}
	}
	s.harden(s.newHold(l, parts), true)
	return true
}
