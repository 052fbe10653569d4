package sched

import (
	"cmp"
	"slices"

	"github.com/covey-sched/covey/sched/match"
	"github.com/covey-sched/covey/sched/model"
)

// owner is the policy that some nodes' owners have set: which jobs they accept, and which they prefer.
type owner struct {
	acceptText, rankText string
	accept, rank         *match.Expression[match.Offered]
}

// verdict is what an owner makes of a task.
type verdict struct {
	accepted bool
	rank     float64
}

// ownerOf returns the place of an offer's policy. A new one outdates every class.
func (s *Scheduler) ownerOf(offer *model.Offer) int {
	if offer.Accept == "" && offer.Rank == "" {
		return -1
	}
	for i, known := range s.owners {
		if known.acceptText == offer.Accept && known.rankText == offer.Rank {
			return i
		}
	}
	o := &owner{acceptText: offer.Accept, rankText: offer.Rank}
	// The node has checked both. One that this release cannot read is nil, and accepts or prefers nothing.
	o.accept, _ = match.Condition[match.Offered](cmp.Or(offer.Accept, "true"))
	if offer.Rank != "" {
		o.rank, _ = match.Score[match.Offered](offer.Rank)
	}
	s.owners, s.stale = append(s.owners, o), true
	return len(s.owners) - 1
}

func (s *Scheduler) verdictsOn(record *model.Job, ask *model.Ask, preemptible bool) []verdict {
	if len(s.owners) == 0 {
		return nil
	}
	spec := &record.Spec
	offered := &match.Offered{Job: match.Job{
		Name: spec.Name, User: record.Owner.Name, Queue: spec.QueueName(), Preemptible: preemptible,
		CPUs: ask.Shape.CPU.Float(), Memory: float64(ask.Shape.Memory), Resources: model.Floats(ask.Shape.Named),
		Time: float64(cmp.Or(limitOf(spec), forever)) / float64(second),
	}}
	verdicts := make([]verdict, len(s.owners))
	for i, o := range s.owners {
		verdicts[i].accepted = o.accept != nil && o.accept.Value(offered) != 0
		if o.rank != nil && verdicts[i].accepted {
			verdicts[i].rank = o.rank.Value(offered)
		}
	}
	return verdicts
}

// rankOn returns how much the owner of h likes c.
func (c *class) rankOn(h *host) float64 {
	if h.owner < 0 {
		return 0
	}
	return c.verdicts[h.owner].rank
}

// serveOwners gives freed room on a node whose owner has a preference to the waiting tasks that it likes best.
func (s *Scheduler) serveOwners() {
	for i := 0; i < len(s.freedHosts) && len(s.owners) > 0; i++ {
		h := s.freedHosts[i]
		for more := h.owner >= 0 && s.owners[h.owner].rank != nil && !h.Drain.On; more && s.grantsLeft > 0; {
			more = s.serveOwner(h)
		}
	}
}

// serveOwner starts one task, and reports whether it did. If what is liked best does not fit, room is held for it.
func (s *Scheduler) serveOwner(h *host) bool {
	floor := 0.0
	if h.hold != nil && h.hold.firm {
		return false
	} else if h.hold != nil {
		floor = max(floor, h.hold.lane.class.rankOn(h))
	}
	var liked []*class
	for slot := range s.feasible.all() {
		if c := s.bySlot[slot]; c.gang == nil && c.rankOn(h) > floor && s.barred(c, h) == admitted {
			liked = append(liked, c)
		}
	}
	slices.SortStableFunc(liked, func(a, b *class) int { return cmp.Compare(b.rankOn(h), a.rankOn(h)) })
	for len(liked) > 0 {
		var equals bitset
		for rank := liked[0].rankOn(h); len(liked) > 0 && liked[0].rankOn(h) == rank; liked = liked[1:] {
			equals.add(liked[0].slot)
		}
		l := s.first(s.root, equals, (*lane).wants)
		if l == nil {
			continue
		}
		if s.refuses(l.class, h, true) == admitted {
			if h.hold != nil {
				s.release(h.hold)
			}
			s.start(l, s.planOn(l, h), nil)
			return true
		}
		p := partOf(h, l.class)
		if ready, _ := s.outlook(p, 0); h.room.CPU > 0 && !s.open.has(l.class.slot) && !s.neverComes(ready) && s.mayHoldMore() {
			s.newHold(l, []*part{p})
			return false
		}
	}
	return false
}
