package store

import (
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// flushEvery keeps little unwritten, since the log's syncs may have to wait for all of it.
const flushEvery = 8 * model.MiB

// draft is an object that is being written.
type draft struct {
	file          *os.File
	digest        hash.Hash
	size, flushed model.Bytes
}

func (s *Store) newDraft() (*draft, error) {
	if err := errors.Join(os.MkdirAll(s.dir, 0o700), wire.CheckRoom(s.dir, 0)); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(s.dir, "draft-")
	return &draft{file: file, digest: sha256.New()}, err
}

// sourceError is a failure to read, after which another source may go on.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

func (d *draft) append(source io.Reader) error {
	for buffer := make([]byte, 256*model.KiB); ; {
		size, readErr := source.Read(buffer)
		if err := d.write(buffer[:size]); err != nil || readErr == io.EOF {
			return err
		}
		if readErr != nil {
			return sourceError{readErr}
		}
	}
}

func (d *draft) write(data []byte) error {
	d.digest.Write(data)
	_, err := d.file.Write(data)
	if d.size += model.Bytes(len(data)); err != nil || d.size-d.flushed < flushEvery {
		return err
	}
	d.flushed = d.size
	return errors.Join(unix.SyncFileRange(int(d.file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WAIT_BEFORE|unix.SYNC_FILE_RANGE_WRITE), wire.CheckRoom(d.file.Name(), 0))
}

// commit syncs the folder above too, since the store's own may be new.
func (d *draft) commit(path string) error {
	if err := d.file.Sync(); err != nil {
		return err
	}
	return errors.Join(os.Rename(d.file.Name(), path), syncDir(filepath.Dir(path)), syncDir(filepath.Dir(filepath.Dir(path))))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// abandon does no harm after commit.
func (d *draft) abandon() { _, _ = d.file.Close(), os.Remove(d.file.Name()) }
