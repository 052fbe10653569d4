package sched

import (
	"math"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// A task is weighed on a bounded number of nodes: the tightest that it fits, and others from all over the cluster.
// More than these gain nothing that can be measured.
const (
	tightWeighed, allWeighed = 8, 24
	// mostLooks bounds each of the two searches for them.
	mostLooks = 128
	// stride is a prime above any count of nodes, so steps of it visit each once, and neighbours far apart.
	stride = 1_000_000_007
)

func (s *Scheduler) findDevices() {
	counted := map[string]bool{}
	s.equipped = nil
	for _, h := range s.members {
		if len(h.Offer.Devices) > 0 {
			s.equipped = append(s.equipped, h)
		}
		for name := range h.Offer.Capacity.Named {
			counted[name] = counted[name] || h.Offer.Devices[name] == nil
		}
	}
	s.asDevices = slices.DeleteFunc(slices.Clone(s.names), func(name string) bool {
		isCounted, offered := counted[name]
		return isCounted || !offered
	})
}

// devicesFor returns the least that host.devices is on any node that c fits.
func (s *Scheduler) devicesFor(c *class) (least int32) {
	for _, name := range s.asDevices {
		least = max(least, int32(min(c.shape.Named[name], math.MaxInt32)))
	}
	return least
}

// leastWasteful returns the node on which the next task of a lane leaves the most of the devices usable,
// among those that the job and the settings like as well as the tightest, which is what choose has found.
func (s *Scheduler) leastWasteful(l *lane, tightest *host) *host {
	if tightest.devices == 0 || len(s.workload.latest) == 0 {
		return tightest
	}
	c, d := l.class, l.head()
	withKept, devices := s.anyScarce && s.mayUseKept(c), s.devicesFor(c)
	first := s.candidateOf(d, tightest, withKept)
	best, least := first, int64(0)
	weighed, looks := 0, 0
	weigh := func(h *host) {
		if looks++; h == tightest || h.devices < devices || !h.open.holds(c.need()) {
			return
		}
		next := s.candidateOf(d, h, withKept)
		if !next.isLikedAs(&first) || s.refuses(c, h, false) != admitted {
			return
		}
		if weighed++; weighed == 1 { // not before, since in a full cluster there is seldom a choice
			least = s.workload.loss(tightest.room, c.shape)
		}
		if loss := s.workload.loss(h.room, c.shape); loss < least || loss == least && next.beats(&best) {
			best, least = next, loss
		}
	}
	if freed, only := s.freedFor(c); only {
		for i := 0; i < len(freed) && weighed < allWeighed; i++ {
			weigh(freed[i])
		}
		return best.host
	}
	if len(s.equipped) > allWeighed {
		s.searchFrom(first.indexEntry, c, withKept, func(h *host) bool {
			weigh(h)
			return weighed < tightWeighed && looks < mostLooks
		})
	}
	for looks = 0; looks < min(len(s.equipped), mostLooks) && weighed < allWeighed; {
		s.probe = (s.probe + stride) % len(s.equipped)
		weigh(s.equipped[s.probe])
	}
	return best.host
}

func (a *candidate) isLikedAs(b *candidate) bool {
	return a.locality == b.locality && a.rank == b.rank && a.tier == b.tier && a.merit == b.merit
}

// pickDevices gives a fraction the device on which it wastes least. A gang's plan has counted on the plain choice.
func (s *Scheduler) pickDevices(d *demand, h *host) model.Devices {
	shape := d.class.shape
	devices := h.room.Pick(shape)
	if devices == nil || d.job.gang != nil {
		return devices
	}
	for _, m := range s.workload.typical() {
		if shape.Named[m.resource]%model.Whole == 0 {
			continue
		}
		if _, device := s.workload.bestFor(&m, h.room, shape); device >= 0 {
			devices[m.resource][0] = h.Offer.Devices[m.resource][device]
		}
	}
	return devices
}
