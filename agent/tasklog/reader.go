package tasklog

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// Query selects records.
type Query struct {
	Offset      int64
	First, Last model.Task
	// ByTask sorts by task and attempt. Otherwise records come as they were written.
	ByTask bool
}

func (q Query) wants(task model.Task) bool { return task >= q.First && task <= q.Last }

// Read passes the selected records to emit, which must not keep their data, and
// returns the offset that it reached. A log that does not exist is empty.
func (r *Reader) Read(path string, query Query, emit func(Record) error) (int64, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return query.Offset, nil
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	s := newScanner(file)
	if query.ByTask && query.First != query.Last {
		return readByTask(s, query, info.Size(), emit)
	}
	emitWanted := func(record Record) error {
		if !query.wants(record.Task) {
			return nil
		}
		return emit(record)
	}
	if query.First != query.Last || info.Size()-query.Offset <= smallLog {
		err = s.each(query.Offset, info.Size(), query.wants, emitWanted)
		return s.offset, err
	}
	stretch, scanned, err := r.find(s, query.First, info.Size())
	if err == nil && stretch.end > query.Offset {
		err = s.each(max(stretch.start, query.Offset), stretch.end, query.wants, emitWanted)
	}
	return max(scanned, query.Offset), err
}

// run is a stretch of the file that one task wrote.
type run struct {
	task       model.Task
	start, end int64
}

func readByTask(s *scanner, query Query, size int64, emit func(Record) error) (int64, error) {
	var runs []run
	start := query.Offset
	err := s.each(start, size, noData, func(record Record) error {
		if last := len(runs) - 1; last >= 0 && runs[last].task == record.Task && runs[last].end == start {
			runs[last].end = record.Next
		} else if query.wants(record.Task) {
			runs = append(runs, run{record.Task, start, record.Next})
		}
		start = record.Next
		return nil
	})
	// A task's attempts on one node follow each other, so a stable sort orders them too.
	slices.SortStableFunc(runs, func(a, b run) int { return cmp.Compare(a.task, b.task) })
	for i := 0; i < len(runs) && err == nil; i++ {
		err = s.each(runs[i].start, runs[i].end, query.wants, emit)
	}
	return start, err
}
