package sched

import (
	"fmt"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// A master holds room while it waits for more. This file keeps masters from blocking each other, and reservations, for ever.

// role is what a task is to an application.
type role uint8

const (
	batch role = iota
	master
	worker
)

func roleOf(record *model.Job, ask *model.Ask) role {
	switch {
	case record.App == nil:
		return batch
	case ask.Key == "":
		return master
	}
	return worker
}

// applications is what concerns all of them.
type applications struct {
	// asking has the jobs whose masters have asked for containers, by id.
	asking []*job
	// masterClasses has the slots of the classes of masters.
	masterClasses bitset
	untangling    timer
	// awaitingMasters has the accounts whose awaitsMasters is set.
	awaitingMasters []*account
	// closed has the members whose free room is no headroom, as of closedVersion.
	closed        []*host
	closedVersion uint64
}

// mastersFull reports whether masters have their share of the cluster, or of a limit that c's user is under.
// The share does not count c itself, so that small masters cannot keep a larger one out.
func (s *Scheduler) mastersFull(c *class) bool {
	for a := c.user; a != nil; a = a.parent {
		for i, used := range a.masters {
			whole := int64(unlimited)
			if a.limit != nil {
				whole = a.limit[i]
			}
			if a.parent == nil && s.capacity[i] > 0 {
				whole = s.capacity[i]
			}
			if used > 0 && c.size[i] > 0 && whole != unlimited && (float64(used) >= s.policy.MasterShare*float64(whole) || used+c.size[i] >= whole) {
				return true
			}
		}
	}
	return false
}

func (s *Scheduler) tallyMaster(h *host, r *run, sign int) {
	h.masters += sign
	for a := r.user; a != nil; a = a.parent {
		if a.masters == nil {
			a.masters = s.zero()
		}
		a.masters.add(r.class.size, int64(sign))
	}
}

// masterStarted gives up the room that is held for masters which may no longer start.
func (s *Scheduler) masterStarted() {
	for _, h := range slices.Clone(s.holds) {
		if c := h.lane.class; c.role == master && s.mastersFull(c) {
			s.release(h)
		}
	}
}

func (s *Scheduler) masterEnded() {
	s.open.addAll(s.masterClasses)
	s.anywhere.addAll(s.masterClasses)
	s.unholdable.removeAll(s.masterClasses)
	s.holdVersion++
}

func (r *run) isMaster() bool { return r.class.role == master }

// roomBeside returns the room that h would have with only those of its tasks that stay.
func (s *Scheduler) roomBeside(h *host, stays func(*run) bool) *model.Room {
	room := h.empty.Clone()
	for i := range h.runs {
		if r := &h.runs[i]; !r.stopping && stays(r) {
			room.Book(r.class.shape, s.devicesOf(r))
		}
	}
	return room
}

// isBehindMaster reports whether a hold needs a master to end, and so must let the applications' containers pass.
func (s *Scheduler) isBehindMaster(p *part) bool {
	return p.host.masters > 0 && !p.fitsIn(s.roomBeside(p.host, (*run).isMaster))
}

// markAwaitingMasters finds the limits of which a part is held for a task that cannot start until a master ends.
// The applications' containers may use that part, or the master would wait for the hold as well. Other tasks may not.
func (s *Scheduler) markAwaitingMasters() {
	for _, a := range s.awaitingMasters {
		a.awaitsMasters = false
	}
	if s.awaitingMasters = s.awaitingMasters[:0]; len(s.asking) == 0 {
		return
	}
	// A claim comes after those with hosts and after earlier claims, and so waits for what they wait for.
	for _, h := range slices.Concat(s.holds, s.placeless) {
		if !h.awaitsMaster() {
			continue
		}
		for a := h.lane.user; a != nil && !a.awaitsMasters; a = a.parent {
			a.awaitsMasters, s.awaitingMasters = true, append(s.awaitingMasters, a)
		}
	}
}

func (h *hold) awaitsMaster() bool {
	for a := h.lane.user; a != nil; a = a.parent {
		for i, limit := range a.limit {
			if h.lane.class.size[i] == 0 || limit == unlimited {
				continue
			}
			if a.masters != nil && a.masters[i] > 0 && a.masters[i]+a.held[i] > limit || a.awaitsMasters && len(h.hosts) == 0 {
				return true
			}
		}
	}
	return slices.ContainsFunc(h.hosts, func(on *host) bool { return on.workers })
}

// outlasts reports whether r cannot be counted on to end before p starts, since it waits for a container as well.
func (r *run) outlasts(p *part) bool {
	return r.class.role == master && p.classes[0].role == worker && r.job.Tasks.Pending() > 0
}

func (s *Scheduler) obstacleBesideMaster(j *job, c *class) string {
	for a := j.user; a != nil && !j.App.External; a = a.parent {
		for i, limit := range a.limit {
			if own := j.demands[0].class.size[i]; c.size[i] > 0 && own+c.size[i] > limit {
				return fmt.Sprintf("its queue allows %s, and the master has %s", model.FormatAmount(s.names[i], limit), model.FormatAmount(s.names[i], own))
			}
		}
	}
	own := func(r *run) bool { return r.job == j && r.isMaster() }
	if s.fitsEmpty(c, func(h *host) bool { return h.masters == 0 || s.roomBeside(h, own).Fits(c.shape) }) {
		return ""
	}
	return "the only node that could hold it has too little room beside the master"
}
