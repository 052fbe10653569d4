package leader

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// everyPass is the job of the waiters that are always due.
const everyPass model.JobID = 0

// Until runs poll after each pass, and returns once the batch in which it was done has committed.
func (l *Leader) Until(ctx context.Context, poll func(Turn) bool) error {
	return l.Converse(ctx, everyPass, nil, func(Turn) error { return nil }, func(t Turn) (bool, error) { return poll(t), nil })
}

// courierRest is how long a courier stays one without asking for outcomes.
const courierRest = 4 * tickEvery

// courier is who takes a source's outcomes to it. One node does at a time, which keeps them in order and in large batches.
// It goes on until it fails, so that one which cannot reach the source is seldom waited for.
type courier struct {
	node  model.NodeID
	until time.Time
	// failures counts, by task, the batches that it was in and that did not arrive.
	failures map[string]int
	// retried says that the last batch was of such tasks.
	retried bool
}

func (l *Leader) courierOf(source string) *courier {
	if l.couriers == nil {
		l.couriers = map[string]*courier{}
	}
	if l.couriers[source] == nil {
		l.couriers[source] = &courier{failures: map[string]int{}}
	}
	return l.couriers[source]
}

// Entrust returns outcomes for a node to deliver within a time, or none if there are none or another is at it.
func (t Turn) Entrust(source string, node model.NodeID, within time.Duration) []ledger.Outcome {
	outbox, c := t.Ledger().Outbox(source), t.leader.courierOf(source)
	if c.node == node {
		c.until = time.Now().Add(courierRest)
	}
	if len(outbox) == 0 || !t.Linked(node) || c.node != node && t.Linked(c.node) && time.Now().Before(c.until) {
		return nil
	}
	c.node, c.until = node, time.Now().Add(within)
	outcomes := c.choose(outbox)
	return outcomes[:min(len(outcomes), model.MaxPulled)]
}

// choose goes by turns between all new outcomes and half of those that have
// failed least, so that one on which the source chokes holds up no other.
func (c *courier) choose(outbox map[string]ledger.Outcome) []ledger.Outcome {
	byFailures := map[int][]ledger.Outcome{}
	for _, outcome := range slices.SortedFunc(maps.Values(outbox), func(a, b ledger.Outcome) int { return cmp.Compare(a.Serial, b.Serial) }) {
		byFailures[c.failures[outcome.Task]] = append(byFailures[c.failures[outcome.Task]], outcome)
	}
	fresh := byFailures[0]
	delete(byFailures, 0)
	if c.retried = len(byFailures) > 0 && (fresh == nil || !c.retried); !c.retried {
		return fresh
	}
	failed := byFailures[slices.Min(slices.Collect(maps.Keys(byFailures)))]
	return failed[:(len(failed)+1)/2]
}

// Return ends a node's errand, and drops the outcomes if they have arrived.
func (t Turn) Return(node model.NodeID, outcomes ledger.Delivered, arrived bool) {
	c := t.leader.courierOf(outcomes.Source)
	if c.node == node && arrived {
		c.until = time.Now().Add(courierRest)
	} else if c.node == node {
		c.node = 0
	}
	for task := range outcomes.Serials {
		if c.failures[task]++; arrived {
			delete(c.failures, task)
		}
	}
	if arrived {
		t.Carry(160 * len(outcomes.Serials))
		t.Record(ledger.Change{Delivered: &outcomes})
	}
}
