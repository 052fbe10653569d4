package link

import (
	"context"
	"sync"
	"time"

	"github.com/covey-sched/covey/sched/model"
)

// Status is whom a node is linked to.
type Status struct {
	// Leader is zero while there is no link.
	Leader model.NodeID
	// Leased says that the leader has taken the node in.
	Leased bool
	Since  time.Time
	// Current is done once Leader changes.
	Current context.Context
}

// Tracker publishes a node's Status.
type Tracker struct {
	mu      sync.Mutex
	status  Status
	expire  context.CancelFunc
	changed chan struct{}
}

// NewTracker starts with no leader.
func NewTracker() *Tracker {
	t := &Tracker{status: Status{Since: time.Now()}, changed: make(chan struct{})}
	t.status.Current, t.expire = context.WithCancel(context.Background())
	return t
}

// Watch returns the status, and a channel that is closed when it changes.
func (t *Tracker) Watch() (Status, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.status, t.changed
}

// Await reports whether the status came to satisfy wanted before ctx ended.
func (t *Tracker) Await(ctx context.Context, wanted func(Status) bool) bool {
	for {
		status, changed := t.Watch()
		if wanted(status) {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (t *Tracker) set(leader model.NodeID, leased bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if leader == t.status.Leader && leased == t.status.Leased {
		return
	}
	if leader != t.status.Leader {
		t.expire()
		t.status.Leader, t.status.Since = leader, time.Now()
		t.status.Current, t.expire = context.WithCancel(context.Background())
	}
	t.status.Leased = leased
	close(t.changed)
	t.changed = make(chan struct{})
}
