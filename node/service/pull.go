package service

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/leader"
	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Only members make the requests of this file, and they are trusted with whom they act as.

// Puller is a source with the user and queue that a node's owner has set for it.
type Puller struct {
	Source, User, Queue string
}

// Opening lets one source be asked for work, unless it has a Fault.
type Opening struct {
	Source string
	sched.Vacancy
	// Clock is the ledger's PullClock.
	Clock uint64
	Fault string
}

// AwaitRoom returns once the calling node has room for one of the sources, which are tried in order.
func AwaitRoom(c *Call, pullers []Puller) (Opening, error) {
	opening := new(Opening)
	err := c.Leader.Until(c, func(t leader.Turn) bool {
		if !t.Linked(c.Node) {
			return false
		}
		for _, p := range pullers {
			vacancy, err := t.Vacancy(c.Node, p.Source, p.User, p.Queue)
			if err != nil {
				*opening = Opening{Source: p.Source, Fault: err.Error()}
				return true
			} else if vacancy.Tasks > 0 {
				*opening = Opening{Source: p.Source, Vacancy: vacancy, Clock: t.Ledger().PullClock}
				return true
			}
		}
		return false
	})
	if err != nil {
		return Opening{}, err // the loop may still be writing it
	}
	return *opening, nil
}

// Haul is the tasks of one fetch, each with its Pulled. Sending it again changes nothing.
type Haul struct {
	// Fetch sets it apart from all others, and Clock is that of its Opening.
	Fetch  string
	Clock  uint64
	Owner  model.User
	Drafts []api.Draft
	// Faults says, by task, why its objects cannot be had.
	Faults map[string]string
}

// Verdict is what a source's reply command is told of a task.
type Verdict struct {
	// ID is null for output that is no task.
	ID       json.RawMessage `json:"id"`
	Accepted bool            `json:"accepted"`
	Job      model.JobID     `json:"job,omitempty"`
	// Known says that the job was there before.
	Known  bool   `json:"known,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Retry says that nothing is wrong with the task itself.
	Retry bool `json:"retry,omitempty"`
}

// SubmitPulled queues tasks in their order, except those whose ids the ledger knows.
func SubmitPulled(c *Call, haul Haul) ([]Verdict, error) {
	return turn(c, func(t leader.Turn) ([]Verdict, error) {
		verdicts := make([]Verdict, len(haul.Drafts))
		for i, draft := range haul.Drafts {
			verdicts[i] = haul.admit(t, draft)
			verdicts[i].ID = json.RawMessage(draft.Job.Pulled.ID)
		}
		return verdicts, nil
	})
}

func (h *Haul) admit(t leader.Turn, draft api.Draft) Verdict {
	l, pulled := t.Ledger(), draft.Job.Pulled
	sum := sha256.Sum256(fmt.Appendf(nil, "pulled %s %s", h.Fetch, pulled.ID))
	request := ledger.RequestID(sum[:])
	if job, done := l.Outcome(request); done {
		return Verdict{Accepted: true, Job: model.JobID(job), Known: true}
	}
	job := l.PulledJob(pulled.Source, pulled.ID)
	known := job != 0
	if !known {
		// To accept it would promise an outcome, which may have been given already.
		if l.HasEnded(pulled.Source, pulled.ID, h.Clock) {
			return Verdict{Retry: true, Reason: "a job with this id has ended, and the source may not have known when it offered the task"}
		}
		if fault := h.Faults[pulled.ID]; fault != "" {
			return Verdict{Reason: fault}
		}
		var err error
		if job, err = submitAs(t, Caller{User: h.Owner}, draft); err != nil {
			return Verdict{Retry: l.Jobs.Len() >= model.MaxLiveJobs || model.CodeOf(err) == model.NotLeader, Reason: err.Error()}
		}
	}
	t.Record(ledger.Change{Remember: &ledger.Request{ID: request, Outcome: uint64(job)}})
	return Verdict{Accepted: true, Job: job, Known: known}
}

// Errand asks for outcomes, which the node will deliver within a time.
type Errand struct {
	Source string
	Within time.Duration
}

// Outcome is a pulled job that has ended.
type Outcome struct {
	Task   string
	Serial uint64
	Job    api.Job
}

// AwaitOutcomes returns once the calling node has outcomes to take to a source. They may be none after all.
func AwaitOutcomes(c *Call, errand Errand) (outcomes []Outcome, err error) {
	entrusted := new([]ledger.Outcome)
	err = c.Leader.Until(c, func(t leader.Turn) bool {
		*entrusted = t.Entrust(errand.Source, c.Node, errand.Within)
		return len(*entrusted) > 0
	})
	if err != nil {
		return nil, err
	}
	err = c.Leader.Replica.View(func(l *ledger.Ledger) error { // only the committed ledger knows finished jobs
		for _, each := range *entrusted {
			if outcome, waits := l.Outbox(errand.Source)[each.Task]; waits {
				outcomes = append(outcomes, Outcome{Task: outcome.Task, Serial: outcome.Serial, Job: viewJobBriefly(l, outcome.Finished.Job())})
			}
		}
		return nil
	})
	return outcomes, err
}

// Receipt ends an Errand.
type Receipt struct {
	Outcomes ledger.Delivered
	Arrived  bool
}

// Acknowledge takes a receipt.
func Acknowledge(c *Call, receipt Receipt) (None, error) {
	return turn(c, func(t leader.Turn) (None, error) {
		t.Return(c.Node, receipt.Outcomes, receipt.Arrived)
		return None{}, nil
	})
}
