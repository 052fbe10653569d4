// Package tasklog keeps the output of tasks: one file for each job on each node,
// of records in the order in which they were written. An array of a million
// short tasks thus costs one file, and following it needs one offset.
package tasklog

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/covey-sched/covey/sched/model"
)

// Stream says what a record is.
type Stream uint8

// The streams. Zero is none, so that a hole left by a crash is not taken for a record.
const (
	Stdout Stream = iota + 1
	Stderr
	// End follows the last output of an attempt that had any.
	End
)

// Record is a piece of one attempt's output.
type Record struct {
	Task    model.Task
	Attempt uint32
	Stream  Stream
	Data    []byte
	// Next is the offset of the following record.
	Next int64
}

const (
	// HeaderSize is the room that Append needs before the data.
	HeaderSize = 12
	// MaxData bounds a record's data.
	MaxData = 64 << 10
)

// Dir returns the folder of logs in a data folder.
func Dir(dataDir string) string { return filepath.Join(dataDir, "logs") }

// Name names a job's files. The time sets apart jobs that got one id from two restores of one backup.
func Name(job model.JobID, submitted model.Time) string { return fmt.Sprintf("%d-%x", job, submitted) }

// JobOf undoes Name.
func JobOf(name string) (job model.JobID, ok bool) {
	_, err := fmt.Sscanf(name, "%d-", &job)
	return job, err == nil
}

func putHeader(header []byte, task model.Task, attempt uint32, stream Stream, size int) {
	binary.BigEndian.PutUint32(header, uint32(task))
	binary.BigEndian.PutUint32(header[4:], attempt)
	binary.BigEndian.PutUint32(header[8:], uint32(stream)<<24|uint32(size))
}

// scanner reads the whole records of a stretch of a file.
type scanner struct {
	file        *os.File
	source      *bufio.Reader
	offset, end int64
	data        []byte
}

func newScanner(file *os.File) *scanner {
	return &scanner{file: file, source: bufio.NewReaderSize(nil, 16<<10)}
}

func (s *scanner) seek(offset, end int64) {
	s.offset, s.end = offset, end
	s.source.Reset(io.NewSectionReader(s.file, offset, end-offset))
}

// next returns io.EOF where the whole records end. Data is read only if wanted, and holds until the next call.
func (s *scanner) next(wanted func(model.Task) bool) (Record, error) {
	var header [HeaderSize]byte
	if _, err := io.ReadFull(s.source, header[:]); err != nil {
		return Record{}, wholeOnly(err)
	}
	size := int(binary.BigEndian.Uint32(header[8:]) & (1<<24 - 1))
	record := Record{
		Task: model.Task(binary.BigEndian.Uint32(header[:])), Attempt: binary.BigEndian.Uint32(header[4:]),
		Stream: Stream(header[8]), Next: s.offset + HeaderSize + int64(size),
	}
	if record.Stream < Stdout || record.Stream > End || size > MaxData || record.Next > s.end {
		return Record{}, io.EOF
	}
	switch {
	case wanted(record.Task):
		if cap(s.data) < size {
			s.data = make([]byte, MaxData)
		}
		record.Data = s.data[:size]
		if _, err := io.ReadFull(s.source, record.Data); err != nil {
			return Record{}, wholeOnly(err)
		}
	case size <= s.source.Buffered():
		_, _ = s.source.Discard(size)
	default:
		s.seek(record.Next, s.end)
	}
	s.offset = record.Next
	return record, nil
}

func wholeOnly(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return io.EOF
	}
	return err
}

// each visits the records from offset to end.
func (s *scanner) each(offset, end int64, wanted func(model.Task) bool, visit func(Record) error) error {
	for s.seek(offset, end); ; {
		record, err := s.next(wanted)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(record)
		}
		if err != nil {
			return err
		}
	}
}

func noData(model.Task) bool { return false }
