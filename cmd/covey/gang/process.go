//go:build linux

package gang

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// end is how a process ended. Code is as a shell would give it.
type end struct {
	Code   int
	Signal syscall.Signal
	// Failure says why it never started.
	Failure string
}

func (e end) String() string {
	switch {
	case e.Failure != "":
		return e.Failure
	case e.Signal != 0:
		return "signal " + unix.SignalName(e.Signal)
	}
	return fmt.Sprint("exit code ", e.Code)
}

func (e end) err() error {
	if e.Failure == "" {
		return nil
	}
	return errors.New(e.Failure)
}

// process is a child of the steward, and so within the container.
type process struct {
	program, dir      string
	argv, environment []string
	stdin             io.Reader
	stdout, stderr    io.Writer
	// terminal gives it a session, which stdin controls.
	terminal bool

	command *exec.Cmd
	failure error
	over    atomic.Bool
}

func (p *process) start() {
	try := func(program string, argv []string) {
		p.command = &exec.Cmd{
			Path: program, Args: argv, Dir: p.dir, Env: p.environment, Stdin: p.stdin, Stdout: p.stdout, Stderr: p.stderr,
			SysProcAttr: &syscall.SysProcAttr{Setpgid: !p.terminal, Setsid: p.terminal, Setctty: p.terminal},
		}
		p.failure = p.command.Start()
	}
	if p.failure == nil && p.dir != "" {
		_, p.failure = os.Stat(p.dir)
	}
	if p.failure == nil {
		try(p.program, p.argv)
	}
	if errors.Is(p.failure, syscall.ENOEXEC) { // as shells do for a script without #!
		try("/bin/sh", append([]string{"sh", p.program}, p.argv[1:]...))
	}
}

// signal goes to the whole group, as a terminal's would.
func (p *process) signal(signal syscall.Signal) {
	if p.failure == nil && !p.over.Load() {
		_ = syscall.Kill(-p.command.Process.Pid, signal) // it may have ended
	}
}

// wait returns when the process has ended, and all that has its output has closed that.
func (p *process) wait() end {
	defer p.over.Store(true)
	switch {
	case p.program == "":
		return end{Code: 127, Failure: "command not found: " + p.argv[0]}
	case errors.Is(p.failure, fs.ErrNotExist):
		return end{Code: 127, Failure: p.failure.Error()}
	case p.failure != nil:
		return end{Code: 126, Failure: p.failure.Error()}
	}
	_ = p.command.Wait() // its state says how it went
	if status := p.command.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return end{Code: 128 + int(status.Signal()), Signal: status.Signal()}
	}
	return end{Code: p.command.ProcessState.ExitCode()}
}

// lookPath is exec.LookPath in another process's folder and environment. It returns nothing for what it does not find.
func lookPath(name, dir string, environment []string) string {
	if strings.Contains(name, "/") {
		return name
	}
	for _, folder := range filepath.SplitList(valueIn(environment, "PATH")) {
		if !filepath.IsAbs(folder) {
			folder, _ = filepath.Abs(filepath.Join(dir, folder))
		}
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return path
		}
	}
	return ""
}

// valueIn gives the last value of a variable, which is the one that os/exec passes on.
func valueIn(environment []string, name string) string {
	for _, entry := range slices.Backward(environment) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}
