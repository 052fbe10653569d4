package agent

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/agent/keeper"
	"github.com/covey-sched/covey/agent/tasklog"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
	"github.com/covey-sched/covey/sched/model/parcel"
)

// FilesRequest asks for what a job's tasks from First to Last left on one node, but for those to Skip that are not in Latest, which is sorted.
type FilesRequest struct {
	Job         model.JobID
	Submitted   model.Time
	Owner       model.User
	First, Last model.Task
	Skip        model.TaskSet
	Latest      []model.Task
	// Flat leaves out the folder for each task.
	Flat bool
}

// withResults reads as the job's owner, so that nothing in a folder leads to what they could not read themselves.
func (a *Agent) withResults(request *FilesRequest, read func(parcel.Tree) error) error {
	owner, accountErr := a.accountOf(request.Owner)
	dir, prefix := wire.ScratchDir(a.config.DataDir), tasklog.Name(request.Job, request.Submitted)+"."
	entries, err := os.ReadDir(dir)
	if err := errors.Join(accountErr, err); err != nil {
		return err
	}
	return owner.Do(func() error {
		for _, entry := range entries {
			index, ofJob := strings.CutPrefix(entry.Name(), prefix)
			number, _ := strconv.ParseInt(index, 10, 64)
			task := model.Task(number)
			if _, latest := slices.BinarySearch(request.Latest, task); !ofJob || task < request.First || task > request.Last || request.Skip.Has(task) && !latest {
				continue
			}
			if request.Flat {
				index = "."
			}
			if err := read(parcel.Tree{Path: filepath.Join(dir, entry.Name()), Name: index}); err != nil {
				return err
			}
		}
		return nil
	})
}

func ignore(error) error { return nil }

// MeasureFiles returns the number of files that PackFiles would send, and their size.
func (a *Agent) MeasureFiles(request *FilesRequest) (files int64, size model.Bytes, err error) {
	err = a.withResults(request, func(tree parcel.Tree) error {
		bytes, count, err := tree.Size(ignore)
		files, size = files+count, size+model.Bytes(bytes)
		return err
	})
	return files, size, err
}

// PackFiles writes a tar archive, with a complaint for each thing that cannot be read.
func (a *Agent) PackFiles(request *FilesRequest, to io.Writer) error {
	archive := tar.NewWriter(to)
	if err := a.withResults(request, func(tree parcel.Tree) error {
		return tree.Pack(archive, func(err error) error { return parcel.Complain(archive, err) })
	}); err != nil {
		return err
	}
	return archive.Close()
}

// Results is a job's scratch folders on this node.
type Results struct {
	Job  model.JobID
	dirs []string
}

// AllResults lists them by job.
func (a *Agent) AllResults() (all []Results, err error) {
	dir := wire.ScratchDir(a.config.DataDir)
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry.Name(), ".")
		if job, ok := tasklog.JobOf(name); ok {
			if len(all) == 0 || all[len(all)-1].Job != job {
				all = append(all, Results{Job: job})
			}
			all[len(all)-1].dirs = append(all[len(all)-1].dirs, filepath.Join(dir, entry.Name()))
		}
	}
	return all, err
}

// IsDiskTight reports whether the data folder's disk is over half full, and returns what is free.
func (a *Agent) IsDiskTight() (tight bool, free model.Bytes) {
	free, size, err := wire.Disk(a.config.DataDir)
	return err == nil && free < size/2, free
}

// Size walks the folders.
func (r *Results) Size() (size model.Bytes) {
	for _, dir := range r.dirs {
		bytes, _, _ := parcel.Tree{Path: dir}.Size(ignore)
		size += model.Bytes(bytes)
	}
	return size
}

// Account names the one that the folders belong to.
func (r *Results) Account() string {
	var info syscall.Stat_t
	_ = syscall.Lstat(r.dirs[0], &info) // if it is gone, it has no size either
	if found, err := account.ByUID(info.Uid); err == nil {
		return found.Name
	}
	return fmt.Sprint("uid ", info.Uid)
}

// RemoveResults moves them all aside before it deletes any, so that a task that is retried meanwhile loses nothing.
func (a *Agent) RemoveResults(all []Results) (err error) {
	trash := filepath.Join(a.config.DataDir, "trash")
	for _, results := range all {
		for _, dir := range results.dirs {
			err = errors.Join(err, os.MkdirAll(trash, 0o700), os.Chmod(dir, 0o700), os.Rename(dir, filepath.Join(trash, filepath.Base(dir))))
		}
	}
	keeper.RemoveTree(trash)
	return err
}
