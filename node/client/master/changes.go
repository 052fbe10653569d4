package master

import (
	"cmp"

	"github.com/covey-sched/covey/node/api"
)

// perCall keeps a call well within the limit on a request's size.
const perCall = 2000

// change is an ask, or else a release.
type change struct {
	ask     api.Ask
	adds    bool
	release string
}

// changes turns what a master wants into totals, which are safe to send again.
type changes struct {
	unsent []change
	totals map[string]total
	// live has the containers that were granted and have not ended.
	live map[string]bool
	// suspects, unless zero, is how many changes the next call may take.
	suspects int
}

// total is the count that was last accepted under a key, and the containers seen under it, which may be more.
type total struct {
	known        bool
	wanted, seen int64
}

// fill puts the oldest changes into a call, and returns how many.
func (c *changes) fill(call *api.Allocation) int {
	taken, places := min(len(c.unsent), cmp.Or(c.suspects, perCall)), map[string]int{}
	for _, next := range c.unsent[:taken] {
		if next.release != "" {
			call.Release = append(call.Release, next.release)
			continue
		}
		total, ask := c.totals[next.ask.Key], next.ask
		at, merges := places[ask.Key]
		if merges {
			total.known, total.wanted = true, *call.Asks[at].Count
		} else {
			at, places[ask.Key], call.Asks = len(call.Asks), len(call.Asks), append(call.Asks, api.Ask{})
		}
		switch {
		case next.adds:
			ask.Count = new(max(total.wanted, total.seen) + *cmp.Or(ask.Count, new(int64(1))))
		case total.known:
			ask.Count = cmp.Or(ask.Count, &total.wanted)
		default:
			ask.Count = cmp.Or(ask.Count, new(int64(1)))
		}
		call.Asks[at] = overlay(call.Asks[at], ask)
	}
	return taken
}

// overlay returns what sending one ask after the other would leave.
func overlay(old, next api.Ask) api.Ask {
	next.CPUs, next.Memory, next.Priority = cmp.Or(next.CPUs, old.CPUs), cmp.Or(next.Memory, old.Memory), cmp.Or(next.Priority, old.Priority)
	next.Strict, next.Require = cmp.Or(next.Strict, old.Strict), cmp.Or(next.Require, old.Require)
	if next.Resources == nil {
		next.Resources = old.Resources
	}
	for names, before := range map[*[]string][]string{&next.Nodes: old.Nodes, &next.Racks: old.Racks, &next.Avoid: old.Avoid} {
		if *names == nil {
			*names = before
		}
	}
	return next
}

func (c *changes) accepted(taken int, call *api.Allocation, news *api.News) {
	if c.unsent, c.suspects = c.unsent[taken:], 0; c.totals == nil {
		c.totals, c.live = map[string]total{}, map[string]bool{}
	}
	for _, ask := range call.Asks {
		c.totals[ask.Key] = total{known: true, wanted: *ask.Count, seen: c.totals[ask.Key].seen}
	}
	see := func(key string) {
		c.totals[key] = total{known: true, wanted: c.totals[key].wanted, seen: c.totals[key].seen + 1}
	}
	for _, grant := range news.Granted {
		c.live[grant.ID] = true
		see(grant.Key)
	}
	for _, end := range news.Completed {
		if !c.live[end.ID] { // it was granted to an earlier attempt
			see(end.Key)
		}
		delete(c.live, end.ID)
	}
}

// refused closes in on the wrong change by halves. It reports whether that has been found, and dropped.
func (c *changes) refused(taken int) (found bool) {
	if c.suspects = taken / 2; taken <= 1 {
		c.unsent = c.unsent[taken:]
	}
	return taken <= 1
}
