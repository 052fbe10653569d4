package leader

import (
	"time"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

const (
	// stallPatience ends a term that cannot commit. Raft's heartbeats need no disk, so Raft would not.
	stallPatience    = 5 * time.Second
	recordClockEvery = 10 * time.Second
	// savePastEvery bounds the use that a change of leader forgets.
	savePastEvery = 10 * time.Second
	pruneEvery    = 5 * time.Second
	// expiredTokenMemory is how long the holder of an expired token is told just that.
	expiredTokenMemory = 7 * 24 * time.Hour
)

func (l *Leader) tick() {
	now := time.Now()
	var pause, committing time.Duration
	if !l.proposedAt.IsZero() {
		committing = now.Sub(l.proposedAt)
	}
	if committing > stallPatience {
		l.Logger.Warn("an entry does not commit; are the voters' disks full or hung?")
		l.resign()
	}
	if gap := now.Sub(l.lastTick); gap > 4*tickEvery || committing > tickEvery {
		pause = gap
	}
	l.expireLeases(now, pause)
	if now.Sub(l.began)/pruneEvery != l.lastTick.Sub(l.began)/pruneEvery {
		l.prune()
	}
	if now.Sub(l.began)/savePastEvery != l.lastTick.Sub(l.began)/savePastEvery {
		l.sched.SavePast()
	}
	l.lastTick = now
}

// Now is the time by which things are forgotten. It catches up with the machine's
// at no more than twice the pace, so a clock that jumps ahead costs no history, logs or tokens.
func (l *Leader) Now() model.Time {
	return min(model.TimeOf(time.Now()), l.clockAtTakeover.Add(2*time.Since(l.began)))
}

func (l *Leader) prune() {
	if now := l.Now(); now > l.working.Clock.Add(recordClockEvery) {
		l.sched.Record(ledger.Change{Clock: now})
	}
	for secret, credential := range l.working.Credentials {
		if credential.Expires.Add(expiredTokenMemory) < l.Now() {
			l.sched.Record(ledger.Change{Revoke: secret})
		}
	}
	_ = l.Replica.View(func(committed *ledger.Ledger) error {
		cutoff := l.Now().Add(-committed.Cluster.Settings.Retention.History)
		if finished := committed.History.Jobs(); len(finished) > 0 && finished[0].Ended < cutoff {
			l.sched.Record(ledger.Change{Prune: cutoff})
		}
		return nil
	})
}
