package service

import (
	"maps"
	"slices"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Activity lists the caller's unfinished jobs, or for an admin everybody's.
func Activity(c *Call, query api.ActivityQuery) ([]api.Activity, error) {
	return read(c, func(l *ledger.Ledger, caller Caller) ([]api.Activity, error) {
		var chosen []*model.Job // first, since growing a list of views costs as much as filling it
		jobs := l.Jobs.All()
		if query.Job != 0 {
			jobs = slices.Values([]*model.Job{l.Jobs.Get(query.Job)})
		}
		for job := range jobs {
			if job != nil && job.ID > query.After && caller.owns(job.Owner) && (query.User == "" || query.User == job.Owner.Name) {
				if chosen = append(chosen, job); len(chosen) == api.MaxActivity {
					break
				}
			}
		}
		views, now := make([]api.Activity, len(chosen)), c.Leader.Now()
		for i, job := range chosen {
			views[i] = viewActivity(l, job, now)
		}
		return views, nil
	})
}

func viewActivity(l *ledger.Ledger, job *model.Job, now model.Time) api.Activity {
	view := api.Activity{
		ID: job.ID, Name: job.Spec.Name, User: job.Owner.Name, Queue: job.Spec.QueueName(), Submitted: job.Submitted.Std().Unix(),
		Array: job.Spec.Array != nil, Held: job.Held != "", Early: job.Spec.Begin > now,
	}
	if job.Spec.Gang != nil {
		view.Slots = job.Spec.Gang.Least()
	}
	ready, dependent := job.Asks[0].Pending, job.Deferred
	if len(job.Backoff) > 0 {
		var parked model.TaskSet
		ready, dependent = slices.Clone(ready), slices.Clone(dependent)
		for _, task := range slices.Sorted(maps.Keys(job.Backoff)) {
			if job.Backoff[task] == model.UntilReleased {
				parked.Include(dependent.Cut(task, task), job.AllTasks())
			} else {
				ready.Include(dependent.Cut(task, task), job.AllTasks())
			}
		}
		view.Parked = parked.String()
	}
	if view.Ready, view.Dependent = ready.String(), dependent.String(); job.Tasks.Running > 0 {
		view.Running = viewRunning(l, job)
	}
	return view
}

// viewRunning goes by the order of containers, in which those of a gang follow each other node by node.
func viewRunning(l *ledger.Ledger, job *model.Job) (tasks []api.RunningTask) {
	for _, container := range l.OfJob(job.ID) {
		if len(tasks) == 0 || tasks[len(tasks)-1].Task != container.Task {
			tasks = append(tasks, api.RunningTask{Task: container.Task, Started: container.Granted.Std().Unix()})
		}
		task := &tasks[len(tasks)-1]
		if task.Stopping = task.Stopping || container.Stopping; !container.Rider || task.Layout == nil {
			task.Layout = append(task.Layout, api.Share{Node: l.Nodes[container.Node].Offer.Name})
		}
		if gang := job.Spec.Gang; gang == nil || container.Ask == model.SlotAsk || !gang.MasterExtra {
			task.Layout[len(task.Layout)-1].Slots++
		}
	}
	slices.SortFunc(tasks, func(a, b api.RunningTask) int { return int(a.Task - b.Task) })
	return tasks
}
