package host

import (
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// timerSlack is how late the kernel may wake a node's threads from a timed sleep.
// While a Go program is busy its monitor thread polls every 20 µs, and with the
// default slack those wake-ups take a fifth of the time of an array of short tasks.
const timerSlack = time.Millisecond

// relaxTimers starts this program afresh, once: the monitor thread is there
// before main, and only inherits the setting. The keeper inherits it too.
func relaxTimers() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	relaxed := func() bool {
		slack, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
		return err == nil && time.Duration(slack) >= timerSlack
	}
	if relaxed() || unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(timerSlack), 0, 0, 0) != nil || !relaxed() {
		return
	}
	if program, err := os.Executable(); err == nil {
		_ = syscall.Exec(program, os.Args, os.Environ()) // if that fails, the node is only slower
	}
}
