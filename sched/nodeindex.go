package sched

import (
	"math"

	"github.com/google/btree"

	"github.com/covey-sched/covey/sched/model"
)

// indexEntry is a node's place in the order of placement.
type indexEntry struct {
	tier int
	// merit is the load or the sequence, under the placements that go by them.
	merit float64
	open  need
	// devices is the most of them that a task could get.
	devices int32
	id      model.NodeID
	host    *host
}

func (a indexEntry) before(b indexEntry) bool {
	switch {
	case a.tier != b.tier:
		return a.tier < b.tier
	case a.merit != b.merit:
		return a.merit < b.merit
	case a.devices != b.devices:
		return a.devices < b.devices
	case a.open.cpu != b.open.cpu:
		return a.open.cpu < b.open.cpu
	case a.open.memory != b.open.memory:
		return a.open.memory < b.open.memory
	}
	return a.id < b.id
}

// nodeIndex orders the nodes that have open room. It is brought up to date only
// when it is searched, which a full cluster seldom needs.
type nodeIndex struct {
	tree  *btree.BTreeG[indexEntry]
	moved []*host
}

func (x *nodeIndex) touch(h *host) {
	if h.devices = int32(h.room.MostOfDevices()); !h.isMoved {
		h.isMoved, x.moved = true, append(x.moved, h)
	}
}

// entryOf returns the entry of h with or without its kept room. An ordinary node has only the one.
func (s *Scheduler) entryOf(h *host, withKept bool) indexEntry {
	entry := indexEntry{tier: h.tier, merit: float64(h.sequence), open: h.open, devices: h.devices, id: h.id, host: h}
	if h.tier > 0 && withKept {
		entry.tier += tierKept
	} else if h.tier > 0 {
		entry.open = need{min(h.open.cpu, h.unkept.cpu), min(h.open.memory, h.unkept.memory)}
	}
	entry.open.memory = max(entry.open.memory, 0)
	if s.byLoad {
		entry.merit = s.reading(h, model.LoadPerCPU)
	}
	return entry
}

func (s *Scheduler) reindex() {
	x := &s.index
	if x.tree == nil {
		x.tree = btree.NewG(16, indexEntry.before)
	}
	for _, h := range x.moved {
		h.isMoved = false
		for i, old := range h.entries {
			next := s.entryOf(h, i == 1)
			if next.open.cpu <= 0 || i == 1 && h.tier == 0 {
				next = indexEntry{}
			}
			if old != next && old.host != nil {
				x.tree.Delete(old)
			}
			if h.entries[i] = next; old != next && next.host != nil {
				x.tree.ReplaceOrInsert(next)
			}
		}
	}
	x.moved = x.moved[:0]
}

// search shows visit, in order and until it returns false, the nodes whose open room is enough for c.
// It skips each run of nodes that is not with one seek.
func (s *Scheduler) search(c *class, withKept bool, visit func(*host) bool) {
	from := indexEntry{merit: math.Inf(-1)}
	if withKept && s.needsRare(c) {
		from.tier = tierKept + tierRare
	}
	s.searchFrom(from, c, withKept, visit)
}

func (s *Scheduler) searchFrom(from indexEntry, c *class, withKept bool, visit func(*host) bool) {
	s.reindex()
	n, devices := c.need(), s.devicesFor(c)
	for again := true; again; {
		again = false
		s.index.tree.AscendGreaterOrEqual(from, func(entry indexEntry) bool {
			switch {
			case !withKept && entry.tier >= tierKept:
			case withKept && entry.tier > 0 && entry.tier < tierKept:
				from, again = indexEntry{tier: tierKept}, true
			case entry.devices < devices:
				from, again = indexEntry{tier: entry.tier, merit: entry.merit, devices: devices}, true
			case entry.open.holds(n):
				return visit(entry.host)
			default:
				from, again = indexEntry{tier: entry.tier, merit: entry.merit, devices: entry.devices, open: need{max(entry.open.cpu, n.cpu), n.memory}}, true
			}
			return false
		})
	}
}
