package tasklog

import (
	"cmp"
	"sync"
	"time"

	"github.com/covey-sched/covey/sched/model"
)

// indexLife is how long an index is kept. Making it again costs one walk through the log.
const indexLife = time.Minute

// Reader reads a node's logs. It remembers where tasks wrote, so that reading each in turn does not take quadratic time.
type Reader struct{ indexes sync.Map }

type index struct {
	mu      sync.Mutex
	scanned int64
	// byTask has the stretch from each task's first record to its last.
	byTask map[model.Task]run
}

// find returns the stretch in which a task wrote, and how far the log was looked through for that.
func (r *Reader) find(s *scanner, task model.Task, size int64) (found run, scanned int64, err error) {
	path := s.file.Name()
	stored, known := r.indexes.LoadOrStore(path, &index{byTask: map[model.Task]run{}})
	if !known {
		time.AfterFunc(indexLife, func() { r.indexes.Delete(path) })
	}
	x := stored.(*index)
	x.mu.Lock()
	defer x.mu.Unlock()
	err = s.each(x.scanned, max(size, x.scanned), noData, func(record Record) error {
		stretch := cmp.Or(x.byTask[record.Task], run{start: x.scanned})
		stretch.end, x.scanned = record.Next, record.Next
		x.byTask[record.Task] = stretch
		return nil
	})
	return x.byTask[task], x.scanned, err
}
