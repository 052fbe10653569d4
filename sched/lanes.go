package sched

import (
	"cmp"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

type laneKey struct {
	user     *account
	class    *class
	priority int32
	// limit is zero for tasks that give none.
	limit span
}

// lane is the demands of one user that are alike, oldest first.
type lane struct {
	laneKey
	// front is the first of demands.
	front *demand
	// pending sums the counts of the demands.
	pending int64
	holds   []*hold
	demands []*demand
	// started is when it last started a task.
	started model.Time
	// overdueSince is zero unless it is overdue, and triedToHold the holdVersion at which no node was left for a firm hold.
	overdueSince model.Time
	// claimFor is how long its last claim could last.
	claimFor, noClaimUntil model.Time
	triedToHold            uint64
	entry                  laneEntry
	// heaped has the guess at how long its next task runs.
	heaped
}

// laneEntry is a lane's place among its user's: by priority, and then the one that has gone longest without a start.
type laneEntry struct {
	priority int32
	slot     int32
	since    model.Time
	job      model.JobID
	lane     *lane
	ask      int
}

func (a laneEntry) compare(b laneEntry) int {
	switch {
	case a.priority != b.priority:
		return cmp.Compare(b.priority, a.priority)
	case a.since != b.since:
		return cmp.Compare(a.since, b.since)
	case a.job != b.job:
		return cmp.Compare(a.job, b.job)
	}
	return cmp.Compare(a.ask, b.ask)
}

// userState is what only the account of a user has.
type userState struct {
	jobs  int
	lanes []laneEntry
	// slots has the classes of the lanes.
	slots bitset
	watch
}

func compareDemands(a, b *demand) int {
	if a.job != b.job {
		return cmp.Compare(a.job.ID, b.job.ID)
	}
	return cmp.Compare(a.ask, b.ask)
}

func (l *lane) head() *demand { return l.front }

func (l *lane) guess() span { return l.key }

func (l *lane) heap() *minHeap[*lane] { return &l.class.lanes[min(l.limit, 1)] }

// wants reports whether the lane has a task for which no room is held.
func (l *lane) wants() bool { return l.pending > int64(len(l.holds)) }

func limitOf(spec *model.Spec) span {
	if spec.Restart && spec.TimeLimit == 0 {
		return forever
	}
	return span(spec.TimeLimit)
}

// setWanted has a demand wait for count containers of class c, or with nil for none.
func (s *Scheduler) setWanted(d *demand, c *class, count int64) {
	if l := d.lane; l != nil {
		stays := l.class == c
		if !stays {
			s.count(d, 0)
			if l.demands, d.lane = remove(l.demands, d, compareDemands), nil; len(l.demands) > 0 {
				l.front = l.demands[0]
			}
		} else {
			s.count(d, count)
		}
		if s.settleLane(l); stays {
			return
		}
	}
	if c == nil {
		d.since = 0
		return
	}
	key := laneKey{user: d.job.user, class: c, priority: d.job.Spec.Priority, limit: limitOf(&d.job.Spec)}
	l := s.lanes[key]
	if l == nil {
		l = &lane{laneKey: key}
		s.lanes[key] = l
	}
	if last := len(l.demands) - 1; last < 0 || compareDemands(l.demands[last], d) < 0 {
		l.demands = append(l.demands, d)
	} else {
		l.demands = insert(l.demands, d, compareDemands)
	}
	l.front, d.lane, d.since = l.demands[0], l, cmp.Or(d.since, s.now)
	s.count(d, count)
	s.settleLane(l)
}

func (s *Scheduler) count(d *demand, count int64) {
	delta := count - d.count
	d.count = count
	d.lane.pending += delta
	for a := d.job.user; a != nil; a = a.parent {
		a.pending += delta
	}
}

// settleLane puts a lane that has changed where it belongs, or ends it.
func (s *Scheduler) settleLane(l *lane) {
	for int64(len(l.holds)) > l.pending {
		s.release(l.holds[len(l.holds)-1])
	}
	user, c := l.user, l.class
	if len(l.demands) == 0 {
		s.endLane(l)
		return
	}
	isNew := l.entry.lane == nil
	if isNew && !c.isActive() {
		s.activate(c)
	}
	head := l.front
	next := laneEntry{priority: l.priority, slot: int32(c.slot), since: head.since, job: head.job.ID, ask: head.ask, lane: l}
	if s.policy.Order == model.OrderArrival {
		next.since = 0
	} else {
		next.since = max(next.since, l.started)
	}
	newHead := next.job != l.entry.job
	switch {
	case isNew:
		if len(user.lanes) == 0 || l.priority > user.lanes[0].priority {
			s.newcomers = append(s.newcomers, l)
		}
		s.enlist(user)
		user.lanes = insert(user.lanes, next, laneEntry.compare)
		user.slots.add(c.slot)
	case next != l.entry:
		move(user.lanes, l.entry, next, laneEntry.compare)
	}
	if l.entry = next; newHead {
		s.reguess(l)
		s.expect(l)
	}
	s.reclaimable = true
}

func (s *Scheduler) endLane(l *lane) {
	user, c := l.user, l.class
	delete(s.lanes, l.laneKey)
	if l.overdueSince != 0 {
		s.endOverdue(l)
	}
	user.lanes = remove(user.lanes, l.entry, laneEntry.compare)
	if !slices.ContainsFunc(user.lanes, func(other laneEntry) bool { return other.slot == l.entry.slot }) {
		user.slots.remove(c.slot)
	}
	if len(user.lanes) == 0 {
		s.delist(user)
		s.watched.drop(user)
	}
	if l.heap().drop(l); !c.isActive() {
		s.deactivate(c)
	}
}

// first returns the most deserving lane below a that is of one of the classes, is within every limit, and is accepted.
func (s *Scheduler) first(a *account, classes bitset, accept func(*lane) bool) *lane {
	if a.limit != nil {
		a.scratch.copyOf(classes)
		if classes = a.scratch; a.isUser {
			classes.keepOnly(a.slots)
		}
		for slot := range classes.all() {
			if c := s.bySlot[slot]; a.lacks(c.size, a.heldAgainst(c)) >= 0 {
				classes.remove(slot)
			}
		}
		if classes.isEmpty() {
			return nil
		}
	}
	for i := range a.lanes {
		if entry := &a.lanes[i]; classes.has(int(entry.slot)) && accept(entry.lane) {
			return entry.lane
		}
	}
	var found *lane
	for i := range a.waiting {
		child := a.seats[a.waiting[i].seat]
		if child.isUser && !child.slots.meets(classes) {
			continue
		}
		if l := s.first(child, classes, accept); l != nil && (found == nil || l.entry.job < found.entry.job) {
			if found = l; s.policy.Order != model.OrderArrival || !child.isUser {
				break
			}
		}
	}
	return found
}

// diverge returns the ancestors of two accounts that are siblings, or nil for one and the same account.
func diverge(a, b *account) (*account, *account) {
	for x := a; x.parent != nil; x = x.parent {
		for y := b; y.parent != nil; y = y.parent {
			if x.parent == y.parent && x != y {
				return x, y
			}
		}
	}
	return nil, nil
}
