package sched

// fewFreed is how many freed nodes are looked at one by one, rather than through the index.
const fewFreed = 8

// choose returns the best node with open room for the next task of a lane, or nil.
func (s *Scheduler) choose(l *lane) *host {
	c, d := l.class, l.head()
	var best *host
	consider := func(h *host) {
		if s.refuses(c, h, false) == admitted && (best == nil || s.prefers(d, h, best)) {
			best = h
		}
	}
	if !s.anywhere.has(c.slot) && len(s.freedHosts) <= fewFreed {
		for _, h := range s.freedHosts {
			if h.open.holds(c.need()) {
				consider(h)
			}
		}
		return best
	}
	if d.near != nil {
		for _, candidates := range s.preferred(d.near) {
			for _, h := range candidates {
				consider(h)
			}
			if best != nil {
				return best
			}
		}
		if c.within != anywhere {
			return nil
		}
	}
	s.search(c.need(), s.lowestTier(c), func(h *host) bool {
		consider(h)
		return best == nil || d.job.rank != nil
	})
	return best
}

// prefers reports whether a is a better node for a demand than b.
func (s *Scheduler) prefers(d *demand, a, b *host) bool {
	if d.near != nil {
		if x, y := s.localityOf(d.near, a), s.localityOf(d.near, b); x != y {
			return x > y
		}
	}
	if rank := d.job.rank; rank != nil {
		if x, y := s.valueOn(rank, a), s.valueOn(rank, b); x != y {
			return x > y
		}
	}
	return s.entryOf(a).before(s.entryOf(b))
}
