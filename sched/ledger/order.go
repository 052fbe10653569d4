package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// Meet ends a job's wait for another, or for that one's tasks from First to Last if it follows it task by task.
type Meet struct {
	Job, On     model.JobID
	First, Last model.Task
}

// Resume lets a task start whose back-off is over.
type Resume struct {
	Job  model.JobID
	Task model.Task
}

// Unfinished returns a job's own tasks that are pending, and all that run.
func (l *Ledger) Unfinished(job *model.Job) (unfinished model.TaskSet) {
	tasks := job.Waiting(0, model.MaxTaskIndex)
	for _, container := range l.OfJob(job.ID) {
		tasks = append(tasks, model.OneTask(container.Task)...)
	}
	slices.SortFunc(tasks, func(a, b model.Range) int { return cmp.Compare(a.First, b.First) })
	unfinished.Include(slices.Compact(tasks), job.AllTasks())
	return unfinished
}

// Defer sets aside those of a job's pending tasks that wait for what it awaits. Before a Submit it may be called from outside.
func Defer(job *model.Job, tasks model.TaskSet) {
	if len(job.Awaited.Jobs) > 0 {
		move(job, tasks)
	}
	for _, awaited := range job.Awaited.Tasks {
		move(job, awaited)
	}
}

func move(job *model.Job, spans model.TaskSet) {
	for _, span := range spans {
		postpone(job, job.Asks[0].Pending.Cut(span.First, span.Last))
	}
}

func postpone(job *model.Job, tasks model.TaskSet) {
	job.Deferred.Include(tasks, job.AllTasks())
	job.Tasks.Deferred += tasks.Count()
}

// undefer returns the deferred tasks from first to last, which then wait for nothing and are in no set.
func undefer(job *model.Job, first, last model.Task) model.TaskSet {
	tasks := job.Deferred.Cut(first, last)
	if job.Tasks.Deferred -= tasks.Count(); len(tasks) == 0 {
		return nil
	}
	for on := range job.Awaited.Tasks {
		stopAwaiting(job, on, first, last)
	}
	if delete(job.Backoff, first); first != last {
		maps.DeleteFunc(job.Backoff, func(task model.Task, _ model.Time) bool { return task >= first && task <= last })
	}
	return tasks
}

func stopAwaiting(job *model.Job, on model.JobID, first, last model.Task) {
	awaited := job.Awaited.Tasks[on]
	if awaited.Cut(first, last); len(awaited) > 0 {
		job.Awaited.Tasks[on] = awaited
	} else {
		delete(job.Awaited.Tasks, on)
	}
}

func letStart(job *model.Job, first, last model.Task) {
	job.Asks[0].Pending.Include(undefer(job, first, last), job.AllTasks())
}

func (l *Ledger) meet(meet *Meet) error {
	job := l.Jobs.Get(meet.Job)
	if job == nil {
		return fmt.Errorf("job %d awaits nothing: it is not live", meet.Job)
	}
	if _, whole := job.Awaited.Jobs[meet.On]; whole {
		if delete(job.Awaited.Jobs, meet.On); len(job.Awaited.Jobs) == 0 { // so no task has started, and none backs off
			job.Asks[0].Pending, job.Deferred, job.Tasks.Deferred = job.Deferred, nil, 0
			Defer(job, nil)
		}
		return nil
	}
	free := job.Awaited.Tasks[meet.On].Within(meet.First, meet.Last)
	if len(free) == 0 {
		return fmt.Errorf("job %d does not await task %d.%d", job.ID, meet.On, meet.First)
	}
	if stopAwaiting(job, meet.On, meet.First, meet.Last); len(job.Awaited.Jobs) > 0 {
		return nil
	}
	for _, awaited := range job.Awaited.Tasks {
		for _, r := range awaited.Within(meet.First, meet.Last) {
			free.Cut(r.First, r.Last)
		}
	}
	for _, r := range free {
		letStart(job, r.First, r.Last)
	}
	return nil
}

func (l *Ledger) resume(resume *Resume) error {
	job := l.Jobs.Get(resume.Job)
	if job == nil || job.Backoff[resume.Task] == 0 {
		return fmt.Errorf("task %d.%d does not back off", resume.Job, resume.Task)
	}
	letStart(job, resume.Task, resume.Task)
	return nil
}
