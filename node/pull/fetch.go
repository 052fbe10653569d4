package pull

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/sched/model"
)

// free is what a fetch command is told.
type free struct {
	Source    string             `json:"source"`
	Node      string             `json:"node"`
	Rack      string             `json:"rack"`
	Labels    map[string]string  `json:"labels,omitempty"`
	Tasks     int64              `json:"tasks"`
	CPUs      float64            `json:"cpus"`
	Memory    model.Bytes        `json:"memory"`
	Resources map[string]float64 `json:"resources,omitempty"`
}

func (s *source) journalPath() string { return filepath.Join(s.config.Dir, s.Name) }

// pull fetches tasks and sees them through, calling booked once they are jobs. It reports whether to ask for more at once.
func (s *source) pull(ctx context.Context, opening service.Opening, booked func()) (fruitful bool) {
	if opening.Fault != "" {
		s.warn(ctx, "a source is not asked for work", errors.New(opening.Fault))
		return false
	}
	offer := s.config.Offer
	fetch, err := s.command(s.Fetch, appendLine(nil, free{
		Source: s.Name, Node: offer.Name, Rack: offer.Rack, Labels: offer.Labels,
		Tasks: opening.Tasks, CPUs: opening.Free.CPU.Float(), Memory: opening.Free.Memory, Resources: model.Floats(opening.Free.Named),
	}))
	var j *journal
	if err == nil {
		owner, _, _ := s.accounts()
		j, err = newJournal(s.journalPath(), heading{Fetch: rand.Text(), Clock: opening.Clock, Owner: owner})
	}
	if err != nil {
		s.warn(ctx, "a source is not asked for work", err)
		return false
	}
	defer j.Close()
	// What it has printed may have been popped, so it counts however the command ends.
	err = j.record(ctx, fetch)
	s.warn(ctx, "a source's fetch command failed", err)
	return s.settle(ctx, j, booked) && err == nil
}

// recover sees through what an earlier process of this node had fetched.
func (s *source) recover(ctx, working context.Context) {
	j, err := openJournal(s.journalPath())
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			s.logger.Error("tasks that were fetched before the node stopped cannot be read", "error", err)
		}
		return
	}
	defer j.Close()
	if j.awaitWriter(ctx, s.timeout); ctx.Err() == nil {
		s.settle(working, j, func() {})
	}
}

// settle submits a journal's tasks, tells the source, and then discards it. It reports whether there was a new job.
func (s *source) settle(ctx context.Context, j *journal, booked func()) (fruitful bool) {
	var head heading
	var output []byte
	persist := func(what string, try func() error) bool {
		for pace := (backoff{longest: s.poll}); ; {
			err := try()
			if err == nil {
				return true
			}
			_ = j.Sync() // it may be needed for long; if this fails, the source's claim is left
			if s.warn(ctx, what, err); !pace.wait(ctx) {
				return false
			}
		}
	}
	if !persist("fetched tasks cannot be read", func() (err error) { head, output, err = j.read(); return err }) {
		return false
	}
	drafts, refused := s.parse(output)
	var verdicts []service.Verdict
	if len(drafts) > 0 && !persist("fetched tasks cannot be submitted yet", func() (err error) {
		verdicts, err = s.config.Cluster.SubmitPulled(ctx, service.Haul{Fetch: head.Fetch, Clock: head.Clock, Owner: head.Owner, Drafts: drafts})
		return err
	}) {
		return false
	}
	booked()
	fruitful = slices.ContainsFunc(verdicts, func(v service.Verdict) bool { return v.Accepted && !v.Known })
	verdicts = append(verdicts, refused...)
	s.logRejected(ctx, verdicts)
	if persist("a source's reply command failed; nothing is fetched until it succeeds", func() (err error) {
		if s.Reply != "" && len(verdicts) > 0 {
			err = tell(ctx, s, s.Reply, verdicts)
		}
		// It may have choked on those for which it has no use.
		verdicts = slices.DeleteFunc(verdicts, func(v service.Verdict) bool { return v.ID == nil })
		return err
	}) {
		j.discard()
	}
	return fruitful
}

func (s *source) logRejected(ctx context.Context, verdicts []service.Verdict) {
	for _, v := range verdicts {
		switch {
		case v.Accepted:
		case v.ID == nil || s.Reply != "":
			s.warn(ctx, "a source's output was rejected", errors.New(v.Reason))
		default: // this is all that is left of it
			s.logger.Warn("a task was rejected", "id", string(v.ID), "reason", v.Reason)
		}
	}
}
