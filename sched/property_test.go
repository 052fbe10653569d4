package sched_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// world drives a scheduler with random events, and keeps a replica through the real encoding.
type world struct {
	*sched.Scheduler
	t       *testing.T
	random  *rand.Rand
	replica *ledger.Ledger
	up      map[model.NodeID]bool
	trace   []string
}

func pick[T any](w *world, choices []T) T { return choices[w.random.IntN(len(choices))] }

func sortedValues[K ~uint64, V any](m map[K]V) (values []V) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

func (w *world) setReachable(id model.NodeID, up bool) {
	w.up[id] = up
	w.SetReachable(id, up)
}

func (w *world) step() {
	l := w.Ledger()
	host, jobs, containers := pick(w, l.Members()), sortedValues(l.Jobs), sortedValues(l.Containers)
	switch roll := w.random.IntN(20); {
	case roll < 5:
		job := parseJob([]string{
			pick(w, []string{"", "", "", "together"}), pick(w, []string{"cpus=0.5", "cpus=1", "cpus=3"}), pick(w, []string{"", "memory=3G"}),
			pick(w, []string{"", "", "gpu=0.5", "gpu=2"}), pick(w, []string{"", "tasks=1-3", "tasks=2-12:2%2"}),
			pick(w, []string{"", "priority=1", "no-requeue"}),
		})
		_, _ = w.Submit(job, []byte(pick(w, []string{"", "one", "two"})), []byte("A=1\x00")) // some are rightly refused
	case roll < 15 && len(containers) > 0:
		container := pick(w, containers)
		cause := pick(w, []model.Cause{model.CauseExit, model.CauseExit, model.CauseExit, model.CauseNotStarted, model.CausePassedOver, model.CauseNodeDown})
		w.Exited(container.Node, model.Exit{Container: container.ID, Ending: model.Ending{Cause: cause, Code: w.random.IntN(2)}})
	case roll == 15 && len(jobs) > 0:
		w.Cancel(pick(w, jobs), pick(w, []model.TaskSet{nil, {{First: 2, Last: 6, Step: 1}}}))
	case roll == 16:
		w.setReachable(host.ID, !w.up[host.ID])
	case roll == 17:
		w.KeeperEnded(host.ID, 0, model.CauseNodeLost)
	case roll == 18:
		w.takeOver()
	}
	w.commit()
}

// takeOver carries on from a snapshot of the replica, as a restarted voter would.
func (w *world) takeOver() {
	var snapshot bytes.Buffer
	must(0, w.replica.Snapshot().Write(&snapshot))
	w.replica = must(ledger.Read(&snapshot))
	w.Scheduler = sched.New(w.replica.WorkingCopy())
	w.SetTime(1)
	for id, up := range w.up {
		w.SetReachable(id, up)
	}
}

func (w *world) commit() {
	w.Place(1000)
	changes := w.Changes()
	for _, change := range changes {
		if change.Grant != nil {
			w.trace = append(w.trace, fmt.Sprint(*change.Grant))
		}
	}
	var batch ledger.Batch
	must(0, model.Decode(model.Encode(&ledger.Batch{Sequence: w.replica.Sequence + 1, Changes: changes}), &batch))
	if err := errors.Join(w.replica.ApplyBatch(0, &batch), w.replica.Audit(), w.Ledger().Audit()); err != nil {
		w.t.Fatal(err)
	}
	if !reflect.DeepEqual(w.replica.Containers, w.Ledger().Containers) || len(w.replica.Jobs) != len(w.Ledger().Jobs) {
		w.t.Fatal("the replica differs from the working copy")
	}
	w.checkNodes()
}

// checkNodes recounts each node, and asks naively whether anything that waits would fit.
func (w *world) checkNodes() {
	l := w.Ledger()
	for _, host := range l.Members() {
		var used model.Resources
		devices := map[string]model.Milli{}
		for _, container := range l.OnNode(host.ID) {
			shape := l.Shape(container)
			used.CPU, used.Memory = used.CPU+shape.CPU, used.Memory+shape.Memory
			for _, device := range container.Devices["gpu"] {
				if devices[device] += min(shape.Named["gpu"], model.Whole); devices[device] > model.Whole {
					w.t.Fatalf("device %s of node %d is over-committed", device, host.ID)
				}
			}
		}
		if used.CPU > host.Offer.Capacity.CPU || used.Memory > host.Offer.Capacity.Memory {
			w.t.Fatalf("node %d is over-committed", host.ID)
		}
		for _, job := range l.Jobs {
			ask := job.Asks[0]
			_, fits := host.Room.Fit(ask.Shape)
			_, passed := job.PassedOver[host.ID]
			if fits && !passed && w.up[host.ID] && ask.Group == 0 && len(ask.Pending) > 0 && (job.AtOnce == 0 || job.Tasks.Running < job.AtOnce) {
				w.t.Fatalf("job %d waits although it fits on node %d", job.ID, host.ID)
			}
		}
	}
}

func (w *world) healAndFinish() {
	for _, host := range w.Ledger().Members() {
		w.setReachable(host.ID, true)
	}
	for w.commit(); len(w.Ledger().Containers) > 0; w.commit() {
		container := sortedValues(w.Ledger().Containers)[0]
		w.Exited(container.Node, model.Exit{Container: container.ID, Ending: model.Ending{Cause: model.CauseExit}})
	}
	if left := len(w.Ledger().Jobs); left > 0 {
		w.t.Fatalf("%d jobs never ended", left)
	}
	for _, finished := range w.replica.History.Jobs() {
		job := finished.Job()
		ended := map[model.Task]bool{}
		for result := range w.replica.History.Results(job.ID, 0, model.MaxTaskIndex) {
			if ended[result.Task] || job.Spec.NoRequeue && result.Attempts > 1 {
				w.t.Fatalf("task %d.%d has two results, or ran again despite --no-requeue", job.ID, result.Task)
			}
			ended[result.Task] = true
		}
		if int64(len(ended))+job.Dropped.Count()+job.Stranded.Count() != job.Tasks.Total {
			w.t.Fatalf("job %d has tasks without an end", job.ID)
		}
	}
}

func simulate(t *testing.T, seed uint64) []string {
	w := &world{Scheduler: newScheduler(), t: t, random: rand.New(rand.NewPCG(seed, 0)), replica: ledger.New(), up: map[model.NodeID]bool{}}
	for i, words := range [][]string{{"cpus=4", "memory=8G", "gpu=a,b"}, {"cpus=2", "memory=4G"}, {"cpus=6", "memory=4G", "gpu=a,b,c"}} {
		var offer model.Offer
		offer.Capacity, offer.Devices = parseShape(words)
		w.setReachable(w.AddNode(model.Key(fmt.Sprint(i)), offer).ID, true)
	}
	w.commit()
	for range 400 {
		w.step()
	}
	w.healAndFinish()
	return w.trace
}

func TestBooksBalanceAndDecisionsRepeat(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if first := simulate(t, seed); len(first) < 50 || !slices.Equal(first, simulate(t, seed)) {
				t.Fatalf("the same events gave other decisions, or too few (%d)", len(first))
			}
		})
	}
}
