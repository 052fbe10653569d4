package sched_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/model"
)

// graphs say which earlier jobs the one with an id waits for, in a graph of so many.
var graphs = map[string]func(id, size int) []int{
	"chain": func(id, _ int) []int { return []int{id - 1} },
	"fan": func(id, size int) (earlier []int) {
		for other := 2; id == size && other < size; other++ {
			earlier = append(earlier, other)
		}
		return append(earlier, 1)
	},
	"random": func(id, _ int) []int {
		random := rand.New(rand.NewPCG(uint64(id), 0))
		return slices.Compact(slices.Sorted(slices.Values([]int{1 + random.IntN(id-1), 1 + random.IntN(id-1), max(id-1-random.IntN(100), 1)})))
	},
}

// runGraph submits all of a graph, and ends each task as it starts: the first job's with that code.
func runGraph(graph func(id, size int) []int, size, code int) *sched.Scheduler {
	s := newScheduler()
	for i := range 10 {
		s.SetReachable(s.AddNode(model.Key(fmt.Sprint(i)), parseOffer(fmt.Sprint(i), []string{"cpus=16"})).ID, true)
	}
	for id := 1; id <= size; id++ {
		job := &model.Job{Owner: model.User{Name: "ann"}, Asks: []model.Ask{{Shape: model.Resources{CPU: model.Whole}, Pending: model.OneTask(1)}}}
		if id > 1 {
			for _, earlier := range graph(id, size) {
				job.Spec.After = append(job.Spec.After, model.Dependency{Job: model.JobID(earlier)})
			}
		}
		must(s.Submit(job, nil, nil))
		s.Changes()
	}
	for s.Place(4096); s.Ledger().Containers.Len() > 0; s.Place(4096) {
		s.Changes()
		for container := range s.Ledger().Containers.All() {
			s.Exited(container.Node, model.Exit{Container: container.ID, Ending: model.Ending{Cause: model.CauseExit, Code: code}})
		}
	}
	return s
}

func TestEveryJobOfALargeGraphEnds(t *testing.T) {
	const size = 10_000
	for name, graph := range graphs {
		for code, want := range []model.State{model.Succeeded, model.Failed} {
			l := runGraph(graph, size, code).Ledger()
			if got := l.Job(size).State(); l.Jobs.Len() > 0 || got != want {
				t.Errorf("%s, code %d: %d jobs are left, and the last is %s", name, code, l.Jobs.Len(), got)
			}
		}
	}
}

// BenchmarkGraph should take as long for each job whatever the size.
func BenchmarkGraph(b *testing.B) {
	for _, name := range []string{"chain", "fan", "random"} {
		for _, size := range []int{1000, 10_000, 100_000} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				for b.Loop() {
					runGraph(graphs[name], size, 0)
				}
				b.ReportMetric(b.Elapsed().Seconds()*1e6/float64(b.N*size), "µs/job")
			})
		}
	}
}
