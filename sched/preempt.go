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
)

func (s *Scheduler) evict(h *host, r *run) {
	s.Record(ledger.Change{Evict: r.id})
	s.markStopping(h, r, true)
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
	s.reclaimable, s.nextReclaim = s.examined >= maxExamined, s.now+span(max(s.examined-freeExamined, 0))*examineCost
}

// mayReclaim spares the search for victims where there is no right to any.
func (s *Scheduler) mayReclaim(c *class) bool {
	if c.members != nil || c.within != anywhere {
		return false
	}
	for a := c.queue; a != nil; a = a.parent {
		if a.fulfilled(a.shift) < 1 {
			return true
		}
	}
	return slices.ContainsFunc(s.owners, func(o *owner) bool { return o.rank != nil }) || s.policy.KeepScarce && s.needsScarce(c)
}

// mayEvict says who gives way to whom. Each ground goes one way only, and none undoes the owner's, so there are no cycles.
func (s *Scheduler) mayEvict(l *lane, h *host, r *run) bool {
	if mine, theirs := l.class.rankOn(h), r.class.rankOn(h); mine != theirs {
		return mine > theirs
	}
	if r.guest && s.intrudes(r.class, h) && s.needsScarce(l.class) {
		return true
	}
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
	var best *part
	var fewest []*run
	oldest := func(victims []*run) model.ContainerID {
		return slices.MinFunc(victims, func(a, b *run) int { return cmp.Compare(a.id, b.id) }).id
	}
	for _, h := range s.members {
		if s.examined++; h.preemptible == 0 || h.Drain.On || h.hold != nil && h.hold.firm && h.hold != old ||
			s.barred(l.class, h) != admitted || s.intrudes(l.class, h) {
			continue
		}
		s.examined += len(h.runs)
		p := partOf(h, l.class)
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
	for _, r := range fewest {
		s.evict(best.host, r)
	}
	s.harden(s.newHold(l, []*part{best}), true)
	s.again = true
	return true
}

// victimsOn returns few and young runs without which p fits on h, once those that are stopping have gone.
func (s *Scheduler) victimsOn(h *host, p *part, allowed func(*run) bool) (victims []*run, enough bool) {
	room := h.room.Clone()
	var candidates []*run
	for i := range h.runs {
		if r := &h.runs[i]; r.stopping {
			s.releaseIn(room, r)
		} else if r.class.preemptible {
			candidates = append(candidates, r)
		}
	}
	slices.SortFunc(candidates, func(a, b *run) int { return cmp.Compare(b.id, a.id) })
	// While they are chosen the victims count as gone from their queues, since that decides who else may be taken.
	choose := func(r *run, sign int64) {
		r.user.addShift(r.class.size, -sign)
		if sign > 0 {
			s.releaseIn(room, r)
		} else {
			room.Book(r.class.shape, s.devicesOf(r))
		}
	}
	for enough = p.fitsIn(room); !enough; {
		var pick *run
		var most float64
		for _, r := range candidates {
			if !allowed(r) {
				continue
			}
			gain := p.gainFrom(r, room)
			choose(r, 1)
			enough = p.fitsIn(room)
			choose(r, -1)
			if enough || pick == nil || gain > most {
				pick, most = r, gain
			}
			if enough {
				break
			}
		}
		if pick == nil {
			break
		}
		choose(pick, 1)
		victims, candidates = append(victims, pick), without(candidates, pick)
	}
	needed := victims[:0:0]
	for _, r := range victims {
		if choose(r, -1); enough && !p.fitsIn(room) {
			s.releaseIn(room, r)
			needed = append(needed, r)
		}
	}
	return needed, enough
}

// gainFrom sums, over the resources of which room has too little for p, the part of the lack that r would make good.
func (p *part) gainFrom(r *run, room *model.Room) (gain float64) {
	add := func(lack, freed int64) {
		if lack > 0 {
			gain += float64(min(lack, freed)) / float64(lack)
		}
	}
	add(int64(p.need.cpu-room.CPU), int64(r.class.shape.CPU))
	add(int64(p.need.memory-room.Memory), int64(r.class.shape.Memory))
	if p.sharesNamed(r.class) {
		gain++
	}
	return gain
}
