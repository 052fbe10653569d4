package keeper

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/sched/model"
)

// need says whether the container cannot do without its feeder, and how it then ends. One that leaves its input alone can.
func (f *feed) need() (why model.Ending, needed bool) {
	if f.container.hasTerminal() {
		return inputLost("its terminal hung up"), true
	}
	var pipe unix.Stat_t
	var drained bool
	f.mu.Lock()
	arrived := f.arrived
	if !f.complete {
		f.control(func(fd int) { drained = isDrained(fd) && unix.Fstat(fd, &pipe) == nil })
	}
	f.mu.Unlock()
	switch {
	case !drained:
		return why, false
	case arrived > 0:
		return inputLost("`covey run` went away after %s of the task's standard input, before its end", arrived), true
	case f.container.job.Spec.Stdin == model.StdinData:
		return inputLost("the `covey run` that had its standard input has gone"), true
	}
	c := f.container
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.group == nil {
		return why, false
	}
	pids, _ := c.group.Members()
	return inputLost("it waits for standard input from a `covey run` that has gone; -n passes none"),
		slices.ContainsFunc(pids, func(pid int) bool { return isBlockedOn(pid, &pipe) })
}

// isDrained reports whether a pipe is empty, and still has a reader.
func isDrained(fd int) bool {
	unread, err := unix.IoctlGetUint32(fd, unix.TIOCINQ)
	state := []unix.PollFd{{Fd: int32(fd)}}
	_, pollErr := unix.Poll(state, 0)
	return err == nil && pollErr == nil && unread == 0 && state[0].Revents&unix.POLLERR == 0
}

// isBlockedOn looks at a process's first thread alone. One that polls the pipe, as
// mpirun and ssh do, or gives it a thread of its own, has other work to go on with.
func isBlockedOn(pid int, pipe *unix.Stat_t) bool {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", pid))
	var call, fd int
	var file unix.Stat_t
	_, err := fmt.Sscanf(string(text), "%d 0x%x", &call, &fd)
	return err == nil && (call == unix.SYS_READ || call == unix.SYS_READV || call == unix.SYS_SPLICE) &&
		unix.Stat(fmt.Sprintf("/proc/%d/fd/%d", pid, fd), &file) == nil && file.Dev == pipe.Dev && file.Ino == pipe.Ino
}
