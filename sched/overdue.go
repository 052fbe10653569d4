package sched

import (
	"cmp"
	"math"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// lateness is what it takes to find the lanes that have waited too long.
type lateness struct {
	// watched has the users with lanes, by when the first of those may be overdue.
	watched minHeap[*account]
	// overdue lanes go ahead of fair share for one task, in this order.
	overdue     []*lane
	overdueTurn int
	// typical and work are as in model.Past.
	typical, work float64
	lastStart     model.Time
	oldest        model.JobID
	oldestUntil   model.Time
	// newestStarted has, for each size class, the youngest job that has started a task.
	newestStarted [sizeClasses]model.JobID
}

// watch is a user's place in lateness.watched.
type watch struct {
	heaped
	// notBefore spaces the checks of a user whose late lanes do not go first, and rescued is when one last did by starving.
	notBefore, rescued model.Time
}

const (
	// A job is late after patienceFactor typical run times, or if it needs the whole cluster after wideRelief less of that.
	// Less patience lengthens the waits of short jobs, and more the longest wait; both change little from 5 to 6.
	patienceFactor = 6
	wideRelief     = 0.75
	minPatience    = 10 * second
	// Being late counts only after minLateness, for a job of at least wideShare of the cluster, and while its user's waiting
	// work would fill the cluster for at most deepBacklog patiences. Below hugeShare it takes a user only to modestShare.
	minLateness = minute
	wideShare   = 0.02
	deepBacklog = 2
	hugeShare   = 0.25
	modestShare = 0.5

	checksPerPatience = 16
	sizeClasses       = 12
)

// patience is how long a job may be passed over. It follows the workload's own time scale.
func (s *Scheduler) patience() span {
	return max(span(min(patienceFactor*s.typical, float64(forever))), minPatience)
}

func (s *Scheduler) dueOf(l *lane) model.Time {
	width := min(s.share(l.class.size, nil), 1)
	return l.head().since + max(span(float64(s.patience())*(1-wideRelief*math.Sqrt(width))), minPatience)
}

// expect sees to it that a lane is looked at when it may be overdue.
func (s *Scheduler) expect(l *lane) {
	if user := l.user; user.place == 0 || user.key > user.notBefore {
		if due := max(s.dueOf(l), user.notBefore); user.place == 0 || due < user.key {
			s.watched.put(user, due)
		}
	}
}

// starves reports whether others have gone on starting for a whole patience since a lane last did.
// That counts once in each patience for a user, who could otherwise get ahead with many kinds of job.
func (s *Scheduler) starves(l *lane) bool {
	return s.lastStart-max(l.head().since, l.started) >= s.patience() && s.now-l.user.rescued >= s.patience() &&
		(s.policy.Order == model.OrderFair || l.entry.job <= s.oldestWaiting())
}

// oldestWaiting is allowed to be out of date for as long as a user's checks are apart.
func (s *Scheduler) oldestWaiting() model.JobID {
	if s.now >= s.oldestUntil {
		s.oldest, s.oldestUntil = s.ledger.LastJob, s.now+s.patience()/checksPerPatience
		for _, l := range s.lanes {
			if l.class.obstacle == "" {
				s.oldest = min(s.oldest, l.entry.job)
			}
		}
	}
	return s.oldest
}

// isUnlucky reports whether a late lane waits because it is hard to fit in, and not because its user or queue asks for much.
func (s *Scheduler) isUnlucky(l *lane) bool {
	user, width := l.user, s.share(l.class.size, nil)
	if s.now-l.head().since < minLateness || width < wideShare || width < hugeShare && user.usedShare > modestShare {
		return false
	}
	for a := user.parent; a.parent != nil; a = a.parent {
		if a.parent.waiting[0] != a.standing {
			return false
		}
	}
	return slices.ContainsFunc(s.newestStarted[sizeClass(width)+1:], func(id model.JobID) bool { return id > l.entry.job })
}

// sizeClass rises by one each time that a share of the cluster halves.
func sizeClass(share float64) int {
	_, exponent := math.Frexp(share)
	return min(max(1-exponent, 0), sizeClasses-2)
}

// workOf returns for how long the whole cluster should be busy with what a lane waits for.
func (s *Scheduler) workOf(l *lane) float64 {
	if l.class.obstacle != "" || l.guess() == forever {
		return 0
	}
	return float64(l.pending) * float64(l.guess()) * s.share(l.class.size, nil)
}

func (s *Scheduler) backlogOf(user *account) (work float64) {
	for i := range user.lanes {
		work += s.workOf(user.lanes[i].lane)
	}
	return work
}

// findOverdue lists the overdue lanes of a user, and returns when to look again.
func (s *Scheduler) findOverdue(user *account) (next model.Time) {
	next, user.notBefore = s.now+forever, 0
	patience, backlog := s.patience(), -1.0
	isShallow := func() bool {
		if backlog < 0 {
			backlog = s.backlogOf(user)
		}
		return s.policy.Order == model.OrderFair && backlog <= deepBacklog*float64(patience)
	}
	for _, entry := range user.lanes {
		switch l, c := entry.lane, s.bySlot[entry.slot]; {
		case entry.since+patience > s.now && s.share(c.size, nil) < wideShare: // seen without fetching the lane
			next = min(next, entry.since+patience)
		case c.obstacle != "" || l.overdueSince != 0:
		case s.dueOf(l) > s.now:
			next = min(next, s.dueOf(l))
		case s.isUnlucky(l) && isShallow():
			s.makeOverdue(l)
		case s.starves(l):
			user.rescued = s.now
			s.makeOverdue(l)
		default:
			user.notBefore = s.now + s.patience()/checksPerPatience
		}
	}
	return min(next, cmp.Or(user.notBefore, next))
}

// makeOverdue gives the turn to a lane of higher priority, if the user has one that can run and has yet to get it.
func (s *Scheduler) makeOverdue(l *lane) {
	due := s.dueOf(l)
	for _, entry := range l.user.lanes {
		if entry.priority <= l.priority || entry.lane.class.obstacle == "" && entry.lane.overdueSince == 0 {
			if entry.priority > l.priority {
				l = entry.lane
			}
			break
		}
	}
	if l.overdueSince == 0 {
		l.overdueSince, l.triedToHold = due, 0
		s.overdue = insert(s.overdue, l, func(a, b *lane) int { return cmp.Or(cmp.Compare(a.overdueSince, b.overdueSince), -1) })
	}
}

// endOverdue follows a start of an overdue lane, or its end.
func (s *Scheduler) endOverdue(l *lane) {
	s.overdue, l.overdueSince = without(s.overdue, l), 0
	if l.user.place != 0 {
		s.watched.put(l.user, s.now)
	}
}
