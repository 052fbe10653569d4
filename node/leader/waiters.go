package leader

import (
	"context"
	"slices"
	"time"

	"github.com/covey-sched/covey/sched/model"
)

// waiter is a master's call that has been taken and not yet answered.
type waiter struct {
	ctx     context.Context
	poll    func(Turn) (done bool, err error)
	outcome chan error
}

// Converse runs begin in the loop, and then poll after each pass that stirs the job, and after each of the spans, which rise.
// It returns once the batch in which poll was done has committed. So a call, its grants and its answer can share one entry.
func (l *Leader) Converse(ctx context.Context, job model.JobID, spans []time.Duration, begin func(Turn) error, poll func(Turn) (bool, error)) error {
	w, began := &waiter{ctx: ctx, poll: poll, outcome: make(chan error, 1)}, time.Now()
	err := l.post(ctx, func() {
		if ctx.Err() != nil {
			return
		}
		if err := begin(Turn{l.sched, l}); err != nil {
			l.afterCommit(func() { w.outcome <- err })
			return
		}
		l.waiters[job], l.due = append(l.waiters[job], w), append(l.due, job)
	})
	for poke := func() { l.due = append(l.due, job) }; err == nil; {
		var next <-chan time.Time
		if len(spans) > 0 {
			next = time.After(spans[0] - time.Since(began))
		}
		select {
		case err := <-w.outcome:
			return err
		case <-next:
			spans, err = spans[1:], l.post(ctx, poke)
		case <-l.ctx.Done():
			return ErrDeposed
		case <-ctx.Done():
			_ = l.post(l.ctx, poke) // which forgets it
			return ctx.Err()
		}
	}
	return err
}

// answerWaiters comes after a pass, and before its changes are proposed.
func (l *Leader) answerWaiters() {
	l.due = append(l.due, l.sched.Stirred()...)
	if l.waiters[everyPass] != nil {
		l.due = append(l.due, everyPass)
	}
	slices.Sort(l.due)
	for _, job := range slices.Compact(l.due) {
		l.waiters[job] = slices.DeleteFunc(l.waiters[job], func(w *waiter) bool {
			if w.ctx.Err() != nil {
				return true
			}
			done, err := w.poll(Turn{l.sched, l})
			if done = done || err != nil; done {
				l.afterCommit(func() { w.outcome <- err })
			}
			return done
		})
		if len(l.waiters[job]) == 0 {
			delete(l.waiters, job)
		}
	}
	l.due = l.due[:0]
}
