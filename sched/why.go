package sched

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// Explanation says why a job's pending tasks wait.
type Explanation struct {
	Reason string
	// Ahead has the first few of those that are served before it, and MoreAhead counts the rest.
	Ahead     []Ahead
	MoreAhead int
	RuledOut  []RuledOut
	// Reserved names the nodes on which room is held for it, and Overdue says that it goes ahead of fair share.
	Reserved []string
	Overdue  bool
	// Start is an estimate, or zero. Unforeseeable says that tasks in the way have neither a time limit nor a past to go by.
	Start         model.Time
	Unforeseeable bool
}

// Ahead is a queue, or a user in it, with tasks that are served first.
type Ahead struct {
	Queue, User string
	Tasks       int64
	// Job is the first of them, if they are the asking job's owner's.
	Job model.JobID
}

// RuledOut is the nodes that do not take a task for one reason.
type RuledOut struct {
	Reason   string
	Count    int
	Examples string
}

// Explain says why a live job waits, by the tests that Place makes.
func (s *Scheduler) Explain(id model.JobID) Explanation {
	s.refresh()
	j := s.jobs[id]
	at := slices.IndexFunc(j.demands, func(d *demand) bool { return d.lane != nil })
	switch {
	case j.Tasks.Pending() == 0:
		return Explanation{Reason: "none of its tasks waits"}
	case j.Held != "":
		return Explanation{Reason: DescribeHold(j.Job)}
	case j.Tasks.Ready() == 0:
		return Explanation{Reason: DescribeDeferral(j.Job), Start: j.nextResumption()}
	case j.Spec.Begin > s.now:
		return Explanation{Reason: "it may not begin yet", Start: j.Spec.Begin}
	case j.pause.place != 0:
		return Explanation{Reason: "a task has ended, and is restarted after a pause", Start: j.pause.key}
	case j.app != nil && j.app.stalled:
		return Explanation{Reason: fmt.Sprintf("its master has yet to confirm %d pieces of news", len(j.App.News))}
	case at < 0:
		return Explanation{Reason: fmt.Sprintf("its array may run only %d at once", j.AtOnce)}
	}
	d := j.demands[at]
	l, e := d.lane, Explanation{Overdue: d.lane.overdueSince != 0}
	refusals := s.explainNodes(l, &e)
	if l.class.obstacle != "" {
		e.Reason = "it cannot run until the cluster or the job changes: " + l.class.obstacle
		return e
	}
	work := s.explainOrder(d, &e)
	ready := s.explainHolds(d, &e)
	if ready != 0 && work < float64(forever) && !e.Unforeseeable {
		e.Start = ready + span(work)
	}
	evicting := len(l.holds) > 0 && l.holds[0].evicting
	switch open := refusals[refusedFull] + refusals[refusedHeld] + refusals[refusedScarce] + refusals[admitted]; {
	case evicting:
		e.Reason = "preemptible tasks are being stopped to make room for it"
	case len(e.Reserved) == 0 && l.limiting() != nil:
		e.Reason, e.Start, e.Unforeseeable = s.describeLimit(l.limiting(), l.class), 0, false
	case len(e.Reserved) > 0:
		e.Reason = "room is reserved for it, and the tasks that run there have yet to end"
	case d.near.allowed() != model.Anywhere:
		e.Reason = "it waits briefly for a node or rack that it prefers"
		if levels := span(d.near.within - 1); refusals[refusedLocality] > 0 {
			e.Start, e.Unforeseeable = min(cmp.Or(e.Start, s.now+forever), d.near.timer.key+levels*span(s.policy.LocalityWait)), false
		}
	case refusals[refusedMasters] > 0:
		e.Reason = fmt.Sprintf("masters have their %s of the cluster or of a limit (master_share), and the rest is left for their containers", model.FormatShare(s.policy.MasterShare))
	case open == 0 && refusals[refusedRequire] == len(s.members):
		e.Reason = "no node meets its --require just now"
	case open == 0:
		e.Reason = "every node that could run it is closed to it just now"
	case ready == 0 && !e.Unforeseeable && refusals[refusedFull] == open:
		e.Reason = "the nodes that could run it are taken by tasks that never end, so no room is reserved"
	case l.class.gang != nil:
		e.Reason = "there is not room for all of its slots at once"
	case refusals[refusedHeld] > 0:
		e.Reason = "the free room is reserved for another job, and this one might not end in time; a short --time, or --preemptible, lets it pass"
	case refusals[refusedScarce] > 0:
		e.Reason = "the free room is kept for jobs that need a scarce node; --preemptible lets it in"
	case refusals[admitted] > 0:
		e.Reason = "it is about to start"
	default:
		e.Reason = "no node that could run it has enough free room"
	}
	if l.user.parent.isShort() && refusals[refusedFull] > 0 && l.limiting() == nil && !evicting {
		e.Reason += "; its queue is below its guarantee, so it is first in line, but it can take room back only from preemptible tasks"
	}
	return e
}

