package store

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/sched/model"
)

// Peers is how a store reaches those of other members.
type Peers struct {
	Self   model.NodeID
	Book   *roster.Book
	Logger *slog.Logger
	// Read opens a member's copy from an offset on. It fails with NotFound if there is none.
	Read func(context.Context, model.NodeID, model.Object, model.Bytes) (io.ReadCloser, error)
}

// lastResorts is how many other members are asked for what the voters lack.
const lastResorts = 16

// transfer is one try at getting an object, which all who want it share. It goes on if they leave.
type transfer struct {
	done chan struct{}
	err  error
}

// Ensure returns once this node has a copy, asking first the member hint unless that is zero.
// It fails with NotFound if the object is gone for good, and with Unavailable if another try may help.
func (s *Store) Ensure(ctx context.Context, object model.Object, hint model.NodeID) error {
	s.mu.Lock()
	if _, err := os.Stat(s.path(object)); err == nil {
		s.mu.Unlock()
		return nil
	}
	u := s.useOf(object)
	if u.transfer == nil {
		t := &transfer{done: make(chan struct{})}
		u.transfer = t
		go func() {
			t.err = s.pull(object, hint)
			s.mu.Lock()
			defer s.mu.Unlock()
			if u.transfer = nil; t.err != nil && u.pins == 0 {
				delete(s.uses, object)
			}
			close(t.done)
		}()
	}
	t := u.transfer
	s.mu.Unlock()
	select {
	case <-t.done:
		return t.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Store) sources(known *roster.Roster, hint model.NodeID) []model.NodeID {
	sources := slices.Clone(known.Voters)
	rand.Shuffle(len(sources), func(i, j int) { sources[i], sources[j] = sources[j], sources[i] })
	for _, at := range rand.Perm(len(known.Peers)) {
		if id := known.Peers[at].ID; !slices.Contains(sources, id) {
			if sources = append(sources, id); len(sources) == len(known.Voters)+lastResorts {
				break
			}
		}
	}
	if hint != 0 {
		sources = slices.Insert(slices.DeleteFunc(sources, func(id model.NodeID) bool { return id == hint }), 0, hint)
	}
	return sources
}

// pull goes on with the next source where one breaks off, and starts afresh after a copy that is damaged.
func (s *Store) pull(object model.Object, hint model.NodeID) error {
	d, err := s.newDraft()
	if err != nil {
		return err
	}
	defer func() { d.abandon() }()
	if err := wire.CheckRoom(s.dir, object.Size()); err != nil {
		return err
	}
	known, lacking := s.peers.Book.Current(), 0
	for _, source := range s.sources(known, hint) {
		switch err = s.copyFrom(source, object, d); {
		case err == nil && d.size == object.Size() && object.HasDigest(d.digest.Sum(nil)):
			s.peers.Logger.Debug("an object has arrived", "size", d.size, "from", source)
			return d.commit(s.path(object))
		case err == nil:
			s.peers.Logger.Warn("a copy of an input is damaged", "from", source)
			fresh, err := s.newDraft()
			if err != nil {
				return err
			}
			d.abandon()
			d = fresh
		case !errors.As(err, new(sourceError)):
			return err
		case model.CodeOf(err) != model.NotFound:
			continue
		}
		if slices.Contains(known.Voters, source) {
			lacking++
		}
	}
	if 2*lacking > len(known.Voters) {
		return model.Errorf(model.NotFound, "no node has a whole copy any more")
	}
	return model.Errorf(model.Unavailable, "the nodes that have a copy cannot be reached")
}

func (s *Store) copyFrom(source model.NodeID, object model.Object, d *draft) error {
	if source == s.peers.Self {
		return sourceError{model.Errorf(model.NotFound, "this node has no copy")}
	}
	content, err := s.peers.Read(s.ctx, source, object, d.size)
	if err != nil {
		return sourceError{err}
	}
	defer content.Close()
	return d.append(content)
}
