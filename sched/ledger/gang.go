package ledger

import (
	"fmt"
	"iter"

	"github.com/covey-sched/covey/sched/model"
)

// OfGang yields the containers of a task's gang that have not ended.
func (l *Ledger) OfGang(job *model.Job, task model.Task) iter.Seq[*model.Container] {
	run := job.Gangs[task]
	return func(yield func(*model.Container) bool) {
		for i := range model.ContainerID(run.Size) {
			if container := l.Containers.Get(run.Master.ID + i); container != nil && !yield(container) {
				return
			}
		}
	}
}

// WithRiders returns a container and those that ride with it.
func (l *Ledger) WithRiders(carrier *model.Container) []*model.Container {
	all := []*model.Container{carrier}
	for next := l.Containers.Get(carrier.ID + 1); next != nil && next.Rider; next = l.Containers.Get(next.ID + 1) {
		all = append(all, next)
	}
	return all
}

func isWantedInGang(job *model.Job, container *model.Container) bool {
	run := job.Gangs[container.Task]
	return run.Size > 0 && container.ID == run.Master.ID+model.ContainerID(run.Size)
}

func joinGang(job *model.Job, container *model.Container) {
	run, slots := job.Gangs[container.Task], int64(1)
	switch {
	case container.Ask != model.SlotAsk:
		run, slots, job.Layout = model.GangRun{Master: *container}, job.Spec.Gang.MasterSlots(), []model.Share{{Node: container.Node}}
	case !container.Rider:
		run.Unready, job.Layout = run.Unready+1, append(job.Layout, model.Share{Node: container.Node})
	}
	run.Size, run.Left = run.Size+1, run.Left+1
	job.Layout[len(job.Layout)-1].Slots += slots
	put(&job.Gangs, container.Task, run)
}

// changeGang does nothing for a task that is no gang, or does not run.
func changeGang(job *model.Job, task model.Task, change func(*model.GangRun)) {
	if run, found := job.Gangs[task]; found {
		change(&run)
		job.Gangs[task] = run
	}
}

func leaveGang(job *model.Job, container *model.Container, end *End) {
	changeGang(job, container.Task, func(run *model.GangRun) {
		run.Left--
		if run.Usage.Add(end.Exit.Usage); container.ID == run.Master.ID {
			run.Scratch = end.Exit.Scratch
		}
		if end.Decides {
			run.Ending, run.On = new(end.Exit.Ending), container.Node
		}
	})
}

func (l *Ledger) disband(at model.Time, d *Disband) error {
	job := l.Jobs.Get(d.Job)
	if job == nil || job.Gangs[d.Task].Size == 0 || job.Gangs[d.Task].Left > 0 {
		return fmt.Errorf("task %d.%d is no gang whose containers have all ended", d.Job, d.Task)
	}
	run := job.Gangs[d.Task]
	delete(job.Gangs, d.Task)
	if _, lost := job.LostOn[run.Master.Node]; lost && d.Requeue == nil && run.On == run.Master.Node {
		job.LostOn[run.On] = true
	}
	l.endAttempt(at, job, &run.Master, &model.Exit{Ending: d.Ending, Usage: run.Usage, Scratch: run.Scratch}, d.Requeue, d.NotBefore)
	return nil
}
