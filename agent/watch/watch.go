// Package watch lets goroutines wait for news of a job.
package watch

import (
	"slices"
	"sync"

	"github.com/covey-sched/covey/sched/model"
)

// Jobs wakes those who wait for news of a job. The zero value is ready.
type Jobs struct {
	mu    sync.Mutex
	byJob map[model.JobID][]chan struct{}
}

// Watch returns a channel that holds a signal after each Wake for job, until stop is called.
func (w *Jobs) Watch(job model.JobID) (news <-chan struct{}, stop func()) {
	signal := make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byJob == nil {
		w.byJob = map[model.JobID][]chan struct{}{}
	}
	w.byJob[job] = append(w.byJob[job], signal)
	return signal, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.byJob[job] = slices.DeleteFunc(w.byJob[job], func(c chan struct{}) bool { return c == signal }); len(w.byJob[job]) == 0 {
			delete(w.byJob, job)
		}
	}
}

// Wake never blocks.
func (w *Jobs) Wake(job model.JobID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, signal := range w.byJob[job] {
		select {
		case signal <- struct{}{}:
		default:
		}
	}
}
