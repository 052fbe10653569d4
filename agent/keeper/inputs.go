package keeper

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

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
	for _, input := range c.job.Spec.Inputs {
		err := wire.CheckRoom(c.keeper.dir, input.Archive.Size())
		if err == nil {
			err = c.unpack(input.Archive)
		}
		if model.CodeOf(err) == model.TooLarge || errors.Is(err, syscall.ENOSPC) {
			return refuse(model.CausePassedOver, 0, "the node's disk has too little room for the inputs")
		} else if err != nil {
			return refuse(model.CauseCannotStart, 0, "the input %s cannot be unpacked: %v", input.Name, err)
		}
	}
	return nil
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
