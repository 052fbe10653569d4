package ledger

import (
	"fmt"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// maxSpare bounds the ended containers that are kept to be used again.
const maxSpare = 1024

func (l *Ledger) grant(container model.Container) error {
	job, host := l.Jobs.Get(container.Job), l.Nodes[container.Node]
	if job == nil || host == nil || container.ID <= l.LastContainer || !isWanted(job, &container) {
		return fmt.Errorf("container %d is not new, or not for a pending task on a known node", container.ID)
	}
	ask := &job.Asks[container.Ask]
	if !host.Room.Fits(ask.Shape) {
		return fmt.Errorf("container %d does not fit on node %d", container.ID, host.ID)
	}
	l.LastContainer = container.ID
	l.indexContainer(container, job, host)
	if container.Tries.Attempts > 1 && l.History != nil {
		noteRerun(job, &container)
	}
	if job.IsGang() {
		if joinGang(job, &container); container.Ask == model.SlotAsk {
			return nil
		}
	}
	if job.App == nil || ask.Key == "" {
		ask.Pending.Take(container.Task)
	} else {
		ask.Pending.Take(ask.Pending[0].First)
		ask.Granted, job.App.LastTask = ask.Granted+1, container.Task
		inform(job, model.EventGranted, &container, model.Ending{})
	}
	delete(job.Tries, container.Task)
	job.Tasks.Running++
	if job.Started == 0 {
		job.Started = container.Granted
	}
	if l.History != nil {
		put(&job.Hosts, host.ID, job.Hosts[host.ID])
	}
	return nil
}

func isWanted(job *model.Job, container *model.Container) bool {
	if container.Ask < 0 || container.Ask >= len(job.Asks) {
		return false
	}
	if job.IsGang() && container.Ask == model.SlotAsk {
		return isWantedInGang(job, container)
	}
	ask := &job.Asks[container.Ask]
	if job.App != nil && ask.Key != "" {
		return len(ask.Pending) > 0 && container.Task == job.App.LastTask+1
	}
	return ask.Pending.Has(container.Task)
}

func (l *Ledger) end(at model.Time, end *End) error {
	exit := &end.Exit
	container := l.Containers.Get(exit.Container)
	if container == nil || container.Job != end.Job {
		return fmt.Errorf("container %d of job %d cannot end: it does not exist", exit.Container, end.Job)
	}
	job, host := l.Jobs.Get(container.Job), l.Nodes[container.Node]
	host.Room.Release(job.Asks[container.Ask].Shape, container.Devices)
	place := slices.Index(host.containers, container.ID)
	host.containers = slices.Delete(host.containers, place, place+1)
	l.Containers.remove(container.ID)
	if len(l.spare) < maxSpare {
		l.spare = append(l.spare, container)
	}

	isGang := job.IsGang()
	hasLog := !isGang || container.Ask != model.SlotAsk
	if l.History != nil {
		if job.Usage.Add(exit.Usage); hasLog {
			job.Hosts[host.ID] = max(job.Hosts[host.ID], exit.LogEnd)
		}
		if exit.Scratch != "" {
			put(&job.FilesOn, host.ID, true)
		}
	}
	if exit.Ending.Cause == model.CausePassedOver {
		put(&job.PassedOver, host.ID, exit.Ending.Detail)
	}
	if exit.Ending.Cause == model.CauseNodeLost && hasLog {
		put(&job.LostOn, host.ID, job.LostOn[host.ID] || end.Requeue == nil && !isGang)
	}
	if isGang {
		leaveGang(job, container, end)
	} else {
		l.endAttempt(at, job, container, exit, end.Requeue, end.NotBefore)
	}
	return nil
}

func (l *Ledger) endAttempt(at model.Time, job *model.Job, container *model.Container, exit *model.Exit, requeue *model.Tries, notBefore model.Time) {
	if job.Tasks.Running--; requeue != nil {
		if notBefore != 0 {
			put(&job.Backoff, container.Task, notBefore)
			postpone(job, model.OneTask(container.Task))
			if job.Backoffs++; notBefore == model.UntilReleased {
				job.Parked = &model.TaskEnding{Task: container.Task, Ending: exit.Ending}
			}
		} else {
			job.Asks[container.Ask].Pending.Restore(model.OneTask(container.Task))
		}
		if requeue.Attempts > 0 {
			put(&job.Tries, container.Task, *requeue)
		}
		if requeue.Attempts == container.Tries.Attempts {
			job.Requeues++
		}
		if exit.Ending.Cause == model.CausePreempted {
			job.Preemptions++
		}
		if job.App != nil {
			l.awaitNewMaster(job)
		}
		return
	}
	inform(job, model.EventCompleted, container, exit.Ending)
	if exit.Ending.Cause == model.CauseNodeLost && job.Spec.Workdir == "" && l.History != nil {
		put(&job.FilesOn, container.Node, true) // nobody knows
	}
	if exit.Ending.State() == model.Failed {
		job.MostAttempts = max(job.MostAttempts, container.Tries.Attempts)
	}
	settle(job, model.TaskSet{{First: container.Task, Last: container.Task, Step: 1}}, exit.Ending)
	if l.History != nil {
		l.History.addResult(job.ID, resultOf(container, exit, at))
		l.History.trim(l.Cluster.Settings.Retention)
	}
}

// settle counts tasks that ended alike.
func settle(job *model.Job, tasks model.TaskSet, ending model.Ending) {
	lowest, count := tasks[0].First, tasks.Count()
	list := func(in *model.TaskSet) {
		if job.App == nil && len(*in) < model.MaxScattered {
			in.Include(tasks, job.AllTasks())
		}
	}
	switch ending.State() {
	case model.Succeeded:
		job.Tasks.Succeeded += count
	case model.Cancelled:
		job.Tasks.Cancelled += count
		list(&job.CancelledTasks)
	default:
		job.Tasks.Failed += count
		list(&job.FailedTasks)
		if job.App == nil && (job.Failure == nil || lowest < job.Failure.Task) {
			job.Failure = &model.TaskEnding{Task: lowest, Ending: ending}
		}
	}
	if job.App != nil && !job.App.External && lowest == model.MasterTask {
		conclude(job, ending)
	}
}

func (l *Ledger) stop(id model.ContainerID, evicted bool) error {
	container := l.Containers.Get(id)
	if container == nil {
		return fmt.Errorf("container %d cannot stop: it does not exist", id)
	}
	container.Stopping, container.Evicted = true, evicted
	if job := l.Jobs.Get(container.Job); evicted {
		inform(job, model.EventPreempting, container, model.Ending{})
		changeGang(job, container.Task, func(run *model.GangRun) { run.Evicted = true })
	}
	return nil
}
