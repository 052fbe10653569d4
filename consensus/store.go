package consensus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

const boltFile = "raft.db"

// idKey keeps the Raft id with the votes cast under it, so that both are lost together.
var idKey = []byte("ID")

// store is raft-boltdb with a checksum on every value, which bolt lacks, and a reserve of disk.
type store struct {
	*raftboltdb.BoltStore
	id        ID
	cached    raft.LogStore
	snapshots *raft.FileSnapshotStore
	reserve   reserve
	// failing is set while writes fail.
	failing      atomic.Bool
	writingSince atomic.Pointer[time.Time]
	closing      <-chan struct{}
}

func openFiles(dir string, readOnly bool, logger hclog.Logger) (*store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &store{reserve: reserve(filepath.Join(dir, "reserve"))}
	err := s.write(func() (err error) {
		s.snapshots, err = raft.NewFileSnapshotStoreWithLogger(dir, 1, logger)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.BoltStore, err = raftboltdb.New(raftboltdb.Options{
		Path: filepath.Join(dir, boltFile), MsgpackUseNewTimeFormat: true,
		BoltOptions: &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType, ReadOnly: readOnly},
	})
	return s, err
}

func openStore(dir string, member Member, logger hclog.Logger) (*store, error) {
	if err := verify(dir, logger); err != nil {
		return nil, err
	}
	s, err := openFiles(dir, false, logger)
	if err != nil {
		return nil, fmt.Errorf("opening the log in %s: %w", dir, err)
	}
	stored, err := s.Get(idKey)
	if s.id = ID(stored); errors.Is(err, raftboltdb.ErrKeyNotFound) {
		s.id = newID(member)
		err = s.put(idKey, []byte(s.id))
	}
	if err == nil {
		s.cached, err = raft.NewLogCache(32, s)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.reserve.fill()
	return s, nil
}

// Found starts a log in an empty dir, with member as its one voter and the state that write gives.
func Found(dir string, member Member, write func(io.Writer) error) error {
	s, err := openStore(dir, member, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	_, codec := raft.NewInmemTransport("") // only encodes addresses
	voters := raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(s.id), Address: raft.ServerAddress(s.id)}}}
	sink, err := s.snapshots.Create(raft.SnapshotVersionMax, 1, 1, voters, 1, codec)
	if err == nil {
		err = (&snapshot{write: write, size: new(atomic.Int64)}).Persist(sink)
	}
	return errors.Join(err, s.put(termKey, binary.BigEndian.AppendUint64(nil, 1)), s.Close())
}

// write gives the reserve up if that is what it takes.
func (s *store) write(do func() error) error {
	s.writingSince.Store(new(time.Now()))
	defer s.writingSince.Store(nil)
	err := do()
	if err != nil && s.reserve.release() {
		err = do()
	}
	s.failing.Store(err != nil)
	return err
}

// isHung reports whether a write has been under way for longer than a busy disk would take.
func (s *store) isHung() bool {
	since := s.writingSince.Load()
	return since != nil && time.Since(*since) > 4*time.Second
}

// mend finds out whether a failing disk works again, and takes the reserve back.
func (s *store) mend() {
	if !s.failing.Load() || s.put(idKey, []byte(s.id)) == nil {
		s.reserve.fill()
	}
}

func (s *store) latestSnapshot() (*raft.SnapshotMeta, io.ReadCloser, error) {
	snapshots, err := s.snapshots.List()
	if err != nil || len(snapshots) == 0 {
		return &raft.SnapshotMeta{}, nil, err
	}
	return s.snapshots.Open(snapshots[0].ID)
}

func checksum(header, data []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.ChecksumIEEE(header), crc32.IEEETable, data))
}

func entryChecksum(index uint64, entry *raft.Log) []byte {
	header := binary.BigEndian.AppendUint64([]byte{byte(entry.Type)}, index)
	return checksum(binary.BigEndian.AppendUint64(header, entry.Term), entry.Data)
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *store) StoreLogs(entries []*raft.Log) error {
	summed := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		summed[i] = new(*entry)
		summed[i].Extensions = entryChecksum(entry.Index, entry)
	}
	return s.write(func() error { return s.BoltStore.StoreLogs(summed) })
}

func (s *store) GetLog(index uint64, entry *raft.Log) error {
	if err := s.BoltStore.GetLog(index, entry); err != nil {
		return err
	}
	if entry.Index != index || !slices.Equal(entry.Extensions, entryChecksum(index, entry)) {
		return fmt.Errorf("entry %d fails its checksum", index)
	}
	entry.Extensions = nil
	return nil
}

// Set is how Raft stores its term and vote. It panics if that fails, so while
// the disk is full it is kept waiting, which to its peers is a member that is down.
func (s *store) Set(key, value []byte) error {
	for s.put(key, value) != nil {
		select {
		case <-time.After(retryPause):
		case <-s.closing:
			runtime.Goexit()
		}
	}
	return nil
}

func (s *store) put(key, value []byte) error {
	return s.write(func() error { return s.BoltStore.Set(key, append(checksum(key, value), value...)) })
}

func (s *store) Get(key []byte) ([]byte, error) {
	stored, err := s.BoltStore.Get(key)
	if err != nil {
		return nil, err
	}
	if len(stored) < crc32.Size || !slices.Equal(stored[:crc32.Size], checksum(key, stored[crc32.Size:])) {
		return nil, fmt.Errorf("the value of %s fails its checksum", key)
	}
	return stored[crc32.Size:], nil
}

func (s *store) SetUint64(key []byte, value uint64) error {
	return s.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

func (s *store) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if err != nil {
		return 0, err
	}
	return binary.BigEndian.Uint64(value), nil
}
