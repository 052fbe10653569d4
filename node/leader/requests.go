package leader

import (
	"context"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/link"
	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Turn is a request's turn in the loop. It must not be kept.
type Turn struct {
	*sched.Scheduler
	leader *Leader
}

// Decide runs decide in the loop and returns its error once the batch that it joined has committed.
func (l *Leader) Decide(ctx context.Context, decide func(Turn) error) error {
	outcome := make(chan error, 1)
	err := l.post(ctx, func() {
		if ctx.Err() == nil { // nobody waits for it, and the caller may have been told that it failed
			err := decide(Turn{l.sched, l})
			l.afterCommit(func() { outcome <- err })
		}
	})
	if err != nil {
		return err
	}
	select {
	case err := <-outcome:
		return err
	case <-l.ctx.Done():
		return ErrDeposed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Read shows read the committed ledger, with all that was acknowledged before the call.
func (l *Leader) Read(ctx context.Context, read func(*ledger.Ledger) error) error {
	if err := l.Decide(ctx, func(Turn) error { return nil }); err != nil {
		return err
	}
	return l.Replica.View(read)
}

// Await returns when done holds of the committed ledger, which it checks at each change of the job, or after patience.
func (l *Leader) Await(ctx context.Context, job model.JobID, patience time.Duration, done func(*ledger.Ledger) bool) error {
	news, stop := l.watchers.Watch(job)
	defer stop()
	timeout := time.After(patience)
	for {
		var finished bool
		_ = l.Replica.View(func(committed *ledger.Ledger) error { finished = done(committed); return nil })
		if finished {
			return nil
		}
		select {
		case <-news:
		case <-timeout:
			return nil
		case <-l.ctx.Done():
			return ErrDeposed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Carry counts bytes that the turn adds to the batch.
func (t Turn) Carry(bytes int) { t.leader.open.bytes += model.Bytes(bytes) }

// Linked reports whether a node has a link.
func (t Turn) Linked(id model.NodeID) bool { return t.leader.sessions[id] != nil }

// Crowding returns whose results crowd a node's disk.
func (t Turn) Crowding(id model.NodeID) []api.Unfetched {
	if s := t.leader.sessions[id]; s != nil {
		return s.crowding
	}
	return nil
}

// SetCrowding takes a node's word for that.
func (t Turn) SetCrowding(id model.NodeID, crowding []api.Unfetched) {
	if s := t.leader.sessions[id]; s != nil {
		s.crowding = crowding
	}
}

// Settled reports whether every running node has had time to link since the takeover.
func (t Turn) Settled() bool { return time.Since(t.leader.began) > link.Timeout }

// Admit makes a new member, which is lost if it never links.
func (t Turn) Admit(key model.Key, offer model.Offer) {
	t.leader.expect(t.AddNode(key, offer))
}

// Remove shuts a member out. Its containers end when its lease does.
func (t Turn) Remove(id model.NodeID, reason string, newGossipKey []byte) {
	t.SetState(id, model.NodeRemoved, reason)
	cluster := t.Ledger().Cluster
	cluster.Secrets.Gossip = newGossipKey
	t.Record(ledger.Change{Cluster: &cluster})
	if s := t.leader.sessions[id]; s != nil {
		t.leader.endSession(s)
	}
	t.leader.reviewVoters()
}
