package link

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/covey-sched/covey/agent"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/consensus"
	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/node/sensor"
	"github.com/covey-sched/covey/sched/model"
)

// Uplink keeps a node linked to whichever member leads.
type Uplink struct {
	Hello   Hello
	Agent   *agent.Agent
	Sampler *sensor.Sampler
	Log     *consensus.Log
	Book    *roster.Book
	Tracker *Tracker
	Dial    func(context.Context, model.NodeID) (net.Conn, error)
	Logger  *slog.Logger

	// hint is the member to try next, and untried the rest of this round.
	hint    model.NodeID
	untried []model.NodeID
	// lost is the leader of the link that has just ended.
	lost model.NodeID
	// refusedSince is when the leader began to say that this node is linked already.
	refusedSince time.Time
}

const (
	minPause = 2 * time.Millisecond
	maxPause = 250 * time.Millisecond
	// copyPatience outlasts the dead link of a machine that has just rebooted.
	copyPatience = 2 * Timeout
)

// Run returns when ctx ends or the agent has left, or with the error for which the cluster turns this node away.
func (u *Uplink) Run(ctx context.Context) error {
	for pause := minPause; ctx.Err() == nil && !u.Agent.HasLeft(); pause = min(2*pause, maxPause) {
		elected := u.Log.LeaderChanged()
		linked, err := u.try(ctx, u.next(), elected)
		switch code := model.CodeOf(err); {
		case code == model.Forbidden, code == model.NewerFormat:
			return err
		case code != model.Conflict:
			u.refusedSince = time.Time{}
			u.Logger.Debug("no link", "error", err)
		case u.refusedSince.IsZero():
			u.refusedSince = time.Now()
		case time.Since(u.refusedSince) > copyPatience:
			return err
		}
		if linked {
			pause = minPause
		}
		select {
		case <-time.After(pause):
		case <-elected:
			pause = minPause
		case <-ctx.Done():
		}
	}
	return nil
}

// next picks whom to knock at: the likeliest leader, or else the voters and a few others in turn.
func (u *Uplink) next() model.NodeID {
	hint := u.hint
	u.hint = 0
	if leader := model.NodeID(u.Log.Leader()); leader != 0 {
		return leader
	}
	if hint != 0 {
		return hint
	}
	if len(u.untried) == 0 {
		current := u.Book.Current()
		u.untried = slices.Clone(current.Voters)
		rand.Shuffle(len(u.untried), func(i, j int) { u.untried[i], u.untried[j] = u.untried[j], u.untried[i] })
		for range 2 {
			u.untried = append(u.untried, current.Peers[rand.IntN(len(current.Peers))].ID)
		}
	}
	target := u.untried[0]
	u.untried = u.untried[1:]
	return target
}

// try knocks at target, and keeps the link for as long as it lasts.
func (u *Uplink) try(ctx context.Context, target model.NodeID, elected <-chan struct{}) (linked bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go u.abandonIfDeposed(ctx, target, elected, cancel)

	dialed := time.Now()
	raw, err := u.Dial(ctx, target)
	if errors.Is(err, syscall.ECONNREFUSED) && target == u.lost {
		u.lost = 0
		u.Log.LeaderDied(consensus.Member(target), dialed)
	}
	if err != nil {
		return false, err
	}
	conn := wire.NewConn[Down, Up](raw)
	defer func() { conn.Close(); <-conn.Closed() }()
	defer context.AfterFunc(ctx, conn.Close)()

	stamp := u.Book.Current().Stamp
	conn.Send(Up{Roster: &stamp})
	answer, err := conn.Receive(Timeout)
	if err != nil {
		return false, err
	}
	if answer.Refusal != nil {
		return false, answer.Refusal
	}
	u.Book.Adopt(answer.Roster)
	if answer.Greeting == nil || u.Book.Current().Stamp.Generation != stamp.Generation {
		return false, errors.New("the member is of another generation")
	}
	if answer.Greeting.Leader != target {
		u.hint = answer.Greeting.Leader
		return false, nil
	}
	u.hint, u.lost, u.untried = target, target, nil
	return u.converse(ctx, target, conn)
}

// abandonIfDeposed spares a voter the wait for a link to a silent leader to time out.
func (u *Uplink) abandonIfDeposed(ctx context.Context, target model.NodeID, elected <-chan struct{}, abandon func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-elected:
		}
		elected = u.Log.LeaderChanged()
		if leader := model.NodeID(u.Log.Leader()); leader != 0 && leader != target {
			abandon()
		}
	}
}
