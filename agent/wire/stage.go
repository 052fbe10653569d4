package wire

import (
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/sched/model"
)

// ObjectDir returns the folder in which a node keeps its copies of objects, each under its name.
func ObjectDir(dataDir string) string { return filepath.Join(dataDir, "objects") }

// ScratchDir returns the folder that holds the tasks' scratch folders.
func ScratchDir(dataDir string) string { return filepath.Join(dataDir, "scratch") }

// NeedsStaging reports whether the node's process has work to do before a container of the job can start.
func (j *Job) NeedsStaging() bool {
	return len(j.Spec.Inputs) > 0 || j.Spec.Lines != "" || j.Spec.Image != nil
}

// Staged answers a keeper's Stage.
type Staged struct {
	Job model.JobID
	// Refusal ends the containers that wait. Again has them ask once more, since the trouble may pass.
	Refusal *model.Ending
	Again   bool
	Image   *StagedImage
}

// spareRoom is left on the data folder's disk for the log and for tasks; a small disk leaves a tenth.
const spareRoom = 256 * model.MiB

// Disk returns the free and the whole size of the disk that holds path.
func Disk(path string) (free, size model.Bytes, err error) {
	var disk unix.Statfs_t
	err = unix.Statfs(path, &disk)
	return model.Bytes(int64(disk.Bavail) * disk.Bsize), model.Bytes(int64(disk.Blocks) * disk.Bsize), err
}

// CheckRoom fails with TooLarge if so much more would crowd the disk that holds path.
func CheckRoom(path string, more model.Bytes) error {
	free, size, err := Disk(path)
	if err == nil && free-more < min(spareRoom, size/10) {
		return model.Errorf(model.TooLarge, "the node's disk has too little room")
	}
	return err
}
