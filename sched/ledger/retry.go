package ledger

import (
	"fmt"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// Retry makes a job's failed tasks pending again, and forgets their results.
type Retry struct {
	Job model.JobID
	// Revived is the job if it had finished, since a working copy has no history to take it from.
	Revived *Submit
	// Awaited is added to the job's.
	Awaited model.Awaited
}

func (l *Ledger) retry(retry *Retry) error {
	job := l.Jobs.Get(retry.Job)
	if (job == nil) != (retry.Revived != nil) || job == nil && retry.Revived.Job.ID != retry.Job || retry.Job > l.LastJob {
		return fmt.Errorf("job %d is neither live nor revived, or is both", retry.Job)
	}
	if job == nil {
		l.add(retry.Revived)
		job = l.Jobs.Get(retry.Job)
	}
	all, failed := job.AllTasks(), job.FailedTasks
	if l.History != nil {
		l.History.reopen(job.ID, failed)
	}
	ran := slices.Clone(failed)
	for _, r := range slices.Concat(job.Stranded, job.Skipped) {
		ran.Cut(r.First, r.Last)
	}
	for _, r := range ran {
		job.Retried.Cut(r.First, r.Last)
	}
	job.Retried.Include(ran, all)
	job.Asks[0].Pending.Include(failed, all)
	job.Tasks.Failed -= failed.Count()
	job.FailedTasks, job.Stranded, job.Skipped, job.Failure, job.PassedOver = nil, nil, nil, nil, nil
	job.Ended, job.Cancelled, job.PastAttempts = 0, false, job.MostAttempts
	for on, condition := range retry.Awaited.Jobs {
		put(&job.Awaited.Jobs, on, condition)
	}
	for on, tasks := range retry.Awaited.Tasks {
		awaited := job.Awaited.Tasks[on]
		awaited.Include(tasks, all)
		put(&job.Awaited.Tasks, on, awaited)
	}
	Defer(job, failed)
	return nil
}

// reopen forgets that a job has finished, if it has, and the results of some of its tasks.
func (h *History) reopen(id model.JobID, tasks model.TaskSet) {
	h.discard(id)
	delete(h.files, id)
	if finished := h.jobs[id]; finished != nil {
		at := slices.Index(h.ended, finished)
		h.ended, h.stripped, h.bare = slices.Delete(h.ended, at, at+1), min(h.stripped, at), min(h.bare, at)
		delete(h.jobs, id)
	}
	kept := slices.DeleteFunc(slices.Collect(h.Results(id, 0, model.MaxTaskIndex)), func(r Result) bool { return tasks.Has(r.Task) })
	h.dropResults(id)
	for i := range kept {
		h.addResult(id, &kept[i])
	}
}

// maxRemains bounds what is kept for retries. Equal scripts and environments count once.
const maxRemains = 64 << 20

// retriable is what the history keeps of failed jobs so that they can run again.
type retriable struct {
	remains map[model.JobID]*remains
	// withObjects is the few of them that have any.
	withObjects map[model.JobID]*remains
	blobs       blobs
	// size is in bytes, and the first `bare` finished jobs have no remains left.
	size, bare int
}

// remains is what a finished job's record leaves out. It never changes.
type remains struct {
	Job                 model.JobID
	Ended               model.Time
	Command             []string
	Script, Environment model.Digest
	Objects             []model.Object
	Manner              *model.Manner
}

func remainsOf(job *model.Job, ended model.Time) *remains {
	spec := &job.Spec
	return &remains{Job: job.ID, Ended: ended, Command: spec.Command, Script: spec.Script, Environment: spec.Environment, Objects: spec.Objects(), Manner: spec.Manner}
}

func (r *remains) size() (size int) {
	if r.Manner != nil {
		size = len(model.Encode(r.Manner))
	}
	for _, word := range r.Command {
		size += len(word) + 16
	}
	return size
}

// keep makes room, if need be, at the cost of the oldest.
func (h *History) keep(r *remains, content func(model.Digest) []byte) {
	for _, digest := range []model.Digest{r.Script, r.Environment} {
		h.blobs[digest] = blob{content: content(digest), users: h.blobs[digest].users}
	}
	for h.hold(r); h.size > maxRemains && h.bare < len(h.ended); h.bare++ {
		h.discard(h.ended[h.bare].ID)
	}
}

func (h *retriable) hold(r *remains) {
	if h.remains[r.Job] = r; r.Objects != nil {
		put(&h.withObjects, r.Job, r)
	}
	h.size += r.size() + h.blobs.use(1, r.Script, r.Environment)
}

func (h *retriable) discard(id model.JobID) {
	if r := h.remains[id]; r != nil {
		delete(h.remains, id)
		delete(h.withObjects, id)
		h.size += h.blobs.use(-1, r.Script, r.Environment) - r.size()
	}
}

// Revivable is a finished job with all that it needs to run again.
type Revivable struct {
	Job                 *model.Job
	Script, Environment []byte
}

// Revivable completes a finished job, as of now.
func (l *Ledger) Revivable(job *model.Job, now model.Time) (Revivable, error) {
	h := l.History
	switch r := h.remains[job.ID]; {
	case r == nil:
		return Revivable{}, model.Errorf(model.Conflict, "its script and environment are no longer kept; submit it again")
	case !l.hasInputs(r, now):
		return Revivable{}, model.Errorf(model.Conflict, "its inputs were kept for %s (retention.inputs), and are gone; submit it again",
			model.FormatDuration(l.Cluster.Settings.Retention.ForInputs()))
	default:
		job.Spec.Command, job.Spec.Manner = r.Command, r.Manner
		return Revivable{job, h.blobs[r.Script].content, h.blobs[r.Environment].content}, nil
	}
}
