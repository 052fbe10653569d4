package ledger_test

import (
	"bytes"
	"testing"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

func TestAnOutcomeStaysUntilItIsDelivered(t *testing.T) {
	l := newLedger(t, model.Retention{}) // so the history forgets each job at once
	pull := func(task string) model.JobID {
		apply(t, l, ledger.Change{Submit: &ledger.Submit{Job: &model.Job{
			ID: l.LastJob + 1, Asks: []model.Ask{{}}, Pulled: &model.Pulled{Source: "db", ID: task, By: 1},
		}}})
		return l.LastJob
	}
	deliver := func(serial uint64) {
		apply(t, l, ledger.Change{Delivered: &ledger.Delivered{Source: "db", Serials: map[string]uint64{"7": serial}}})
	}
	live := pull("8")
	apply(t, l, ledger.Change{Finish: pull("7")})
	first := l.Outbox("db")["7"].Serial
	second := pull("7")
	apply(t, l, ledger.Change{Finish: second})
	deliver(first)

	var snapshot bytes.Buffer
	err := l.Snapshot().Write(&snapshot)
	if err == nil {
		l, err = ledger.Read(&snapshot)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, each := range []*ledger.Ledger{l, l.WorkingCopy()} {
		if outbox := each.Outbox("db"); len(outbox) != 1 || outbox["7"].Finished.Job().ID != second || each.PulledJob("db", "8") != live || each.PulledJob("db", "7") != 0 {
			t.Fatalf("a copy has the outbox %v, and the live job %d", outbox, each.PulledJob("db", "8"))
		}
	}

	before := l.PullClock
	deliver(l.Outbox("db")["7"].Serial)
	if len(l.Outbox("db")) != 0 || !l.HasEnded("db", "7", before) || l.HasEnded("db", "7", l.PullClock) {
		t.Error("a delivered task must count as ended for a fetch that began earlier, and for no other")
	}
}
