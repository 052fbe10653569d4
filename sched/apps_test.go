package sched_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/model"
)

// This file plays the part of masters, in the scenarios and in the random histories.

// allocate makes a master's next call, which is written in YAML with the API's fields.
func allocate(s *sched.Scheduler, job *model.Job, text string) error {
	var fields any
	must(0, yaml.Unmarshal([]byte(text), &fields))
	allocation := api.Allocation{Sequence: job.App.Sequence + 1}
	must(0, json.Unmarshal(must(json.Marshal(fields)), &allocation))
	call, _, err := allocation.Parse(job.ID)
	if err == nil {
		_, err = s.Allocate(job.ID, &call)
	}
	return err
}

// answer returns what the latest call is told.
func answer(s *sched.Scheduler, job *model.Job) []model.Event {
	if job.App.Answer == nil {
		s.Answer(job.ID)
	}
	return job.App.News[:job.App.Answer.Told]
}

func (s *scenario) call(words string) {
	id, text, _ := strings.Cut(words, " ")
	job, _ := s.target(id)
	if err := allocate(s.Scheduler, job, text); err != nil {
		s.refused(err)
		return
	}
	s.decide()
	for _, event := range answer(s.Scheduler, job) {
		what := [...]string{"granted, " + event.Locality.String(), "completed, " + event.Ending.Cause.String(), "preempting"}[event.Kind]
		s.sayf("news of %d.%d (%s): %s", job.ID, event.Task, job.Asks[event.Ask].Key, what)
	}
	s.sayf("headroom %s", job.App.Answer.Headroom)
}

// recollection is what the masters of one application have been told of each container.
type recollection struct {
	granted, completed map[model.Task]bool
}

func (w *world) hasMaster(job *model.Job) bool {
	return job.App != nil && job.App.Outcome == nil && (job.App.External || w.masterOf(job) != nil)
}

func (w *world) masterOf(job *model.Job) *model.Container {
	containers := w.Ledger().OfJob(job.ID)
	if at := slices.IndexFunc(containers, func(c *model.Container) bool { return c.Ask == 0 }); at >= 0 {
		return containers[at]
	}
	return nil
}

func (w *world) randomCall(job *model.Job) string {
	ask := fmt.Sprintf("key: k%d, count: %d, %s %s %s", w.random.IntN(4), w.random.IntN(12), pick(w, "", "", "cpus: 0.5,", "cpus: 2,"),
		w.rarely("priority: 1,", "memory: 2G,", "resources: {licence: 1},"), w.rarely("nodes: [n1, n2]", "nodes: [n0], strict: true", "racks: [r1]", "avoid: [n0]"))
	release := w.rarely(fmt.Sprintf("release: [%q]", model.TaskName(job.ID, job.App.LastTask)))
	return pick(w, "{}", fmt.Sprintf("{asks: [{%s}], %s}", ask, release))
}

// converse makes a call, whose answer may be lost. No news may come twice to one master, or be left out.
func (w *world) converse(job *model.Job, text string) error {
	told := w.told[job.ID]
	if job.App.Sequence == 0 {
		told = &recollection{granted: map[model.Task]bool{}, completed: map[model.Task]bool{}}
		w.told[job.ID] = told
	}
	if err := allocate(w.Scheduler, job, text); err != nil {
		return err
	}
	if w.commit(); w.random.IntN(5) == 0 {
		answer(w.Scheduler, job)
		must(0, allocate(w.Scheduler, job, fmt.Sprintf("{received: %d}", job.App.Sequence-1)))
	}
	for _, event := range answer(w.Scheduler, job) {
		seen := map[model.EventKind]map[model.Task]bool{model.EventGranted: told.granted, model.EventCompleted: told.completed}[event.Kind]
		if seen[event.Task] {
			w.t.Fatalf("the master of job %d is told twice of task %d", job.ID, event.Task)
		} else if seen != nil {
			seen[event.Task] = true
		}
	}
	live := map[model.Task]bool{}
	for _, container := range w.Ledger().OfJob(job.ID) {
		if live[container.Task] = true; container.Ask > 0 && !told.granted[container.Task] {
			w.t.Fatalf("the master of job %d is not told of the grant of task %d", job.ID, container.Task)
		}
	}
	for task := range told.granted {
		if live[task] == told.completed[task] {
			w.t.Fatalf("the master of job %d is misinformed of the end of task %d", job.ID, task)
		}
	}
	return nil
}

// finishApp plays a master that needs one more container, and ends only when that has.
func (w *world) finishApp(job *model.Job) {
	at := slices.IndexFunc(job.Asks, func(ask model.Ask) bool { return ask.Key == "last" })
	switch {
	case at < 0 || job.App.Sequence == 0:
		var asks []string
		for _, ask := range job.Asks[1:] {
			if ask.Key != "last" {
				asks = append(asks, fmt.Sprintf("{key: %s, count: 0}", ask.Key))
			}
		}
		if w.converse(job, fmt.Sprintf("{asks: [%s]}", strings.Join(append(asks, "{key: last, count: 1}"), ", "))) == nil {
			return
		}
	case job.Tasks.Pending() > 0:
		w.Heard(job.ID)
		return
	}
	if w.Conclude(job, model.Ending{Cause: model.CauseExit}); w.masterOf(job) != nil {
		w.exit(w.masterOf(job), model.CauseExit)
	}
}

func TestTheKindsThatWaitAreBounded(t *testing.T) {
	s := newScheduler()
	s.SetReachable(s.AddNode("a", parseOffer("a", []string{"memory=1T"})).ID, true)
	job := s.Ledger().Jobs.Get(must(s.Submit(parseJob([]string{"external"}), nil, nil)))
	var asks []string
	for i := range model.MaxKinds {
		asks = append(asks, fmt.Sprintf("{key: k%d, memory: %dM}", i, 4+i))
	}
	for _, step := range []struct {
		asks    string
		refused bool
	}{
		{strings.Join(asks, ","), false}, {"{key: alike, memory: 5M}", false}, {"{key: other, memory: 1T}", true},
		{"{key: k0, count: 0}", false}, {"{key: other, memory: 1T}", false},
	} {
		if err := allocate(s, job, "{asks: ["+step.asks+"]}"); (err != nil) != step.refused {
			t.Errorf("%.40s: %v", step.asks, err)
		}
	}
}
