package keeper

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/tasklog"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// The exit codes that shells give.
const (
	codeCannotRun = 126
	codeNotFound  = 127
)

// refusal is a launch that failed because of the job. Any other error is the node's fault.
type refusal struct{ model.Ending }

func (r *refusal) Error() string { return r.Detail }

func refuse(cause model.Cause, code int, format string, args ...any) error {
	return &refusal{model.Ending{Cause: cause, Code: code, Detail: fmt.Sprintf("%.400s", fmt.Sprintf(format, args...))}}
}

// errNoLease has a launch tried again after the next renewal.
var errNoLease = errors.New("no lease")

// launch starts the container's first process. It runs on a launch thread.
func (c *container) launch(workdir string) error {
	unix.Umask(int(c.job.Spec.Umask & 0o077))
	var program string
	var argv []string
	files := []int{-1, -1, -1}
	defer func() {
		for _, fd := range files {
			if fd >= 0 {
				_ = unix.Close(fd)
			}
		}
	}()
	err := c.job.Account.Do(func() (err error) {
		if err = c.checkFolders(workdir); err == nil {
			err = c.openStreams(workdir, files)
		}
		if err == nil && !c.isFollower() {
			program, argv, err = c.resolveCommand(workdir)
		}
		return err
	})
	if err == nil && c.Gang != nil {
		files, err = c.briefSteward(files, program, argv)
		program, argv = c.job.Program, []string{"covey", wire.StewardCommand}
	}
	if err != nil {
		return err
	}
	inherited := make([]uintptr, len(files))
	for i, fd := range files {
		inherited[i] = uintptr(fd)
	}
	environment := c.environment(workdir)
	pid, err := c.group.Spawn(func(sys *syscall.SysProcAttr) (int, error) {
		sys.Setsid, sys.Pdeathsig = true, syscall.SIGKILL
		sys.Setctty = c.hasTerminal()
		if user := &c.job.Account; int(user.UID) != os.Geteuid() {
			sys.Credential = &syscall.Credential{Uid: user.UID, Gid: user.GID, Groups: user.Groups}
		}
		attributes := &syscall.ProcAttr{Dir: workdir, Env: environment, Sys: sys, Files: inherited}
		if !c.keeper.mayLaunch() {
			return 0, errNoLease
		}
		if c.image != nil {
			return c.forkIntoImage(program, argv, attributes)
		}
		pid, err := c.keeper.launcher.fork(program, argv, attributes, c.died)
		if errors.Is(err, syscall.ENOEXEC) && c.job.Account.Do(func() error { return checkText(program) }) == nil { // as shells do for a script without #!
			pid, err = c.keeper.launcher.fork("/bin/sh", append([]string{"sh", program}, argv[1:]...), attributes, c.died)
		}
		return pid, explainExec(program, err)
	})
	if err == nil {
		c.first.Store(int64(pid))
		c.keeper.launched()
		c.rankForOOM([]int{pid})
	}
	return err
}

// checkText tells a script from a program for another machine. It never blocks, whatever path has become.
func checkText(path string) error {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	head := make([]byte, 80)
	size, err := unix.Read(fd, head)
	if err == nil && bytes.Contains(head[:size], []byte{0}) {
		return unix.ENOEXEC
	}
	return err
}

func explainExec(program string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE), errors.Is(err, syscall.EAGAIN) && checkFork() != nil:
		return fmt.Errorf("no process can be started: %w", err) // a user's own limit fails only the exec
	case errors.Is(err, syscall.ENOENT):
		return refuse(model.CauseNotFound, codeNotFound, "the interpreter that %s names is missing (or its #! line ends in CRLF)", program)
	}
	return refuse(model.CauseCannotStart, codeCannotRun, "%s: %v", program, err)
}

func (c *container) checkFolders(workdir string) error {
	var info unix.Stat_t
	// The dot makes it fail for a file, and for a folder that the user may not enter.
	if err := unix.Stat(workdir+"/.", &info); errors.Is(err, unix.ENOENT) {
		return refuse(model.CausePassedOver, 0, "the folder %s does not exist", workdir)
	} else if err != nil && c.job.Spec.Workdir != "" {
		return refuse(model.CausePassedOver, 0, "the folder %s cannot be entered: %v", workdir, err)
	}
	if err := c.checkMounts(); err != nil {
		return err
	}
	err := unix.Stat(c.tmpDir, &info)
	if errors.Is(err, unix.EACCES) {
		return refuse(model.CausePassedOver, 0, "%s cannot pass through the folders above the node's data folder", c.job.Account.Name)
	}
	return os.NewSyscallError("stat "+c.tmpDir, err)
}

