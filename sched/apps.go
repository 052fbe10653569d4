package sched

import (
	"cmp"
	"slices"
	"strings"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// app is what the scheduler keeps of an application besides its job.
type app struct {
	byKey  map[string]*demand
	byTask map[model.Task]model.ContainerID
	// weight is what the asks count against model.MaxAskBytes.
	weight model.Bytes
	// silence ends an application whose master is outside the cluster.
	silence timer
	// stalled says that it gets no grants until its master has confirmed some news.
	stalled bool
	// woundUp says that its containers have been told to stop.
	woundUp bool
}

func (s *Scheduler) trackApp(j *job) {
	j.app = &app{byKey: map[string]*demand{}, byTask: map[model.Task]model.ContainerID{}}
	for _, d := range j.demands[1:] {
		j.app.byKey[j.Asks[d.ask].Key], d.weight = d, j.Asks[d.ask].Weight()
		j.app.weight += d.weight
	}
	if len(j.demands) > 1 {
		s.asking = insert(s.asking, j, compareJobs)
	}
	s.Heard(j.ID)
}

func (s *Scheduler) untrackApp(j *job) {
	if s.timers.drop(&j.app.silence); len(j.demands) > 1 {
		s.asking = remove(s.asking, j, compareJobs)
	}
	s.stir(j)
}

func compareJobs(a, b *job) int { return cmp.Compare(a.ID, b.ID) }

func (s *Scheduler) stir(j *job) {
	if last := len(s.stirred) - 1; j.app != nil && (last < 0 || s.stirred[last] != j.ID) {
		s.stirred = append(s.stirred, j.ID)
	}
}

// Stirred returns the applications to which something has happened since the last call, some more than once.
func (s *Scheduler) Stirred() []model.JobID {
	stirred := s.stirred
	s.stirred = nil
	return stirred
}

// Heard notes a sign of life of a live application's master.
func (s *Scheduler) Heard(id model.JobID) {
	j, lease := s.jobs[id], s.ledger.Cluster.Settings.Lease
	if j.App.External && j.App.Outcome == nil {
		s.setTimer(&j.app.silence, s.now+span(lease), func() {
			s.Conclude(j.Job, model.Ending{Cause: model.CauseSilent, Detail: "for " + model.FormatDuration(lease)})
		})
	}
}

// Conclude ends a running application and stops its containers. A master in the cluster is left to exit.
func (s *Scheduler) Conclude(job *model.Job, ending model.Ending) {
	s.Record(ledger.Change{Conclude: &ledger.Conclude{Job: job.ID, Ending: ending}})
	s.settle(s.jobs[job.ID])
}

func (s *Scheduler) windUp(j *job) {
	j.app.woundUp = true
	s.timers.drop(&j.app.silence)
	s.stir(j)
	for _, container := range s.ledger.OfJob(j.ID) {
		if container.Ask > 0 {
			s.stop(container)
		}
	}
}

// Allocate takes a call of a running application's master, whole or not at all. One that it has taken before changes nothing.
// It returns the containers that the call releases and that are not known to have been launched.
func (s *Scheduler) Allocate(id model.JobID, call *model.Allocation) (unlaunched []model.ContainerID, err error) {
	s.refresh()
	j := s.jobs[id]
	s.Heard(id)
	change := &ledger.Allocate{Job: id, Sequence: call.Sequence}
	for _, task := range call.Release {
		if task > j.App.LastTask || task < 1 || task == model.MasterTask && !j.App.External {
			return nil, model.Errorf(model.Invalid, "release: %s was never granted to this application", model.TaskName(id, task))
		}
		if container := s.ledger.Containers.Get(j.app.byTask[task]); container != nil {
			if change.Release = append(change.Release, container.ID); !container.Launched {
				unlaunched = append(unlaunched, container.ID)
			}
		}
	}
	if call.Sequence == j.App.Sequence {
		return unlaunched, nil
	}
	if change.Confirmed, err = confirmedBy(call, j.App); err != nil {
		return nil, err
	}
	if change.Asks, err = s.vetAsks(j, call.Asks); err != nil {
		return nil, err
	}
	s.Record(ledger.Change{Allocate: change})
	for _, placed := range change.Asks {
		s.followAsk(j, placed.At)
	}
	for _, id := range change.Release {
		s.noteStopping(s.ledger.Containers.Get(id))
	}
	s.followNews(j)
	return unlaunched, nil
}

// confirmedBy returns how much of the news a new call shows to have arrived.
func confirmedBy(call *model.Allocation, app *model.App) (int, error) {
	switch {
	case call.Sequence < app.Sequence:
		return 0, Superseded(call.Sequence, app)
	case call.Received == nil && call.Sequence != app.Sequence+1:
		return 0, model.Errorf(model.Conflict, "the next sequence is %d, not %d; each attempt of a master starts at 1", app.Sequence+1, call.Sequence)
	case app.Answer == nil || call.Received != nil && *call.Received < app.Sequence:
		return 0, nil
	}
	return app.Answer.Told, nil
}

// Superseded is the error for a call that a later one has replaced.
func Superseded(sequence uint64, app *model.App) error {
	return model.Errorf(model.Conflict, "sequence %d is over: the master has sent %d since", sequence, app.Sequence)
}

// followNews stops granting to an application that does not take its news, which would grow without bound.
func (s *Scheduler) followNews(j *job) {
	if stalled := len(j.App.News) >= model.MaxNews; stalled != j.app.stalled {
		j.app.stalled = stalled
		s.requeueLevel(j, j.urgency())
	}
}

// Answer fixes what the latest call of a running application's master is told.
func (s *Scheduler) Answer(id model.JobID) {
	s.refresh()
	j := s.jobs[id]
	s.Heard(id)
	s.Record(ledger.Change{Answer: &ledger.Answer{Job: id, Told: min(len(j.App.News), model.MaxNews), Headroom: s.headroom(j.user)}})
}

// headroom is what is free on the nodes that take containers, as far as a user's limits leave room for it.
func (s *Scheduler) headroom(user *account) model.Resources {
	if s.closedVersion != s.version {
		s.closedVersion, s.closed = s.version, nil
		for _, h := range s.members {
			if !h.takesAny() && h.State != model.NodeLost {
				s.closed = append(s.closed, h)
			}
		}
	}
	free := slices.Clone(s.capacity)
	for i, name := range s.names {
		free[i] += int64(s.policy.Resources[name]) - s.root.used[i] - s.root.held[i]
		for _, h := range s.closed {
			free[i] -= [...]int64{int64(h.room.CPU), int64(h.room.Memory), int64(h.room.Free(name))}[min(i, 2)]
		}
		for a := user; a != nil; a = a.parent {
			if a.limit != nil {
				free[i] = min(free[i], a.limit[i]-a.used[i]-a.held[i])
			}
		}
		free[i] = max(free[i], 0)
	}
	room := model.Resources{CPU: model.Milli(free[0]), Memory: model.Bytes(free[1]), Named: map[string]model.Milli{}}
	for i, name := range s.names[2:] {
		if !strings.HasPrefix(name, slotCounter) {
			room.Named[name] = model.Milli(free[i+2])
		}
	}
	return room
}

// DropEmptyGrants stops what a user's masters outside the cluster have yet to launch. Nodes would still take those grants' tokens.
func (s *Scheduler) DropEmptyGrants(of model.User) {
	s.refresh()
	for _, j := range s.asking {
		if j.Owner != of || !j.App.External {
			continue
		}
		for _, container := range s.ledger.OfJob(j.ID) {
			if !container.Launched {
				s.stop(container)
			}
		}
	}
}

// Launched takes a node's word that a master has launched a container, or that the node is ready for a gang.
func (s *Scheduler) Launched(node model.NodeID, id model.ContainerID) {
	if container := s.ledger.Containers.Get(id); container != nil && container.Node == node && !container.Launched {
		s.Record(ledger.Change{Launch: id})
		s.stirred = append(s.stirred, container.Job)
	}
}