// DescribeHold says why a job is held, and how it is let go.
func DescribeHold(job *model.Job) string {
	who := ""
	if job.Locked {
		who = "an admin's "
	}
	return fmt.Sprintf("held, since %s; %s`covey release %d` lets it run", job.Held, who, job.ID)
}

func (s *Scheduler) describeLimit(a *account, c *class) string {
	i := a.lacks(c.size, a.heldAgainst(c))
	whose := "the cluster has"
	switch {
	case a.isUser:
		whose = fmt.Sprintf("in queue %s a user's limit is", a.parent.name)
	case a.queue != nil:
		whose = fmt.Sprintf("the limit of queue %s is", a.name)
	}
	amount := func(of amounts) string { return model.FormatAmount(s.names[i], of[i]) }
	reserved := ""
	if a.held[i] > 0 {
		reserved = ", with " + amount(a.held) + " reserved"
	}
	return fmt.Sprintf("%s %s, and %s is in use%s; it needs %s", whose, amount(a.limit), amount(a.used), reserved, amount(c.size))
}

// explainHolds returns when room should be free for the first task of a demand's lane, or zero.
func (s *Scheduler) explainHolds(d *demand, e *Explanation) (ready model.Time) {
	l := d.lane
	for _, h := range l.holds {
		if len(h.hosts) > 0 && l.head() == d {
			ready = min(cmp.Or(ready, h.ready), h.ready)
			for _, host := range h.hosts {
				e.Reserved, e.Unforeseeable = append(e.Reserved, host.Offer.Name), e.Unforeseeable || s.countsOnUnknown(host, h.ready)
			}
		}
	}
	if ready != 0 {
		e.Ahead, e.MoreAhead = nil, 0
		return max(ready, s.now)
	}
	if l.class.gang != nil {
		defer func(cursor int) { s.cursor = cursor }(s.cursor) // asking must not change what is decided
		for _, p := range s.planGangHold(l.class, nil, true) {
			at, _ := s.outlook(p, 0)
			ready, e.Unforeseeable = max(ready, at), e.Unforeseeable || s.countsOnUnknown(p.host, at)
		}
		return ready
	}
	for _, h := range s.members {
		if !h.Drain.On && s.barred(l.class, h) == admitted && !s.intrudes(l.class, h) {
			at, _ := s.outlook(partOf(h, l.class), 0)
			if h.hold != nil && h.hold.lane != l {
				at = max(at, h.hold.ready+h.hold.lane.guess())
			}
			if !s.neverComes(at) && (ready == 0 || at < ready) {
				ready, e.Unforeseeable = at, s.countsOnUnknown(h, at)
			}
		}
	}
	return ready
}

func (s *Scheduler) countsOnUnknown(h *host, ready model.Time) (unknown bool) {
	s.byEnd(h, func(r *run, end model.Time) bool {
		unknown = unknown || end <= ready && r.due == r.started && !r.isLeaving()
		return end <= ready
	})
	return unknown
}

// explainOrder lists who is ahead, and returns for how long the cluster should be busy with what goes first.
func (s *Scheduler) explainOrder(d *demand, e *Explanation) (work float64) {
	const listed = 5
	l, user := d.lane, d.lane.user
	own := Ahead{Queue: user.parent.name, User: user.name}
	add := func(other *demand, count int64) {
		own.Tasks, own.Job = own.Tasks+count, cmp.Or(own.Job, other.job.ID)
		work += s.workOf(other.lane) * float64(count) / float64(other.lane.pending)
	}
	at, _ := slices.BinarySearchFunc(l.demands, d, compareDemands)
	for _, entry := range user.lanes {
		if other := entry.lane; other == l {
			break
		} else if other.class.obstacle == "" && other.priority > l.priority {
			add(other.head(), other.pending)
		} else if other.class.obstacle == "" {
			add(other.head(), 1) // lanes take turns
		}
	}
	for _, other := range l.demands[:at] {
		add(other, other.count)
	}
	var ahead []Ahead
	if own.Tasks > 0 {
		ahead = append(ahead, own)
	}
	ownWork := work
	for a := user; a.parent != nil; a = a.parent {
		for _, rival := range a.parent.waiting {
			other, first := a.parent.seats[rival.seat], rival.compare(a.standing) < 0
			if other.isUser && s.policy.Order == model.OrderArrival {
				first = other.lanes[0].job < d.job.ID
			}
			if s.first(other, s.feasible, func(*lane) bool { return true }) == nil {
				continue // a limit or an obstacle keeps it out of the way
			}
			if other != a && other.isUser { // sharing equally, each gets as much done meanwhile
				work += min(s.backlogOf(other), ownWork)
			}
			if first && other.isUser {
				ahead = append(ahead, Ahead{Queue: other.parent.name, User: other.name, Tasks: other.pending})
				work += s.workOf(other.lanes[0].lane) / float64(other.lanes[0].lane.pending)
			} else if first {
				ahead = append(ahead, Ahead{Queue: other.name, Tasks: other.pending})
			}
		}
	}
	e.Ahead, e.MoreAhead = ahead[:min(len(ahead), listed)], max(len(ahead)-listed, 0)
	if len(l.holds) > 0 && at == 0 {
		return 0
	}
	return work
}
