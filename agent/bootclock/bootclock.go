// Package bootclock is CLOCK_BOOTTIME, on which leases are counted: nobody can
// set it, and unlike Go's timers it runs on while the machine is suspended.
package bootclock

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Now returns the time since boot.
func Now() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &now); err != nil {
		panic(err) // every kernel that Go supports has it
	}
	return time.Duration(now.Nano())
}

// Alarm calls a function at a time on this clock.
type Alarm struct {
	fd   int
	file *os.File
}

// NewAlarm returns an alarm that is not set.
func NewAlarm(ring func()) (*Alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_BOOTTIME, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	alarm := &Alarm{fd: fd, file: os.NewFile(uintptr(fd), "alarm")}
	go func() {
		var count [8]byte
		for {
			if _, err := alarm.file.Read(count[:]); err != nil {
				return
			}
			ring()
		}
	}()
	return alarm, nil
}

// Set replaces the time at which the alarm rings. It must not be called after Close.
func (a *Alarm) Set(at time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(at, 1)))}
	if err := unix.TimerfdSettime(a.fd, unix.TFD_TIMER_ABSTIME, &spec, nil); err != nil {
		panic(err)
	}
}

// Close ends the alarm.
func (a *Alarm) Close() error { return a.file.Close() }
