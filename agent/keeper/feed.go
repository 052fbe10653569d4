package keeper

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/stream"
	"github.com/covey-sched/covey/sched/model"
)

const (
	// feederMargin is how much longer than a lease a feeder may be away. A node that takes longer than that to restart is lost anyway.
	feederMargin = 5 * time.Second
	// closedPatience is all that one gets which has closed its own connection. That may have been a proxy's doing.
	closedPatience = 2 * time.Second
)

// feed is a container's standard input: a pipe or a terminal, which `covey run` fills.
// A pipe is closed only at the input's true end, or once no process is left, so a part is never taken for the whole.
type feed struct {
	*stream.Feed
	container *container
	// sized is closed once a terminal's size is known.
	sized chan struct{}
	// shown is closed once a terminal's output has been delivered, or given up.
	shown chan struct{}
	// slave keeps a terminal open while its processes may open it again.
	slave *os.File

	mu sync.Mutex
	// file is the keeper's end, and does not block.
	file   *os.File
	size   *stream.Size
	feeder string
	link   uint64
	// closed says that the feeder has closed that link.
	closed bool
	// seen is the leased time at which it last had a connection.
	seen     time.Duration
	arrived  model.Bytes
	complete bool
}

func newFeed(c *container, now time.Duration) *feed {
	f := &feed{container: c, seen: now, sized: make(chan struct{})}
	f.Feed = stream.NewFeed(c.job.Spec.Stdin, f.note)
	go f.watch()
	return f
}

// admit keeps a container to its first feeder, since another would number its frames differently.
func (f *feed) admit(hello *stream.Hello) bool {
	now := f.container.leasedTime()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.feeder != "" && f.feeder != hello.Feeder {
		return false
	}
	f.feeder, f.link, f.closed, f.seen = hello.Feeder, hello.Link, false, now
	return true
}

func (f *feed) noteClosed(link uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = f.closed || f.link == link
}

func (f *feed) note(frame *stream.FeedFrame) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.arrived, f.complete = f.arrived+model.Bytes(len(frame.Data)), f.complete || frame.End
	if frame.Size != nil {
		f.resize(frame.Size)
	}
	if frame.Cut != "" {
		f.container.stop(inputLost("%.400s", frame.Cut))
	}
}

func inputLost(format string, args ...any) model.Ending {
	return model.Ending{Cause: model.CauseInputLost, Detail: fmt.Sprintf(format, args...)}
}

// openInput returns the container's end of a pipe, if it has a feed.
func (c *container) openInput() (int, error) {
	if c.feed == nil {
		return unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return -1, os.NewSyscallError("pipe", err)
	}
	if err := unix.SetNonblock(ends[1], true); err != nil {
		return ends[0], errors.Join(err, unix.Close(ends[1]))
	}
	c.feed.use(os.NewFile(uintptr(ends[1]), "input"))
	return ends[0], nil
}

func (f *feed) use(file *os.File) {
	f.mu.Lock()
	defer f.mu.Unlock()
	_ = f.file.Close() // that of a try which found no lease
	if f.file = file; f.size != nil {
		f.resize(f.size)
	}
}

// control runs do on the keeper's end, if that is open.
func (f *feed) control(do func(fd int)) {
	if raw, err := f.file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { do(int(fd)) })
	}
}

// start follows the launch.
func (f *feed) start() {
	if f.container.hasTerminal() {
		f.shown = make(chan struct{})
		go f.show()
	}
	go func() {
		for frame, open := f.Receive(); open; frame, open = f.Receive() {
			if _, err := f.file.Write(frame.Data); err != nil {
				return // nobody reads it any more, and the feeder is left waiting as a full pipe would leave it
			}
			if frame.End && !f.container.hasTerminal() {
				_ = f.file.Close()
			}
		}
	}()
}

// watch ends the container when it needs a feeder that has gone.
func (f *feed) watch() {
	for ; f.IsOpen(); time.Sleep(measureEvery) {
		if !f.isAbandoned() {
			continue
		}
		if why, needed := f.need(); needed {
			f.container.stop(why)
			f.Close()
		}
		time.Sleep(time.Second) // it may go on like this for days
	}
}

func (f *feed) isAbandoned() bool {
	now, patience := f.container.leasedTime(), f.container.job.Settings.Lease+feederMargin
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.IsConnected() {
		f.seen = now
	}
	if f.closed {
		patience = closedPatience
	}
	return now-f.seen > patience
}

// finish comes when no process is left.
func (f *feed) finish(ending model.Ending) {
	if f.container.hasTerminal() {
		f.finishShowing(ending)
	}
	f.Close()
	_ = f.file.Close()
}
