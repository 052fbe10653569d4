package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/covey-sched/covey/agent/tasklog"
	"github.com/covey-sched/covey/sched/model"
)

// LogRequest asks for records of a job's log on one node.
type LogRequest struct {
	Job       model.JobID
	Submitted model.Time
	Query     tasklog.Query
	Follow    bool
	// AtLeast is a length that the log is known to have had.
	AtLeast int64
}

// ReadLog passes records to emit, and calls caughtUp before each wait for more.
func (a *Agent) ReadLog(ctx context.Context, request LogRequest, emit func(tasklog.Record) error, caughtUp func()) error {
	path := filepath.Join(tasklog.Dir(a.config.DataDir), tasklog.Name(request.Job, request.Submitted))
	grown, stop := a.logs.Watch(request.Job)
	defer stop()
	for {
		var err error
		if request.Query.Offset, err = a.reader.Read(path, request.Query, emit); err != nil {
			return err
		}
		if !request.Follow && request.Query.Offset < request.AtLeast {
			return model.Errorf(model.NotFound, "it has passed the retention of logs, or was lost in a crash of the machine")
		}
		if !request.Follow {
			return nil
		}
		caughtUp()
		select {
		case <-grown:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// StoredLog is a job's log on this node.
type StoredLog struct {
	Job     model.JobID
	Written model.Time
	name    string
}

// PruneLogs deletes the logs for which expired, asked about a page at a time, returns true.
func (a *Agent) PruneLogs(expired func([]StoredLog) ([]bool, error)) error {
	dir := tasklog.Dir(a.config.DataDir)
	entries, err := os.ReadDir(dir)
	for page := range slices.Chunk(entries, 10_000) {
		var logs []StoredLog
		for _, entry := range page {
			job, ok := tasklog.JobOf(entry.Name())
			if info, err := entry.Info(); ok && err == nil {
				logs = append(logs, StoredLog{Job: job, Written: model.TimeOf(info.ModTime()), name: entry.Name()})
			}
		}
		verdicts, askErr := expired(logs)
		if askErr != nil {
			return askErr
		}
		for i, log := range logs {
			if i < len(verdicts) && verdicts[i] {
				err = errors.Join(err, os.Remove(filepath.Join(dir, log.name)))
			}
		}
	}
	return err
}
