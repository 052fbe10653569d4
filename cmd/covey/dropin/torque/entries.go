package torque

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// A finished job is listed for keepCompleted, which is Torque's default, if it is among the latest mostCompleted to have been submitted.
const (
	keepCompleted = 5 * time.Minute
	mostCompleted = 500
)

// entry is a line of qstat: a job, a whole array, or a task of one.
type entry struct {
	// activity has only its id, name, user, queue and Array once the job has ended.
	activity *api.Activity
	// job is nil in a brief listing, unless it has ended.
	job *api.Job
	// task is set if this is one of an array.
	task    *api.Task
	running *api.RunningTask
	state   byte
}

func (e entry) id() string {
	if e.task != nil {
		return elementID(e.activity.ID, e.task.Task)
	}
	return jobID(e.activity.ID, e.activity.Array)
}

func (e entry) name() string {
	if e.task != nil {
		return fmt.Sprint(e.activity.Name, "-", e.task.Task)
	}
	return e.activity.Name
}

// outcome returns how the task, or else the job, has fared so far.
func (e entry) outcome() api.Task {
	switch j := e.job; {
	case e.task != nil:
		return *e.task
	case j == nil:
		return api.Task{}
	default:
		return kit.AsTask(j)
	}
}

// elapsed is in seconds, and zero before the start.
func (e entry) elapsed() float64 {
	if e.running != nil {
		return time.Since(time.Unix(e.running.Started, 0)).Seconds()
	} else if ran := e.outcome(); !ran.Started.IsZero() && !ran.Ended.IsZero() {
		return ran.Ended.Sub(ran.Started).Seconds()
	}
	return 0
}

func endedEntry(job *api.Job) entry {
	return entry{activity: &api.Activity{ID: job.ID, Name: job.Name, User: job.User, Queue: job.Queue, Array: job.Array != ""}, job: job, state: 'C'}
}

func activeEntry(a *api.Activity, job *api.Job) entry {
	e := entry{activity: a, job: job, state: waitingState(a, a.Ready != "")}
	if len(a.Running) > 0 && a.Array {
		e.state = 'R'
	} else if len(a.Running) > 0 {
		e.run(&a.Running[0])
	}
	return e
}

func (e *entry) run(task *api.RunningTask) {
	if e.running, e.state = task, 'R'; task.Stopping {
		e.state = 'E'
	}
}

func waitingState(a *api.Activity, ready bool) byte {
	if a.Held || !ready {
		return 'H'
	} else if a.Early {
		return 'W'
	}
	return 'Q'
}

// listing says which jobs are wanted, and in what form.
type listing struct {
	// users is a list with commas.
	users                        string
	detailed, byTask, unfinished bool
}

// all returns the jobs that the caller may see, oldest first.
func (l listing) all(c *kit.Call) (entries []entry, err error) {
	var users []string
	for user := range strings.FieldsFuncSeq(l.users, func(r rune) bool { return r == ',' }) {
		name, _, _ := strings.Cut(user, "@")
		users = append(users, name)
	}
	var only string
	if len(users) == 1 {
		only = users[0]
	}
	// In this order, a job that ends meanwhile is seen twice rather than never.
	active, err := c.Client.Activity(c.Context, api.ActivityQuery{User: only})
	var live, ended []api.Job
	if err == nil && l.detailed {
		live, err = c.Client.Jobs(c.Context, api.JobQuery{State: api.Active, User: only})
	}
	if err == nil && (!l.unfinished || l.detailed) {
		ended, err = c.Client.Jobs(c.Context, api.JobQuery{State: api.Ended, User: only, Limit: mostCompleted})
	}
	jobs := map[model.JobID]*api.Job{}
	for i := range live {
		jobs[live[i].ID] = &live[i]
	}
	for i := range ended {
		if job := &ended[i]; time.Since(job.Ended) < keepCompleted {
			jobs[job.ID], entries = job, append(entries, endedEntry(job))
		}
	}
	for i := range active {
		if job := jobs[active[i].ID]; job == nil && !l.detailed || job != nil && !job.State.Ended() {
			entries = append(entries, activeEntry(&active[i], job))
		}
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		return len(users) > 1 && !slices.Contains(users, e.activity.User) || l.unfinished && e.state == 'C'
	})
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.activity.ID, b.activity.ID) })
	if err != nil || !l.byTask {
		return entries, err
	}
	var expanded []entry
	for _, e := range entries {
		tasks, err := e.expand(c, "")
		if expanded = append(expanded, tasks...); err != nil && !kit.IsUnknownJob(err) {
			return nil, err
		}
	}
	return expanded, nil
}

// one returns a job for as long as the history has it.
func (l listing) one(c *kit.Call, target api.Target) ([]entry, error) {
	for {
		active, err := c.Client.Activity(c.Context, api.ActivityQuery{Job: target.Job})
		if err != nil {
			return nil, err
		}
		job, err := c.Client.Job(c.Context, target.Job)
		if err != nil {
			return nil, err
		}
		e := endedEntry(&job)
		if !job.State.Ended() && len(active) == 0 { // it has just been retried
			continue
		} else if !job.State.Ended() {
			e = activeEntry(&active[0], &job)
		}
		if target.Tasks != "" && !e.activity.Array {
			return nil, model.Errorf(model.NotFound, "job %d is no array", job.ID)
		} else if l.byTask || target.Tasks != "" {
			return e.expand(c, target.Tasks)
		}
		return []entry{e}, nil
	}
}

// expand returns an array's tasks, and any other job as it is.
func (e entry) expand(c *kit.Call, which string) (entries []entry, err error) {
	if !e.activity.Array {
		return []entry{e}, nil
	}
	tasks, err := c.Client.Tasks(c.Context, api.Target{Job: e.activity.ID, Tasks: which}, false)
	for i := range tasks {
		each := entry{activity: e.activity, job: e.job, task: &tasks[i], state: 'C'}
		at, runs := slices.BinarySearchFunc(e.activity.Running, each.task.Task, func(r api.RunningTask, task model.Task) int { return cmp.Compare(r.Task, task) })
		switch state := each.task.State; {
		case state == model.Running && runs:
			each.run(&e.activity.Running[at])
		case state == model.Running:
			each.state = 'R'
		case state == model.Pending || state == model.Held:
			each.state = waitingState(e.activity, e.activity.Ready != "")
		}
		entries = append(entries, each)
	}
	return entries, err
}

// complaints gathers what goes wrong with a command's operands, so that one does not keep it from the others.
type complaints struct {
	call  *kit.Call
	lines []string
	code  int
}

// add notes an error, if there is one, in the words that clients look for.
func (c *complaints) add(operand string, err error) {
	if err == nil {
		return
	}
	line, code := err.Error(), 1
	if failure, own := errors.AsType[kit.Failure](err); own {
		code = failure.Code
	} else if _, unknown := errors.AsType[kit.Unknown](err); unknown {
		line, code = "Unknown queue destination "+operand, codeUnknownQueue
	} else if kit.IsUnknownJob(err) {
		if line, code = "Unknown Job Id Error "+operand, codeUnknownJob; !strings.Contains(operand, ".") {
			line += "." + server
		}
	} else if model.CodeOf(err) == model.Forbidden {
		line, code = "Unauthorized Request: "+line, codeUnauthorized
	}
	c.lines, c.code = append(c.lines, c.call.Command+": "+line), code
}

func (c *complaints) err() error {
	if c.code == 0 {
		return nil
	}
	return kit.Fail(c.code, "%s", strings.Join(c.lines, "\n"))
}
