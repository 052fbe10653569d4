package ledger

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// record is one frame of a snapshot. The first holds Format and Head, the last End.
type record struct {
	Format     int
	Head       *Head
	Credential *model.Credential
	Node       *model.Node
	Blob       []byte
	Job        *model.Job
	Container  *model.Container
	Requests   []Request
	Finished   []*Finished
	ResultsOf  model.JobID
	Results    *block
	// RemainsBlob comes before the Remains that use it.
	RemainsBlob []byte
	Remains     *remains
	Files       *Files
	Outcome     *Outcome
	End         bool
}

// Snapshot is a ledger at one moment. It can be written while the ledger moves on.
type Snapshot struct {
	live     *Ledger
	finished []*Finished
	results  map[model.JobID][]block
	retriable
	files map[model.JobID]Files
}

// Snapshot captures the ledger, which must keep history.
func (l *Ledger) Snapshot() *Snapshot {
	results := make(map[model.JobID][]block, len(l.History.results))
	for id, blocks := range l.History.results {
		results[id] = slices.Clone(blocks)
	}
	h := l.History
	return &Snapshot{
		live: l.WorkingCopy(), finished: slices.Clone(h.ended), results: results,
		remains: maps.Clone(h.remains), blobs: maps.Clone(h.blobs), files: maps.Clone(h.files),
	}
}

// Write encodes the snapshot.
func (s *Snapshot) Write(w io.Writer) error {
	out := bufio.NewWriterSize(w, int(256*model.KiB))
	var err error
	write := func(r record) {
		if err == nil {
			err = model.WriteFrame(out, &r)
		}
	}
	l := s.live
	write(record{Format: model.Format, Head: &l.Head})
	for _, credential := range l.Credentials {
		write(record{Credential: &credential})
	}
	for _, host := range l.Nodes {
		write(record{Node: &host.Node})
	}
	for _, b := range l.blobs {
		write(record{Blob: b.content})
	}
	for job := range l.Jobs.All() {
		write(record{Job: job})
	}
	for container := range l.Containers.All() {
		write(record{Container: container})
	}
	for outcome := range l.outcomes {
		write(record{Outcome: &outcome})
	}
	for ids := range slices.Chunk(l.requests.order, 1024) {
		chunk := make([]Request, len(ids))
		for i, id := range ids {
			chunk[i] = Request{ID: id, Outcome: l.requests.outcomes[id]}
		}
		write(record{Requests: chunk})
	}
	for rest := s.finished; len(rest) > 0; {
		count := 0
		for size := 0; count < len(rest) && size < 64<<10; count++ {
			size += len(rest[count].Encoded)
		}
		write(record{Finished: rest[:count]})
		rest = rest[count:]
	}
	for _, b := range s.blobs {
		write(record{RemainsBlob: b.content})
	}
	for _, r := range s.remains {
		write(record{Remains: r})
	}
	for _, files := range s.files {
		write(record{Files: &files})
	}
	for id, blocks := range s.results {
		for i := range blocks {
			write(record{ResultsOf: id, Results: &blocks[i]})
		}
	}
	write(record{End: true})
	return errors.Join(err, out.Flush())
}

// Read decodes what Snapshot.Write wrote.
func Read(r io.Reader) (*Ledger, error) {
	frames := model.NewFrameReader(r)
	var first record
	if err := frames.Read(&first); err != nil {
		return nil, fmt.Errorf("reading the snapshot's head: %w", err)
	}
	if err := model.CheckFormat("the snapshot", first.Format); err != nil {
		return nil, err
	}
	if first.Head == nil {
		return nil, errors.New("the snapshot has no head")
	}
	l := New()
	l.Head = *first.Head
	for {
		var next record
		if err := frames.Read(&next); err != nil {
			return nil, fmt.Errorf("reading the snapshot: %w", err)
		}
		if next.End {
			return l, nil
		}
		if err := l.load(&next); err != nil {
			return nil, err
		}
	}
}

func (l *Ledger) load(r *record) error {
	switch {
	case r.Credential != nil:
		l.Credentials[r.Credential.Secret] = *r.Credential
	case r.Node != nil:
		l.indexNode(*r.Node)
	case r.Blob != nil:
		l.blobs[model.DigestOf(r.Blob)] = blob{content: r.Blob}
	case r.Job != nil && l.Jobs.Get(r.Job.ID) == nil:
		l.Jobs.add(r.Job.ID, r.Job)
		l.useContent(r.Job, 1)
		l.indexPulled(r.Job)
	case r.Outcome != nil:
		l.loadOutcome(*r.Outcome)
	case r.Container != nil && l.Jobs.Get(r.Container.Job) != nil && l.Nodes[r.Container.Node] != nil:
		l.indexContainer(*r.Container, l.Jobs.Get(r.Container.Job), l.Nodes[r.Container.Node])
	case r.Requests != nil:
		for _, request := range r.Requests {
			l.requests.add(request)
		}
	case r.Finished != nil:
		for _, job := range r.Finished {
			l.History.addFinished(job)
		}
	case r.RemainsBlob != nil:
		l.History.blobs[model.DigestOf(r.RemainsBlob)] = blob{content: r.RemainsBlob}
	case r.Remains != nil:
		l.History.hold(r.Remains)
	case r.Files != nil && r.Files.Job != nil:
		r.Files.Job = cmp.Or(l.History.jobs[r.Files.Job.ID], r.Files.Job)
		l.History.files[r.Files.Job.ID] = *r.Files
	case r.Results != nil:
		l.History.results[r.ResultsOf] = append(l.History.results[r.ResultsOf], *r.Results)
		l.History.count += r.Results.Count
	default:
		return errors.New("the snapshot holds a record that makes no sense")
	}
	return nil
}
