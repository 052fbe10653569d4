package consensus

import (
	"errors"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// minLogGrowth is the least that the log grows between snapshots. Raft's own
// threshold counts entries, which says little when entries are batches.
const minLogGrowth = 8 << 20

// fsm adapts a Machine to Raft and asks for snapshots as the log grows.
type fsm struct {
	machine Machine
	// grown carries the number of entries that made the log grow.
	grown         chan uint64
	logEntries    uint64
	logBytes      int64
	snapshotBytes atomic.Int64
	failure       atomic.Pointer[error]
}

func newFSM(machine Machine) *fsm { return &fsm{machine: machine, grown: make(chan uint64, 1)} }

func (f *fsm) Apply(entry *raft.Log) any {
	f.logEntries++
	// Waiting for a share of the last snapshot's size bounds the writing that snapshots add.
	if f.logBytes += int64(len(entry.Data)); f.logBytes > max(minLogGrowth, f.snapshotBytes.Load()/4) {
		select {
		case f.grown <- f.logEntries:
		default:
		}
		f.logBytes, f.logEntries = 0, 0
	}
	return f.machine.Apply(entry.Index, entry.Data)
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	f.logBytes, f.logEntries = 0, 0
	return &snapshot{write: f.machine.Snapshot(), size: &f.snapshotBytes}, nil
}

func (f *fsm) Restore(source io.ReadCloser) error {
	err := f.machine.Restore(source)
	f.failure.Store(&err)
	return err
}

// restoreFailure returns the machine's reason, which Raft only logs.
func (f *fsm) restoreFailure() error {
	if err := f.failure.Load(); err != nil {
		return *err
	}
	return nil
}

type snapshot struct {
	write func(io.Writer) error
	size  *atomic.Int64
	sink  io.Writer
}

func (s *snapshot) Persist(sink raft.SnapshotSink) error {
	s.sink = sink
	s.size.Store(0)
	if err := s.write(s); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (s *snapshot) Write(data []byte) (int, error) {
	s.size.Add(int64(len(data)))
	return s.sink.Write(data)
}

func (s *snapshot) Release() {}
