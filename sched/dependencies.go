package sched

import (
	"fmt"
	"slices"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// dependents lists, for each live job, those that await its end and those that follow it task by task.
// An entry may be out of date; what a job still awaits is in the ledger.
type dependents struct{ awaiting, following map[model.JobID][]model.JobID }

// outcome is the end of some tasks, or with none that of their job, or its start.
type outcome struct {
	job   model.JobID
	tasks model.TaskSet
	state model.State
}

// predecessor is a dependency with its job.
type predecessor struct {
	model.Dependency
	job *model.Job
}

// find returns a live or finished job, or nil.
func (s *Scheduler) find(id model.JobID) *model.Job {
	if job := s.ledger.Jobs.Get(id); job != nil {
		return job
	}
	if job := s.justFinished(id); job != nil {
		return job
	}
	return s.Recall(id)
}

// justFinished returns a job whose end may not be committed yet, or nil.
func (s *Scheduler) justFinished(id model.JobID) *model.Job {
	for _, batch := range s.finished {
		for _, job := range slices.Backward(batch) {
			if job.ID == id {
				return job
			}
		}
	}
	return nil
}

// predecessorsOf checks a job's dependencies.
func (s *Scheduler) predecessorsOf(job *model.Job, dependencies []model.Dependency) ([]predecessor, error) {
	s.passOn() // an old outcome must not reach a new dependent
	predecessors := make([]predecessor, len(dependencies))
	for i, dependency := range dependencies {
		predecessors[i] = predecessor{dependency, s.find(dependency.Job)}
		if err := s.checkPredecessor(job, predecessors[i]); err != nil {
			return nil, model.In(dependency.String(), err)
		}
	}
	return predecessors, nil
}

func (s *Scheduler) checkPredecessor(job *model.Job, p predecessor) error {
	switch other := p.job; {
	case other == nil && p.Job <= s.ledger.LastJob:
		return model.Errorf(model.NotFound, "that job is no longer in the history, so how it ended is not known")
	case other == nil:
		return model.Errorf(model.NotFound, "there is no such job; `covey jobs` lists them")
	case other.Owner != job.Owner:
		return model.Errorf(model.Forbidden, "that job belongs to another user")
	case !p.On.IsByTask():
	case other.App != nil || (other.Spec.Array == nil) != (job.Spec.Array == nil):
		return model.Errorf(model.Invalid, "it joins two arrays task by task; --after-ok waits for a whole job")
	case !other.AllTasks().Covers(job.AllTasks()):
		return model.Errorf(model.Invalid, "that job has the tasks %.80s, and so not all of %.80s", other.AllTasks(), job.AllTasks())
	case p.On == model.AfterEach && (other.FailedTasks.Count() != other.Tasks.Failed || other.CancelledTasks.Count() != other.Tasks.Cancelled):
		return model.Errorf(model.Conflict, "that job's failed tasks are too scattered to have been listed")
	}
	return nil
}

// await returns what some tasks of a job have to wait for, and those of them that can never run.
func (s *Scheduler) await(job *model.Job, tasks model.TaskSet, predecessors []predecessor) (model.Awaited, []ledger.Drop) {
	awaited := model.Awaited{Jobs: map[model.JobID]model.Condition{}, Tasks: map[model.JobID]model.TaskSet{}}
	var unmet []ledger.Drop
	for _, p := range predecessors {
		switch state := p.job.State(); {
		case p.On.IsByTask():
			if left := tasks.Inside(s.ledger.Unfinished(p.job)); len(left) > 0 {
				awaited.Tasks[p.Job] = left
			}
			if p.On == model.AfterEach {
				unmet = slices.Concat(unmet, unmetTasks(job.ID, outcome{p.Job, tasks.Inside(p.job.FailedTasks), model.Failed}),
					unmetTasks(job.ID, outcome{p.Job, tasks.Inside(p.job.CancelledTasks), model.Cancelled}))
			}
		case p.On == model.AfterStart && p.job.Started != 0:
		case !state.Ended():
			awaited.Jobs[p.Job] = p.On
		case !p.On.IsMetBy(state):
			return model.Awaited{}, []ledger.Drop{unmetJob(job.ID, p.Dependency, state)}
		}
	}
	return awaited, unmet
}

func describeEnd(state model.State) string {
	if state == model.Cancelled {
		return "was cancelled"
	}
	return string(state)
}

func unmetJob(job model.JobID, dependency model.Dependency, state model.State) ledger.Drop {
	detail := fmt.Sprintf("job %d %s (--%s)", dependency.Job, describeEnd(state), dependency.On)
	return ledger.Drop{Job: job, Last: model.MaxTaskIndex, Ending: model.Ending{Cause: model.CauseUnmet, Detail: detail}}
}

func unmetTasks(job model.JobID, of outcome) (drops []ledger.Drop) {
	for _, r := range of.tasks {
		detail := fmt.Sprintf("task %s %s (--%s)", model.TaskName(of.job, r.First), describeEnd(of.state), model.AfterEach)
		drops = append(drops, ledger.Drop{Job: job, First: r.First, Last: r.Last, Ending: model.Ending{Cause: model.CauseUnmet, Detail: detail}})
	}
	return drops
}

// skip ends tasks of a live job whose dependencies can no longer be met.
func (s *Scheduler) skip(id model.JobID, unmet []ledger.Drop) {
	for i := range unmet {
		s.drop(&unmet[i])
	}
	if len(unmet) > 0 {
		s.settle(s.jobs[id])
	}
}

func (s *Scheduler) trackDependencies(job *model.Job) {
	enlist := func(lists *map[model.JobID][]model.JobID, on model.JobID) {
		if *lists == nil {
			*lists = map[model.JobID][]model.JobID{}
		}
		(*lists)[on] = append((*lists)[on], job.ID)
	}
	for on := range job.Awaited.Jobs {
		enlist(&s.awaiting, on)
	}
	for on := range job.Awaited.Tasks {
		enlist(&s.following, on)
	}
}

func (s *Scheduler) taskEnded(job model.JobID, task model.Task, ending model.Ending) {
	if len(s.following) > 0 && len(s.following[job]) > 0 {
		s.outcomes = append(s.outcomes, outcome{job, model.OneTask(task), ending.State()})
	}
}

// jobStarts comes before a grant.
func (s *Scheduler) jobStarts(job *model.Job) {
	if len(s.awaiting) > 0 && job.Started == 0 && len(s.awaiting[job.ID]) > 0 {
		s.outcomes = append(s.outcomes, outcome{job: job.ID, state: model.Running})
	}
}

func (s *Scheduler) jobEnded(job *model.Job) {
	if s.finished[0] = append(s.finished[0], job); len(s.awaiting[job.ID])+len(s.following[job.ID]) > 0 {
		s.outcomes = append(s.outcomes, outcome{job: job.ID, state: job.State()})
	}
}

// passOn tells dependents of the outcomes, and of those that follow from that. A long chain takes no stack.
func (s *Scheduler) passOn() {
	for i := 0; i < len(s.outcomes); i++ {
		if o := s.outcomes[i]; o.tasks != nil {
			for _, id := range s.following[o.job] {
				s.passOnTasks(s.jobs[id], o)
			}
		} else {
			for _, id := range s.awaiting[o.job] {
				s.passOnJob(s.jobs[id], o)
			}
			if o.state.Ended() {
				delete(s.awaiting, o.job)
				delete(s.following, o.job)
			}
		}
	}
	s.outcomes = nil
}

func (s *Scheduler) passOnJob(j *job, o outcome) {
	if j == nil {
		return
	}
	switch condition, awaits := j.Awaited.Jobs[o.job]; {
	case !awaits, !o.state.Ended() && condition != model.AfterStart:
	case condition.IsMetBy(o.state):
		s.Record(ledger.Change{Meet: &ledger.Meet{Job: j.ID, On: o.job}})
		s.requeue(j)
	default:
		s.skip(j.ID, []ledger.Drop{unmetJob(j.ID, model.Dependency{Job: o.job, On: condition}, o.state)})
	}
}

func (s *Scheduler) passOnTasks(j *job, o outcome) {
	if j == nil {
		return
	}
	switch o.tasks = j.Awaited.Tasks[o.job].Inside(o.tasks); {
	case len(o.tasks) == 0:
	case o.state == model.Succeeded || !slices.Contains(j.Spec.After, model.Dependency{Job: o.job, On: model.AfterEach}):
		for _, r := range o.tasks {
			s.Record(ledger.Change{Meet: &ledger.Meet{Job: j.ID, On: o.job, First: r.First, Last: r.Last}})
		}
		s.requeue(j)
	default:
		s.skip(j.ID, unmetTasks(j.ID, o))
	}
}

// DescribeDeferral says what the deferred tasks of a job wait for.
func DescribeDeferral(job *model.Job) string {
	at := slices.IndexFunc(job.Spec.After, func(d model.Dependency) bool { return job.Awaited.Has(d.Job) })
	if parked := job.Parked; parked != nil && job.Backoff[parked.Task] == model.UntilReleased {
		return fmt.Sprintf("held after a fault of task %d (%s); `covey release %d` runs it again", parked.Task, parked.Ending, job.ID)
	} else if at < 0 {
		return "waiting to run again after a failure"
	}
	text := fmt.Sprintf("waiting for job %d (--%s)", job.Spec.After[at].Job, job.Spec.After[at].On)
	if more := job.Awaited.Count() - 1; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}
