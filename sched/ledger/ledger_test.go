package ledger_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

func apply(t *testing.T, l *ledger.Ledger, changes ...ledger.Change) {
	t.Helper()
	for _, change := range changes {
		if err := l.Apply(&change); err != nil {
			t.Fatal(err)
		}
	}
}

func newLedger(t *testing.T, retention model.Retention) *ledger.Ledger {
	l := ledger.New()
	apply(t, l, ledger.Change{Cluster: &model.Cluster{Settings: model.Settings{Retention: retention}}},
		ledger.Change{Node: &model.Node{ID: 1, Offer: model.Offer{Capacity: model.Resources{CPU: model.Whole}}}})
	return l
}

func submit(t *testing.T, l *ledger.Ledger, tasks model.Task) model.JobID {
	script := []byte("the same script")
	apply(t, l, ledger.Change{Submit: &ledger.Submit{Blobs: [][]byte{script}, Job: &model.Job{
		ID: l.LastJob + 1, Spec: model.Spec{Script: model.DigestOf(script)}, Tasks: model.Counts{Total: int64(tasks)},
		Asks: []model.Ask{{Shape: model.Resources{CPU: model.Whole}, Pending: model.TaskSet{{First: 1, Last: tasks, Step: 1}}}},
	}}})
	return l.LastJob
}

func grant(l *ledger.Ledger, job model.JobID, task model.Task) ledger.Change {
	return ledger.Change{Grant: &model.Container{ID: l.LastContainer + 1, Job: job, Task: task, Node: 1}}
}

func runJob(t *testing.T, l *ledger.Ledger, tasks model.Task, at model.Time) {
	job := submit(t, l, tasks)
	for task := range tasks {
		apply(t, l, grant(l, job, task+1))
		apply(t, l, ledger.Change{End: &ledger.End{Job: job, Exit: model.Exit{Container: l.LastContainer, Ending: model.Ending{Cause: model.CauseExit}}}})
	}
	apply(t, l, ledger.Change{At: at, Finish: job})
}

func TestOnlyTheNextBatchOfTheEpochCounts(t *testing.T) {
	l := ledger.New()
	for i, step := range []struct {
		batch ledger.Batch
		want  error
	}{
		{ledger.Batch{Takeover: true}, nil},
		{ledger.Batch{Epoch: 10, Sequence: 1}, nil},
		{ledger.Batch{Epoch: 10, Sequence: 1}, ledger.ErrStale},
		{ledger.Batch{Epoch: 10, Sequence: 3}, ledger.ErrStale},
		{ledger.Batch{Takeover: true}, nil},
		{ledger.Batch{Epoch: 10, Sequence: 1}, ledger.ErrStale},
		{ledger.Batch{Epoch: 14, Sequence: 1}, nil},
	} {
		if err := l.ApplyBatch(uint64(10+i), &step.batch); !errors.Is(err, step.want) {
			t.Errorf("batch %d: got %v, want %v", i, err, step.want)
		}
	}
}

func TestNewerFormatsAreRefused(t *testing.T) {
	var snapshot bytes.Buffer
	if err := model.WriteFrame(&snapshot, map[string]int{"Format": model.Format + 1}); err != nil {
		t.Fatal(err)
	}
	_, snapshotErr := ledger.Read(&snapshot)
	for what, err := range map[string]error{
		"snapshot": snapshotErr, "entry": ledger.New().ApplyBatch(1, &ledger.Batch{Format: model.Format + 1}), "change": ledger.New().Apply(&ledger.Change{}),
	} {
		if model.CodeOf(err) != model.NewerFormat {
			t.Errorf("%s: got %v", what, err)
		}
	}
}

func TestImpossibleGrantsAreRefused(t *testing.T) {
	l := newLedger(t, model.DefaultSettings().Retention)
	job := submit(t, l, 2)
	apply(t, l, grant(l, job, 1))
	for what, change := range map[string]ledger.Change{"over-commitment": grant(l, job, 2), "a second copy": grant(l, job, 1), "no such job": grant(l, 9, 1)} {
		if l.Apply(&change) == nil {
			t.Errorf("%s was accepted", what)
		}
	}
}

func TestBlobsLiveAsLongAsTheirJobs(t *testing.T) {
	l := newLedger(t, model.DefaultSettings().Retention)
	waiting := submit(t, l, 1)
	digest := l.Jobs.Get(waiting).Spec.Script
	runJob(t, l, 1, 1)
	if l.Blob(digest) == nil {
		t.Fatal("the script went with the first of its two jobs")
	}
	apply(t, l, ledger.Change{Drop: &ledger.Drop{Job: waiting, Last: 1}}, ledger.Change{At: 1, Finish: waiting})
	if l.Blob(digest) != nil {
		t.Fatal("the script outlived its jobs")
	}
}

func TestRetention(t *testing.T) {
	l := newLedger(t, model.Retention{Jobs: 3, Tasks: 1500})
	kept := func(job model.JobID) int { return len(slices.Collect(l.History.Results(job, 0, model.MaxTaskIndex))) }
	for at := range model.Time(4) {
		runJob(t, l, 10, at+1)
	}
	if l.Job(1) != nil || kept(1) != 0 || kept(2) != 10 {
		t.Error("the oldest of four jobs, and only that, should be gone")
	}
	runJob(t, l, 4000, 5)
	if l.Job(4) == nil || kept(4) != 0 || kept(5) > 1500 || kept(5) < 900 {
		t.Errorf("a large array should cost older jobs only their results; it keeps %d", kept(5))
	}
	if apply(t, l, ledger.Change{Prune: 5}); l.Job(4) != nil || l.Job(5) == nil {
		t.Error("pruning should forget what ended before its time, and nothing else")
	}
}

func TestSnapshotStandsStillAndMustBeWhole(t *testing.T) {
	l := newLedger(t, model.DefaultSettings().Retention)
	runJob(t, l, 600, 1)
	apply(t, l, ledger.Change{Remember: &ledger.Request{ID: ledger.RequestID{7}, Outcome: 42}})
	snapshot := l.Snapshot()
	runJob(t, l, 5, 2)
	var data bytes.Buffer
	if err := snapshot.Write(&data); err != nil {
		t.Fatal(err)
	}
	if _, err := ledger.Read(bytes.NewReader(data.Bytes()[:data.Len()-10])); err == nil {
		t.Error("a snapshot without its last record was accepted")
	}
	restored, err := ledger.Read(&data)
	if err != nil {
		t.Fatal(err)
	}
	outcome, _ := restored.Outcome(ledger.RequestID{7})
	if results := slices.Collect(restored.History.Results(1, 590, 700)); restored.LastJob != 1 || len(results) != 11 || outcome != 42 {
		t.Errorf("got last job %d, %d results and outcome %d", restored.LastJob, len(results), outcome)
	}
}
