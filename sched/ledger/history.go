package ledger

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/covey-sched/covey/sched/model"
)

// Result is the one recorded end of a task. There can be millions, so it is
// stored as a msgpack array: adding a field needs a new format.
type Result struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // read by the codec

	Task       model.Task
	Attempts   uint32
	Node       model.NodeID
	Started    model.Time
	Elapsed    time.Duration
	Cause      model.Cause
	Code       int
	Detail     string
	CPUTime    time.Duration
	PeakMemory model.Bytes
	Scratch    string
}

func resultOf(container *model.Container, exit *model.Exit, at model.Time) *Result {
	return &Result{
		Task: container.Task, Attempts: container.Tries.Attempts, Node: container.Node,
		Started: container.Granted, Elapsed: max(time.Duration(at-container.Granted), 0),
		Cause: exit.Ending.Cause, Code: exit.Ending.Code, Detail: exit.Ending.Detail,
		CPUTime: exit.Usage.CPUTime, PeakMemory: exit.Usage.PeakMemory, Scratch: exit.Scratch,
	}
}

// Ending returns how the task ended.
func (r *Result) Ending() model.Ending {
	return model.Ending{Cause: r.Cause, Code: r.Code, Detail: r.Detail}
}

const resultsPerBlock = 512

// block is a run of encoded results. Data only grows, so a snapshot can share it.
type block struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // read by the codec

	Count           int
	Lowest, Highest model.Task
	Data            []byte
}

// Finished is a job that has ended: what a list selects by, and the rest encoded,
// which takes a third of the memory and need not be decoded at a restart.
type Finished struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // read by the codec

	ID      model.JobID
	Ended   model.Time
	Owner   model.User
	Name    string
	State   model.State
	Encoded []byte
}

// Job decodes the job.
func (f *Finished) Job() *model.Job {
	job := new(model.Job)
	if err := model.Decode(f.Encoded, job); err != nil {
		panic(fmt.Sprintf("finished job %d: %v", f.ID, err))
	}
	return job
}

// History keeps finished jobs, which never change again, and the results of all jobs' tasks.
type History struct {
	jobs map[model.JobID]*Finished
	// ended lists the finished jobs, oldest first. The first `stripped` of them have no results left.
	ended    []*Finished
	stripped int
	results  map[model.JobID][]block
	count    int
	retriable
	// files outlives the rest for jobs that left some, so that those can still be fetched.
	files map[model.JobID]Files
}

func newHistory() *History {
	return &History{
		jobs: map[model.JobID]*Finished{}, results: map[model.JobID][]block{},
		files: map[model.JobID]Files{}, remains: map[model.JobID]*remains{}, blobs: blobs{},
	}
}

// Jobs returns the finished jobs in the order in which they ended. The caller must not change it.
func (h *History) Jobs() []*Finished { return h.ended }

func (h *History) find(id model.JobID) *Finished { return cmp.Or(h.jobs[id], h.files[id].Job) }

// Results yields the kept results of a job's tasks from first to last, in the order in which they ended.
func (h *History) Results(id model.JobID, first, last model.Task) iter.Seq[Result] {
	return func(yield func(Result) bool) {
		for _, b := range h.results[id] {
			for data := b.Data; len(data) > 0 && b.Lowest <= last && b.Highest >= first; {
				var result Result
				var err error
				if data, err = model.DecodeFirst(data, &result); err != nil {
					panic(fmt.Sprintf("results of job %d: %v", id, err))
				}
				if result.Task >= first && result.Task <= last && !yield(result) {
					return
				}
			}
		}
	}
}

func (h *History) addJob(job *model.Job) {
	h.addFinished(&Finished{
		ID: job.ID, Ended: job.Ended, Owner: job.Owner, Name: job.Spec.Name, State: job.State(), Encoded: slices.Clone(model.Encode(job)),
	})
	if len(job.FilesOn) > 0 {
		h.files[job.ID] = Files{Job: h.jobs[job.ID]}
	}
	if blocks := h.results[job.ID]; len(blocks) > 0 {
		blocks[len(blocks)-1].shedSpareRoom()
	}
}

func (b *block) shedSpareRoom() { b.Data = slices.Clone(b.Data) }

func (h *History) addFinished(job *Finished) {
	h.jobs[job.ID] = job
	h.ended = append(h.ended, job)
}

func (h *History) addResult(id model.JobID, result *Result) {
	blocks := h.results[id]
	if len(blocks) == 0 || blocks[len(blocks)-1].Count == resultsPerBlock {
		blocks = append(blocks, block{Lowest: result.Task})
		h.results[id] = blocks
	}
	b := &blocks[len(blocks)-1]
	b.Data = model.Append(b.Data, result)
	b.Lowest, b.Highest = min(b.Lowest, result.Task), max(b.Highest, result.Task)
	if b.Count++; b.Count == resultsPerBlock {
		b.shedSpareRoom()
	}
	h.count++
}

func (h *History) forgetBefore(cutoff model.Time) {
	for len(h.ended) > 0 && h.ended[0].Ended < cutoff {
		h.forgetOldest()
	}
}

// trim enforces the retention's counts. A large array costs older jobs their results but not their summaries.
func (h *History) trim(retention model.Retention) {
	for len(h.ended) > retention.Jobs {
		h.forgetOldest()
	}
	for h.count > retention.Tasks {
		var id model.JobID
		if h.stripped < len(h.ended) {
			id = h.ended[h.stripped].ID
		} else {
			id = slices.Min(slices.Collect(maps.Keys(h.results)))
		}
		if !h.dropBlock(id) {
			h.stripped++
		}
	}
}

func (h *History) forgetOldest() {
	id := h.ended[0].ID
	h.dropResults(id)
	h.discard(id)
	delete(h.jobs, id)
	h.ended[0] = nil
	h.ended, h.stripped, h.bare = h.ended[1:], max(h.stripped-1, 0), max(h.bare-1, 0)
}

func (h *History) dropResults(id model.JobID) {
	for len(h.results[id]) > 0 {
		h.dropBlock(id)
	}
}

// dropBlock forgets a job's oldest results, and reports whether it had any.
func (h *History) dropBlock(id model.JobID) bool {
	blocks := h.results[id]
	if len(blocks) == 0 {
		return false
	}
	h.count -= blocks[0].Count
	blocks[0] = block{}
	if h.results[id] = blocks[1:]; len(blocks) == 1 {
		delete(h.results, id)
	}
	return true
}
