package consensus

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	rpcTimeout  = 4 * time.Second
	pooledConns = 2
	retryPause  = 100 * time.Millisecond
)

// transport is Raft's own, with an eye on the followers and a few more tries.
type transport struct {
	*raft.NetworkTransport
	streams *streams
	log     *Log
	// started is closed once log.raft is set.
	started chan struct{}
	followers
}

var _ raft.WithPreVote = (*transport)(nil)

func newTransport(l *Log, dial func(context.Context, Member) (net.Conn, error), logger hclog.Logger) *transport {
	t := &transport{log: l, started: make(chan struct{}), followers: newFollowers()}
	t.streams = &streams{ctx: l.ctx, id: l.id, dial: dial, incoming: make(chan net.Conn)}
	t.NetworkTransport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: t.streams, Logger: logger, MaxPool: pooledConns, Timeout: rpcTimeout, MsgpackUseNewTimeFormat: true,
		MaxRPCsInFlight: 1, // no pipeline: entries are batches already, and every call passes through here
	})
	return t
}

// AppendEntries retries by itself, because Raft backs off for up to 10 s and would leave a returning follower behind.
func (t *transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	<-t.started
	heartbeat := request.PrevLogEntry == 0 && len(request.Entries) == 0
	if heartbeat && t.log.store.isHung() {
		return errors.New("a leader whose disk hangs lets the others elect a new one")
	}
	for {
		t.noteCall(ID(id).Member())
		err := t.NetworkTransport.AppendEntries(id, target, request, response)
		if err == nil {
			t.noteAnswer(ID(id), !heartbeat && response.Success && request.PrevLogEntry+uint64(len(request.Entries)) >= request.LeaderCommitIndex)
		}
		if err == nil || heartbeat || !t.stillReplicating(ID(id), request.Term) {
			return err
		}
		select {
		case <-time.After(retryPause):
		case <-t.log.ctx.Done():
			return err
		}
	}
}

func (t *transport) stillReplicating(id ID, term uint64) bool {
	return t.log.raft.State() == raft.Leader && t.log.Term() == term &&
		slices.ContainsFunc(t.log.servers(), func(s server) bool { return s.id == id })
}

func (t *transport) RequestVote(id raft.ServerID, target raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	return t.canvass(func() error { return t.NetworkTransport.RequestVote(id, target, request, response) })
}

func (t *transport) RequestPreVote(id raft.ServerID, target raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	return t.canvass(func() error { return t.NetworkTransport.RequestPreVote(id, target, request, response) })
}

// canvass gets past pooled connections to a peer that has restarted since, which would cost a round of the election.
func (t *transport) canvass(ask func() error) (err error) {
	if t.log.store.failing.Load() {
		return errors.New("a member that cannot write does not stand for election")
	}
	for range pooledConns + 1 {
		if err = ask(); err == nil {
			break
		}
	}
	return err
}
