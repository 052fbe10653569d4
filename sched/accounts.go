package sched

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// account is the whole cluster, a queue, or one user within a queue.
type account struct {
	name   string
	parent *account
	// queue is nil for the cluster and for a user.
	queue  *model.Queue
	isUser bool
	weight float64
	// queues are the children that are queues, in the order of the settings. Only a queue without any has users.
	queues []*account
	users  map[string]*account

	// used is what containers have and held what holds ask for. shift is what evictions under way will add or take.
	used, held, shift amounts
	// endless is the part of used that never ends.
	endless amounts
	// masters is the part that masters have, and nil until one has run.
	masters amounts
	// awaitsMasters says that some of held is for a task that waits for a master to end.
	awaitsMasters bool
	// limit and guarantee are nil if there is none.
	limit, guarantee amounts
	// share is the dominant share of used and held, and past the decaying average of usedShare up to settled.
	share, usedShare, past float64
	settled                model.Time
	running                int64
	pending                int64

	// waiting has the children with lanes, the most deserving first, and standing is this one's entry in its parent's.
	waiting   []standing
	seats     []*account
	freeSeats []int
	standing  standing
	scratch   bitset
	userState
}

type standing struct {
	need float64
	// turn is zero unless the account waits, and breaks ties for the one that came first.
	turn uint64
	// seat is the account's index in its parent's seats. A pointer would make each move of the list costly to the collector.
	seat int
}

func (a standing) compare(b standing) int {
	switch {
	case a.need < b.need:
		return -1
	case a.need > b.need:
		return 1
	}
	return cmp.Compare(a.turn, b.turn)
}

// books is the tree of accounts.
type books struct {
	measures
	root   *account
	queues map[string]*account
	turns  uint64
	swept  model.Time
	// unsaved says that the past has moved on since it was last recorded.
	unsaved bool
}

func (s *Scheduler) openBooks(past model.Past) {
	s.names = append([]string{model.CPUs, model.Memory}, s.offeredResources()...)
	s.counted = countedBy(s.policy)
	for _, name := range slices.Sorted(maps.Keys(s.counted)) {
		if !slices.Contains(s.names, name) {
			s.names = append(s.names, name)
		}
	}
	s.root, s.queues, s.swept = s.newAccount("", nil), map[string]*account{}, s.now
	for i := range s.policy.Queues {
		queue := &s.policy.Queues[i]
		a := s.newAccount(queue.Name, cmp.Or(s.queues[queue.Parent], s.root))
		a.queue, a.weight, a.users = queue, queue.Weight, map[string]*account{}
		a.parent.queues, s.queues[queue.Name] = append(a.parent.queues, a), a
	}
	for _, saved := range past.Shares {
		a := s.queues[saved.Queue]
		if a != nil && saved.User != "" {
			a = s.userIn(a, saved.User)
		}
		if a != nil {
			a.past, a.settled = saved.Share, min(past.At, s.now)
		}
	}
	s.typical, s.work = past.Typical, past.Work
}

func (s *Scheduler) newAccount(name string, parent *account) *account {
	a := &account{name: name, parent: parent, weight: 1, settled: s.now}
	counts, n := make(amounts, 4*len(s.names)), len(s.names)
	a.used, a.held, a.shift, a.endless = counts[:n], counts[n:2*n], counts[2*n:3*n], counts[3*n:]
	return a
}

func (s *Scheduler) userIn(queue *account, name string) *account {
	if queue.users[name] == nil {
		user := s.newAccount(name, queue)
		user.isUser, queue.users[name] = true, user
		if s.capacity != nil {
			user.limit = s.resolve(queue.queue.UserLimit, unlimited)
		}
	}
	return queue.users[name]
}

// walk visits the accounts below a, each after its children.
func (a *account) walk(visit func(*account)) {
	for _, queue := range a.queues {
		queue.walk(visit)
		visit(queue)
	}
	for _, name := range slices.Sorted(maps.Keys(a.users)) {
		visit(a.users[name])
	}
}

