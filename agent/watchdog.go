package agent

import (
	"context"
	"errors"
	"io/fs"
	"syscall"
	"time"

	"github.com/covey-sched/covey/agent/bootclock"
	"github.com/covey-sched/covey/agent/keeper"
	"github.com/covey-sched/covey/agent/wire"
)

const (
	pingEvery = time.Second
	// silentAfter is the number of unanswered pings after which the node asks for no more leases.
	silentAfter = 3
	// freezeDelay lets a working keeper go first. It is well within the leader's margin.
	freezeDelay = 250 * time.Millisecond
)

func (a *Agent) silent() bool { return a.unanswered >= silentAfter }

func (a *Agent) ping(ctx context.Context) {
	ticker := time.NewTicker(pingEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			a.checkKeeper()
		}
	}
}

func (a *Agent) checkKeeper() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.keeper == nil {
		return
	}
	a.keeper.Send(wire.Request{})
	if a.unanswered++; a.unanswered == silentAfter {
		go a.config.Logger.Warn("the keeper does not answer") // a hung disk must not hold the lock
		a.endSession()
	}
	// By now the leader has given its containers up, so nothing is lost with it.
	hopeless := time.Duration(a.unanswered-silentAfter)*pingEvery > 3*a.leaseTerm
	if a.silent() && (hopeless || a.parting) {
		a.config.Logger.Warn("killing the keeper, which has been silent for too long")
		_ = syscall.Kill(a.keeper.pid, syscall.SIGKILL)
		_, _ = clearContainers(a.config.DataDir) // frees a keeper thread that is frozen among them
	}
}

func (a *Agent) setLease(until time.Duration) {
	a.lease = until
	a.alarm.Set(until + freezeDelay)
}

// enforceLease freezes the containers in case the keeper cannot. The keeper thaws them at its next renewal.
func (a *Agent) enforceLease() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if bootclock.Now() < a.lease+freezeDelay {
		return
	}
	// The root that was noted goes first, since the disk may hang. The record is newer if the keeper wrote it late.
	if a.keeper != nil && a.keeper.root != nil && a.keeper.root.Freeze() == nil && len(a.keeper.root.Members()) > 0 {
		return
	}
	if root, err := keeper.RootOf(a.config.DataDir); err == nil {
		if err := root.Freeze(); err != nil && !errors.Is(err, fs.ErrNotExist) {
			a.config.Logger.Warn("freezing the containers", "error", err)
		}
	}
}
