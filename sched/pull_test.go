package sched_test

import (
	"fmt"
	"testing"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

func TestVacancy(t *testing.T) {
	const node = "node a cpus=4 memory=4G"
	for _, c := range []struct {
		what   string
		events []string
		// pulled is how many held jobs the node has from the source, and outcomes how many await the source.
		pulled, outcomes int
		want             string
	}{
		{what: "an empty node", events: []string{node + " gpu=g0,g1"}, want: "4 cpus=4 memory=4G gpu=2"},
		{what: "a busy node", events: []string{node, "submit cpus=2.5 memory=1G"}, want: "2 cpus=1.5 memory=3G"},
		{what: "pulled jobs that wait", events: []string{node}, pulled: 3, want: "1 cpus=4 memory=4G"},
		{what: "a user's limit", events: []string{node, "apply queues: {default: {user_limit: cpus=2}}", "submit"}, want: "1 cpus=1 memory=4G"},
		{what: "a queue's limit", events: []string{node, "apply queues: {default: {limit: cpus=2}}", "submit user=bob cpus=2"}},
		{what: "reserved room", events: []string{node, "submit time=1h", "submit cpus=4", "submit time=2h"}},
		{what: "a drain", events: []string{node, "drain a"}},
		{what: "a drain by some time", events: []string{node, "drain a 1h"}},
		{what: "a node that is away", events: []string{node, "away a"}},
		{what: "a threshold", events: []string{node, "apply queues: {default: {thresholds: {load: 2}}}", "read a load=3"}},
		{what: "a full outbox", events: []string{node}, outcomes: model.MaxOutcomes},
	} {
		s := &scenario{Scheduler: newScheduler(), now: epoch, reserved: map[model.NodeID]model.JobID{}}
		for _, event := range c.events {
			s.play(t, event+"\n")
		}
		for i := range c.pulled + c.outcomes {
			job := &model.Job{Held: "for the test", Pulled: &model.Pulled{Source: "db", ID: fmt.Sprint(i), By: 1}, Asks: []model.Ask{{Shape: model.Resources{CPU: model.Whole}}}}
			if c.pulled > 0 {
				job.Asks[0].Pending = model.OneTask(1)
				must(s.Submit(job, nil, nil))
			} else {
				job.ID = s.Ledger().LastJob + 1
				s.Record(ledger.Change{Submit: &ledger.Submit{Job: job}})
				s.Record(ledger.Change{Finish: job.ID})
			}
		}
		got := ""
		if vacancy := must(s.Vacancy(1, "db", "ann", model.DefaultQueue)); vacancy.Tasks > 0 {
			got = fmt.Sprint(vacancy.Tasks, " ", vacancy.Free)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q\n%s", c.what, got, c.want, &s.transcript)
		}
	}
}
