// Package consensus is a replicated log of bytes for any state machine, on
// hashicorp/raft and raft-boltdb, and the choice of who votes.
package consensus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// electionTimeout is how long a silent leader is waited for. A leader whose
	// process has died is noticed far sooner; see LeaderDied.
	electionTimeout = 500 * time.Millisecond
	// campaignStagger keeps voters that notice a death together from splitting the vote.
	campaignStagger = 60 * time.Millisecond
	// trailingEntries spare a follower that is a little behind a whole snapshot.
	trailingEntries = 1024
)

// Machine is the state that the log builds.
type Machine interface {
	// Apply returns what the proposer will be told.
	Apply(index uint64, entry []byte) error
	// Snapshot captures the state. The function it returns runs beside Apply.
	Snapshot() func(io.Writer) error
	Restore(io.Reader) error
}

// Config says where a log lives and how it reaches its peers.
type Config struct {
	Dir     string
	Member  Member
	Machine Machine
	// Dial returns an authenticated connection, which the other side passes to Log.Serve.
	Dial   func(context.Context, Member) (net.Conn, error)
	Logger *slog.Logger
}

// Log is one member's end of the replicated log. It is empty and idle until a leader adds it.
type Log struct {
	id        ID
	raft      *raft.Raft
	store     *store
	transport *transport
	ctx       context.Context
	stop      context.CancelFunc
	workers   sync.WaitGroup

	mu      sync.Mutex
	changed chan struct{}
}

// Open starts the log in config.Dir. It returns ErrDamaged if the files do not check out.
func Open(config Config) (*Log, error) {
	logger := raftLogger(config.Logger)
	store, err := openStore(config.Dir, config.Member, logger)
	if err != nil {
		return nil, err
	}
	l := &Log{id: store.id, store: store, changed: make(chan struct{})}
	l.ctx, l.stop = context.WithCancel(context.Background())
	store.closing = l.ctx.Done()
	l.transport = newTransport(l, config.Dial, logger)

	settings := raft.DefaultConfig()
	settings.LocalID, settings.Logger = raft.ServerID(l.id), logger
	settings.HeartbeatTimeout, settings.ElectionTimeout = electionTimeout, electionTimeout
	settings.LeaderLeaseTimeout = electionTimeout
	settings.CommitTimeout = 200 * time.Millisecond // nothing reads a follower, so it may learn of commits late
	settings.SnapshotInterval, settings.SnapshotThreshold, settings.TrailingLogs = 10*time.Second, 32768, trailingEntries
	settings.ShutdownOnRemove, settings.NoLegacyTelemetry, settings.BatchApplyCh = false, true, true

	machine := newFSM(config.Machine)
	l.raft, err = raft.NewRaft(settings, machine, store.cached, store, store.snapshots, l.transport)
	close(l.transport.started)
	if err != nil {
		l.stop()
		return nil, errors.Join(machine.restoreFailure(), err, l.transport.Close(), store.Close())
	}
	observations := make(chan raft.Observation, 1)
	l.raft.RegisterObserver(raft.NewObserver(observations, false, func(o *raft.Observation) bool {
		_, isLeaderChange := o.Data.(raft.LeaderObservation)
		return isLeaderChange
	}))
	l.workers.Go(func() { l.announce(observations) })
	l.workers.Go(func() { l.compact(machine.grown, config.Logger) })
	if voters := l.voters(); len(voters) == 1 && voters[0] == l.id {
		l.workers.Go(l.campaign)
	}
	return l, nil
}

// Close stops the log.
func (l *Log) Close() error {
	l.stop()
	_ = l.transport.Close()
	err := l.raft.Shutdown().Error()
	l.workers.Wait()
	return errors.Join(err, l.store.Close())
}

// ID returns this member's Raft id.
func (l *Log) ID() ID { return l.id }

// Leader returns the leader as far as this log knows, or zero.
func (l *Log) Leader() Member {
	_, id := l.raft.LeaderWithID()
	return ID(id).Member()
}

