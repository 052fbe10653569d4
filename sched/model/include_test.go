package model_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/covey-sched/covey/sched/model"
)

func membersOf(set model.TaskSet) (tasks []model.Task) {
	for _, r := range set {
		for task := r.First; task <= r.Last; task += r.Step {
			tasks = append(tasks, task)
		}
	}
	return tasks
}

func TestTasksIncludedOneByOneJoinUpAgain(t *testing.T) {
	all, _ := model.ParseTasks("1-5:2,6,7-9:2,10-20,30-90:30")
	for seed := range uint64(200) {
		tasks := membersOf(all)
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(tasks), func(i, j int) { tasks[i], tasks[j] = tasks[j], tasks[i] })
		var set model.TaskSet
		for i, task := range tasks {
			if set.Include(model.OneTask(task), all); !slices.Equal(membersOf(set), slices.Sorted(slices.Values(tasks[:i+1]))) || !all.Covers(set) || set.Covers(all) != (i == len(tasks)-1) {
				t.Fatalf("after %v: %s", tasks[:i+1], set)
			}
		}
		if set.String() != all.String() {
			t.Fatalf("got %s", set)
		}
	}
}
