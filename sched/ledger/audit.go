package ledger

import (
	"errors"
	"fmt"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// Audit recounts the books from the containers and reports what does not add up.
func (l *Ledger) Audit() error {
	var faults []error
	for _, host := range l.Nodes {
		faults = append(faults, l.auditHost(host))
	}
	for job := range l.Jobs.All() {
		faults = append(faults, l.auditJob(job))
	}
	return errors.Join(faults...)
}

func (l *Ledger) auditHost(host *Host) error {
	room := model.NewRoom(&host.Offer)
	for _, container := range l.OnNode(host.ID) {
		room.Book(l.Shape(container), container.Devices)
	}
	if room.CPU != host.Room.CPU || room.Memory != host.Room.Memory {
		return fmt.Errorf("node %d: the free room on the books is not what its containers leave", host.ID)
	}
	return nil
}

func (l *Ledger) auditJob(job *model.Job) error {
	pending := job.Deferred.Count()
	if pending != job.Tasks.Deferred || pending > int64(len(job.Backoff)) && job.Awaited.Count() == 0 {
		return fmt.Errorf("job %d counts %d deferred tasks, and has %s, which wait for %+v", job.ID, job.Tasks.Deferred, job.Deferred, job.Awaited)
	}
	for _, ask := range job.Asks {
		pending += ask.Pending.Count()
	}
	running := map[model.Task]bool{}
	for task, run := range job.Gangs {
		if running[task] = true; run.Left != len(slices.Collect(l.OfGang(job, task))) || job.Asks[0].Pending.Has(task) {
			return fmt.Errorf("the gang of task %d.%d is miscounted, or pending too", job.ID, task)
		}
	}
	for _, container := range l.OfJob(job.ID) {
		if job.Spec.Gang != nil && running[container.Task] {
			continue
		}
		if running[container.Task] || job.Deferred.Has(container.Task) || job.Asks[container.Ask].Key == "" && job.Asks[container.Ask].Pending.Has(container.Task) {
			return fmt.Errorf("task %d.%d is in two places", job.ID, container.Task)
		}
		running[container.Task] = true
	}
	if pending != job.Tasks.Pending() || int64(len(running)) != job.Tasks.Running {
		return fmt.Errorf("job %d counts %+v but has %d pending and %d running", job.ID, job.Tasks, pending, len(running))
	}
	for _, digest := range []model.Digest{job.Spec.Script, job.Spec.Environment} {
		if model.DigestOf(l.Blob(digest)) != digest {
			return fmt.Errorf("job %d has lost its script or environment", job.ID)
		}
	}
	return nil
}
