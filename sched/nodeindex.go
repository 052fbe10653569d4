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
	id    model.NodeID
	host  *host
}

func (a indexEntry) before(b indexEntry) bool {
	switch {
	case a.tier != b.tier:
		return a.tier < b.tier
	case a.merit != b.merit:
		return a.merit < b.merit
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
	if !h.isMoved {
		h.isMoved, x.moved = true, append(x.moved, h)
	}
}

func (s *Scheduler) entryOf(h *host) indexEntry {
	entry := indexEntry{tier: h.tier, open: need{h.open.cpu, max(h.open.memory, 0)}, id: h.ID, host: h}
	switch s.policy.Placement {
	case model.PlaceLeastLoad:
		entry.merit = s.reading(h, model.LoadPerCPU)
	case model.PlaceInOrder:
		entry.merit = float64(h.sequence)
	case model.PlacePack:
	}
	return entry
}

func (s *Scheduler) reindex() {
	x := &s.index
	if x.tree == nil {
		x.tree = btree.NewG(16, indexEntry.before)
	}
	for _, h := range x.moved {
		var next indexEntry
		if h.isMoved = false; h.open.cpu > 0 {
			next = s.entryOf(h)
		}
		if next == h.entry {
			continue
		}
		if h.entry.host != nil {
			x.tree.Delete(h.entry)
		}
		if h.entry = next; next.host != nil {
			x.tree.ReplaceOrInsert(next)
		}
	}
	x.moved = x.moved[:0]
}

// search shows visit, in order and until it returns false, the nodes from a tier up whose open room is enough for n.
// It skips each run of nodes that is not with one seek.
func (s *Scheduler) search(n need, tier int, visit func(*host) bool) {
	s.reindex()
	from := indexEntry{tier: tier, merit: math.Inf(-1)}
	for again := true; again; {
		again = false
		s.index.tree.AscendGreaterOrEqual(from, func(entry indexEntry) bool {
			if entry.open.cpu >= n.cpu && entry.open.memory >= n.memory {
				return visit(entry.host)
			}
			from, again = indexEntry{tier: entry.tier, merit: entry.merit, open: need{max(entry.open.cpu, n.cpu), n.memory}}, true
			return false
		})
	}
}
