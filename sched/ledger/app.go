package ledger

import (
	"fmt"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// activeApp returns a job whose application is not over.
func (l *Ledger) activeApp(id model.JobID) (*model.Job, error) {
	job := l.Jobs.Get(id)
	if job == nil || job.App == nil || job.App.Outcome != nil {
		return nil, fmt.Errorf("job %d is not a running application", id)
	}
	return job, nil
}

func (l *Ledger) allocate(call *Allocate) error {
	job, err := l.activeApp(call.Job)
	if err != nil {
		return err
	}
	if err := l.checkAllocate(job, call); err != nil {
		return err
	}
	app := job.App
	if app.Sequence == 0 {
		l.reintroduce(job)
	}
	app.Sequence, app.Answer, app.News = call.Sequence, nil, slices.Delete(app.News, 0, call.Confirmed)
	for _, placed := range call.Asks {
		if placed.At == len(job.Asks) {
			job.Asks = append(job.Asks, model.Ask{})
		}
		ask := &job.Asks[placed.At]
		job.Tasks.Total += placed.Ask.Pending.Count() - ask.Pending.Count()
		*ask = placed.Ask
		ask.Pending = slices.Clone(ask.Pending)
	}
	for _, id := range call.Release {
		container := l.Containers.Get(id)
		container.Stopping, container.Evicted, container.Released = true, false, true
	}
	return nil
}

func (l *Ledger) checkAllocate(job *model.Job, call *Allocate) error {
	valid, asks := call.Sequence > job.App.Sequence && call.Confirmed >= 0 && call.Confirmed <= len(job.App.News), len(job.Asks)
	for _, placed := range call.Asks {
		valid, asks = valid && placed.At > 0 && placed.At <= asks, max(asks, placed.At+1)
	}
	for _, id := range call.Release {
		container := l.Containers.Get(id)
		valid = valid && container != nil && container.Job == job.ID && container.Ask > 0
	}
	if !valid {
		return fmt.Errorf("call %d of job %d is not new, or names what the job lacks", call.Sequence, job.ID)
	}
	return nil
}

// reintroduce tells a new master what the job holds, in place of the grants that the last one had not confirmed.
func (l *Ledger) reintroduce(job *model.Job) {
	var held []model.Event
	for _, container := range l.OfJob(job.ID) {
		if container.Ask > 0 {
			held = append(held, model.EventOf(model.EventGranted, container))
		}
		if container.Evicted && container.Ask > 0 {
			held = append(held, model.EventOf(model.EventPreempting, container))
		}
	}
	job.App.News = slices.Concat(held, slices.DeleteFunc(job.App.News, func(e model.Event) bool { return e.Kind != model.EventCompleted }))
}

// awaitNewMaster forgets what only the last master knew. Each key's total is then what the next will be told of.
func (l *Ledger) awaitNewMaster(job *model.Job) {
	withdrawAsks(job)
	job.App.Sequence, job.App.Answer = 0, nil
	for i := range job.Asks {
		job.Asks[i].Granted, job.Asks[i].Inherited = 0, i > 0
	}
	for _, container := range l.OfJob(job.ID) {
		job.Asks[container.Ask].Granted++
	}
	for _, event := range job.App.News {
		if event.Kind == model.EventCompleted {
			job.Asks[event.Ask].Granted++
		}
	}
}

func withdrawAsks(job *model.Job) {
	for i := 1; i < len(job.Asks); i++ {
		job.Tasks.Total -= job.Asks[i].Pending.Count()
		job.Asks[i].Pending = nil
	}
}

func (l *Ledger) answer(answer *Answer) error {
	job, err := l.activeApp(answer.Job)
	if err != nil || answer.Told < 0 || answer.Told > len(job.App.News) {
		return fmt.Errorf("job %d cannot be told %d pieces of news", answer.Job, answer.Told)
	}
	job.App.Answer = &model.Answer{Told: answer.Told, Headroom: answer.Headroom}
	return nil
}

func (l *Ledger) launch(id model.ContainerID) error {
	container := l.Containers.Get(id)
	if container == nil {
		return fmt.Errorf("container %d cannot have been launched: it does not exist", id)
	}
	container.Launched = true
	changeGang(l.Jobs.Get(container.Job), container.Task, func(run *model.GangRun) {
		if run.Ending == nil {
			run.Unready--
		}
	})
	return nil
}

func (l *Ledger) conclude(conclusion *Conclude) error {
	job, err := l.activeApp(conclusion.Job)
	if err == nil {
		conclude(job, conclusion.Ending)
	}
	return err
}

// conclude gives an application its outcome, unless it has one.
func conclude(job *model.Job, ending model.Ending) {
	if job.App.Outcome != nil {
		return
	}
	withdrawAsks(job)
	job.App.Outcome, job.App.Answer, job.App.News = &ending, nil, nil
	if ending.State() == model.Failed {
		job.Failure = &model.TaskEnding{Task: model.MasterTask, Ending: ending}
	}
}

// inform adds to a master's news, if the container is one that it asked for.
func inform(job *model.Job, kind model.EventKind, container *model.Container, ending model.Ending) {
	if job.App != nil && job.App.Outcome == nil && container.Ask > 0 {
		event := model.EventOf(kind, container)
		event.Ending = ending
		job.App.News = append(job.App.News, event)
	}
}
