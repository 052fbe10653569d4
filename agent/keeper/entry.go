package keeper

import (
	"cmp"
	"errors"
	"io"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/oci"
	"github.com/covey-sched/covey/sched/model"
)

// RunPreparer is the first process of a container with an image, until it turns into the runtime.
func RunPreparer() error {
	brief, err := readEntryBrief()
	if err != nil {
		return err
	}
	return giveUp(entrySocket, refuse(model.CausePassedOver, 0, "the image cannot be set up: %v", brief.Bundle.Start()))
}

// RunEntry is the first process inside an image, until it turns into the command.
func RunEntry() error {
	runtime.LockOSThread() // the death signal is a thread's
	brief, err := readEntryBrief()
	if err != nil {
		return err
	}
	if user := &brief.Job.Account; os.Getuid() != int(user.UID) {
		return brief.Bundle.BecomeUser(user)
	}
	socket, err := unix.FcntlInt(entrySocket, unix.F_DUPFD_CLOEXEC, 3+brief.Bundle.Descriptors)
	if err != nil {
		return err
	}
	unix.Umask(0o022)
	oci.Furnish(&brief.Job.Account)
	if _, err := unix.Write(socket, model.Encode(&model.Ending{})); err != nil {
		return err
	}
	if size, _ := unix.Read(socket, make([]byte, 1)); size != 1 {
		return errors.New("the keeper has given the container up")
	}
	return giveUp(socket, brief.enter())
}

// readEntryBrief leaves the file open, and its offset at the start, for the next process.
func readEntryBrief() (*entryBrief, error) {
	brief := &entryBrief{}
	own, err := unix.FcntlInt(entryBriefing, unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, errors.New("this step is started by covey itself")
	}
	file := os.NewFile(uintptr(own), "briefing")
	defer file.Close()
	encoded, err := io.ReadAll(io.NewSectionReader(file, 0, int64(model.MaxFrame)))
	return brief, cmp.Or(err, model.Decode(encoded, brief))
}

// giveUp tells only the keeper, since standard error may be the task's by now.
func giveUp(socket int, why error) error {
	refused, ok := errors.AsType[*refusal](why)
	if !ok {
		return giveUp(socket, refuse(model.CauseCannotStart, codeCannotRun, "%v", why))
	}
	_, err := unix.Write(socket, model.Encode(&refused.Ending))
	return err
}

// enter does inside the image what the keeper does for a plain container. It returns only if that fails.
func (b *entryBrief) enter() (err error) {
	for fd := range 3 + b.Bundle.Descriptors {
		if given := entryFiles + fd; given < 3+b.Bundle.Descriptors {
			err = cmp.Or(err, unix.Dup3(given, fd, 0))
		} else {
			err = cmp.Or(err, unix.Close(fd))
		}
	}
	_ = unix.IoctlSetInt(0, unix.TIOCSCTTY, 0) // most tasks have no terminal
	unix.Umask(int(b.Job.Spec.Umask & 0o077))
	if err = cmp.Or(err, unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(syscall.SIGKILL), 0, 0, 0), os.MkdirAll(b.Workdir, 0o755), os.Chdir(b.Workdir)); err != nil {
		return err
	}
	program := b.Program
	if program == "" {
		if program, err = findProgram(b.Argv[0], b.get("PATH"), b.Workdir); err != nil {
			return err
		}
	}
	err = syscall.Exec(program, b.Argv, b.Environment)
	if errors.Is(err, syscall.ENOEXEC) && checkText(program) == nil {
		err = syscall.Exec("/bin/sh", append([]string{"sh", program}, b.Argv[1:]...), b.Environment)
	}
	if errors.Is(err, syscall.ENOENT) && b.Program != "" {
		return refuse(model.CauseCannotStart, codeCannotRun, "the image lacks the C library that this node's covey needs; build covey with CGO_ENABLED=0")
	}
	return explainExec(program, err)
}
