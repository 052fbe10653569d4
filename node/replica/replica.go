// Package replica is the committed ledger, as the state machine of the replicated log.
package replica

import (
	"errors"
	"io"
	"sync"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Replica follows the log.
type Replica struct {
	fail func(error)

	mu     sync.RWMutex
	ledger *ledger.Ledger
	// failure is final: a ledger that missed an entry must be neither built on nor saved.
	failure error
}

// New returns an empty replica that calls fail if it cannot follow the log.
func New(fail func(error)) *Replica { return &Replica{ledger: ledger.New(), fail: fail} }

// View lets read look at the ledger, which stands still meanwhile.
func (r *Replica) View(read func(*ledger.Ledger) error) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return read(r.ledger)
}

// Apply implements consensus.Machine.
func (r *Replica) Apply(index uint64, entry []byte) error {
	var batch ledger.Batch
	err := model.Decode(entry, &batch)
	if err != nil {
		var head struct{ Format int }
		if model.Decode(entry, &head) == nil && head.Format > model.Format {
			err = model.CheckFormat("a log entry", head.Format)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure != nil {
		return r.failure
	}
	if err == nil {
		err = r.ledger.ApplyBatch(index, &batch)
	}
	if err != nil && !errors.Is(err, ledger.ErrStale) {
		r.failure = err
		r.fail(err)
	}
	return err
}

// Snapshot implements consensus.Machine.
func (r *Replica) Snapshot() func(io.Writer) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if failure := r.failure; failure != nil {
		return func(io.Writer) error { return failure }
	}
	return r.ledger.Snapshot().Write
}

// Restore implements consensus.Machine.
func (r *Replica) Restore(source io.Reader) error {
	restored, err := ledger.Read(source)
	if model.CodeOf(err) == model.NewerFormat {
		r.fail(err)
	}
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ledger = restored
	return nil
}