// resolveQuotas follows a change of the cluster's capacity.
func (s *Scheduler) resolveQuotas() {
	shared := model.Quota{Amounts: map[string]int64{}}
	for name, count := range s.counted {
		shared.Amounts[name] = int64(count)
	}
	s.root.limit = s.resolve(shared, unlimited)
	s.root.walk(func(a *account) {
		if a.isUser {
			a.limit = s.resolve(a.parent.queue.UserLimit, unlimited)
		} else {
			a.limit, a.guarantee = s.resolve(a.queue.Limit, unlimited), s.resolve(a.queue.Guarantee, 0)
		}
		for _, child := range a.queues {
			if a.queue.Guarantee.IsZero() && child.guarantee != nil { // a parent has at least what it has promised
				a.guarantee = append(a.guarantee, s.zero()[len(a.guarantee):]...)
				a.guarantee.add(child.guarantee, 1)
			}
		}
		s.rerank(a)
	})
}

// charge adds a container to what a user runs, or with a sign of -1 takes it away.
func (s *Scheduler) charge(user *account, size amounts, sign int64) {
	for a := user; a != nil; a = a.parent {
		a.used.add(size, sign)
		a.running += sign
		s.rerank(a)
	}
	s.unsaved = true
}

func (s *Scheduler) chargeHold(user *account, size amounts, sign int64) {
	for a := user; a != nil; a = a.parent {
		a.held.add(size, sign)
		s.rerank(a)
	}
}

func (a *account) addShift(size amounts, sign int64) {
	for ; a != nil; a = a.parent {
		a.shift.add(size, sign)
	}
}

// fulfilled returns how much of its guarantee a has, with extra. One that has no guarantee is above it.
func (a *account) fulfilled(extra amounts) float64 {
	most, guaranteed := 0.0, false
	for i, amount := range a.guarantee {
		if amount > 0 {
			most, guaranteed = max(most, float64(a.used[i]+extra[i])/float64(amount)), true
		}
	}
	if !guaranteed {
		return math.Inf(1)
	}
	return most
}

func (s *Scheduler) pastOf(a *account) float64 {
	if s.now <= a.settled {
		return a.past
	}
	return a.past + (a.usedShare-a.past)*-math.Expm1(-math.Ln2*float64(s.now-a.settled)/float64(s.policy.HalfLife))
}

// rerank brings an account's past up to now, and its place among its siblings in line with its use.
func (s *Scheduler) rerank(a *account) {
	if a.parent == nil {
		return
	}
	a.past, a.settled = s.pastOf(a), s.now
	a.share, a.usedShare = s.share(a.used, a.held), s.share(a.used, nil)
	next := a.standing
	next.need = (a.share + a.past) / a.weight
	if a.guarantee != nil {
		if part := a.fulfilled(a.held); part < 1 {
			next.need = part - 1
		}
	}
	if next.turn != 0 && next.need != a.standing.need {
		move(a.parent.waiting, a.standing, next, standing.compare)
	}
	a.standing = next
}

// enlist makes a user and its queues wait.
func (s *Scheduler) enlist(user *account) {
	for a := user; a.parent != nil && a.standing.turn == 0; a = a.parent {
		s.rerank(a)
		s.turns++
		a.standing.turn = s.turns
		if parent, last := a.parent, len(a.parent.freeSeats)-1; last >= 0 {
			a.standing.seat, parent.freeSeats = parent.freeSeats[last], parent.freeSeats[:last]
			parent.seats[a.standing.seat] = a
		} else {
			a.standing.seat, parent.seats = len(parent.seats), append(parent.seats, a)
		}
		a.parent.waiting = insert(a.parent.waiting, a.standing, standing.compare)
	}
}

func (s *Scheduler) delist(user *account) {
	for a := user; a.parent != nil && len(a.waiting) == 0; a = a.parent {
		a.parent.waiting = remove(a.parent.waiting, a.standing, standing.compare)
		a.parent.seats[a.standing.seat], a.parent.freeSeats = nil, append(a.parent.freeSeats, a.standing.seat)
		a.standing.turn = 0
	}
}
