package keeper

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/bootclock"
)

// launchThreads lets launches overlap, since each blocks its thread until the child has called exec.
const launchThreads = 4

const stuckAfter = 500 * time.Millisecond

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
	// sharedUmask is set where a container runtime forbids a thread its own, and then there is just one.
	sharedUmask atomic.Bool
	lastTaken   atomic.Int64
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
		l.addThread()
	}
	return l, nil
}

func (l *launcher) addThread() {
	if l.sharedUmask.Load() {
		return
	}
	ready := make(chan struct{})
	go func() {
		runtime.LockOSThread() // for good: the death signal fires when the forking thread ends
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, defaultTimerSlack, 0, 0, 0)
		l.sharedUmask.Store(unix.Unshare(unix.CLONE_FS) != nil)
		close(ready)
		for do := range l.work {
			l.lastTaken.Store(int64(bootclock.Now()))
			do()
		}
	}()
	<-ready
}

// onThread runs do on a launch thread and waits for it. If all threads are stuck,
// as on a hung mount that some job names, it adds one, so that other jobs still start.
func (l *launcher) onThread(do func()) {
	done := make(chan struct{})
	for work := func() { defer close(done); do() }; ; {
		select {
		case l.work <- work:
			<-done
			return
		case <-time.After(stuckAfter):
			if last, now := l.lastTaken.Load(), bootclock.Now(); now-time.Duration(last) >= stuckAfter && l.lastTaken.CompareAndSwap(last, int64(now)) {
				l.addThread()
			}
		}
	}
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
