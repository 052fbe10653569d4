//go:build linux

package faults

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// The promises that can be broken.
const (
	lostJob         = "an acknowledged job is lost"
	doubledJob      = "a retry made a job twice"
	wrongResult     = "a task's result is not what happened"
	twoAtOnce       = "two attempts executed at once"
	overCommitted   = "a node ran more than it offers"
	outOfOrder      = "a job ran before one that it was to follow had ended"
	leftProcess     = "a process is left"
	notLinearizable = "the calls are not linearizable"
)

func (t *trial) broke(promise, format string, args ...any) {
	t.broken[promise] = append(t.broken[promise], fmt.Sprintf(format, args...))
}

// checkJobs compares what submitters were told with what the cluster holds, and returns the jobs by tag.
func (t *trial) checkJobs(jobs []api.Job) map[string]api.Job {
	byTag := map[string]api.Job{}
	for _, job := range jobs {
		if twin, doubled := byTag[job.Name]; doubled {
			t.broke(doubledJob, "%s is jobs %d and %d", job.Name, job.ID, twin.ID)
		} else {
			byTag[job.Name] = job
		}
	}
	for _, c := range t.history.calls {
		switch {
		case !c.known:
			t.tally.add("calls with an unknown outcome", 1)
		case c.verb == "submit":
			t.tally.add("jobs acknowledged", 1)
			if byTag[c.tag].ID != c.job {
				t.broke(lostJob, "%s was given the id %d, and has %d", c.tag, c.job, byTag[c.tag].ID)
			}
		}
	}
	return byTag
}

type taskID struct {
	tag  string
	task model.Task
}

// attempt is what one attempt wrote: its first and last line, and whether it reached its end.
type attempt struct {
	number      uint32
	node        string
	first, last int
	ended       bool
}

func (t *trial) readTrace() map[taskID][]*attempt {
	attempts := map[taskID][]*attempt{}
	for at, line := range t.Lines("trace") {
		var id taskID
		var now attempt
		var event string
		_, err := fmt.Sscan(line, &id.tag, &id.task, &now.number, &now.node, &event)
		testcluster.Check(t.T, err)
		earlier := attempts[id]
		switch {
		case len(earlier) > 0 && (now.number < earlier[len(earlier)-1].number || now.number == earlier[len(earlier)-1].number && event == "start"):
			t.broke(twoAtOnce, "line %d, %q, follows the start of attempt %d", at+1, line, earlier[len(earlier)-1].number)
		case event == "start":
			now.first, now.last = at, at
			attempts[id] = append(earlier, &now)
		default:
			earlier[len(earlier)-1].last, earlier[len(earlier)-1].ended = at, event == "end"
		}
	}
	return attempts
}

func (t *trial) checkTasks(byTag map[string]api.Job) {
	attempts := t.readTrace()
	t.checkCapacity(attempts)
	t.checkOrder(byTag, attempts)
	for tag, job := range byTag {
		if isProbe(tag) {
			continue
		}
		tasks, err := t.Nodes[0].Client().Tasks(context.Background(), api.Target{Job: job.ID}, false)
		testcluster.Check(t.T, err)
		counts := api.TaskCounts{Total: int64(len(tasks))}
		for _, task := range tasks {
			id := taskID{tag, task.Task}
			tries, last := attempts[id], &attempt{}
			if delete(attempts, id); len(tries) > 0 {
				last = tries[len(tries)-1]
			}
			switch {
			case task.State == model.Succeeded && last.ended && last.number == task.Attempts && (last.node == task.Node) == (job.Parallel == nil) && (!job.NoRequeue || len(tries) == 1):
				counts.Succeeded++
			case task.State == model.Failed && job.NoRequeue && strings.HasPrefix(task.Reason, "node lost") && len(tries) <= 1:
				counts.Failed++
			default:
				t.broke(wrongResult, "%s: %+v after %d attempts, the last %+v", tag, task, len(tries), *last)
			}
			if t.tally.add("tasks", 1); job.Parallel != nil {
				t.tally.add("tasks that were gangs", 1)
			}
			t.tally.add("attempts lost and run again", max(len(tries)-1, 0))
		}
		t.tally.add("--no-requeue tasks failed with their node", int(counts.Failed))
		if counts != job.Tasks {
			t.broke(wrongResult, "job %d counts %+v, and its tasks %+v", job.ID, job.Tasks, counts)
		}
	}
	for id := range attempts {
		t.broke(lostJob, "%v ran, and is in no job", id)
	}
}

