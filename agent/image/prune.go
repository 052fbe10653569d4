package image

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/wire"
)

const (
	// keepUnused is how long an image that no task uses is kept while the disk has room.
	keepUnused = 7 * 24 * time.Hour
	// keepAtLeast covers the time from a Get to the Hold that follows.
	keepAtLeast = time.Minute
)

// ErrPruned says that an image has to be got again.
var ErrPruned = errors.New("the image has been pruned")

// Hold keeps an image from being pruned until release is called, or this process ends.
func Hold(staged *wire.StagedImage) (release func(), err error) {
	marker := filepath.Join(filepath.Dir(staged.Root), defaultsFile)
	lock, err := lockMarker(marker, unix.LOCK_SH)
	if err == nil {
		if err = touch(marker); err == nil {
			return func() { _, _ = touch(marker), lock.Close() }, nil
		}
		_ = lock.Close()
	}
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, unix.EWOULDBLOCK) {
		err = ErrPruned
	}
	return nil, err
}

func lockMarker(path string, how int) (*os.File, error) {
	marker, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(marker.Fd()), how|unix.LOCK_NB); err != nil {
		return nil, errors.Join(err, marker.Close())
	}
	return marker, nil
}

// Prune removes the images that have long been unused, and while less than a tenth of the disk is free, others.
func (c *Cache) Prune() {
	c.prune(func(used time.Time) bool {
		free, size, _ := wire.Disk(c.dir)
		return time.Since(used) > keepUnused || free < size/10
	})
}

// prune goes through the images that are not in use, the least recently used first. It reports whether any went.
func (c *Cache) prune(mayGo func(used time.Time) bool) (pruned bool) {
	entries, _ := os.ReadDir(c.dir) // there is none until the first image
	var dirs []string
	used := map[string]time.Time{}
	for _, entry := range entries {
		dir := filepath.Join(c.dir, entry.Name())
		dirs, used[dir] = append(dirs, dir), lastUse(dir)
	}
	slices.SortFunc(dirs, func(a, b string) int { return used[a].Compare(used[b]) })
	for _, dir := range dirs {
		if release, _ := c.claim(dir); release != nil {
			if last := lastUse(dir); time.Since(last) > keepAtLeast && mayGo(last) && remove(dir) {
				pruned = true
			}
			release()
		}
	}
	return pruned
}

// lastUse is long ago for what a crash has left.
func lastUse(dir string) time.Time {
	if info, err := os.Stat(filepath.Join(dir, defaultsFile)); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

func remove(dir string) bool {
	marker := filepath.Join(dir, defaultsFile)
	lock, err := lockMarker(marker, unix.LOCK_EX)
	switch {
	case errors.Is(err, unix.EWOULDBLOCK):
		return false
	case err == nil:
		err = errors.Join(os.Remove(marker), lock.Close())
	case errors.Is(err, os.ErrNotExist):
		err = nil
	}
	if err == nil {
		err = os.RemoveAll(dir)
	}
	if err != nil {
		slog.Warn("removing an image", "error", err)
	}
	return err == nil
}
