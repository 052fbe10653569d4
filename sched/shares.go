package sched

import (
	"fmt"
	"maps"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// Share is how a queue, or a user in one, stands.
type Share struct {
	// Queue is nil for a user.
	Queue *model.Queue
	Name  string
	// Now is the dominant share of the cluster that it has, reservations included, and Past the decaying average.
	Now, Past        float64
	Used, Reserved   model.Quota
	Running, Pending int64
	// Below has a queue's queues, or else those of its users that have jobs.
	Below []Share
}

// Shares returns the queues at the top of the tree.
func (s *Scheduler) Shares() []Share {
	s.refresh()
	return s.shareOf(s.root).Below
}

func (s *Scheduler) shareOf(a *account) Share {
	share := Share{
		Queue: a.queue, Name: a.name, Now: a.share, Past: s.pastOf(a), Used: s.describe(a.used), Reserved: s.describe(a.held),
		Running: a.running, Pending: a.pending,
	}
	for _, queue := range a.queues {
		share.Below = append(share.Below, s.shareOf(queue))
	}
	for _, name := range slices.Sorted(maps.Keys(a.users)) {
		if a.users[name].jobs > 0 {
			share.Below = append(share.Below, s.shareOf(a.users[name]))
		}
	}
	return share
}

// Condition is what the scheduler knows of a node beyond its record.
type Condition struct {
	// Readings include what new containers are taken to add.
	Readings model.Readings
	// Closed says which of the node's own thresholds keeps tasks off it.
	Closed      string
	ReservedFor model.JobID
}

// ConditionOf describes a member.
func (s *Scheduler) ConditionOf(id model.NodeID) Condition {
	h := s.hosts[id]
	condition := Condition{Readings: s.readingsOf(h)}
	if sensor := s.overloaded(nil, h); sensor != "" {
		condition.Closed = "closed: " + describeOverload(h, sensor, "its")
		if value, read := condition.Readings[sensor]; read {
			condition.Closed += fmt.Sprintf(" (%.4g > %.4g)", value, h.Offer.Thresholds[sensor])
		}
	}
	if h.hold != nil {
		condition.ReservedFor = h.hold.lane.entry.job
	}
	return condition
}
