package keeper

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/agent/tasklog"
	"github.com/covey-sched/covey/agent/wire"
)

// scriptPath keeps the extension, which some interpreters need.
func (c *container) scriptPath() string {
	extension := filepath.Ext(c.job.Spec.Command[0])
	if len(extension) > 16 {
		extension = ""
	}
	return c.tmpDir + "-script" + extension
}

// scratchDir is the same for each attempt on a node, so a task that was interrupted finds its files.
func (c *container) scratchDir() string {
	name := tasklog.Name(c.Job, c.job.Submitted) + "." + strconv.FormatInt(int64(c.Task), 10)
	return filepath.Join(wire.ScratchDir(c.keeper.dir), name)
}

// makeFolders makes what the keeper provides, and returns the folder to run in.
func (c *container) makeFolders() (workdir string, err error) {
	user := &c.job.Account
	c.tmpDir, err = c.keeper.tmpDirs.take(user)
	if err == nil && c.job.Script != nil {
		err = give(c.scriptPath(), user, os.WriteFile(c.scriptPath(), c.job.Script, 0o700))
	}
	if err == nil {
		err = c.writeHostFiles()
	}
	if workdir = c.job.Spec.Workdir; err == nil && workdir == "" {
		if workdir = c.scratchDir(); c.Afresh {
			RemoveTree(workdir)
		}
		if err = give(workdir, user, os.Mkdir(workdir, 0o700)); errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	return workdir, err
}

// give hands something that was just made, with the given outcome, to user.
func give(path string, user *account.Account, made error) error {
	if made != nil || int(user.UID) == os.Geteuid() {
		return made
	}
	return os.Lchown(path, int(user.UID), int(user.GID))
}

// removeFolders returns the scratch folder if the task left files in it, which are kept.
func (c *container) removeFolders() (scratch string) {
	if c.tmpDir == "" {
		return ""
	}
	if c.Gang != nil {
		_ = wire.WithStewardSocket(c.keeper.dir, c.Token, os.Remove) // it may never have been made
	}
	if c.job.Script != nil {
		RemoveTree(c.scriptPath())
	}
	for i := range c.job.Spec.How().HostFiles {
		RemoveTree(c.hostFilePath(i))
	}
	c.removeInputs()
	c.keeper.tmpDirs.put(c.tmpDir, &c.job.Account)
	if c.job.Spec.Workdir == "" && errors.Is(syscall.Rmdir(c.scratchDir()), fs.ErrExist) {
		return c.scratchDir()
	}
	return ""
}

// RemoveTree removes what a task has left, however it set the modes.
func RemoveTree(path string) {
	if syscall.Rmdir(path) == nil || os.RemoveAll(path) == nil {
		return
	}
	// Without root, folders that the task made read-only are in the way.
	if os.Geteuid() != 0 {
		_ = filepath.WalkDir(path, func(each string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.IsDir() {
				_ = os.Chmod(each, 0o700)
			}
			return nil
		})
	}
	if err := os.RemoveAll(path); err != nil {
		slog.Warn("removing a container's folder", "error", err)
	}
}
