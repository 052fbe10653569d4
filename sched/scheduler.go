// Package sched is covey's policy: an event and the time come in, and changes
// go out. It has no I/O, clock or goroutine, and the same events give the same
// changes. Its indexes are derived from the ledger.
package sched

import (
	"fmt"
	"maps"
	"slices"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Scheduler decides on a working copy of the ledger, which it keeps up to date.
type Scheduler struct {
	ledger  *ledger.Ledger
	now     model.Time
	changes []ledger.Change
	// reachable nodes have a link, so a grant can reach them.
	reachable map[model.NodeID]bool
	nodes     nodeIndex
	waiting   queue
}

// New takes over a ledger. No node is reachable until it has connected.
func New(l *ledger.Ledger) *Scheduler {
	s := &Scheduler{ledger: l, reachable: map[model.NodeID]bool{}, nodes: newNodeIndex(), waiting: newQueue()}
	for _, id := range slices.Sorted(maps.Keys(l.Jobs)) {
		s.waiting.update(l.Jobs[id])
	}
	return s
}

// SetTime gives the time of the events that follow.
func (s *Scheduler) SetTime(now model.Time) { s.now = now }

// Ledger returns the working copy, for reading.
func (s *Scheduler) Ledger() *ledger.Ledger { return s.ledger }

// Changes returns what was decided since the last call.
func (s *Scheduler) Changes() []ledger.Change {
	changes := s.changes
	s.changes = nil
	return changes
}

// Record makes a change. From outside it is for those that need no policy and
// touch no job or node, such as adding a token.
func (s *Scheduler) Record(change ledger.Change) {
	change.At = s.now
	if err := s.ledger.Apply(&change); err != nil {
		panic(fmt.Sprintf("the scheduler decided what the ledger refuses: %v", err))
	}
	s.changes = append(s.changes, change)
}
