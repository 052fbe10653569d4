// Package sched is covey's policy: an event and the time come in, and changes
// go out. It has no I/O, clock or goroutine, and the same events give the same
// changes. All that it keeps is derived from the ledger, or is a guess.
//
// Each ask of a job is a demand. Demands that fit the same places share a class,
// and one user's demands of a class wait in a lane. Accounts, which are the queues
// and their users, put the lanes in order. A hold keeps room for a lane that does not fit.
package sched

import (
	"fmt"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// span is a length of time in nanoseconds.
type span = model.Time

const (
	second span = 1e9
	minute      = 60 * second
	// forever is the run time of work that does not end. Sums of a few times and this cannot overflow.
	forever span = 1 << 61
)

// Scheduler decides on a working copy of the ledger, which it keeps up to date.
type Scheduler struct {
	ledger  *ledger.Ledger
	now     model.Time
	changes []ledger.Change
	// grants and ends are what the changes point to.
	grants []model.Container
	ends   []ledger.End
	// links and habits outlive a rebuild, since the ledger cannot tell them.
	links  map[model.NodeID]*link
	habits map[string]*habits
	// steadySince is from when the clock is known not to have jumped.
	steadySince model.Time
	// stirred has the applications whose masters may have news.
	stirred []model.JobID
	// outcomes are yet to be passed on to the jobs that depend on them.
	outcomes []outcome
	// finished has the jobs that ended since the last call of Changes, and those before it, whose batch may yet be committing.
	finished [2][]*model.Job
	// Recall returns a job from the committed history, which a working copy lacks.
	Recall func(model.JobID) *model.Job
	derived
}

// derived is what rebuild makes from the ledger.
type derived struct {
	policy *model.Policy
	// stale asks for a rebuild before anything more is decided.
	stale bool
	jobs  map[model.JobID]*job
	rules map[ruleKey]*rule
	// timers are due in order.
	timers minHeap[*timer]

	dependents
	books
	fleet
	waitlist
	reservations
	lateness
	evictions
	applications
	pass
}

// New takes over a ledger. No node is reachable until it has connected.
func New(l *ledger.Ledger, now model.Time) *Scheduler {
	s := &Scheduler{ledger: l, now: now, steadySince: now, links: map[model.NodeID]*link{}, habits: map[string]*habits{}, Recall: l.Job}
	s.build(l.Past)
	return s
}

func (s *Scheduler) build(past model.Past) {
	s.derived = derived{policy: s.ledger.Cluster.Settings.Scheduling(), jobs: map[model.JobID]*job{}, rules: map[ruleKey]*rule{}}
	s.classes, s.lanes = map[string]*class{}, map[laneKey]*lane{}
	s.openFleet()
	s.openBooks(past)
	s.survey()
	for record := range s.ledger.Jobs.All() {
		s.track(record, min(record.Submitted, s.now))
	}
}

// refresh brings up to date what many events in a row may have outdated.
func (s *Scheduler) refresh() {
	if s.stale {
		s.build(s.past())
	}
	if s.unsurveyed {
		s.survey()
	}
}

// SetTime gives the time of the events that follow.
func (s *Scheduler) SetTime(now model.Time) {
	wentBack := now < s.now-second
	if s.now = now; wentBack {
		s.ClockJumped()
	}
}

// ClockJumped says that the latest time does not follow from the one before, so that no span across the two is believed.
func (s *Scheduler) ClockJumped() { s.stale, s.steadySince = true, s.now }

// Ledger returns the working copy, for reading.
func (s *Scheduler) Ledger() *ledger.Ledger { return s.ledger }

// Changes returns what was decided since the last call. It is good until the next decision.
func (s *Scheduler) Changes() []ledger.Change {
	changes := s.changes
	clear(s.finished[1])
	s.finished = [2][]*model.Job{s.finished[1][:0], s.finished[0]}
	s.changes, s.grants, s.ends = changes[:0], s.grants[:0], s.ends[:0]
	return changes
}

// Record makes a change. From outside it is for those that need no policy and
// touch no job or node, such as adding a token.
func (s *Scheduler) Record(change ledger.Change) {
	change.At = s.now
	s.changes = append(s.changes, change)
	if err := s.ledger.Apply(&s.changes[len(s.changes)-1]); err != nil {
		panic(fmt.Sprintf("the scheduler decided what the ledger refuses: %v", err))
	}
}
