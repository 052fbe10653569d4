package stdin

import (
	"bytes"
	"context"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/covey-sched/covey/agent/stream"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

// hangUpKeys, at the start of a line, end a session whose other end does not answer, as in ssh.
const hangUpKeys = "\r~."

// Terminal joins this process's terminal to that of a job.
type Terminal struct {
	hangUp func()
	// owed is set from the start of the job's process to the end of its output.
	owed atomic.Bool

	mu sync.Mutex
	// cooked is set while the terminal is raw, which it never is again once restored.
	cooked   *term.State
	restored bool
}

// NewTerminal calls hangUp once if the terminal goes away, or its user asks for that.
func NewTerminal(hangUp func()) *Terminal {
	t := &Terminal{hangUp: sync.OnceFunc(hangUp)}
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP, syscall.SIGQUIT)
	go func() {
		<-hangUps
		t.hangUp()
	}()
	return t
}

// Pass returns once the job or the context has ended, and what arrived of the output is written.
func (t *Terminal) Pass(ctx context.Context, c *client.Client, job model.JobID) error {
	defer t.Restore()
	f := feeder{client: c, job: job, kind: model.StdinTerminal, give: t.converse}
	return f.run(ctx)
}

// IsOwed reports whether the job's process has started, and the end of its output has not come.
func (t *Terminal) IsOwed() bool { return t.owed.Load() }

// converse leaves the terminal as it is until the process has started, so that Ctrl-C ends the wait.
func (t *Terminal) converse(ctx context.Context, feed *stream.Feed) {
	go sendSizes(ctx, feed)
	for frame, open := feed.Receive(); open; frame, open = feed.Receive() {
		switch {
		case frame.Started:
			t.owed.Store(true)
			t.makeRaw()
			go t.sendKeys(feed)
		case frame.End:
			t.owed.Store(false)
			t.Restore()
			go feed.Acknowledge()
		default:
			if _, err := os.Stdout.Write(frame.Data); err != nil {
				t.hangUp()
			}
		}
	}
}

func sendSizes(ctx context.Context, feed *stream.Feed) {
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGWINCH)
	defer signal.Stop(changes)
	for {
		var size stream.Size
		if now, err := unix.IoctlGetWinsize(syscall.Stdin, unix.TIOCGWINSZ); err == nil {
			size = stream.Size{Rows: now.Row, Columns: now.Col, Width: now.Xpixel, Height: now.Ypixel}
		}
		feed.Send(stream.FeedFrame{Size: &size})
		select {
		case <-changes:
		case <-ctx.Done():
			return
		}
	}
}

func (t *Terminal) sendKeys(feed *stream.Feed) {
	recent := []byte{'\r'}
	for buffer := make([]byte, 4<<10); ; {
		size, err := os.Stdin.Read(buffer)
		// Only as typed, so that a pasted text may have anything.
		if recent = append(recent[max(0, len(recent)-len(hangUpKeys)):], buffer[:size]...); err != nil || size <= len(hangUpKeys) && bytes.HasSuffix(recent, []byte(hangUpKeys)) {
			t.hangUp()
			return
		}
		if !feed.Send(stream.FeedFrame{Data: bytes.Clone(buffer[:size])}) {
			return
		}
	}
}

func (t *Terminal) makeRaw() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.restored {
		t.cooked, _ = term.MakeRaw(syscall.Stdin) // if the terminal has gone, the next read says so
	}
}

// Restore gives the terminal its modes back for good.
func (t *Terminal) Restore() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cooked != nil {
		_ = term.Restore(syscall.Stdin, t.cooked) // it may have gone
	}
	t.cooked, t.restored = nil, true
}

// EndLine follows a line of covey's own, after which a raw terminal does not return to the margin.
func (t *Terminal) EndLine() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cooked != nil {
		_, _ = os.Stderr.WriteString("\r")
	}
}
