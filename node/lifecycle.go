package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/covey-sched/covey/consensus"
	"github.com/covey-sched/covey/node/link"
	"github.com/covey-sched/covey/node/replica"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

const (
	// A node that has just joined is sure to have a leader. One that resumes may be the first back.
	joinPatience, resumePatience = 10 * time.Second, 2 * time.Second
	votersPatience               = 5 * time.Second
)

// announce calls Started once the node takes jobs and, if its joining makes more voters, once they vote.
func (n *node) announce(ctx context.Context) {
	started, patience := Started{Offer: n.offer, Origin: "resumed"}, resumePatience
	if n.fresh {
		started.Origin, patience = "founded", joinPatience
		if n.config.Join != "" {
			started.Origin = "joined"
		} else if n.config.Restore != "" {
			started.Origin = "restored"
		}
	}
	linking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if started.Linked = n.tracker.Await(linking, func(status link.Status) bool { return status.Leased }); started.Linked && started.Origin == "joined" {
		n.awaitVoters(ctx)
	}
	if n.announced = ctx.Err() == nil; n.announced {
		n.config.Started(started)
	}
}

func (n *node) awaitVoters(ctx context.Context) {
	for timeout := time.After(votersPatience); ; {
		known, changed := n.book.Watch()
		if members := len(known.Peers); members != 3 && members != 5 || len(known.Voters) >= members {
			return
		}
		select {
		case <-changed:
		case <-timeout:
			return
		case <-ctx.Done():
			return
		}
	}
}

// leave hands over, and stops the containers if that is what cause calls for.
func (n *node) leave(cause error) (Stopped, error) {
	planned := errors.Is(cause, context.Canceled) || errors.Is(cause, ErrDown)
	if planned && !n.config.Temporary && n.leads() && n.log.HandOver() == nil {
		// The new leader should hear how the keeper ends.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		n.tracker.Await(ctx, func(status link.Status) bool { return status.Leased && status.Leader != n.id })
	}
	if n.WasRemoved() || errors.Is(cause, ErrDown) {
		n.agent.Down()
	}
	stopped := Stopped{Running: n.agent.Close()}
	close(n.down)
	if planned {
		return stopped, nil
	}
	return stopped, cause
}

// WasRemoved implements server.Node.
func (n *node) WasRemoved() bool { return model.CodeOf(context.Cause(n.running)) == model.Forbidden }

// Down implements server.Node.
func (n *node) Down() {
	n.stop(ErrDown)
	<-n.down
}

// Recover implements server.Node. It starts a new generation from this node's copy of the log.
func (n *node) Recover() error {
	// Long enough for an election, in case the majority has only just come back.
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	if n.tracker.Await(ctx, func(status link.Status) bool { return status.Leased && n.confirmLeader(ctx) }) {
		return model.Errorf(model.Conflict, "the cluster has a leader, so there is nothing to recover; `covey remove` drops a node that is gone")
	}
	if known := n.book.Current(); !slices.Contains(known.Voters, n.id) && !n.log.IsMember() {
		return model.Errorf(model.Conflict, "this node keeps no current copy of the log; run `covey recover` on a voter, or use `covey restore`")
	}
	var failure error
	survivor := replica.New(func(err error) { failure = err })
	err := n.log.Replay(survivor)
	if errors.Is(err, consensus.ErrEmpty) {
		return model.Errorf(model.Conflict, "this node holds no copy of the log; run `covey recover` on another voter, or use `covey restore`")
	}
	if err := errors.Join(err, failure); err != nil {
		return fmt.Errorf("this node's log cannot be read: %w", err)
	}
	n.memberMu.Lock()
	defer n.memberMu.Unlock()
	if err := survivor.View(func(l *ledger.Ledger) error { return n.member.found(l, n.offer) }); err != nil {
		return err
	}
	n.stop(errNewGeneration)
	return nil
}

// confirmLeader tells a leader that can commit from a link that has yet to time out.
func (n *node) confirmLeader(ctx context.Context) bool {
	_, err := n.server.ExpiredLogs(ctx, nil)
	return err == nil
}
