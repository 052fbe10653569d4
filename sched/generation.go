package sched

import (
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// jobIDGap is how far job ids skip, past those that the lost end of the log may have handed out.
const jobIDGap = 1_000_000

// NewGeneration carries on from a ledger whose latest changes may be missing, with founder as the one voter.
// Any unfinished task may have run since, so every job is held; containers that their nodes still hold run on.
// seen is the latest generation that the founder knows of.
func (s *Scheduler) NewGeneration(founder model.NodeID, seen model.Generation) {
	cluster := s.ledger.Cluster
	// Numbering by the clock keeps apart two generations that start from the same backup.
	cluster.Generation = model.Generation{
		Number:         max(cluster.Generation.Number+1, seen.Number+1, uint64(s.now)),
		FirstJob:       (max(s.ledger.LastJob, seen.FirstJob)/jobIDGap+2)*jobIDGap + 1,
		FirstContainer: max(s.ledger.LastContainer+1<<40, model.ContainerID(s.now)),
	}
	cluster.Voters = []model.NodeID{founder}
	s.Record(ledger.Change{Cluster: &cluster})
	for job := range s.ledger.Jobs.All() {
		s.Hold(job, "its unfinished tasks may have run before the cluster was restored or recovered", job.Locked)
	}
}
