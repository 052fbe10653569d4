// Package leader is one term of office: the loop that decides on a working copy
// of the ledger, proposes its decisions in batches, and acts on those that commit.
package leader

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/covey-sched/covey/agent/watch"
	"github.com/covey-sched/covey/consensus"
	"github.com/covey-sched/covey/node/replica"
	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/node/trust"
	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

const (
	// A batch that has this many events or bytes takes no more, and one pass grants at most this many containers.
	maxBatchEvents = 4096
	maxBatchBytes  = 2 * model.MiB
	maxBatchGrants = 4096

	tickEvery = 250 * time.Millisecond
)

// ErrDeposed says that the term ended before a request's outcome was known.
var ErrDeposed = model.Errorf(model.NotLeader, "the leader changed")

// Config is what a leader needs of its node.
type Config struct {
	Self    model.NodeID
	Log     *consensus.Log
	Replica *replica.Replica
	Book    *roster.Book
	Logger  *slog.Logger
	// Stock returns once a member has copies of the objects, or has tried to get them.
	Stock func(context.Context, model.NodeID, []model.Object) error
}

// Leader is a term of office. After any failed proposal it ends, and a new one starts from the committed ledger.
type Leader struct {
	Config
	ctx             context.Context
	resign          context.CancelFunc
	began           time.Time
	clockAtTakeover model.Time
	inbox           chan func()
	watchers        watch.Jobs
	retend          chan struct{}

	// The rest belongs to the loop.
	sched *sched.Scheduler
	// working is sched's ledger.
	working         *ledger.Ledger
	epoch, sequence uint64
	open            batch
	// proposedAt is zero unless an entry is committing.
	proposedAt time.Time
	sessions   map[model.NodeID]*session
	// told holds the sessions to which each live job has been sent, with false if it was edited since.
	told map[model.JobID]map[*session]bool
	// waiters are polled after the next pass if their job is due.
	waiters   map[model.JobID][]*waiter
	due       []model.JobID
	couriers  map[string]*courier
	signer    *trust.Signer
	leases    map[keeperID]*lease
	lastFit   map[model.NodeID]time.Time
	lastTick  time.Time
	toldTime  time.Time
	published *roster.Roster
	leaseTerm time.Duration
}

// batch is what has been decided since the last proposal.
type batch struct {
	events int
	bytes  model.Bytes
	// effects run in order once the batch has committed, off the loop. They must not block.
	effects []func()
	ordered []*session
	// unhurried is the changes of earlier passes that were not worth a commit of their own.
	unhurried []ledger.Change
	proposal  consensus.Proposal
}

// TakeOver commits a takeover entry, after which the replica holds all that any earlier leader decided.
func TakeOver(ctx context.Context, config Config) (*Leader, error) {
	if err := config.Log.Propose(model.Encode(&ledger.Batch{Format: model.Format, Takeover: true})).Wait(ctx); err != nil {
		return nil, err
	}
	l := &Leader{
		Config: config, began: time.Now(), lastTick: time.Now(), toldTime: time.Now(), inbox: make(chan func(), 1024), retend: make(chan struct{}, 1),
		sessions: map[model.NodeID]*session{}, told: map[model.JobID]map[*session]bool{},
		leases: map[keeperID]*lease{}, lastFit: map[model.NodeID]time.Time{}, waiters: map[model.JobID][]*waiter{},
	}
	l.ctx, l.resign = context.WithCancel(ctx)
	_ = config.Replica.View(func(committed *ledger.Ledger) error {
		l.working = committed.WorkingCopy()
		return nil
	})
	l.sched, l.epoch, l.leaseTerm = sched.New(l.working, model.TimeOf(time.Now())), l.working.Epoch, l.working.Cluster.Settings.Lease
	l.clockAtTakeover, l.published, l.signer = l.working.Clock, roster.Of(l.working), trust.NewSigner(&l.working.Cluster.Secrets)
	l.sched.Recall = func(id model.JobID) (job *model.Job) {
		_ = l.Replica.View(func(committed *ledger.Ledger) error { job = committed.Job(id); return nil })
		return job
	}
	l.Book.Adopt(l.published)
	l.assumeLeases()
	for _, host := range l.working.Members() {
		l.lastFit[host.ID] = l.began
	}
	return l, nil
}

