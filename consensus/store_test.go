package consensus

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T) (dir string, id ID) {
	dir = t.TempDir()
	check(t, Found(dir, 1, func(w io.Writer) error {
		_, err := io.WriteString(w, "the founding state")
		return err
	}))
	s, err := openStore(dir, 1, hclog.NewNullLogger())
	check(t, err)
	for index := range uint64(200) {
		check(t, s.StoreLog(&raft.Log{Index: index + 2, Term: 1, Data: bytes.Repeat([]byte("an entry "), 20)}))
	}
	check(t, s.Close())
	return dir, s.id
}

func rewrite(t *testing.T, pattern string, change func([]byte) []byte) {
	paths, _ := filepath.Glob(pattern)
	data, err := os.ReadFile(paths[0])
	check(t, err)
	check(t, os.WriteFile(paths[0], change(data), 0o600))
}

func TestDamageIsFoundBeforeRaftStarts(t *testing.T) {
	inBolt := func(change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, dir string) { rewrite(t, filepath.Join(dir, boltFile), change) }
	}
	for name, damage := range map[string]func(t *testing.T, dir string){
		"changed entries": inBolt(func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("entry"), []byte("entrY")) }),
		"cut short":       inBolt(func(data []byte) []byte { return data[:5*os.Getpagesize()] }),
		"emptied":         inBolt(func([]byte) []byte { return nil }),
		"overwritten":     inBolt(func(data []byte) []byte { return bytes.Repeat([]byte{0xA5}, len(data)) }),
		"zeroed pages":    inBolt(func(data []byte) []byte { clear(data[2*os.Getpagesize():]); return data }),
		"log removed":     func(t *testing.T, dir string) { check(t, os.Remove(filepath.Join(dir, boltFile))) },
		"no snapshot":     func(t *testing.T, dir string) { check(t, os.RemoveAll(filepath.Join(dir, "snapshots"))) },
		"changed snapshot": func(t *testing.T, dir string) {
			rewrite(t, filepath.Join(dir, "snapshots", "*", "state.bin"), bytes.ToUpper)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, _ := newStore(t)
			damage(t, dir)
			if _, err := openStore(dir, 1, hclog.NewNullLogger()); !errors.Is(err, ErrDamaged) {
				t.Fatalf("got %v", err)
			}
		})
	}
}

func TestAStoreKeepsItsIDAndANewOneHasAnother(t *testing.T) {
	dir, id := newStore(t)
	again, err := openStore(dir, 1, hclog.NewNullLogger())
	check(t, err)
	check(t, again.Close())
	if _, other := newStore(t); again.id != id || other == id || other.Member() != 1 {
		t.Fatalf("got %s, then %s, and afresh %s", id, again.id, other)
	}
}
