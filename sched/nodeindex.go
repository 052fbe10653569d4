package sched

import (
	"cmp"
	"iter"
	"math"

	"github.com/google/btree"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// freeRoom is a node's place in the index, as of its last update.
type freeRoom struct {
	cpu    model.Milli
	memory model.Bytes
	host   *ledger.Host
}

// nodeIndex orders the nodes that take containers, fullest first.
type nodeIndex struct {
	tree    *btree.BTreeG[freeRoom]
	entries map[model.NodeID]freeRoom
}

func newNodeIndex() nodeIndex {
	return nodeIndex{
		entries: map[model.NodeID]freeRoom{},
		tree: btree.NewG(treeDegree, func(a, b freeRoom) bool {
			if order := cmp.Or(cmp.Compare(a.cpu, b.cpu), cmp.Compare(a.memory, b.memory)); order != 0 {
				return order < 0
			}
			return a.host.ID < b.host.ID
		}),
	}
}

func (x *nodeIndex) update(host *ledger.Host, open bool) {
	if old, ok := x.entries[host.ID]; ok {
		x.tree.Delete(old)
		delete(x.entries, host.ID)
	}
	if open {
		entry := freeRoom{cpu: host.Room.CPU, memory: host.Room.Memory, host: host}
		x.tree.ReplaceOrInsert(entry)
		x.entries[host.ID] = entry
	}
}

// withCPU yields the nodes that have at least cpu free, fullest first.
func (x *nodeIndex) withCPU(cpu model.Milli) iter.Seq[*ledger.Host] {
	return func(yield func(*ledger.Host) bool) {
		x.tree.AscendGreaterOrEqual(freeRoom{cpu: cpu, memory: math.MinInt64}, func(entry freeRoom) bool {
			return yield(entry.host)
		})
	}
}
