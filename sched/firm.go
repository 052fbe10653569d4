package sched

import "slices"

// One pass tries the first overdueServed of the overdue lanes, and as many of the rest in turn, in case the first are stuck.
const overdueServed = 32

// mayHoldFirmly keeps firm holds within the bound, but for one: the bound must not starve the job that has waited
// longest, and nor must a hold that has been stuck for a whole patience.
func (s *Scheduler) mayHoldFirmly() bool {
	if s.firmShare < s.policy.MaxReserved && len(s.holds) < 2*s.maxHolds() {
		return true
	}
	for _, h := range slices.Backward(s.holds) {
		if h.firm && !h.evicting && s.now-h.made < s.patience() {
			return false
		}
	}
	return true
}

// serveOverdue gives each overdue lane a firm hold, or else any room that it may have now.
func (s *Scheduler) serveOverdue() {
	for i := 0; s.grantsLeft > 0; i++ {
		for len(s.watched) > 0 && s.watched[0].key <= s.now {
			user := s.watched[0].item
			s.watched.put(user, s.findOverdue(user))
			i = 0
		}
		if i >= min(len(s.overdue), 2*overdueServed) {
			return
		}
		at, left := i, s.grantsLeft
		if i >= overdueServed && len(s.overdue) > 2*overdueServed {
			s.overdueTurn++
			at = overdueServed + s.overdueTurn%(len(s.overdue)-overdueServed)
		}
		if s.serveLate(s.overdue[at]); s.grantsLeft != left {
			i = -1
		}
	}
}

func (s *Scheduler) serveLate(l *lane) {
	if l.class.obstacle != "" || slices.ContainsFunc(l.holds, func(h *hold) bool { return h.firm }) {
		return
	}
	if h := s.holdFirmly(l); h != nil {
		s.harden(h, false)
		for i := len(s.holds) - 1; i >= 0 && s.heldShare-h.size >= s.policy.MaxReserved; i-- {
			if !s.holds[i].firm {
				s.release(s.holds[i])
			}
		}
		s.serveHolds()
		return
	}
	if !l.wants() || l.limiting() != nil {
		return
	}
	if s.open.has(l.class.slot) {
		if plan := s.planNow(l, nil); plan != nil {
			s.start(l, plan, nil)
			return
		}
	}
	for _, h := range s.freedHosts {
		if h.gatedAt != 0 && l.class.gang == nil && s.passes(l, h) && s.refuses(l.class, h, true) == admitted {
			s.start(l, s.planOn(l, h), nil)
			return
		}
	}
}

// holdFirmly returns the hold that is to be made firm for a lane, or nil.
func (s *Scheduler) holdFirmly(l *lane) *hold {
	switch {
	case !s.mayHoldFirmly():
		return nil
	case len(l.holds) > 0:
		return l.holds[0]
	case s.mayClaim(l):
		return s.claim(l)
	case l.limiting() != nil || l.triedToHold == s.holdVersion:
		return nil
	}
	if parts := s.planHold(l, nil, true); parts != nil {
		return s.newHold(l, parts)
	}
	l.triedToHold = s.holdVersion
	return nil
}
