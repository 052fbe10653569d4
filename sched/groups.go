package sched

import (
	"slices"
	"sort"

	"github.com/covey-sched/covey/sched/model"
)

// leads reports whether an ask is the first of its group that has pending tasks.
func (j *job) leads(ask int) bool {
	return !slices.ContainsFunc(j.Asks[:ask], func(other model.Ask) bool { return other.Group == j.Asks[ask].Group && len(other.Pending) > 0 })
}

// groupOf returns the private class as which a group waits. It stays the same while the group does.
func (s *Scheduler) groupOf(leader *demand) *class {
	j := leader.job
	group := &class{size: s.zero(), preemptible: j.Spec.Preemptible, queue: leader.class.queue, verdicts: leader.class.verdicts, shared: map[string]model.Milli{}}
	for i := range j.Asks {
		if ask, d := &j.Asks[i], j.demands[i]; ask.Group == j.Asks[leader.ask].Group && len(ask.Pending) > 0 {
			m := member{demand: d, class: s.narrowed(d), count: ask.Pending.Count()}
			group.members = append(group.members, m)
			group.size.add(m.class.size, m.count)
			for name, amount := range ask.Shared {
				group.shared[name] += amount * model.Milli(m.count)
			}
		}
	}
	if leader.lane != nil && slices.Equal(leader.lane.class.members, group.members) {
		return leader.lane.class
	}
	return group
}

// trial returns a copy of h with a copy of room, for trying bookings out.
func (h *host) trial(room *model.Room) *host {
	trial := *h
	trial.room = room.Clone()
	return &trial
}

// planGroup fills the hosts in turn with the tasks of a group, or returns nil if some are left.
// scratch gives the copy of a host on which they are booked.
func (s *Scheduler) planGroup(group *class, hosts []*host, scratch func(*host) *host, admits func(*class, *host) bool) (plan []placement) {
	wanted := make([]int64, len(group.members))
	for i, m := range group.members {
		wanted[i] = m.count
	}
	for _, h := range hosts {
		trial := scratch(h)
		for i, m := range group.members {
			for c := m.class; wanted[i] > 0; wanted[i]-- {
				if !trial.room.Fits(c.shape) || !admits(c, trial) {
					break
				}
				trial.room.Book(c.shape, trial.room.Pick(c.shape))
				trial.open = need{trial.open.cpu - c.shape.CPU, trial.open.memory - c.shape.Memory}
				plan = append(plan, placement{demand: m.demand, host: h})
			}
		}
		if slices.Max(wanted) == 0 {
			return plan
		}
	}
	return nil
}

// fitsEmpty reports whether the members that are chosen could run c if they were empty.
func (s *Scheduler) fitsEmpty(c *class, chosen func(*host) bool) bool {
	suits := func(c *class, h *host) bool { return chosen(h) && s.unsuited(c, h) == admitted }
	if c.members == nil {
		return slices.ContainsFunc(s.members, func(h *host) bool { return suits(c, h) })
	}
	return s.planGroup(c, s.members, func(h *host) *host { return h.trial(&h.empty) }, suits) != nil
}

// planGroupNow places a group in its own hold's room, in open room, and past the gates that let it.
func (s *Scheduler) planGroupNow(l *lane, own *hold) []placement {
	if s.root.used[0]+l.class.size[0] > s.capacity[0] {
		return nil
	}
	var hosts []*host
	var free model.Milli
	add := func(h *host) bool {
		hosts, free = append(hosts, h), free+max(h.room.CPU, 0)
		return true
	}
	isPast := func(h *host) bool { return h.gatedAt != 0 && (own != nil && h.hold == own || s.passes(l, h)) }
	for _, h := range s.gated {
		if isPast(h) {
			add(h)
		}
	}
	s.search(l.class, true, func(h *host) bool { return isPast(h) || add(h) })
	if int64(free) < l.class.size[0] {
		return nil
	}
	slices.SortStableFunc(hosts, func(a, b *host) int { return int(a.room.CPU - b.room.CPU) })
	plan := s.planGroup(l.class, hosts, func(h *host) *host { return h.trial(h.room) },
		func(c *class, h *host) bool {
			why := s.refuses(c, h, isPast(h))
			return why == admitted || why == refusedScarce && s.needsScarce(l.class)
		})
	for i, p := range plan {
		plan[i].guest = s.isGuest(l, p.demand.class, p.host)
	}
	return plan
}

// planGroupHold finds the earliest time at which some of the nodes should have room for a whole group.
func (s *Scheduler) planGroupHold(group *class, first []*host, firm bool) []*part {
	const choice = 4 // times the CPUs that it needs, to choose from
	var hosts []*host
	var offered model.Milli
	mayHold := func(c *class, h *host) bool {
		return s.mayHold(c, h, firm) && (!s.intrudes(c, h) || s.needsScarce(group))
	}
	ends, seen := []model.Time{s.now}, map[*host]bool{}
	consider := func(h *host) {
		if seen[h] || !slices.ContainsFunc(group.members, func(m member) bool { return mayHold(m.class, h) }) {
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
	planAt := func(at model.Time) []placement {
		rooms := map[*host]*host{}
		for _, h := range hosts {
			rooms[h] = h.trial(new(s.roomWithout(h, 0)))
			s.byEnd(h, func(r *run, end model.Time) bool {
				if end <= at && !r.isLeaving() {
					s.releaseIn(rooms[h].room, r)
				}
				return end <= at
			})
		}
		order := slices.Clone(hosts)
		slices.SortStableFunc(order, func(a, b *host) int { return int(rooms[a].room.CPU - rooms[b].room.CPU) })
		return s.planGroup(group, order, func(h *host) *host { return rooms[h] }, mayHold)
	}
	for _, h := range first {
		consider(h)
	}
	s.sample(func(h *host) bool {
		consider(h)
		return len(hosts) < allSampled || int64(offered) < choice*group.size[0]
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
	var parts []*part
	for _, p := range planAt(ends[at]) {
		if len(parts) == 0 || parts[len(parts)-1].host != p.host {
			parts = append(parts, &part{host: p.host})
		}
		parts[len(parts)-1].add(p.demand.class)
	}
	return parts
}
