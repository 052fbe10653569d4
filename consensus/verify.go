package consensus

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrDamaged means that the files are not what was written. Moving the folder
// away gives the member a new ID, under which a leader can refill it.
var ErrDamaged = errors.New("the log is damaged")

// The keys under which Raft keeps its term and its vote.
var (
	termKey  = []byte("CurrentTerm")
	voteKeys = [][]byte{[]byte("LastVoteTerm"), []byte("LastVoteCand")}
)

// verify reads everything before Raft does, since Raft and bolt panic on what they cannot read.
func verify(dir string, logger hclog.Logger) error {
	if _, err := os.Stat(filepath.Join(dir, boltFile)); errors.Is(err, fs.ErrNotExist) {
		if snapshots, _ := filepath.Glob(filepath.Join(dir, "snapshots", "*")); len(snapshots) > 0 {
			return fmt.Errorf("%w: %s is missing", ErrDamaged, boltFile)
		}
		return nil
	}
	err := readEverything(dir, logger)
	for _, innocent := range []error{nil, fs.ErrPermission, bolterrors.ErrTimeout, syscall.ENOSPC, syscall.EROFS, syscall.EMFILE, syscall.ENOMEM} {
		if errors.Is(err, innocent) {
			return err
		}
	}
	return fmt.Errorf("%w: %w", ErrDamaged, err)
}

func readEverything(dir string, logger hclog.Logger) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s cannot be read: %v", boltFile, cause)
		}
	}()
	s, err := openFiles(dir, true, logger)
	if err != nil {
		return err
	}
	snapshot, source, err := s.latestSnapshot() // checks the snapshot's checksum
	if err == nil && source != nil {
		err = source.Close()
	}
	if err == nil {
		err = s.verifyEntries(snapshot)
	}
	// Not deferred: after a panic, closing would wait for the transaction that it left open.
	return errors.Join(err, s.Close())
}

func (s *store) verifyEntries(snapshot *raft.SnapshotMeta) error {
	first, firstErr := s.FirstIndex()
	last, lastErr := s.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil {
		return err
	}
	term := snapshot.Term
	for index := min(first, snapshot.Index+1); index <= last && last > 0; index++ {
		var entry raft.Log
		// An installed snapshot leaves a gap behind it.
		if err := s.GetLog(index, &entry); err != nil && (index > snapshot.Index || !errors.Is(err, raft.ErrLogNotFound)) {
			return fmt.Errorf("entry %d: %w", index, err)
		}
		term = max(term, entry.Term)
	}
	for _, key := range append(voteKeys, idKey, termKey) {
		_, err := s.Get(key)
		optional := term == 0 || string(key) != string(idKey) && string(key) != string(termKey)
		if err != nil && (!optional || !errors.Is(err, raftboltdb.ErrKeyNotFound)) {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}
