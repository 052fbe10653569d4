package leader

import (
	"maps"
	"slices"
	"time"

	"github.com/covey-sched/covey/consensus"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// A submission puts its objects on a majority of the voters. This file keeps them there as voters change:
// a newcomer copies them before it gets its vote, and a voter that was away catches up.

const (
	// A newcomer may vote if it has all that was needed this long ago, so that a stream of submissions cannot keep it out.
	freshStock = time.Second
	// restockEvery finds what a voter missed at a submission.
	restockEvery = 30 * time.Second
)

// stock is the rounds in which a member is told to get all objects.
type stock struct {
	// began is when the latest began, and asOf when the latest that has ended did.
	began, asOf time.Time
	ended       chan struct{}
}

type stocks map[consensus.Member]*stock

// tendStocks starts the rounds that are due, and marks the candidates that must not be given a vote yet.
func (l *Leader) tendStocks(known stocks, candidates []consensus.Candidate) {
	holders := l.Log.Holders()
	var needed bool
	_ = l.Replica.View(func(committed *ledger.Ledger) error { needed = committed.NeedsObjects(); return nil })
	for i, c := range candidates {
		votes, holds := holders[c.Member]
		if !holds || c.Fitness != consensus.Fit || !needed {
			delete(known, c.Member)
			continue
		}
		if known[c.Member] == nil {
			known[c.Member] = &stock{}
		}
		s := known[c.Member]
		select {
		case <-s.ended:
			s.asOf, s.ended = s.began, nil
		default:
		}
		age := time.Since(s.asOf)
		if candidates[i].Lacking = !votes && age > freshStock; s.ended == nil && (age > restockEvery || candidates[i].Lacking) {
			l.restock(model.NodeID(c.Member), s)
		}
	}
}

// restock counts a round that fails, since a vote that never comes would endanger the ledger too.
func (l *Leader) restock(node model.NodeID, s *stock) {
	var objects []model.Object
	_ = l.Replica.View(func(committed *ledger.Ledger) error {
		objects = slices.Collect(maps.Keys(committed.Objects(l.Now())))
		return nil
	})
	ended := make(chan struct{})
	s.began, s.ended = time.Now(), ended
	go func() {
		defer close(ended)
		if err := l.Stock(l.ctx, node, objects); err != nil && l.ctx.Err() == nil {
			l.Logger.Warn("a node that holds the log could not copy all inputs", "node", node, "error", err)
		}
	}()
}
