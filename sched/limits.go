package sched

import "slices"

// lacks returns the resource in which a's limit has no room for size beside what it uses and held, or -1.
func (a *account) lacks(size, held amounts) int {
	for i, limit := range a.limit {
		if taken := a.used[i] + size[i]; size[i] > 0 && (taken > limit || held != nil && taken+held[i] > limit) {
			return i
		}
	}
	return -1
}

// heldAgainst returns what reservations take of a's limit, as far as tasks of c are concerned.
func (a *account) heldAgainst(c *class) amounts {
	if a.awaitsMasters && c.role == worker {
		return nil
	}
	return a.held
}

// limiting returns the account whose limit keeps a lane from starting one more task, or nil.
func (l *lane) limiting() *account {
	for a := l.user; a != nil; a = a.parent {
		if a.lacks(l.class.size, a.heldAgainst(l.class)) >= 0 {
			return a
		}
	}
	return nil
}

// mayClaim reports whether a lane should claim what a limit frees next. A claim is a hold without hosts.
// It is not made twice over, nor behind work that never ends, nor for a task that no node would take.
func (s *Scheduler) mayClaim(l *lane) bool {
	if l.class.obstacle != "" || s.now < l.noClaimUntil || l.limiting() == nil {
		return false
	}
	for a := l.user; a != nil; a = a.parent {
		for i, limit := range a.limit {
			if size := l.class.size[i]; size > 0 && (a.held[i] > 0 && a.used[i]+a.held[i] > limit || a.endless[i]+size > limit) {
				return false
			}
		}
	}
	if !s.fitsEmpty(l.class, (*host).takesAny) {
		l.noClaimUntil = s.now + second
		return false
	}
	return true
}

// claim lapses, since what it waits for may not end after all. Each lasts twice as long as the last, so one is met if it does.
func (s *Scheduler) claim(l *lane) *hold {
	const rest = 3
	h := s.newHold(l, nil)
	s.again = true
	l.claimFor = min(max(2*l.claimFor, s.patience()), forever/(rest+1))
	s.setTimer(&h.review, s.now+l.claimFor, func() {
		l.noClaimUntil = s.now + rest*l.claimFor
		s.release(h)
	})
	return h
}

// competes reports whether other would take of what a limit keeps from l.
func (l *lane) competes(other *lane) bool {
	a := l.limiting()
	return a != nil && other.class.size[a.lacks(l.class.size, a.heldAgainst(l.class))] > 0
}

// withinLimits reports whether a hold's task may start. One with hosts was made within the limits;
// a claim comes after those, and after earlier claims.
func (s *Scheduler) withinLimits(h *hold) bool {
	for a := h.lane.user; a != nil; a = a.parent {
		var before amounts
		if len(h.hosts) == 0 && a.limit != nil && a.heldAgainst(h.lane.class) != nil {
			before = slices.Clone(a.held)
			for _, claim := range s.placeless[slices.Index(s.placeless, h):] {
				if claim.lane.user.isWithin(a) {
					before.add(claim.lane.class.size, -1)
				}
			}
		}
		if a.lacks(h.lane.class.size, before) >= 0 {
			return false
		}
	}
	return true
}

func (a *account) isWithin(other *account) bool {
	return a != nil && (a == other || a.parent.isWithin(other))
}