// openStreams runs as the user, who thus owns the pipes and may open /dev/stdout.
func (c *container) openStreams(workdir string, files []int) (err error) {
	if c.hasTerminal() {
		return c.feed.openTerminal(files)
	}
	if c.job.Spec.How().StdinFile != "" && !c.isFollower() {
		files[0], err = c.openStdinFile(workdir)
	} else {
		files[0], err = c.openInput()
	}
	if err != nil {
		return fmt.Errorf("opening the standard input: %w", err)
	}
	for stream, pattern := range []string{tasklog.Stdout: c.job.Spec.Output, tasklog.Stderr: c.job.Spec.Error} {
		switch {
		case stream == 0:
		case pattern == "" || c.isFollower():
			files[stream], err = c.capture(tasklog.Stream(stream))
		default:
			files[stream], err = openOutput(c.outputPath(pattern, workdir), c.job.Spec.How().Overwrite && c.Attempt == 1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func openOutput(path string, overwrite bool) (int, error) {
	// Not blocking, or a named pipe with no reader would hold the launch thread.
	flags := unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND | unix.O_CLOEXEC | unix.O_NOCTTY | unix.O_NONBLOCK
	if overwrite {
		flags |= unix.O_TRUNC
	}
	fd, err := unix.Open(path, flags, 0o666)
	if errors.Is(err, unix.ENOENT) && os.MkdirAll(filepath.Dir(path), 0o777) == nil {
		fd, err = unix.Open(path, flags, 0o666)
	}
	if err != nil {
		return -1, refuse(model.CauseCannotStart, 0, "the output file %s cannot be opened: %v", path, err)
	}
	return fd, unix.SetNonblock(fd, false)
}

func (c *container) resolveCommand(workdir string) (program string, argv []string, err error) {
	argv = c.command()
	if c.job.Script != nil {
		// Starting the interpreter directly works on a noexec disk, and cannot fail with ETXTBSY.
		interpreter := c.job.Spec.How().Interpreter
		if len(interpreter) == 0 {
			interpreter = model.InterpreterOf(c.job.Script)
		}
		argv = slices.Concat(interpreter, []string{c.scriptPath()}, argv[1:])
	}
	if c.image == nil { // otherwise it is looked for inside
		program, err = findProgram(argv[0], c.job.path, workdir)
	}
	return program, argv, err
}

func findProgram(name, path, workdir string) (program string, err error) {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = filepath.SplitList(path)
		for i, dir := range candidates {
			candidates[i] = cmp.Or(dir, ".") + "/" + name
		}
	}
	for _, candidate := range candidates {
		var info unix.Stat_t
		candidate = inFolder(workdir, candidate)
		if err := unix.Stat(candidate, &info); len(candidates) == 1 && errors.Is(err, unix.EACCES) {
			return "", explainExec(candidate, err)
		} else if err != nil {
			continue
		}
		if info.Mode&unix.S_IFMT == unix.S_IFREG && info.Mode&0o111 != 0 {
			return candidate, nil
		}
		program = cmp.Or(program, candidate)
	}
	if program != "" {
		return "", refuse(model.CauseCannotStart, codeCannotRun, "%s is not executable", program)
	}
	return "", refuse(model.CauseNotFound, codeNotFound, "%s", name)
}

// rankForOOM puts containers before the node's own processes when memory runs
// short, and first among them those that booked none.
func (c *container) rankForOOM(pids []int) {
	score := "1000"
	if c.Memory > 0 {
		score = "200"
	}
	for _, pid := range pids {
		if fd, err := unix.Open(fmt.Sprintf("/proc/%d/oom_score_adj", pid), unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
			_, _ = unix.Write(fd, []byte(score)) // it may have ended already
			_ = unix.Close(fd)
		}
	}
}
