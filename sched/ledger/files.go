package ledger

import (
	"maps"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// Fetched says that a finished job's owner has all the files that it left, or with Discard that they want none.
type Fetched struct {
	Job     model.JobID
	Discard bool
}

// Files is the standing of those that a finished job left on its nodes.
type Files struct {
	Job *Finished
	// Fetched is zero until they are, or are discarded.
	Fetched   model.Time
	Discarded bool
}

// Until returns when the files may go, or zero for never.
func (f Files) Until(retention *model.Retention) model.Time {
	switch {
	case f.Discarded:
		return f.Fetched
	case f.Fetched != 0:
		return f.Fetched.Add(retention.ForFetched())
	case f.Job != nil && retention.Unfetched > 0:
		return f.Job.Ended.Add(retention.Unfetched)
	}
	return 0
}

// Files returns the standing of a job's files. Its Job is nil if the job is live or forgotten.
func (h *History) Files(id model.JobID) Files {
	files := h.files[id]
	files.Job = h.find(id)
	return files
}

func (l *Ledger) noteFetched(at model.Time, fetched *Fetched) {
	if l.History == nil {
		return
	}
	if files := l.History.Files(fetched.Job); files.Job != nil && !files.Discarded {
		l.History.files[fetched.Job] = Files{Job: files.Job, Fetched: at, Discarded: fetched.Discard}
	}
}

// forgetFilesBefore is for a cutoff long past, so that nodes have had time to ask. They keep the files of a job that nobody knows.
func (h *History) forgetFilesBefore(cutoff model.Time, retention *model.Retention) {
	maps.DeleteFunc(h.files, func(_ model.JobID, files Files) bool {
		until := files.Until(retention)
		return until != 0 && until < cutoff
	})
}

// noteRerun follows the grant of a later attempt, whose files replace those that earlier ones left elsewhere.
func noteRerun(job *model.Job, container *model.Container) {
	nodes, known := job.Reran[container.Task]
	if job.Spec.Workdir != "" || container.Rider || !known && len(job.Reran) >= model.MaxScattered {
		return
	}
	if !job.IsGang() || container.Ask != model.SlotAsk {
		nodes = nil
	}
	put(&job.Reran, container.Task, append(slices.Clip(nodes), container.Node))
}
