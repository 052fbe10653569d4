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

// limiting returns the account whose limit keeps a lane from starting one more task, or nil.
func (l *lane) limiting() *account {
	for a := l.user; a != nil; a = a.parent {
		if a.lacks(l.class.size, a.held) >= 0 {
			return a
		}
	}
	return nil
}

// mayClaim reports whether a limit is in a lane's way, and no other lane has claimed what it frees next.
// A claim is a hold without hosts.
func (l *lane) mayClaim() bool {
	for a := l.user; a != nil; a = a.parent {
		for i, limit := range a.limit {
			if l.class.size[i] > 0 && a.held[i] > 0 && a.used[i]+a.held[i] > limit {
				return false
			}
		}
	}
	return l.class.obstacle == "" && l.limiting() != nil
}

// withinLimits reports whether a hold's task may start. One with hosts was made within the limits;
// a claim comes after those, and after earlier claims.
func (s *Scheduler) withinLimits(h *hold) bool {
	for a := h.lane.user; a != nil; a = a.parent {
		var before amounts
		if len(h.hosts) == 0 && a.limit != nil {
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
