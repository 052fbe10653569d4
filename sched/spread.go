package sched

import (
	"cmp"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// site is what a gang could have on a host.
type site struct {
	*host
	// workers fit without the master, and beside fit with it, which is -1 if it does not fit itself.
	workers, beside int64
	cpu             model.Milli
	appeal          candidate
}

// share is the workers that a gang gets on a host.
type share struct {
	*host
	workers int64
}

// layout has the master's host first, and is nil if the gang does not fit.
type layout []share

func (l layout) workers() (count int64) {
	for _, each := range l {
		count += each.workers
	}
	return count
}

// siteOn counts, up to most, the slots that admits lets into room.
func (g *gangWish) siteOn(h *host, room *model.Room, most int64, admits func(*class, *host) bool) site {
	fill := func(first *class) (count int64) {
		trial := *h
		trial.room = room.Clone()
		for c := first; count <= most && count < model.MaxSlots && trial.room.Fits(c.shape) && admits(c, &trial); c, count = g.worker, count+1 {
			trial.room.Book(c.shape, trial.room.Pick(c.shape))
			trial.open, trial.unkept = trial.open.less(c.need()), trial.unkept.less(c.need())
		}
		return count
	}
	if g.Spread > 0 {
		most = int64(g.Spread)
	}
	at := site{host: h, workers: fill(g.worker), cpu: room.CPU, appeal: candidate{tier: h.tier}}
	if at.beside = at.workers - 1; g.master != g.worker {
		at.beside = fill(g.master) - 1
	}
	if g.MasterAlone {
		at.beside = min(at.beside, 0)
	}
	return at
}

func (room need) less(n need) need { return need{room.cpu - n.cpu, room.memory - n.memory} }

// compareAppeal goes by what the job and the settings say of nodes, whatever room they have.
func compareAppeal(a, b *site) int {
	return cmp.Or(cmp.Compare(b.appeal.locality, a.appeal.locality), cmp.Compare(b.appeal.rank, a.appeal.rank),
		cmp.Compare(a.appeal.tier, b.appeal.tier), cmp.Compare(a.appeal.merit, b.appeal.merit))
}

// layOut gives the gang as many slots as it can, up to most, and in one rack if that costs it nothing.
func (g *gangWish) layOut(sites []site, most int64) layout {
	slices.SortFunc(sites, func(a, b site) int {
		byRoom := cmp.Compare(b.cpu, a.cpu) // which takes the fewest nodes
		if g.Spread > 0 {
			byRoom = -byRoom
		}
		return cmp.Or(compareAppeal(&a, &b), byRoom, cmp.Compare(a.id, b.id))
	})
	anywhere := g.layOutOn(sites, most)
	spansRacks := slices.ContainsFunc(anywhere, func(each share) bool { return each.Offer.Rack != anywhere[0].Offer.Rack })
	if !spansRacks || sites[0].appeal.locality == model.OnNode {
		return anywhere
	}
	byRack := map[string][]site{}
	for _, at := range sites {
		byRack[at.Offer.Rack] = append(byRack[at.Offer.Rack], at)
	}
	for _, at := range sites {
		if at.appeal.locality < sites[0].appeal.locality {
			break
		}
		within := g.layOutOn(byRack[at.Offer.Rack], most)
		if within != nil && within.workers() == anywhere.workers() && (g.Spread != model.RoundRobin || len(within) == len(anywhere)) {
			return within
		}
		delete(byRack, at.Offer.Rack)
	}
	return anywhere
}

// takes returns how many workers the rule would put on a site that is not the master's.
func (g *gangWish) takes(at *site) int64 {
	switch {
	case g.Spread == model.OneNode || at.workers < int64(g.Spread):
		return 0
	case g.Spread > 0:
		return int64(g.Spread)
	}
	return at.workers
}

// takesBeside is takes for the master's site, and is negative if that cannot be it.
func (g *gangWish) takesBeside(at *site) int64 {
	if g.Spread <= 0 || g.MasterAlone {
		return at.beside
	}
	if wanted := int64(g.Spread) - g.MasterSlots(); at.beside >= wanted {
		return wanted
	}
	return -1
}

// chooseMaster returns the site that gives the most slots, and how many. Of those that take them all, it is the tightest.
func (g *gangWish) chooseMaster(sites []site, most int64) (best *site, slots int64) {
	var all int64
	for i := range sites {
		all += g.takes(&sites[i])
	}
	for i := range sites {
		at := &sites[i]
		here := g.MasterSlots() + g.takesBeside(at)
		count := g.Within(min(here+all-g.takes(at), most))
		if g.takesBeside(at) < 0 || count < max(slots, g.Min) {
			continue
		}
		if count > slots || here >= count && g.Spread != model.RoundRobin && compareAppeal(at, best) == 0 && at.cpu < best.cpu {
			best, slots = at, count
		}
	}
	return best, slots
}

func (g *gangWish) layOutOn(sites []site, most int64) layout {
	master, slots := g.chooseMaster(sites, most)
	if master == nil {
		return nil
	}
	type opening struct {
		share
		limit, taken int64
	}
	first := &opening{host: master.host, limit: g.takesBeside(master), taken: g.MasterSlots()}
	var others []*opening
	for i := range sites {
		if at := &sites[i]; at != master && g.takes(at) > 0 {
			others = append(others, &opening{host: at.host, limit: g.takes(at)})
		}
	}
	order := append([]*opening{first}, others...)
	if g.Spread < 0 { // a scarce node that only the master needs is left to other masters
		slices.SortStableFunc(order, func(a, b *opening) int { return cmp.Compare(min(a.tier, master.tier), min(b.tier, master.tier)) })
	}
	for left, level := slots-g.MasterSlots(), int64(1); left > 0; level++ {
		for _, at := range order {
			count := min(left, at.limit-at.workers)
			if g.Spread == model.RoundRobin {
				count = min(count, level-at.taken)
			}
			at.workers, at.taken, left = at.workers+count, at.taken+count, left-count
		}
		order = slices.DeleteFunc(order, func(at *opening) bool { return at.workers == at.limit })
	}
	chosen := layout{first.share}
	for _, at := range others {
		if at.workers > 0 {
			chosen = append(chosen, at.share)
		}
	}
	return chosen
}
