package sched

import (
	"cmp"
	"slices"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// evictions is what it takes to know when taking room back is worth a try.
type evictions struct {
	// preemptible counts the containers that could be evicted.
	preemptible int
	// reclaimable says that something has changed since the last try, and nextReclaim spaces tries that were costly.
	reclaimable bool
	nextReclaim model.Time
	examined    int
}

const (
	// One try looks at about maxExamined containers. Beyond freeExamined, each puts the next try off by examineCost.
	maxExamined       = 200_000
	freeExamined      = 2000
	examineCost  span = 2000
	// linkWait is how long nodes take at most to find a new leader.
	linkWait = 5 * second
)

// evict stops a task so that it runs again later, and with a slot its whole gang.
func (s *Scheduler) evict(h *host, r *run) {
	if r.job.gang == nil {
		s.Record(ledger.Change{Evict: r.id})
		s.markStopping(h, r, true)
		s.stir(r.job)
	} else if !r.stopping {
		for container := range s.ledger.OfGang(r.job.Job, s.ledger.Containers.Get(r.id).Task) {
			s.Record(ledger.Change{Evict: container.ID})
			on := s.hosts[container.Node]
			s.markStopping(on, &on.runs[on.find(container.ID)], true)
		}
	}
}

// reclaim evicts preemptible tasks for those with a better right to their room, which is then held for them.
func (s *Scheduler) reclaim() {
	if s.preemptible == 0 || !s.reclaimable || s.now < s.nextReclaim || s.grantsLeft <= 0 {
		return
	}
	s.examined = 0
	var claimants bitset
	for slot := range s.feasible.all() {
		if s.mayReclaim(s.bySlot[slot]) {
			claimants.add(slot)
		}
	}
	for _, h := range slices.Clone(s.holds) {
		c := h.lane.class
		if claimants.has(c.slot) && !h.evicting && len(h.hosts) > 0 && s.examined < maxExamined && slices.Contains(h.lane.holds, h) && !s.evictFor(h.lane, h) {
			claimants.remove(c.slot)
		}
	}
	for s.examined < maxExamined && !claimants.isEmpty() {
		l := s.first(s.root, claimants, (*lane).wants)
		if l == nil {
			break
		}
		if !s.evictFor(l, nil) {
			claimants.remove(l.class.slot)
		}
	}
	for slot := range s.feasible.all() {
		if c := s.bySlot[slot]; c.queue != nil && c.queue.isShort() && c.gang == nil {
			s.reclaimLimit(c)
		}
	}
	s.reclaimable, s.nextReclaim = s.examined >= maxExamined, s.now+span(max(s.examined-freeExamined, 0))*examineCost
}

// mayReclaim spares the search for victims where there is no right to any.
func (s *Scheduler) mayReclaim(c *class) bool {
	if c.within != model.Anywhere {
		return false
	}
	return c.queue.isShort() || slices.ContainsFunc(s.owners, func(o *owner) bool { return o.rank != nil }) || s.policy.KeepScarce && s.needsScarce(c)
}

// isShort reports whether a queue, or one above it, is below its guarantee.
func (a *account) isShort() bool { return a != nil && (a.fulfilled(a.shift) < 1 || a.parent.isShort()) }

// mayEvict says who gives way to whom. Each ground goes one way only, and none undoes the owner's, so there are no cycles.
func (s *Scheduler) mayEvict(l *lane, h *host, r *run) bool {
	if mine, theirs := l.class.rankOn(h), r.class.rankOn(h); mine != theirs {
		return mine > theirs
	}
	if r.guest && s.intrudes(r.class, h) && s.needsScarce(l.class) {
		return true
	}
	return s.mayTakeBack(l, r)
}

func (s *Scheduler) mayTakeBack(l *lane, r *run) bool {
	claimant, victim := diverge(l.user, r.user)
	if claimant == nil || claimant.fulfilled(claimant.shift) >= 1 {
		return false
	}
	// A queue is taken below its own guarantee only for a claimant that stays within its, and so cannot be a victim in turn.
	after := slices.Clone(claimant.shift)
	after.add(l.class.size, 1)
	modest := claimant.fulfilled(after) <= 1
	for a := r.user.parent; a != victim.parent; a = a.parent {
		copy(after, a.shift)
		if after.add(r.class.size, -1); a.fulfilled(a.shift) <= 1 || !modest && a.fulfilled(after) < 1 {
			return false
		}
	}
	return true
}

// evictFor makes room for the next task of a lane, in place of a hold that it has, where the fewest and youngest must go.
func (s *Scheduler) evictFor(l *lane, old *hold) bool {
	if l.class.gang != nil {
		return s.evictForGang(l, old)
	}
	var best *part
	var fewest []*run
	oldest := func(victims []*run) model.ContainerID {
		return slices.MinFunc(victims, func(a, b *run) int { return cmp.Compare(a.id, b.id) }).id
	}
	for _, h := range s.members {
		if s.examined++; h.preemptible == 0 || h.Drain.On || h.hold != nil && h.hold.firm && !h.hold.evicting && h.hold != old ||
			s.barred(l.class, h) != admitted || s.intrudes(l.class, h) {
			continue
		}
		s.examined += len(h.runs)
		p := partOf(h, l.class)
		for _, earlier := range h.awaited {
			p.add(earlier.lane.class)
		}
		victims, enough := s.victimsOn(h, p, func(r *run) bool { return s.mayEvict(l, h, r) })
		if enough && (best == nil || len(victims) < len(fewest) || len(victims) == len(fewest) && len(victims) > 0 && oldest(victims) > oldest(fewest)) {
			best, fewest = p, victims
		}
	}
	// Tasks that are stopping may make room enough, and then nobody else need go.
	if best == nil || len(fewest) == 0 && !best.host.isStopping() {
		return false
	}
	if old != nil {
		s.release(old)
	}
	s.evictOn(best.host, l, fewest)
	return true
}

// evictOn stops victims, and holds their room for the next task of a lane.
func (s *Scheduler) evictOn(on *host, l *lane, victims []*run) {
	for _, r := range victims {
		s.evict(on, r)
	}
	h := s.newHold(l, nil)
	h.evictsOn, on.awaited, s.again = on, append(on.awaited, h), true
	s.harden(h, true)
	s.setTimer(&h.review, s.now+second, func() { s.replan(h) })
	if on.hold == nil || !on.hold.evicting {
		s.occupy(h, []*part{partOf(on, l.class)})
	}
}

// reclaimLimit takes a guarantee back from within a limit that the queue shares with others, which no room on a node would help.
func (s *Scheduler) reclaimLimit(c *class) {
	var only bitset
	for only.add(c.slot); s.examined < maxExamined && c.queue.isShort(); {
		l := s.first(c.queue, only, (*lane).wants)
		if l == nil || l.limiting() == nil || !s.fitsEmpty(c, (*host).takesAny) || !s.evictWithin(l.limiting(), l) {
			return
		}
	}
}

// evictWithin evicts the youngest tasks below a for which a lane has a better right to a's limit, and claims it.
func (s *Scheduler) evictWithin(a *account, l *lane) bool {
	type placed struct {
		*run
		on *host
	}
	var candidates, victims []placed
	taken := slices.Clone(a.held)
	for _, h := range s.members {
		s.examined += 1 + len(h.runs)
		for i := range h.runs {
			if r := &h.runs[i]; r.evicted && r.user.isWithin(a) {
				taken.add(r.class.size, -1)
			} else if r.class.preemptible && !r.stopping && r.user.isWithin(a) && r.class.rankOn(h) <= l.class.rankOn(h) {
				candidates = append(candidates, placed{r, h})
			}
		}
	}
	slices.SortFunc(candidates, func(a, b placed) int { return cmp.Compare(b.id, a.id) })
	lacks := func() int {
		for i, limit := range a.limit {
			if l.class.size[i] > 0 && a.used[i]+taken[i]+l.class.size[i] > limit {
				return i
			}
		}
		return -1
	}
	for _, r := range candidates {
		if i := lacks(); i >= 0 && r.class.size[i] > 0 && s.mayTakeBack(l, r.run) {
			victims = append(victims, r)
			taken.add(r.class.size, -1)
			r.user.addShift(r.class.size, -1)
		}
	}
	for _, r := range victims {
		r.user.addShift(r.class.size, 1)
	}
	if lacks() >= 0 {
		return false
	}
	for _, r := range victims {
		s.evict(r.on, r.run)
	}
	s.harden(s.claim(l), true)
	return true
}
