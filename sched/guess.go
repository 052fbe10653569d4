package sched

import (
	"cmp"
	"math"

	"github.com/covey-sched/covey/sched/model"
)

// habit is how long a user's tasks of one kind have run of late. It is zero until one has ended.
type habit struct {
	// runTime is their geometric mean, and longest a maximum that fades, which stands in for a missing time limit.
	runTime, longest span
	user             *habits
}

// habitKey tells a user's kinds of task apart: by the time limit or, where there is none, by the name.
type habitKey struct {
	limit span
	name  string
	role  role
}

type habits struct {
	byKind map[habitKey]*habit
	// runTime is over all kinds.
	runTime span
}

// maxHabits bounds what is remembered of one user, whose jobs may each have a new name.
const maxHabits = 256

func (s *Scheduler) habitOf(record *model.Job, ask *model.Ask) *habit {
	user := s.habits[record.Owner.Name]
	if user == nil {
		user = &habits{byKind: map[habitKey]*habit{}}
		s.habits[record.Owner.Name] = user
	}
	key := habitKey{limit: limitOf(&record.Spec), role: roleOf(record, ask)}
	if key.limit == 0 {
		key.name = record.Spec.Name
	}
	if user.byKind[key] == nil {
		if len(user.byKind) == maxHabits {
			clear(user.byKind)
		}
		user.byKind[key] = &habit{user: user}
	}
	return user.byKind[key]
}

const (
	// memory is how much work, in typical run times of the whole cluster, the typical run time is taken over.
	memory = 50
	// A user's lanes learn at once from a task that ends if there are at most reguessed, and otherwise with their next job.
	reguessed = 8
)

// learn takes note of how long a task ran.
func (s *Scheduler) learn(r *run) {
	if r.started < s.steadySince {
		return
	}
	ran := float64(max(s.now-r.started, 1))
	for _, mean := range []*span{&r.habit.runTime, &r.habit.user.runTime} {
		if *mean == 0 {
			*mean = span(ran)
		} else {
			*mean = span(math.Sqrt(float64(*mean) * ran)) // geometric, since run times spread over orders of magnitude
		}
	}
	r.habit.longest = max(span(ran), r.habit.longest/100*99)
	work := ran * s.share(r.class.size, nil)
	if work > 0 {
		s.work = s.work/(1+work/(memory*max(s.typical, ran))) + work
		s.typical += (ran - s.typical) * work / s.work
	}
	if lanes := r.user.lanes; len(lanes) <= reguessed {
		for i := range lanes {
			s.reguess(lanes[i].lane)
		}
	}
}

// reguess sets how long the next task of a lane is taken to run.
func (s *Scheduler) reguess(l *lane) {
	habit := l.head().habit
	guess := habit.runTime
	switch {
	case l.limit == forever:
		guess = forever
	case s.policy.Order == model.OrderArrival && l.limit == 0:
		guess = forever
	case s.policy.Order == model.OrderArrival:
		guess = l.limit
	case l.limit == 0 && guess == 0:
		guess = max(cmp.Or(2*habit.user.runTime, span(s.typical)), minute)
	case l.limit == 0:
		guess *= 2 // nothing stops it if it runs on
	case guess == 0 && habit.user.runTime == 0:
		guess = l.limit
	case guess == 0:
		guess = min(habit.user.runTime, l.limit)
	default:
		guess = min(guess, l.limit)
	}
	if l.place == 0 || guess < l.guess() {
		s.shortened.add(l.class.slot)
	}
	l.heap().put(l, guess)
}
