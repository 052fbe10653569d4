package keeper

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/account"
)

// launchThreads lets launches overlap, since each blocks its thread until the child has called exec.
const launchThreads = 4

// defaultTimerSlack is the kernel's, in nanoseconds. Containers should not inherit the node's coarser one.
const defaultTimerSlack = 50_000

// launcher starts processes from threads of its own, and is the one place that waits for them.
type launcher struct {
	work chan func()
	// born is signalled after each fork, for a reaper that has run out of children.
	born chan struct{}
	// forking is read-locked from a fork until the child is in children.
	forking  sync.RWMutex
	children sync.Map // pid to chan<- death
}

type death struct {
	status syscall.WaitStatus
	usage  syscall.Rusage
}

func newLauncher() (*launcher, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, os.NewSyscallError("prctl", err)
	}
	l := &launcher{work: make(chan func()), born: make(chan struct{}, 1)}
	go l.reap()
	for range launchThreads {
		ownUmask := make(chan bool)
		go func() {
			runtime.LockOSThread() // for good: the death signal fires when the forking thread ends
			_ = unix.Prctl(unix.PR_SET_TIMERSLACK, defaultTimerSlack, 0, 0, 0)
			ownUmask <- unix.Unshare(unix.CLONE_FS) == nil
			for do := range l.work {
				do()
			}
		}()
		if !<-ownUmask { // some container runtimes forbid it, and threads that share a umask must not overlap
			break
		}
	}
	return l, nil
}

// onThread runs do on a launch thread and waits for it.
func (l *launcher) onThread(do func()) {
	done := make(chan struct{})
	l.work <- func() { defer close(done); do() }
	<-done
}

func (l *launcher) fork(path string, argv []string, attributes *syscall.ProcAttr, died chan<- death) (int, error) {
	l.forking.RLock()
	defer l.forking.RUnlock()
	pid, err := syscall.ForkExec(path, argv, attributes)
	if err == nil {
		l.children.Store(pid, died)
		select {
		case l.born <- struct{}{}:
		default:
		}
	}
	return pid, err
}

// reap also collects the orphans of containers, which the kernel hands to the keeper.
func (l *launcher) reap() {
	for {
		var d death
		pid, err := syscall.Wait4(-1, &d.status, 0, &d.usage)
		if errors.Is(err, syscall.ECHILD) {
			<-l.born
		}
		if err != nil {
			continue
		}
		died, known := l.children.LoadAndDelete(pid)
		if !known { // it may have ended before its launch took note of it
			l.forking.Lock()
			died, known = l.children.LoadAndDelete(pid)
			l.forking.Unlock()
		}
		if known {
			died.(chan<- death) <- d
		}
	}
}

// asUser runs do with this launch thread, and no other, acting as user.
func asUser(user *account.Account, do func() error) error {
	if int(user.UID) == os.Geteuid() {
		return do()
	}
	groups := make([]int, len(user.Groups))
	for i, group := range user.Groups {
		groups[i] = int(group)
	}
	ownGroups, err := unix.Getgroups()
	if err != nil {
		return err
	}
	ownGID := os.Getegid()
	defer func() {
		if err := errors.Join(setEffective(unix.SYS_SETRESUID, 0), setEffective(unix.SYS_SETRESGID, ownGID), unix.Setgroups(ownGroups)); err != nil {
			panic(fmt.Sprintf("a keeper thread cannot become root again: %v", err))
		}
	}()
	if err := errors.Join(unix.Setgroups(groups), setEffective(unix.SYS_SETRESGID, int(user.GID)), setEffective(unix.SYS_SETRESUID, int(user.UID))); err != nil {
		return fmt.Errorf("acting as %s: %w", user.Name, err)
	}
	return do()
}

// setEffective makes the raw call, since the wrappers change every thread.
func setEffective(call uintptr, id int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(call, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}
