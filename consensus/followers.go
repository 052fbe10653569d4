package consensus

import (
	"sync"
	"time"
)

// unreachableFor is how long a member that was given up is left alone before it is tried again.
const unreachableFor = 20 * time.Second

// followers is how each answers the leader, which Raft keeps to itself.
type followers struct {
	mu sync.Mutex
	// current is when each last held all that was committed.
	current    map[ID]time.Time
	unanswered map[Member]callSpan
}

type callSpan struct{ first, last time.Time }

func newFollowers() followers {
	return followers{current: map[ID]time.Time{}, unanswered: map[Member]callSpan{}}
}

func (f *followers) noteCall(member Member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	calls := f.unanswered[member]
	if time.Since(calls.last) > 2*rpcTimeout {
		calls.first = time.Now()
	}
	calls.last = time.Now()
	f.unanswered[member] = calls
}

func (f *followers) noteAnswer(id ID, current bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if delete(f.unanswered, id.Member()); current {
		f.current[id] = time.Now()
	}
}

// isCurrent reports whether a follower has just now stored all that is committed.
func (f *followers) isCurrent(id ID) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.current[id]) < 2*electionTimeout
}

// judge finds unfit a member that has left calls unanswered for a while although it
// seemed fit, as when it can call out but not be called.
func (f *followers) judge(c Candidate) Fitness {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c.Fitness != Fit {
		delete(f.unanswered, c.Member)
	}
	if calls := f.unanswered[c.Member]; calls.last.Sub(calls.first) > rpcTimeout && time.Since(calls.last) < unreachableFor {
		return Unfit
	}
	return c.Fitness
}
