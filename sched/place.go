package sched

import (
	"iter"
	"slices"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Place grants containers in priority order, each on the fullest node that it
// fits. It stops after about limit grants.
func (s *Scheduler) Place(limit int) {
	for granted := 0; granted < limit; {
		head, ok := s.waiting.heads.Min()
		if !ok {
			return
		}
		plan := s.plan(head)
		if plan == nil {
			s.waiting.block(head.class)
			continue
		}
		for _, p := range plan {
			s.grant(head.job, p)
		}
		s.waiting.update(head.job)
		granted += len(plan)
	}
}

// placement is where the next pending task of an ask goes.
type placement struct {
	ask     int
	host    *ledger.Host
	devices model.Devices
}

func (s *Scheduler) plan(d *demand) []placement {
	ask := &d.job.Asks[d.ask]
	if ask.Group != 0 {
		return planGroup(d.job, ask.Group, s.nodes.withCPU(0), func(host *ledger.Host) *model.Room { return host.Room.Clone() })
	}
	for host := range s.nodes.withCPU(ask.Shape.CPU) {
		if devices, fits := host.Room.Fit(ask.Shape); fits && !passedOver(d.job, host) {
			return []placement{{ask: d.ask, host: host, devices: devices}}
		}
	}
	return nil
}

// planGroup places every pending task of a group on scratch rooms, or returns nil.
func planGroup(job *model.Job, group uint32, hosts iter.Seq[*ledger.Host], scratch func(*ledger.Host) *model.Room) []placement {
	wanted := make([]int64, len(job.Asks))
	for i, ask := range job.Asks {
		if ask.Group == group {
			wanted[i] = ask.Pending.Count()
		}
	}
	var plan []placement
	for host := range hosts {
		if passedOver(job, host) {
			continue
		}
		room := scratch(host)
		for i, ask := range job.Asks {
			for ; wanted[i] > 0; wanted[i]-- {
				devices, fits := room.Fit(ask.Shape)
				if !fits {
					break
				}
				room.Book(ask.Shape, devices)
				plan = append(plan, placement{ask: i, host: host, devices: devices})
			}
		}
		if slices.Max(wanted) == 0 {
			return plan
		}
	}
	return nil
}

func passedOver(job *model.Job, host *ledger.Host) bool {
	_, passed := job.PassedOver[host.ID]
	return passed
}

func (s *Scheduler) grant(job *model.Job, p placement) {
	task := job.Asks[p.ask].Pending[0].First
	tries := job.Tries[task]
	tries.Attempts++
	s.Record(ledger.Change{Grant: &model.Container{
		ID: s.ledger.LastContainer + 1, Job: job.ID, Ask: p.ask, Task: task, Tries: tries,
		Node: p.host.ID, Keeper: p.host.Keeper, Devices: p.devices, Granted: s.now,
	}})
	s.nodes.update(p.host, true)
}
