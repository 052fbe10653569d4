package keeper

import (
	"bytes"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/stream"
	"github.com/covey-sched/covey/sched/model"
)

func (c *container) hasTerminal() bool {
	return c.feed != nil && c.job.Spec.Stdin == model.StdinTerminal
}

// awaitViewer keeps a terminal's process from starting until somebody sees it, and its size is known.
func (c *container) awaitViewer() error {
	if !c.hasTerminal() {
		return nil
	}
	select {
	case <-c.feed.sized:
		return nil
	case why := <-c.stops:
		return neverStarted(why)
	}
}

// openTerminal fills in all three streams. It runs as the user, who thus owns the terminal.
func (f *feed) openTerminal(files []int) error {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err == nil {
		f.use(os.NewFile(uintptr(master), "terminal"))
		err = unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0)
	}
	openSlave := func() int {
		fd, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
		if errno != 0 {
			err = errno
		}
		return int(fd)
	}
	if err == nil {
		_ = f.slave.Close() // that of a try which found no lease
		f.slave, files[0] = os.NewFile(uintptr(openSlave()), "terminal"), openSlave()
	}
	for stream := 1; stream <= 2 && err == nil; stream++ {
		files[stream], err = unix.FcntlInt(uintptr(files[0]), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err == nil {
		err = expectUTF8(files[0])
	}
	if err != nil {
		return refuse(model.CauseCannotStart, 0, "no terminal can be made: %v", err)
	}
	return nil
}

// expectUTF8 has backspace erase a whole character.
func expectUTF8(fd int) error {
	modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return err
	}
	modes.Iflag |= unix.IUTF8
	return unix.IoctlSetTermios(fd, unix.TCSETS, modes)
}

// resize is called under the lock. The kernel signals the processes.
func (f *feed) resize(size *stream.Size) {
	if f.size == nil {
		close(f.sized)
	}
	f.size = size
	f.control(func(fd int) {
		_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns, Xpixel: size.Width, Ypixel: size.Height})
	})
}

// show sends a terminal's output to the feeder, and to no log. Once there is no feeder it drops it, so that no process blocks in its grace.
func (f *feed) show() {
	defer close(f.shown)
	f.Send(stream.FeedFrame{Started: true})
	for buffer := make([]byte, 16<<10); ; {
		size, err := f.file.Read(buffer)
		if errors.Is(err, unix.EIO) { // all is read, and nobody has it open
			break
		} else if err != nil {
			return
		}
		f.Send(stream.FeedFrame{Data: bytes.Clone(buffer[:size])})
	}
	f.Send(stream.FeedFrame{End: true})
	f.CloseWhenConsumed()
}

// finishShowing holds the exit back until the last output has been seen, but hardly for a container that was stopped.
func (f *feed) finishShowing(ending model.Ending) {
	if _ = f.slave.Close(); f.shown == nil {
		return
	}
	patience := closedPatience
	if ending.Cause == model.CauseExit || ending.Cause == model.CauseSignal {
		patience = f.container.job.Settings.Lease + feederMargin
	}
	select {
	case <-f.shown:
	case <-f.container.stops:
	case <-time.After(patience):
	}
}
