package keeper

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/confine"
	"github.com/covey-sched/covey/agent/image"
	"github.com/covey-sched/covey/agent/oci"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// The first process of a container with an image is in turn covey's preparer and the runtime, which starts
// covey's entry inside and exits. The keeper adopts the entry, and that becomes the command.
const (
	// entrySocket carries an Ending if the command does not start, and from the entry first an empty one, which the keeper answers.
	entrySocket   = 3
	entryBriefing = 4
	// entryFiles is the first of the descriptors that the command gets from 0 up. The runtime's own output is thus not the task's.
	entryFiles = 5
)

type entryBrief struct {
	Bundle oci.Bundle
	// Job has the account and the umask. Program is empty if it is to be looked for.
	Job               wire.Job
	Program, Workdir  string
	Argv, Environment []string
}

// imageRun is what a container with an image has besides.
type imageRun struct {
	*wire.StagedImage
	release func()
	// ownCommand says that the job gave none.
	ownCommand bool
	// folder takes the changes to the image's files. startIn, if set, is where its own command expects to run.
	folder, startIn string
	// failure is set before the container's death is passed on.
	failure model.Ending
}

// holdImage returns that of a job that has been staged.
func (c *container) holdImage() (*imageRun, error) {
	for {
		staged := c.staging.answer.Image
		release, err := image.Hold(staged)
		if !errors.Is(err, image.ErrPruned) {
			return &imageRun{StagedImage: staged, release: release}, err
		}
		c.keeper.locked(func() { c.keeper.forgetStaging(c.Job) })
		if err := c.stage(); err != nil {
			return nil, err
		}
	}
}

// useImage gives the container its own view of the job, with the image's variables and command.
func (c *container) useImage() error {
	if c.job.Spec.Image == nil {
		return nil
	}
	staged, err := c.holdImage()
	if err != nil {
		return err
	}
	c.image = staged
	sent := *c.job.Job
	before, after, _ := wire.SplitEnvironment(sent.Environment)
	sent.Environment = slices.Concat(before, []byte("\x00"+strings.Join(staged.Environment, "\x00")+"\x00"), after)
	if len(sent.Spec.Command) == 0 {
		if sent.Spec.Command, staged.ownCommand = staged.Command, true; len(staged.Command) == 0 {
			return refuse(model.CauseNotFound, codeNotFound, "the image has none of its own; give one after --")
		}
		if filepath.IsAbs(staged.Workdir) && staged.Workdir != "/" {
			c.image.startIn = staged.Workdir
		}
	}
	own := newJob(&sent)
	own.timeLimit = c.job.timeLimit
	c.keeper.locked(func() { c.job = own })
	c.image.folder, err = c.keeper.tmpDirs.take(&sent.Account)
	return err
}

// checkMounts runs as the user.
func (c *container) checkMounts() error {
	if c.image == nil {
		return nil
	}
	for _, path := range c.job.Spec.Image.Mounts {
		if _, err := os.Stat(path); err != nil {
			return refuse(model.CausePassedOver, 0, "%s cannot be mounted: %v", path, errors.Unwrap(err))
		}
	}
	return nil
}

func (c *container) briefEntry(program string, argv []string, plain *syscall.ProcAttr) *entryBrief {
	brief := &entryBrief{
		Bundle: oci.Bundle{
			Image: c.image.Root, Folder: c.image.folder, Runtime: c.image.Runtime, Program: c.job.Program,
			Descriptors: entryFiles + len(plain.Files) - 3, Mounts: append([]string{c.keeper.dir}, c.job.Spec.Image.Mounts...),
		},
		Job:     wire.Job{Account: c.job.Account, Spec: model.Spec{Umask: c.job.Spec.Umask}},
		Program: program, Argv: argv, Workdir: cmp.Or(c.image.startIn, plain.Dir), Environment: slices.Clone(plain.Env),
	}
	if !oci.IsSystemFolder(plain.Dir) {
		brief.Bundle.Mounts = append(brief.Bundle.Mounts, plain.Dir)
	}
	if c.image.startIn != "" {
		brief.set("PWD", c.image.startIn)
		brief.set("COVEY_WORKDIR", plain.Dir)
	}
	if len(c.Devices[model.GPU]) > 0 {
		brief.Bundle.Drivers = oci.FindDrivers()
		for _, name := range []string{"PATH", "LD_LIBRARY_PATH"} { // last, so that an image's newer compatibility driver is found first
			brief.set(name, strings.TrimPrefix(brief.get(name)+":"+oci.DriverFolder, ":"))
		}
	}
	return brief
}

func (b *entryBrief) get(name string) string {
	for _, entry := range b.Environment {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

func (b *entryBrief) set(name, value string) {
	b.Environment = slices.DeleteFunc(b.Environment, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	b.Environment = append(b.Environment, name+"="+value)
}

// forkIntoImage starts in the image what plain would start on the node. The job's environment reaches only the command.
func (c *container) forkIntoImage(program string, argv []string, plain *syscall.ProcAttr) (int, error) {
	if err := confine.Reveal(c.group); err != nil {
		return 0, err
	}
	briefing, err := memoryFile("briefing", model.Encode(c.briefEntry(program, argv, plain)))
	if err != nil {
		return 0, err
	}
	defer briefing.Close()
	complaints, err := memoryFile("runtime", nil)
	if err != nil {
		return 0, err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, errors.Join(os.NewSyscallError("socketpair", err), complaints.Close())
	}
	defer unix.Close(ends[1])
	h := &handover{container: c, socket: ends[0], complaints: complaints, runtimeDied: make(chan death, 1)}
	sys := *plain.Sys
	sys.Setctty = false // the entry takes a terminal
	oci.Isolate(&sys, &c.job.Account)
	files := append([]uintptr{complaints.Fd(), complaints.Fd(), complaints.Fd(), entrySocket: uintptr(ends[1]), entryBriefing: briefing.Fd()}, plain.Files...)
	pid, err := 0, unix.SetsockoptInt(h.socket, unix.SOL_SOCKET, unix.SO_PASSCRED, 1)
	if err == nil {
		pid, err = c.keeper.launcher.fork(c.job.Program, []string{"covey", wire.ImageCommand, wire.StepPrepare}, &syscall.ProcAttr{Dir: "/", Sys: &sys, Files: files}, h.runtimeDied)
	}
	if err != nil {
		h.close()
		if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EACCES) {
			return 0, refuse(model.CausePassedOver, 0, "%s cannot start covey in a namespace for the image: %v", c.job.Account.Name, err)
		}
		return 0, explainExec(c.job.Program, err)
	}
	go func() { c.died <- h.run() }()
	return pid, nil
}

func memoryFile(name string, content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), name)
	if _, err := file.WriteAt(content, 0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// leaveImage drops the task's changes, and returns its ending in the light of why its command did not start.
func (c *container) leaveImage(ending model.Ending) model.Ending {
	if c.image.release(); c.image.folder != "" {
		RemoveTree(c.image.folder)
	}
	if c.image.failure.Cause != model.CauseUnknown && ending.Cause <= model.CauseSignal {
		return c.image.failure
	}
	return ending
}
