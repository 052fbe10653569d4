package service

import (
	"fmt"
	"slices"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// codeCancelled is what a shell reports for a process that SIGTERM ended.
const codeCancelled = 143

func viewJob(l *ledger.Ledger, job *model.Job) api.Job {
	view := viewJobWith(l, job, &job.Spec)
	if job.App != nil {
		view.App.Outstanding = sumOutstanding(l, job)
	}
	return view
}

// viewJobBriefly is for lists, whose size must not be a multiple of what a user can send.
func viewJobBriefly(l *ledger.Ledger, job *model.Job) api.Job {
	const ranges = 16
	spec := job.Spec
	spec.Command, spec.Array = spec.BriefCommand(), spec.Array[:min(len(spec.Array), ranges)]
	view := viewJobWith(l, job, &spec)
	view.Require, view.Rank, view.PreferNodes, view.PreferRacks, view.Mounts = "", "", nil, nil, nil
	view.Layout, view.Order, view.Inputs = nil, api.Order{}, nil
	if view.Parallel != nil {
		view.Parallel.MasterRequire, view.Parallel.OthersRequire = "", ""
	}
	if len(job.Spec.Array) > ranges {
		view.Array = spec.Array.String() + ",..."
	}
	return view
}

func viewJobWith(l *ledger.Ledger, job *model.Job, spec *model.Spec) api.Job {
	ask, tasks := job.EachAsk(), job.Tasks
	view := api.Job{
		ID: job.ID, Name: spec.Name, User: job.Owner.Name, Queue: spec.QueueName(), State: job.State(), Reason: jobReason(job),
		Tasks: api.TaskCounts{
			Total: tasks.Total, Pending: tasks.Pending(), Running: tasks.Running,
			Succeeded: tasks.Succeeded, Failed: tasks.Failed, Cancelled: tasks.Cancelled,
		},
		Command: spec.Command, Array: spec.Array.String(), Workdir: spec.Workdir, Output: spec.Output, Error: spec.Error,
		CPUs: ask.Shape.CPU.Float(), Memory: ask.Shape.Memory, Resources: ask.Resources(),
		TimeLimit: spec.TimeLimit.Seconds(), Priority: spec.Priority, NoRequeue: spec.NoRequeue,
		Preemptible: spec.Preemptible, Restart: api.RestartOf(spec), Require: spec.Require, Rank: spec.Rank, PreferNodes: ask.PreferNodes, PreferRacks: ask.PreferRacks,
		ImageView: api.ImageOf(spec.Image),
		Submitted: job.Submitted.Std(), Started: job.Started.Std(), Ended: job.Ended.Std(),
		Nodes: []string{}, Requeues: job.Requeues, Preemptions: job.Preemptions,
		CPUTime: job.Usage.CPUTime.Seconds(), PeakMemory: job.Usage.PeakMemory,
	}
	view.Order, view.Retries, view.RetriesUsed, view.EachLine = api.OrderOf(spec), spec.Retries, job.Backoffs, spec.Lines != ""
	view.Begin, view.Tags = spec.Begin.Std(), spec.Tags
	for _, input := range spec.Inputs {
		view.Inputs = append(view.Inputs, input.Name)
	}
	if len(job.FilesOn) > 0 {
		files := l.History.Files(job.ID)
		view.Files = &api.Files{Fetched: files.Fetched.Std(), KeptUntil: files.Until(&l.Cluster.Settings.Retention).Std()}
	}
	if job.App != nil {
		view.App, view.Command = &api.App{External: job.App.External}, append([]string{}, view.Command...)
	}
	if job.Pulled != nil {
		view.Source, view.SourceID = job.Pulled.Source, job.Pulled.Name()
	}
	if view.Command == nil { // an image's own runs
		view.Command = []string{}
	}
	if job.AtOnce > 0 {
		view.Array += fmt.Sprint("%", job.AtOnce)
	}
	if len(job.PassedOver) > 0 {
		view.PassedOver = sched.DescribePassedOver(l, job.PassedOver)
	}
	for id := range job.Hosts {
		if _, passed := job.PassedOver[id]; !passed {
			view.Nodes = append(view.Nodes, l.Nodes[id].Offer.Name)
		}
	}
	if job.Spec.Gang != nil {
		view.Parallel = new(api.ParallelOf(job))
	}
	for _, share := range job.Layout {
		name := l.Nodes[share.Node].Offer.Name
		view.Layout, view.Nodes = append(view.Layout, api.Share{Node: name, Slots: share.Slots}), append(view.Nodes, name)
	}
	slices.Sort(view.Nodes)
	view.Nodes = slices.Compact(view.Nodes)
	switch view.State {
	case model.Succeeded:
		view.ExitCode = new(0)
	case model.Failed:
		view.ExitCode = new(job.Failure.Ending.ExitCode())
	case model.Cancelled:
		view.ExitCode = new(codeCancelled)
	default:
	}
	return view
}

func jobReason(job *model.Job) string {
	switch state := job.State(); {
	case state == model.Failed && job.Spec.Array != nil:
		return fmt.Sprintf("task %d: %s", job.Failure.Task, job.Failure.Ending)
	case state == model.Failed:
		return job.Failure.Ending.String()
	case state == model.Cancelled:
		return "cancelled"
	case job.Cancelled:
		return "cancelled; its tasks are being stopped"
	case job.Held != "" && job.Tasks.Pending() > 0:
		return sched.DescribeHold(job)
	case state != model.Pending:
		return ""
	case job.Tasks.Deferred > 0 && job.Tasks.Ready() == 0:
		return sched.DescribeDeferral(job)
	case job.Spec.Begin.Std().After(time.Now()):
		return "waiting for its time to begin"
	case job.Obstacle != "":
		return "waiting for nodes: " + job.Obstacle
	}
	return "waiting for resources"
}

// viewUnstartedTask describes a task that has neither a container nor a result.
func viewUnstartedTask(job *model.Job, task model.Task) api.Task {
	view := api.Task{Job: job.ID, Task: task, State: model.Pending, Attempts: job.TriesOf(task).Attempts}
	var ending model.Ending
	switch {
	case len(job.Waiting(task, task)) > 0:
		if job.Held != "" {
			view.State = model.Held
		}
		return view
	case job.App == nil && job.Failure != nil && job.Failure.Task == task:
		ending = job.Failure.Ending
	case job.Dropped.Has(task):
		ending = model.Ending{Cause: model.CauseCancelled}
	case job.Stranded.Has(task):
		ending = model.Ending{Cause: model.CausePassedOver}
	case job.Skipped.Has(task):
		ending = model.Ending{Cause: model.CauseUnmet}
	case job.App == nil && job.Tasks.Cancelled == job.Dropped.Count() && (job.Failure == nil || task < job.Failure.Task):
		ending = model.Ending{Cause: model.CauseExit}
	default:
		view.State, view.Reason = api.Forgotten, "its result is no longer in the history"
		return view
	}
	view.State, view.Reason, view.ExitCode = ending.State(), ending.String(), new(ending.ExitCode())
	return view
}

func viewRunningTask(l *ledger.Ledger, container *model.Container) api.Task {
	task := api.Task{
		Job: container.Job, Task: container.Task, State: model.Running, Attempts: container.Tries.Attempts,
		Node: l.Nodes[container.Node].Offer.Name, Started: container.Granted.Std(),
	}
	if run, isGang := l.Jobs.Get(container.Job).Gangs[container.Task]; isGang {
		task.Node = l.Nodes[run.Master.Node].Offer.Name
	}
	if container.Evicted {
		task.Reason = "being preempted"
	} else if !container.Launched && l.Jobs.Get(container.Job).Asks[container.Ask].Key != "" {
		task.Reason = "granted, and waiting for its master to launch it"
	}
	return task
}

func viewResult(l *ledger.Ledger, job model.JobID, result *ledger.Result) api.Task {
	ending := result.Ending()
	return api.Task{
		Job: job, Task: result.Task, State: ending.State(), Reason: ending.String(), ExitCode: new(ending.ExitCode()),
		Attempts: result.Attempts, Node: l.Nodes[result.Node].Offer.Name,
		Started: result.Started.Std(), Ended: result.Started.Add(result.Elapsed).Std(),
		CPUTime: result.CPUTime.Seconds(), PeakMemory: result.PeakMemory, Scratch: result.Scratch,
	}
}
