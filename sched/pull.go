package sched

import "github.com/covey-sched/covey/sched/model"

// Vacancy is what a node can give a source.
type Vacancy struct {
	// Tasks is one for each free CPU, less those that the node has pulled from the source and that still wait.
	Tasks int64
	Free  model.Resources
}

// Vacancy returns what queued work has left open on a node, as of the last pass, and is within the limits of a user
// and queue. It has no Tasks if the node should not pull, and is an error if that user cannot submit there.
func (s *Scheduler) Vacancy(node model.NodeID, source, user, queue string) (Vacancy, error) {
	h := s.hosts[node]
	if h.open.cpu <= 0 || !h.takesAny() || s.ledger.Jobs.Len() >= model.MaxLiveJobs || len(s.ledger.Outbox(source)) >= model.MaxOutcomes {
		return Vacancy{}, nil
	}
	if err := s.checkQueue(queue, user); err != nil {
		return Vacancy{}, err
	}
	if !h.room.Fits(model.Resources{CPU: 1}) || s.overloaded(&class{wish: wish{queue: s.queues[queue]}}, h) != "" {
		return Vacancy{}, nil
	}
	free := s.zero()
	free[0], free[1] = int64(h.open.cpu), int64(h.open.memory)
	for i, name := range s.names[2:] {
		if free[i+2] = int64(h.room.Free(name)); s.counted[name] > 0 {
			free[i+2] = unlimited // it has a limit at the root
		}
	}
	for a := s.userIn(s.queues[queue], user); a != nil; a = a.parent {
		for i, limit := range a.limit {
			free[i] = min(free[i], limit-a.used[i]-a.held[i])
		}
	}
	v := Vacancy{Free: model.Resources{CPU: model.Milli(max(free[0], 0)), Memory: model.Bytes(max(free[1], 0)), Named: map[string]model.Milli{}}}
	for i, name := range s.names[2:] {
		v.Free.Named[name] = model.Milli(max(free[i+2], 0))
	}
	v.Tasks = v.Free.CPU.Ceil()
	for id := range s.ledger.PulledBy(source, node) {
		if s.ledger.Jobs.Get(id).Tasks.Pending() > 0 {
			v.Tasks--
		}
	}
	v.Tasks = min(max(v.Tasks, 0), model.MaxPulled)
	return v, nil
}