// Run returns when the term is over.
func (l *Leader) Run() {
	var workers sync.WaitGroup
	proposed, committed := make(chan batch, 1), make(chan struct{}, 1)
	workers.Go(func() { l.act(proposed, committed) })
	workers.Go(l.tendVoters)
	l.decide(proposed, committed)
	close(proposed)
	for _, s := range l.sessions {
		s.conn.Close()
	}
	workers.Wait()
}

func (l *Leader) decide(proposed chan<- batch, committed <-chan struct{}) {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for {
		inbox := l.inbox
		if l.open.full() {
			inbox = nil
		}
		select {
		case event := <-inbox:
			l.handle(event)
		case <-ticker.C:
			l.handle(l.tick)
		case <-committed:
			l.proposedAt = time.Time{}
		case <-l.ctx.Done():
			return
		}
		for len(l.inbox) > 0 && !l.open.full() {
			l.handle(<-l.inbox)
		}
		// One entry commits at a time, and what arrives meanwhile shares the next: a commit's cost is
		// in its syncs. A pass that reached its limit has proposed something, so the commit brings another.
		if l.proposedAt.IsZero() {
			l.propose(proposed)
		}
	}
}

func (b *batch) full() bool { return b.events >= maxBatchEvents || b.bytes >= maxBatchBytes }

func (l *Leader) handle(event func()) {
	l.tellTime()
	l.open.events++
	event()
}

// tellTime gives the scheduler the machine's time, and says when that has leapt ahead of the monotonic clock.
func (l *Leader) tellTime() {
	now := time.Now()
	l.sched.SetTime(model.TimeOf(now))
	if now.Round(0).Sub(l.toldTime.Round(0))-now.Sub(l.toldTime) > time.Minute {
		l.sched.ClockJumped()
	}
	l.toldTime = now
}

// propose closes the open batch. One without changes still proves that this node leads.
func (l *Leader) propose(proposed chan<- batch) {
	l.tellTime()
	l.sched.Place(maxBatchGrants)
	l.answerWaiters()
	changes := l.sched.Changes()
	l.prepareEffects(changes)
	if len(l.open.effects) == 0 && !slices.ContainsFunc(changes, isPressing) {
		l.open = batch{unhurried: append(l.open.unhurried, changes...)}
		return
	}
	closing := l.open
	if l.open = (batch{}); closing.unhurried != nil {
		changes = append(closing.unhurried, changes...)
	}
	l.sequence, l.proposedAt = l.sequence+1, time.Now()
	closing.proposal = l.Log.Propose(model.Encode(&ledger.Batch{Format: model.Format, Epoch: l.epoch, Sequence: l.sequence, Changes: changes}))
	proposed <- closing
}

// isPressing is false for a launch, of which its node would tell the next leader again.
// So the last node of a gang to be ready does not queue behind a commit for the first.
func isPressing(change ledger.Change) bool { return change.Launch == 0 }

func (l *Leader) act(proposed <-chan batch, committed chan<- struct{}) {
	for b := range proposed {
		if err := b.proposal.Wait(l.ctx); err != nil {
			l.Logger.Debug("a proposal failed, which ends the term", "error", err)
			l.resign()
			return
		}
		for _, effect := range b.effects {
			effect()
		}
		committed <- struct{}{}
	}
}

func (l *Leader) afterCommit(effect func()) { l.open.effects = append(l.open.effects, effect) }

// post hands an event to the loop.
func (l *Leader) post(ctx context.Context, event func()) error {
	select {
	case l.inbox <- event:
		return nil
	case <-l.ctx.Done():
		return ErrDeposed
	case <-ctx.Done():
		return ctx.Err()
	}
}
