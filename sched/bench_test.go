package sched_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

const (
	benchUsers, benchShapes = 1000, 100

	meanRunTime = 10 * time.Minute

	targetRate   = 200_000
	targetGrowth = 2
)

type placed struct {
	container model.ContainerID
	node      model.NodeID
}

// turnover is a full cluster on which tasks end at random, and jobs are submitted as fast as they start.
type turnover struct {
	*sched.Scheduler
	random      *rand.Rand
	now         model.Time
	users       []string
	shapes      []model.Resources
	running     []placed
	tasksPerJob int
	// owed is the tasks that have started, and are yet to be made up for.
	owed, started int
}

func newTurnover(nodes, jobs, tasksPerJob int) *turnover {
	l := ledger.New()
	must(0, l.Apply(&ledger.Change{Cluster: &model.Cluster{Settings: model.DefaultSettings()}}))
	t := &turnover{Scheduler: sched.New(l.WorkingCopy(), epoch), random: rand.New(rand.NewPCG(1, 2)), now: epoch, tasksPerJob: tasksPerJob}
	kinds := [][]string{
		{"cpus=16", "memory=64G"}, {"cpus=16", "memory=64G"}, {"cpus=16", "memory=128G"}, {"cpus=32", "memory=128G"}, {"cpus=32", "memory=128G"},
		{"cpus=32", "memory=256G"}, {"cpus=64", "memory=256G"}, {"cpus=64", "memory=256G"}, {"cpus=64", "memory=1T"}, {"cpus=32", "memory=256G", "gpu=0,1,2,3"},
	}
	for i := range nodes {
		name := fmt.Sprint("n", i)
		t.SetReachable(t.AddNode(model.Key(name), parseOffer(name, kinds[i%len(kinds)])).ID, true)
	}
	for i := range benchUsers {
		t.users = append(t.users, fmt.Sprint("user", i))
	}
	for i := range benchShapes {
		cpus := []model.Milli{1, 1, 1, 1, 2, 2, 3, 4, 8, 16}[i%10]
		shape := model.Resources{CPU: cpus * model.Whole, Memory: model.Bytes(cpus) * model.Bytes(10+i) * 64 * model.MiB}
		if i%20 == 7 {
			shape.Named = map[string]model.Milli{"gpu": model.Whole}
		}
		t.shapes = append(t.shapes, shape)
	}
	t.Place(0)
	for t.owed = jobs * t.tasksPerJob; t.owed >= t.tasksPerJob; {
		t.step(0)
	}
	return t
}

// step ends some tasks, makes the backlog up, and places.
func (t *turnover) step(exits int) {
	for range exits {
		// Run times are exponential, so each running task is as likely to end next.
		last, at := len(t.running)-1, t.random.IntN(len(t.running))
		next := t.running[at]
		t.running[at], t.running = t.running[last], t.running[:last]
		t.now = t.now.Add(time.Duration(t.random.ExpFloat64() * float64(meanRunTime) / float64(last+1)))
		t.SetTime(t.now)
		t.Exited(next.node, model.Exit{Container: next.container, Ending: model.Ending{Cause: model.CauseExit}})
	}
	for ; t.owed >= t.tasksPerJob; t.owed -= t.tasksPerJob {
		job := &model.Job{
			Owner: model.User{Name: t.users[t.random.IntN(benchUsers)]},
			Asks:  []model.Ask{{Shape: t.shapes[t.random.IntN(benchShapes)], Pending: model.TaskSet{{First: 1, Last: model.Task(t.tasksPerJob), Step: 1}}}},
		}
		if t.random.IntN(4) == 0 { // most jobs give no limit
			job.Spec.TimeLimit = 12 * meanRunTime
		}
		must(t.Submit(job, nil, nil))
	}
	t.Place(math.MaxInt)
	for _, change := range t.Changes() {
		if c := change.Grant; c != nil {
			t.running = append(t.running, placed{c.ID, c.Node})
			t.owed, t.started = t.owed+1, t.started+1
		}
	}
}

func (t *turnover) place(count, exitsPerPass int) {
	for until := t.started + count; t.started < until; {
		t.step(exitsPerPass)
	}
}

func (t *turnover) busy() float64 {
	var offered, free model.Milli
	for _, host := range t.Ledger().Nodes {
		offered, free = offered+host.Offer.Capacity.CPU, free+host.Room.CPU
	}
	return 1 - float64(free)/float64(offered)
}

// BenchmarkTurnover times a placement with all that goes with it: the exit before it, its share of a
// submission, the changes to the ledger and the collection of garbage, on one core.
func BenchmarkTurnover(b *testing.B) {
	for _, exitsPerPass := range []int{1, 100} {
		var base float64
		// Jobs whose tasks all run count towards the limit of a million too.
		for _, size := range []struct{ nodes, jobs, tasks int }{{10_000, 100_000, 10}, {100_000, 100_000, 10}, {10_000, 840_000, 12}} {
			b.Run(fmt.Sprintf("exits=%d/nodes=%d/jobs=%d", exitsPerPass, size.nodes, size.jobs), func(b *testing.B) {
				t := newTurnover(size.nodes, size.jobs, size.tasks)
				t.place(len(t.running), exitsPerPass) // until the first tasks have mostly been replaced
				runtime.GC()
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
				before := t.started
				for b.Loop() {
					t.place(1000, exitsPerPass)
				}
				rate := float64(t.started-before) / b.Elapsed().Seconds()
				if base == 0 {
					base = rate
					b.ReportMetric(rate/targetRate, "of-target")
				} else {
					b.ReportMetric(base/rate, fmt.Sprintf("cost-ratio(target<=%d)", targetGrowth))
				}
				b.ReportMetric(rate, "placements/s")
				b.ReportMetric(100*t.busy(), "%busy")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}
