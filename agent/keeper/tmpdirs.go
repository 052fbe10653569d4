package keeper

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/account"
)

const maxSpareTmpDirs = 64

// tmpDirs hands out each container's private TMPDIR. One that was left empty goes
// to the same user's next container: making and removing a folder costs disk writes.
type tmpDirs struct {
	parent string

	mu     sync.Mutex
	serial int
	spare  []tmpDir
}

type tmpDir struct {
	path     string
	uid, gid uint32
}

func (t *tmpDirs) take(user *account.Account) (string, error) {
	t.mu.Lock()
	if at := slices.IndexFunc(t.spare, func(d tmpDir) bool { return d.uid == user.UID && d.gid == user.GID }); at >= 0 {
		defer t.mu.Unlock()
		path := t.spare[at].path
		t.spare = slices.Delete(t.spare, at, at+1)
		return path, nil
	}
	t.serial++
	path := filepath.Join(t.parent, strconv.Itoa(t.serial))
	t.mu.Unlock()
	return path, give(path, user, os.Mkdir(path, 0o700))
}

func (t *tmpDirs) put(path string, user *account.Account) {
	if isPristine(path) {
		t.mu.Lock()
		t.spare = append(t.spare, tmpDir{path, user.UID, user.GID})
		if path = ""; len(t.spare) > maxSpareTmpDirs {
			path, t.spare = t.spare[0].path, t.spare[1:]
		}
		t.mu.Unlock()
	}
	if path != "" {
		RemoveTree(path)
	}
}

// discard drops the spares, in case they are why containers cannot start.
func (t *tmpDirs) discard() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, dir := range t.spare {
		RemoveTree(dir.path)
	}
	t.spare = nil
}

func isPristine(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	dir := os.NewFile(uintptr(fd), path)
	defer dir.Close()
	var info unix.Stat_t
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF) && unix.Fstat(fd, &info) == nil && info.Mode&^unix.S_IFMT == 0o700
}
