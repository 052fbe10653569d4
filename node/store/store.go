// Package store keeps a node's copies of objects: content that jobs need, and that is too large for the log.
package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

const (
	// uploadPatience is how long an object waits for its job to be submitted.
	uploadPatience = time.Hour
	// linger outlasts a submission that is on its way to the leader when its node dies.
	linger = 5 * time.Second
	// restartPatience lets a client go on whose upload came just before a restart.
	restartPatience = time.Minute
)

// Store is a folder of objects, each whole and on disk if it has its name.
type Store struct {
	dir    string
	peers  Peers
	ctx    context.Context
	opened time.Time

	mu   sync.Mutex
	uses map[model.Object]*use
}

// use is why an object must stay, whatever the ledger says.
type use struct {
	pins     int
	unpinned time.Time
	// uploads counts those that no submission has followed, of which the last came then.
	uploads  int
	uploaded time.Time
	transfer *transfer
}

// Open takes over the objects of a data folder. Transfers end with ctx.
func Open(ctx context.Context, dataDir string, peers Peers) (*Store, error) {
	s := &Store{dir: wire.ObjectDir(dataDir), peers: peers, ctx: ctx, uses: map[model.Object]*use{}}
	entries, _ := os.ReadDir(s.dir) // it is made for the first
	for _, entry := range entries {
		if model.Object(entry.Name()).Check() == nil {
			s.opened = time.Now()
		} else if err := os.Remove(filepath.Join(s.dir, entry.Name())); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Store) path(object model.Object) string { return filepath.Join(s.dir, string(object)) }

// useOf needs the lock.
func (s *Store) useOf(object model.Object) *use {
	if s.uses[object] == nil {
		s.uses[object] = &use{}
	}
	return s.uses[object]
}

// Read opens an object that this node has.
func (s *Store) Read(object model.Object) (*os.File, error) {
	if err := object.Check(); err != nil {
		return nil, err
	}
	file, err := os.Open(s.path(object))
	if errors.Is(err, fs.ErrNotExist) {
		err = model.Errorf(model.NotFound, "this node has no copy")
	}
	return file, err
}

// Put stores a user's content, and keeps it until a submission has followed.
func (s *Store) Put(owner model.User, content io.Reader) (model.Object, error) {
	draft, err := s.newDraft()
	if err != nil {
		return "", err
	}
	defer draft.abandon()
	if err := draft.append(content); err != nil {
		return "", err
	}
	object := model.NewObject(owner, draft.digest.Sum(make([]byte, 0, sha256.Size)), draft.size)
	s.mu.Lock()
	u := s.useOf(object)
	u.uploads, u.uploaded = u.uploads+1, time.Now()
	s.mu.Unlock()
	if _, err := os.Stat(s.path(object)); err == nil {
		return object, nil
	}
	return object, draft.commit(s.path(object))
}

// Pin keeps objects, or those that come under these names, until unpin is called. That says whether a submission has taken them.
func (s *Store) Pin(objects []model.Object) (unpin func(submitted bool)) {
	change := func(change func(*use)) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, object := range objects {
			change(s.useOf(object))
		}
	}
	change(func(u *use) { u.pins++ })
	return func(submitted bool) {
		change(func(u *use) {
			if u.pins, u.unpinned = u.pins-1, time.Now(); submitted && u.uploads > 0 {
				u.uploads--
			}
		})
	}
}

func (u *use) keeps(asOf time.Time) bool {
	return u.pins > 0 || u.transfer != nil || asOf.Sub(u.unpinned) < linger || u.uploads > 0 && asOf.Sub(u.uploaded) < uploadPatience
}

// Sweep drops the objects that unneeded picks, unless they may have come to be needed since it was asked.
func (s *Store) Sweep(unneeded func([]model.Object) ([]model.Object, error)) error {
	asked := time.Now()
	entries, _ := os.ReadDir(s.dir)
	var held []model.Object
	for _, entry := range entries {
		if object := model.Object(entry.Name()); object.Check() == nil {
			held = append(held, object)
		}
	}
	if len(held) == 0 || asked.Sub(s.opened) < restartPatience {
		return nil
	}
	spare, err := unneeded(held)
	for _, object := range spare {
		s.mu.Lock()
		dropped := s.path(object) + ".dropped"
		if !s.useOf(object).keeps(asked) && os.Rename(s.path(object), dropped) == nil { // removing takes too long for the lock
			delete(s.uses, object)
		}
		s.mu.Unlock()
		_ = os.Remove(dropped)
	}
	return err
}
