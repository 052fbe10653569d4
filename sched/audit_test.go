package sched

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// Audit is for after a whole pass. It recounts what the scheduler keeps, and searches naively for what the pass missed.
func (s *Scheduler) Audit() error {
	faults := []error{s.ledger.Audit(), s.auditAccounts(), s.auditHolds()}
	for _, l := range s.lanes {
		faults = append(faults, s.auditLane(l))
	}
	return errors.Join(faults...)
}

func (s *Scheduler) auditAccounts() (err error) {
	used, held, shift := map[*account]amounts{}, map[*account]amounts{}, map[*account]amounts{}
	add := func(sums map[*account]amounts, a *account, size amounts, sign int64) {
		for ; a != nil; a = a.parent {
			if sums[a] == nil {
				sums[a] = s.zero()
			}
			sums[a].add(size, sign)
		}
	}
	for container := range s.ledger.Containers.All() {
		j := s.jobs[container.Job]
		size := s.measure(j.Asks[container.Ask].Shape, s.sharedBy(j.Job, &j.Asks[container.Ask]))
		if add(used, j.user, size, 1); container.Evicted {
			add(shift, j.user, size, -1)
		}
	}
	for _, h := range s.holds {
		if add(held, h.lane.user, h.lane.class.size, 1); h.evicting {
			add(shift, h.lane.user, h.lane.class.size, 1)
		}
	}
	s.root.walk(func(a *account) {
		for _, sums := range []map[*account]amounts{used, held, shift} {
			add(sums, a, s.zero(), 0)
		}
		if !slices.Equal(a.used, used[a]) || !slices.Equal(a.held, held[a]) || !slices.Equal(a.shift, shift[a]) {
			err = fmt.Errorf("account %s has %v, %v and %v on its books, and not %v, %v and %v", a.name, a.used, a.held, a.shift, used[a], held[a], shift[a])
		}
		if !slices.IsSortedFunc(a.waiting, standing.compare) || !slices.IsSortedFunc(a.lanes, laneEntry.compare) {
			err = fmt.Errorf("account %s is out of order", a.name)
		}
	})
	return err
}

func (s *Scheduler) auditHolds() error {
	var soft, largest, all float64
	for _, h := range s.holds {
		if !h.evicting {
			all += h.size
		}
		if !h.firm {
			soft, largest = soft+h.size, max(largest, h.size)
		}
		if h.review.place == 0 || slices.ContainsFunc(h.hosts, func(host *host) bool { return host.hold != h || !host.usable }) {
			return fmt.Errorf("the hold of job %d is out of step with its hosts", h.lane.entry.job)
		}
	}
	if soft > 0 && soft-largest >= s.policy.MaxReserved+1e-9 || math.Abs(all-s.heldShare) > 1e-6 {
		return fmt.Errorf("holds ask for %v of the cluster, and %v is on the books", all, s.heldShare)
	}
	return nil
}

// auditLane tries every node for a lane that waits.
func (s *Scheduler) auditLane(l *lane) error {
	if l.class.gang != nil || !l.wants() || l.limiting() != nil {
		return nil
	}
	for _, h := range s.members {
		if !s.watchesLoad(h) && s.refuses(l.class, h, false) == admitted {
			return fmt.Errorf("job %d waits although it may start on node %s", l.entry.job, h.Offer.Name)
		}
	}
	return nil
}

// AuditSearch compares, for each class of a job's asks, the node that the index finds with the best of all nodes,
// and the lane that the tree finds with the first in a plain sort of all lanes. It is for before a pass.
func (s *Scheduler) AuditSearch() error {
	s.refresh()
	var fitting []*lane
	for _, l := range s.lanes {
		if l.class.gang != nil || l.class.obstacle != "" || s.liveRules > 0 || s.queueThresholds || s.policy.Placement == model.PlaceLeastLoad {
			continue
		}
		var best *host
		rate := func(h *host) *candidate { return new(s.candidateOf(l.head(), h, s.mayUseKept(l.class))) }
		for _, h := range s.members {
			if s.refuses(l.class, h, false) == admitted && (best == nil || rate(h).beats(rate(best))) {
				best = h
			}
		}
		if found := s.choose(l); found != best && !slices.ContainsFunc([]*host{found, best}, func(h *host) bool { return h != nil && s.watchesLoad(h) }) {
			return fmt.Errorf("for job %d the index finds %v, and a walk over all nodes %v", l.entry.job, nameOf(found), nameOf(best))
		}
		if best != nil && l.wants() && l.limiting() == nil {
			fitting = append(fitting, l)
		}
	}
	if len(fitting) == 0 || s.policy.Order != model.OrderFair {
		return nil
	}
	first := slices.MinFunc(fitting, func(a, b *lane) int {
		if x, y := diverge(a.user, b.user); x != nil {
			return x.standing.compare(y.standing)
		}
		return a.entry.compare(b.entry)
	})
	if found := s.first(s.root, s.feasible, func(l *lane) bool { return slices.Contains(fitting, l) }); found != first {
		return fmt.Errorf("the tree does not find job %d, which a sort puts first", first.entry.job)
	}
	return nil
}

func nameOf(h *host) string {
	if h == nil {
		return "none"
	}
	return h.Offer.Name
}
