package keeper

import (
	"log/slog"
	"time"

	"github.com/covey-sched/covey/agent/bootclock"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// launchMargin keeps launches away from the lease's end, where one could be frozen half done.
const launchMargin = 200 * time.Millisecond

// lease is the keeper's permission to run containers. Its times are on the boot clock.
type lease struct {
	until  time.Duration
	frozen bool
	// newLink is set from a survey to the next renewal.
	newLink bool
	// lapsed sums the stretches without a lease that have ended.
	lapsed time.Duration
	// renewed is closed and replaced at each renewal.
	renewed chan struct{}
}

// leasedTime is a clock that stands still while containers are frozen.
func (l *lease) leasedTime() time.Duration { return min(bootclock.Now(), l.until) - l.lapsed }

func (k *keeper) renew(renewal *wire.Renewal) {
	for _, id := range renewal.Kill {
		k.dropGrant(id, model.Ending{Cause: model.CauseNodeLost})
		if c := k.running[id]; c != nil {
			c.kill(model.Ending{Cause: model.CauseNodeLost})
		}
	}
	now, leased := bootclock.Now(), k.lease.leasedTime()
	// The node's process may have frozen them even if this one has not.
	if (now >= k.lease.until || k.lease.newLink) && now < renewal.Until {
		k.thaw()
	}
	k.lease.until, k.lease.lapsed, k.lease.newLink = renewal.Until, min(now, renewal.Until)-leased, false
	k.launchBy.Store(int64(renewal.Until - launchMargin))
	k.alarm.Set(renewal.Until)
	k.report(wire.Report{Renewed: true})
	close(k.lease.renewed)
	k.lease.renewed = make(chan struct{})
	k.enforceLease() // in case this process was paused since it read the clock
}

// enforceLease freezes all containers if the lease has run out.
func (k *keeper) enforceLease() {
	switch {
	case bootclock.Now() < k.lease.until || len(k.running) == 0:
	case k.goingDown: // they may be running elsewhere, so they get no grace
		for _, c := range k.running {
			c.kill(model.Ending{Cause: model.CauseNodeDown})
		}
		k.thaw()
	case !k.lease.frozen:
		if err := k.root.Freeze(); err != nil {
			defer slog.Error("they could not be frozen, and were killed", "error", err)
			for _, c := range k.running {
				c.kill(model.Ending{Cause: model.CauseNodeLost})
			}
		}
		k.lease.frozen = true
		slog.Warn("the lease ran out; freezing all containers", "containers", len(k.running))
	}
}

func (k *keeper) thaw() {
	if err := k.root.Thaw(); err != nil {
		slog.Error("thawing the containers", "error", err)
	}
	k.lease.frozen = false
}

// mayLaunch takes no lock, since a thread that is about to fork can be frozen.
func (k *keeper) mayLaunch() bool { return bootclock.Now() < time.Duration(k.launchBy.Load()) }

// nextRenewal returns nil if a process may start now, and otherwise a channel that says when to ask again.
func (k *keeper) nextRenewal() <-chan struct{} {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.mayLaunch() {
		return nil
	}
	return k.lease.renewed
}

// launched freezes a process that came too late for the freeze, as after a pause of the keeper. A cgroup would have caught it.
func (k *keeper) launched() {
	if !k.mayLaunch() {
		k.locked(func() {
			k.lease.frozen = false
			k.enforceLease()
		})
	}
}
