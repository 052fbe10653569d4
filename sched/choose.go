package sched

import "github.com/covey-sched/covey/sched/model"

// fewFreed is how many freed nodes are looked at one by one, rather than through the index.
const fewFreed = 256

// choose returns the best node with open room for the next task of a lane, or nil.
func (s *Scheduler) choose(l *lane) *host {
	c, d := l.class, l.head()
	var best candidate
	withKept := s.anyScarce && s.mayUseKept(c)
	choosy := d.near != nil || d.job.rank != nil || s.byLoad
	consider := func(h *host) {
		// Most nodes lose on their tier, sequence, devices or CPUs, which is quick to see.
		if best.host != nil && !choosy && best.tier == 0 && h.sequence >= best.host.sequence &&
			(h.tier > 0 || h.devices >= best.devices && h.open.cpu > best.open.cpu) {
			return
		}
		if next := s.candidateOf(d, h, withKept); (best.host == nil || next.beats(&best)) && s.refuses(c, h, false) == admitted {
			best = next
		}
	}
	if freed, only := s.freedFor(c); only {
		for _, h := range freed {
			if h.open.holds(c.need()) {
				consider(h)
			}
		}
		return best.host
	}
	if d.near != nil {
		for _, candidates := range s.preferred(d.near) {
			for _, h := range candidates {
				consider(h)
			}
			if best.host != nil {
				return best.host
			}
		}
		if c.within != model.Anywhere || c.confines != nil && c.confines.strict {
			return nil
		}
	}
	s.search(c, withKept, func(h *host) bool {
		consider(h)
		return best.host == nil || d.job.rank != nil
	})
	return best.host
}

// freedFor returns the freed nodes, and whether they are few and c fits on no others.
func (s *Scheduler) freedFor(c *class) (freed []*host, only bool) {
	freed = s.freedHosts[s.firstFit[c.slot]:]
	return freed, !s.anywhere.has(c.slot) && len(freed) <= fewFreed
}

// candidate is how good a node is for a demand.
type candidate struct {
	locality model.Locality
	rank     float64
	indexEntry
}

func (s *Scheduler) candidateOf(d *demand, h *host, withKept bool) candidate {
	c := candidate{indexEntry: s.entryOf(h, withKept)}
	if d.near != nil {
		c.locality = s.localityOf(d.near, h)
	}
	if d.job.rank != nil {
		c.rank = s.valueOn(d.job.rank, h)
	}
	return c
}

func (a *candidate) beats(b *candidate) bool {
	switch {
	case a.locality != b.locality:
		return a.locality > b.locality
	case a.rank != b.rank:
		return a.rank > b.rank
	}
	return a.before(b.indexEntry)
}
