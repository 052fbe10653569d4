package sched

import (
	"slices"
	"sort"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// run is a container, as its host's forecasts need it.
type run struct {
	id model.ContainerID
	// due is when it should end. Once past that, it is taken to need as long again as it is late.
	due, started model.Time
	class        *class
	// The job has the next two as well, but most exits then need not fetch it from memory.
	job                      *job
	user                     *account
	habit                    *habit
	guest, stopping, evicted bool
	hasDevices               bool
}

// releaseIn gives a run's resources back to a trial room.
func (s *Scheduler) releaseIn(room *model.Room, r *run) { room.Release(r.class.shape, s.devicesOf(r)) }

func (s *Scheduler) devicesOf(r *run) model.Devices {
	if !r.hasDevices {
		return nil
	}
	return s.ledger.Containers.Get(r.id).Devices
}

// isLeaving reports whether a hold can count on the run's room at once.
func (r *run) isLeaving() bool { return r.guest || r.stopping }

func (s *Scheduler) addRun(h *host, d *demand, container *model.Container) {
	r := run{
		id: container.ID, started: container.Granted, class: d.class, job: d.job, user: d.job.user, habit: d.habit, hasDevices: container.Devices != nil,
		guest: container.Guest && d.class.preemptible, stopping: container.Stopping, evicted: container.Evicted,
	}
	if r.due = r.started + limitOf(&d.job.Spec); r.due == r.started {
		r.due += d.habit.longest
	}
	at := sort.Search(len(h.runs), func(i int) bool { return h.runs[i].due > r.due })
	h.runs, h.newest = slices.Insert(h.runs, at, r), max(h.newest, r.id)
	if r.evicted && !h.reachable { // a new leader must not evict again for what this one makes room for
		s.nextReclaim = s.now + linkWait
	}
	if r.hasDevices {
		s.workload.learn(r.class.shape, container.Devices)
	}
	s.tally(h, &r, 1)
	s.charge(d.job.user, r.class.size, 1)
	if r.class.role != batch {
		r.job.app.byTask[container.Task] = r.id
		s.stir(r.job)
	}
}

func (h *host) isStopping() bool {
	return slices.ContainsFunc(h.runs, func(r run) bool { return r.stopping })
}

func (h *host) find(id model.ContainerID) int {
	for i := range h.runs {
		if h.runs[i].id == id {
			return i
		}
	}
	panic("a container is missing from its host")
}

func (s *Scheduler) removeRun(h *host, container *model.Container) run {
	at := h.find(container.ID)
	r := h.runs[at]
	h.runs = slices.Delete(h.runs, at, at+1)
	s.tally(h, &r, -1)
	s.charge(r.user, r.class.size, -1)
	if r.class.role != batch {
		delete(r.job.app.byTask, container.Task)
		s.stir(r.job)
	}
	if r.class.role == master {
		s.masterEnded()
	}
	return r
}

func (s *Scheduler) tally(h *host, r *run, sign int) {
	if r.class.role == master {
		s.tallyMaster(h, r, sign)
	}
	if r.isLeaving() {
		h.leaving += sign
	}
	if r.class.preemptible && !r.stopping {
		h.preemptible += sign
		s.preemptible += sign
		s.reclaimable = true
	}
	for a := r.user; a != nil && r.due-r.started == forever && !r.stopping; a = a.parent {
		a.endless.add(r.class.size, int64(sign))
	}
	if r.evicted {
		r.user.addShift(r.class.size, int64(-sign))
	}
}

// stop has a container ended for good, even one that is being evicted.
func (s *Scheduler) stop(container *model.Container) {
	if !container.Stopping || container.Evicted {
		s.Record(ledger.Change{Stop: container.ID})
		s.noteStopping(container)
	}
}

func (s *Scheduler) noteStopping(container *model.Container) {
	h := s.hosts[container.Node]
	s.markStopping(h, &h.runs[h.find(container.ID)], false)
}

func (s *Scheduler) markStopping(h *host, r *run, evicted bool) {
	s.tally(h, r, -1)
	r.stopping, r.evicted = true, evicted
	s.tally(h, r, 1)
}

// byEnd yields the runs of h in the order in which they should end, with the times.
func (s *Scheduler) byEnd(h *host, yield func(*run, model.Time) bool) {
	early := sort.Search(len(h.runs), func(i int) bool { return h.runs[i].due > s.now })
	for late := early - 1; late >= 0 || early < len(h.runs); {
		var r *run
		var end model.Time
		if late >= 0 {
			r, end = &h.runs[late], s.now+(s.now-h.runs[late].due)+1
		}
		if early < len(h.runs) && (r == nil || h.runs[early].due <= end) {
			r, end = &h.runs[early], h.runs[early].due
			early++
		} else {
			late--
		}
		if !yield(r, end) {
			return
		}
	}
}
