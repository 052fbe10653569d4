package tasklog

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/sched/model"
)

// Writer appends to one job's log. The file is made at the first output.
type Writer struct {
	path string
	mu   sync.Mutex
	file *os.File
	// size is the length of the whole records, or -1 until the file has been read.
	size int64
}

// NewWriter returns the one writer of the log at path.
func NewWriter(path string) *Writer { return &Writer{path: path, size: -1} }

// Append writes buffer[HeaderSize:] as a record, using the room before it, and returns the log's new length.
func (w *Writer) Append(task model.Task, attempt uint32, stream Stream, buffer []byte) (int64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.open(); err != nil {
		return 0, err
	}
	if w.size > smallLog && stream != End && w.isCrowding() {
		return 0, ErrCrowding
	}
	putHeader(buffer, task, attempt, stream, len(buffer)-HeaderSize)
	if _, err := w.file.WriteAt(buffer, w.size); err != nil {
		return 0, errors.Join(err, w.file.Truncate(w.size))
	}
	w.size += int64(len(buffer))
	return w.size, nil
}

// smallLog is a size that any job's log may reach.
const smallLog = 1 << 20

// ErrCrowding stops one job from filling the disk, which would fail other jobs and put the node out of use.
var ErrCrowding = errors.New("the job's log takes half of the disk's free room")

func (w *Writer) isCrowding() bool {
	var disk unix.Statfs_t
	return unix.Fstatfs(int(w.file.Fd()), &disk) == nil && w.size > int64(disk.Bavail)*disk.Bsize
}

func (w *Writer) open() error {
	if w.file != nil {
		return nil
	}
	file, err := os.OpenFile(w.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Size() != w.size {
		w.size, err = cutTornRecord(file, info.Size())
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	w.file = file
	return nil
}

// cutTornRecord drops what a crash left half written, which would hide all that follows.
func cutTornRecord(file *os.File, size int64) (int64, error) {
	if size == 0 {
		return 0, nil
	}
	s := newScanner(file)
	if err := s.each(0, size, noData, func(Record) error { return nil }); err != nil {
		return -1, err
	}
	return s.offset, file.Truncate(s.offset)
}

// Rest closes the file until the next Append.
func (w *Writer) Rest() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file != nil {
		_ = w.file.Close() // local filesystems report failures at the write
		w.file = nil
	}
}