// Term returns the current Raft term.
func (l *Log) Term() uint64 { return l.raft.CurrentTerm() }

// LeaderChanged returns a channel that is closed at the next change of Leader.
func (l *Log) LeaderChanged() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.changed
}

func (l *Log) announce(observations <-chan raft.Observation) {
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-observations:
		}
		l.mu.Lock()
		close(l.changed)
		l.changed = make(chan struct{})
		l.mu.Unlock()
	}
}

func (l *Log) compact(grown <-chan uint64, logger *slog.Logger) {
	upkeep := time.NewTicker(5 * time.Second)
	defer upkeep.Stop()
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-upkeep.C:
			l.store.mend()
		case entries := <-grown:
			// What stays behind a snapshot is counted in entries, so fewer stay when they are large.
			settings := l.raft.ReloadableConfig()
			settings.TrailingLogs = min(entries+8, trailingEntries)
			if err := errors.Join(l.raft.ReloadConfig(settings), l.raft.Snapshot().Error()); err != nil {
				logger.Debug("no snapshot was taken", "error", err)
			}
		}
	}
}

// Proposal is an entry on its way into the log.
type Proposal struct{ future raft.ApplyFuture }

// Propose appends an entry. Entries commit in the order of the calls.
func (l *Log) Propose(entry []byte) Proposal { return Proposal{l.raft.Apply(entry, 0)} }

// Wait returns once the entry has been applied here. After an error it may still commit.
func (p Proposal) Wait(ctx context.Context) error {
	outcome := make(chan error, 1)
	go func() { // a future cannot be cancelled, and Raft leaves some unanswered when it shuts down
		err := p.future.Error()
		if err == nil {
			err, _ = p.future.Response().(error)
		}
		outcome <- err
	}()
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// LeaderDied starts an election without waiting for the timeout. The caller has
// seen, since the given time, that the leader's process is gone.
func (l *Log) LeaderDied(leader Member, since time.Time) {
	var turn time.Duration
	for _, voter := range l.voters() {
		if voter == l.id {
			time.AfterFunc(turn, func() {
				// A heartbeat that was already in flight proves nothing.
				heard := l.Leader() == leader && l.raft.LastContact().After(since.Add(campaignStagger/2))
				if current := l.Leader(); !heard && (current == leader || current == 0) && l.raft.State() == raft.Follower {
					l.campaign()
				}
			})
		}
		if voter.Member() != leader {
			turn += campaignStagger
		}
	}
}

// campaign sends this member the message with which a leader hands over, the one way to skip the timeout.
func (l *Log) campaign() {
	request := raft.TimeoutNowRequest{ProtocolVersion: raft.ProtocolVersionMax}
	// If it fails, the timeout starts the election instead.
	_ = l.transport.TimeoutNow(raft.ServerID(l.id), raft.ServerAddress(l.id), &request, &raft.TimeoutNowResponse{})
}

// Replay builds in machine all that this member's files hold, committed or not.
// It is for carrying on after the majority is lost.
func (l *Log) Replay(machine Machine) error {
	snapshot, source, err := l.store.latestSnapshot()
	if err != nil {
		return err
	}
	if source == nil {
		return ErrEmpty
	}
	if err := errors.Join(machine.Restore(source), source.Close()); err != nil {
		return err
	}
	last, err := l.store.LastIndex()
	for index := snapshot.Index + 1; err == nil && index <= last; index++ {
		var entry raft.Log
		if err = l.store.GetLog(index, &entry); err == nil && entry.Type == raft.LogCommand {
			_ = machine.Apply(index, entry.Data) // a refusal is for the proposer, and is part of the history
		}
	}
	if err != nil {
		return fmt.Errorf("reading the log: %w", err)
	}
	return nil
}

// ErrEmpty means that this member has never been sent the log.
var ErrEmpty = errors.New("this member holds no copy of the log")
