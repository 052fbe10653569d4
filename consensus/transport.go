package consensus

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	rpcTimeout  = 4 * time.Second
	pooledConns = 2
	retryPause  = 100 * time.Millisecond
)

// transport is Raft's own, and also tracks how far each follower is, which Raft keeps to itself.
type transport struct {
	*raft.NetworkTransport
	streams *streams
	log     *Log
	// started is closed once log.raft is set.
	started chan struct{}

	mu sync.Mutex
	// current is when each follower last held nearly all of the log.
	current map[ID]time.Time
}

var _ raft.WithPreVote = (*transport)(nil)

func newTransport(l *Log, dial func(context.Context, Member) (net.Conn, error), logger hclog.Logger) *transport {
	t := &transport{log: l, started: make(chan struct{}), current: map[ID]time.Time{}}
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
	for {
		err := t.NetworkTransport.AppendEntries(id, target, request, response)
		if err == nil && !heartbeat && response.Success {
			t.noteProgress(ID(id), request)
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

func (t *transport) noteProgress(id ID, request *raft.AppendEntriesRequest) {
	if request.PrevLogEntry+uint64(len(request.Entries)) >= request.LeaderCommitIndex {
		t.mu.Lock()
		t.current[id] = time.Now()
		t.mu.Unlock()
	}
}

// isCurrent reports whether a follower has just now stored all that is committed.
func (t *transport) isCurrent(id ID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(t.current[id]) < 2*electionTimeout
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
