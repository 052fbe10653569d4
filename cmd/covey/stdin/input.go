package stdin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/covey-sched/covey/agent/stream"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

const (
	chunkSize = 64 << 10
	// maxKept is how much of a pipe is kept for an attempt that starts again.
	maxKept = 16 * model.MiB
	// idleDelay is how long a pipe that stays empty goes without a connection. Most short jobs thus never have one.
	idleDelay = time.Second
)

// Input is this process's standard input, when that is a file, a pipe or the like.
type Input struct {
	// Kind is what was known of it at the start.
	Kind model.Stdin
	// start is a file's position, which is left as it is. It is -1 for what can be read only once.
	start int64

	// The rest is for that. kept has all that was taken from chunks, until that is more than maxKept.
	startReading func()
	chunks       chan []byte
	failure      error
	kept         [][]byte
	taken        model.Bytes
}

// Open looks at the standard input without taking any. It returns nil for a terminal, and for what is known to be empty.
func Open() *Input {
	info, err := os.Stdin.Stat()
	switch {
	case err != nil || info.IsDir():
		return nil
	case info.Mode().IsRegular():
		start, err := os.Stdin.Seek(0, io.SeekCurrent)
		if err != nil {
			break
		}
		if _, err := os.Stdin.ReadAt(make([]byte, 1), start); errors.Is(err, io.EOF) {
			return nil
		}
		return &Input{Kind: model.StdinData, start: start}
	case info.Mode()&os.ModeCharDevice != 0:
		if null, _ := os.Stat(os.DevNull); os.SameFile(info, null) || term.IsTerminal(syscall.Stdin) {
			return nil
		}
	}
	in := &Input{Kind: model.StdinOpen, start: -1, chunks: make(chan []byte)}
	in.startReading = sync.OnceFunc(func() { go in.read() })
	if Await(0) {
		if in.Kind = model.StdinData; isEmpty() {
			return nil
		}
	}
	return in
}

// Await reports whether a read of the standard input would return at once. A negative patience has no end.
// Waiting here, and not in the read, tells the keeper of a job that this process is part of that it has other work.
func Await(patience time.Duration) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(syscall.Stdin), Events: unix.POLLIN}}, int(patience.Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			return ready != 0
		}
	}
}

// Forever is a patience.
const Forever = -time.Millisecond

// isEmpty tells the end of a pipe or socket that is ready from data.
func isEmpty() bool {
	unread, err := unix.IoctlGetInt(syscall.Stdin, countUnread)
	return err == nil && unread == 0
}

// WhenData calls do if there is anything to read, now or later. It takes none.
func (in *Input) WhenData(do func()) {
	if in.Kind == model.StdinData {
		do()
		return
	}
	go func() {
		if Await(Forever) && !isEmpty() {
			do()
		}
	}()
}

// Pass gives each attempt of a job the whole input, until the job or the context has ended.
func (in *Input) Pass(ctx context.Context, c *client.Client, job model.JobID) error {
	f := feeder{client: c, job: job, kind: in.Kind, give: in.givePipe}
	if in.start >= 0 {
		f.give = in.giveFile
	}
	Await(idleDelay)
	return f.run(ctx)
}

func (in *Input) giveFile(_ context.Context, feed *stream.Feed) {
	for offset, open := in.start, true; open; offset += chunkSize {
		chunk := make([]byte, chunkSize)
		size, err := os.Stdin.ReadAt(chunk, offset)
		if open = feed.Send(stream.FeedFrame{Data: chunk[:size]}); err != nil {
			feed.Send(lastFrame(err))
			return
		}
	}
}

func lastFrame(err error) stream.FeedFrame {
	if errors.Is(err, io.EOF) {
		return stream.FeedFrame{End: true}
	}
	return stream.FeedFrame{Cut: fmt.Sprintf("`covey run` could not read its standard input: %v", err)}
}

func (in *Input) givePipe(ctx context.Context, feed *stream.Feed) {
	if in.taken > maxKept {
		feed.Send(stream.FeedFrame{Cut: fmt.Sprintf(
			"the task started again after %s of piped input, of which only %s can be kept; a file, as in `covey run ... <FILE`, is read again", in.taken, maxKept)})
		return
	}
	for _, chunk := range in.kept {
		feed.Send(stream.FeedFrame{Data: chunk})
	}
	for in.startReading(); ; {
		select {
		case <-ctx.Done():
			return
		case chunk, more := <-in.chunks:
			if !more {
				feed.Send(lastFrame(in.failure))
				return
			}
			if in.keep(chunk); !feed.Send(stream.FeedFrame{Data: chunk}) {
				return
			}
		}
	}
}

func (in *Input) keep(chunk []byte) {
	in.taken += model.Bytes(len(chunk))
	switch last := len(in.kept) - 1; {
	case in.taken > maxKept:
		in.kept = nil
	case last >= 0 && len(in.kept[last])+len(chunk) <= chunkSize:
		in.kept[last] = append(in.kept[last], chunk...)
	default:
		in.kept = append(in.kept, chunk)
	}
}

// read leaves chunks open if the end comes with a Ctrl-C, which will have killed the writer too.
func (in *Input) read() {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, syscall.SIGINT, syscall.SIGTERM)
	for buffer := make([]byte, chunkSize); in.failure == nil; {
		Await(Forever)
		var size int
		if size, in.failure = os.Stdin.Read(buffer); size > 0 {
			in.chunks <- bytes.Clone(buffer[:size])
		}
	}
	if flushSignals(); len(interrupts) == 0 {
		close(in.chunks)
	}
}

// flushSignals returns once pending ones have been delivered. The kernel and Go both take a harmless one with a higher number after them.
func flushSignals() {
	marker := make(chan os.Signal, 1)
	signal.Notify(marker, syscall.SIGWINCH)
	defer signal.Stop(marker)
	if syscall.Kill(os.Getpid(), syscall.SIGWINCH) == nil {
		<-marker
	}
}
