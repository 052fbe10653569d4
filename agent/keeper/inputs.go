package keeper

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
	"github.com/covey-sched/covey/sched/model/parcel"
)

// unpacked is something that the keeper put in a scratch folder, as it was then. Any write or change of a file moves its ctime.
type unpacked struct {
	name         string
	inode        uint64
	mtime, ctime syscall.Timespec
}

func stampOf(name string, info fs.FileInfo) unpacked {
	stat := info.Sys().(*syscall.Stat_t)
	if info.IsDir() {
		return unpacked{name: name, inode: stat.Ino}
	}
	return unpacked{name, stat.Ino, stat.Mtim, stat.Ctim}
}

// stoppable ends a long copy when the container is stopped.
type stoppable struct {
	io.Reader
	container *container
}

func (s stoppable) Read(data []byte) (int, error) {
	if len(s.container.stops) > 0 {
		return 0, os.ErrClosed // explainFailedStart finds the reason
	}
	return s.Reader.Read(data)
}

// unpackInputs gives the task copies of its own, so that nothing it does to them reaches another.
func (c *container) unpackInputs() error {
	var size model.Bytes
	for _, input := range c.job.Spec.Inputs {
		size += input.Archive.Size()
	}
	if size == 0 {
		return nil
	}
	if err := c.claimRoom(size); err != nil {
		return err
	}
	defer c.keeper.locked(func() { c.keeper.unpacking -= size })
	for _, input := range c.job.Spec.Inputs {
		if err := c.unpack(input.Archive); errors.Is(err, syscall.ENOSPC) {
			return errNoRoom
		} else if err != nil {
			return refuse(model.CauseCannotStart, 0, "the input %s cannot be unpacked: %v", input.Name, err)
		}
	}
	return nil
}

var errNoRoom = refuse(model.CausePassedOver, 0, "the node's disk has too little room for the inputs")

// claimRoom waits for as long as other tasks of the job have copies here that will go. Gangs could come to wait for each other.
func (c *container) claimRoom(size model.Bytes) error {
	const pause = 100 * time.Millisecond
	for k := c.keeper; ; {
		var claimed model.Bytes
		var mayFree bool
		k.locked(func() {
			k.unpacking += size
			claimed, c.hasRoom = k.unpacking, true
			for _, other := range k.running {
				mayFree = mayFree || other != c && other.hasRoom && other.Job == c.Job && other.Empty == c.Empty && c.Gang == nil
			}
		})
		if wire.CheckRoom(k.dir, claimed) == nil { // without the lock, which freezing needs even if the disk hangs
			return nil
		}
		k.locked(func() { k.unpacking, c.hasRoom = k.unpacking-size, false })
		if !mayFree {
			return errNoRoom
		}
		select {
		case <-time.After(pause + rand.N(pause)):
		case why := <-c.stops:
			return neverStarted(why)
		}
	}
}

func (c *container) unpack(object model.Object) error {
	archive, err := os.Open(c.keeper.objectPath(object))
	if err != nil {
		return unwrapPath(err)
	}
	defer archive.Close()
	return c.inScratch(func(root *os.Root) error {
		return parcel.Each(bufio.NewReaderSize(stoppable{archive, c}, 64<<10), func(header *tar.Header, content io.Reader) error {
			err := parcel.Create(root, header.Name, header, content)
			if errors.Is(err, fs.ErrExist) && root.RemoveAll(header.Name) == nil { // what an earlier attempt made of it
				err = parcel.Create(root, header.Name, header, content)
			}
			if err == nil && header.Typeflag == tar.TypeDir { // past the keeper's umask, and whatever an earlier attempt made of it
				err = root.Chmod(header.Name, fs.FileMode(header.Mode).Perm()|0o700)
			}
			if info, statErr := root.Lstat(header.Name); err == nil && statErr == nil {
				c.unpacked = append(c.unpacked, stampOf(header.Name, info))
			}
			return err
		})
	})
}

// inScratch opens the folder as the keeper, since the user may not be able to pass through those above it.
func (c *container) inScratch(do func(*os.Root) error) error {
	root, err := os.OpenRoot(c.scratchDir())
	if err != nil {
		return err
	}
	defer root.Close()
	return c.job.Account.Do(func() error { return do(root) })
}

// removeInputs leaves only what the task made or changed.
func (c *container) removeInputs() {
	if len(c.unpacked) == 0 {
		return
	}
	_ = c.inScratch(func(root *os.Root) error {
		for _, before := range slices.Backward(c.unpacked) {
			if info, err := root.Lstat(before.name); err == nil && stampOf(before.name, info) == before {
				_ = root.Remove(before.name) // a folder stays if it holds anything
			}
		}
		return nil
	})
}