func (t *trial) checkOrder(byTag map[string]api.Job, attempts map[taskID][]*attempt) {
	lastLine := map[model.JobID]int{}
	for id, tries := range attempts {
		lastLine[byTag[id.tag].ID] = max(lastLine[byTag[id.tag].ID], tries[len(tries)-1].last)
	}
	for id, tries := range attempts {
		job, err := t.Nodes[0].Client().Job(context.Background(), byTag[id.tag].ID)
		testcluster.Check(t.T, err)
		for _, earlier := range job.AfterAny {
			if t.tally.add("tasks that followed another job", 1); tries[0].first < lastLine[earlier] {
				t.broke(outOfOrder, "%v started at line %d, and job %d wrote line %d", id, tries[0].first+1, earlier, lastLine[earlier]+1)
			}
		}
	}
}

// checkCapacity counts, at each start, the attempts on that node that had started and were to write again.
func (t *trial) checkCapacity(attempts map[taskID][]*attempt) {
	var everyone []*attempt
	for _, tries := range attempts {
		everyone = append(everyone, tries...)
	}
	slices.SortFunc(everyone, func(a, b *attempt) int { return a.first - b.first })
	running := map[string][]*attempt{}
	for _, next := range everyone {
		running[next.node] = append(slices.DeleteFunc(running[next.node], func(a *attempt) bool { return a.last < next.first }), next)
		if len(running[next.node]) > cpusPerNode {
			t.broke(overCommitted, "%s ran %d tasks at line %d", next.node, len(running[next.node]), next.first+1)
		}
	}
}

// probeModel is one probe: absent, pending, then cancelled.
var probeModel = porcupine.Model{
	Init: func() any { return model.State("") },
	Step: func(before, input, _ any) (bool, any) {
		state, c := before.(model.State), input.(call)
		switch {
		case c.verb == "submit":
			return state == "", model.Pending
		case c.verb == "show":
			return c.state == state, state
		case state == "":
			return !c.found, state
		}
		return c.found || !c.known, model.Cancelled
	},
}

func (t *trial) checkLinearizable(byTag map[string]api.Job) {
	byJob := map[model.JobID][]porcupine.Operation{}
	var submits []call
	for _, c := range t.history.calls {
		operation := porcupine.Operation{Call: int64(c.began.Sub(t.began)), Return: int64(c.end.Sub(t.began))}
		if !c.known {
			operation.Return = math.MaxInt64 // it may take effect at any later time
		}
		if c.verb == "submit" && c.known {
			submits = append(submits, c)
		} else if c.verb == "submit" {
			c.job = byTag[c.tag].ID
		}
		if operation.Input = c; c.known || c.verb != "show" {
			byJob[c.job] = append(byJob[c.job], operation)
		}
	}
	for tag, job := range byTag {
		if !isProbe(tag) {
			continue
		}
		t.tally.add("calls checked for linearizability", len(byJob[job.ID]))
		if verdict := porcupine.CheckOperationsTimeout(probeModel, byJob[job.ID], time.Minute); verdict != porcupine.Ok {
			t.broke(notLinearizable, "job %d is %s: %+v", job.ID, verdict, byJob[job.ID])
		}
	}
	// Ids order the submissions of all jobs.
	slices.SortFunc(submits, func(a, b call) int { return int(a.job) - int(b.job) })
	var latestCall time.Time
	for _, c := range submits {
		if c.end.Before(latestCall) {
			t.broke(notLinearizable, "job %d was acknowledged before one with a lower id was submitted", c.job)
		}
		if c.began.After(latestCall) {
			latestCall = c.began
		}
	}
}
