package ledger

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// Outcome is the end of a pulled job, of which its source has yet to hear. A later one of the same task replaces it.
type Outcome struct {
	Source, Task string
	// Serial is the PullClock at which the job ended.
	Serial uint64
	// Finished is only in a ledger that keeps history, which may forget the job first.
	Finished *Finished
}

// Delivered takes outcomes out of the outbox: those of these tasks, if they still have these serials.
type Delivered struct {
	Source  string
	Serials map[string]uint64
}

// source is what the ledger has of the sources with one name, by their ids.
type source struct {
	live   map[string]model.JobID
	by     map[model.NodeID]map[model.JobID]bool
	outbox map[string]Outcome
}

func (l *Ledger) source(name string) *source {
	if l.sources[name] == nil {
		put(&l.sources, name, &source{live: map[string]model.JobID{}, by: map[model.NodeID]map[model.JobID]bool{}, outbox: map[string]Outcome{}})
	}
	return l.sources[name]
}

// indexPulled follows any job that becomes live.
func (l *Ledger) indexPulled(job *model.Job) {
	if pulled := job.Pulled; pulled != nil {
		s := l.source(pulled.Source)
		if s.by[pulled.By] == nil {
			s.by[pulled.By] = map[model.JobID]bool{}
		}
		s.live[pulled.ID], s.by[pulled.By][job.ID] = job.ID, true
	}
}

// postOutcome follows any job that has finished.
func (l *Ledger) postOutcome(job *model.Job) {
	pulled := job.Pulled
	if pulled == nil {
		return
	}
	s := l.source(pulled.Source)
	if delete(s.by[pulled.By], job.ID); s.live[pulled.ID] == job.ID {
		delete(s.live, pulled.ID)
	}
	if l.PullClock++; pulled.Silent {
		l.closeTask(pulled.Source, pulled.ID)
		return
	}
	outcome := Outcome{Source: pulled.Source, Task: pulled.ID, Serial: l.PullClock}
	if l.History != nil {
		outcome.Finished = &Finished{ID: job.ID, Encoded: slices.Clone(model.Encode(job))}
	}
	s.outbox[pulled.ID] = outcome
}

func (l *Ledger) deliver(delivered *Delivered) {
	l.PullClock++
	outbox := l.source(delivered.Source).outbox
	for _, task := range slices.Sorted(maps.Keys(delivered.Serials)) {
		if outcome, waits := outbox[task]; waits && outcome.Serial == delivered.Serials[task] {
			delete(outbox, task)
			l.closeTask(delivered.Source, task)
		}
	}
}

// closeTask remembers when a source had heard the last of a task, for a node that comes late with it.
func (l *Ledger) closeTask(source, task string) {
	l.requests.add(Request{ID: closing(source, task), Outcome: l.PullClock})
}

func closing(source, task string) RequestID {
	sum := sha256.Sum256(fmt.Appendf(nil, "closed %s %s", source, task))
	return RequestID(sum[:])
}

// PulledJob returns the live job of a source's task, or zero.
func (l *Ledger) PulledJob(source, task string) model.JobID {
	if s := l.sources[source]; s != nil {
		return s.live[task]
	}
	return 0
}

// HasEnded reports whether a task has an outcome of which its source had not heard at that PullClock.
func (l *Ledger) HasEnded(source, task string, clock uint64) bool {
	_, waits := l.Outbox(source)[task]
	closed, _ := l.Outcome(closing(source, task))
	return waits || closed > clock
}

// PulledBy yields the live jobs that a node has pulled from a source, in no order.
func (l *Ledger) PulledBy(source string, node model.NodeID) iter.Seq[model.JobID] {
	var jobs map[model.JobID]bool
	if s := l.sources[source]; s != nil {
		jobs = s.by[node]
	}
	return maps.Keys(jobs)
}

// Outbox returns the outcomes that await a source, by task. The caller must not change it.
func (l *Ledger) Outbox(source string) map[string]Outcome {
	if s := l.sources[source]; s != nil {
		return s.outbox
	}
	return nil
}

func (l *Ledger) outcomes(yield func(Outcome) bool) {
	for _, s := range l.sources {
		for _, outcome := range s.outbox {
			if !yield(outcome) {
				return
			}
		}
	}
}

func (l *Ledger) loadOutcome(outcome Outcome) {
	l.source(outcome.Source).outbox[outcome.Task] = outcome
}
