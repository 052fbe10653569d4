package keeper

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/confine"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// minFreeDisk is what the data folder's disk needs for containers to start; a small disk needs a twentieth.
const minFreeDisk = 64 * model.MiB

// checkHealth finds out whether containers can start. Only the keeper's own
// steps count, so no job can get a good node set aside.
func (k *keeper) checkHealth() {
	var before string
	k.locked(func() { before = k.fault })
	err := checkDisk(k.dir) // without the lock, which freezing needs even if the disk hangs
	if err == nil && !k.recorded {
		err = k.writeRecord()
	}
	if err == nil && before != "" {
		err = k.rehearse()
	}
	k.locked(func() {
		switch {
		case k.goingDown:
		case err != nil:
			k.setFault(err.Error())
		case before != "":
			k.setFault("")
		}
	})
}

func (k *keeper) setFault(fault string) {
	if fault != k.fault {
		k.fault = fault
		k.report(wire.Report{Fault: &fault})
	}
}

func checkDisk(dir string) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return fmt.Errorf("the data folder cannot be read: %w", err)
	}
	free, size := model.Bytes(int64(disk.Bavail)*disk.Bsize), model.Bytes(int64(disk.Blocks)*disk.Bsize)
	switch {
	case disk.Flags&unix.ST_RDONLY != 0:
		return errors.New("the data folder's disk is read-only")
	case free < min(minFreeDisk, size/20), disk.Files > 0 && disk.Ffree < 64:
		return errors.New("the data folder's disk is full")
	}
	return nil
}

// rehearse takes the steps of a launch that are the node's business.
func (k *keeper) rehearse() error {
	k.tmpDirs.discard()
	probe := filepath.Join(workDir(k.dir), "probe")
	defer RemoveTree(probe)
	if err := os.Mkdir(probe, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(probe, "file"), []byte("probe"), 0o600); err != nil {
		return err
	}
	group, err := k.root.NewGroup(confine.Limits{CPU: model.Whole, Processes: 1})
	if err == nil {
		group.Release()
	}
	return errors.Join(err, checkFork())
}

// checkFork finds out whether the keeper can make a process at all: if so, what fails is the exec.
func checkFork() error {
	if _, err := syscall.ForkExec(os.DevNull+"/nothing", nil, nil); !errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("no process can be started: %w", err)
	}
	return nil
}
