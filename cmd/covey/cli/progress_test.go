package cli

import (
	"testing"
	"time"

	"github.com/covey-sched/covey/node/api"
)

func TestProgressBar(t *testing.T) {
	started := time.Unix(1000, 0)
	for want, tasks := range map[string]api.TaskCounts{
		"[--------------------] 0/100 done, 8 running":                     {Total: 100, Running: 8},
		"[#####---------------] 25/100 done, 8 running, 5 failed, 3m left": {Total: 100, Running: 8, Succeeded: 20, Failed: 5},
		"[################----] 80/100 done, 1 running, 2m left":           {Total: 100, Running: 1, Succeeded: 10, Cancelled: 70},
	} {
		if got := progressBar(api.Job{Tasks: tasks, Started: started}, started.Add(time.Minute)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
