//go:build linux

package gang

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/covey-sched/covey/agent/wire"
)

// order is a caller's first frame: so many copies of a command, from a rank on.
type order struct {
	Command, Environment []string
	// Dir is empty for the job's own folder on the node.
	Dir string
	// Machine is the caller's host name.
	Machine            string
	Hosts              []wire.Host
	First, Count, Size int
	Traits             traits
	// Readers is how many of the copies get the input.
	Readers int
}

// session is a steward's side of one order.
type session struct {
	*line
	host *steward
	// started is closed once copies is final.
	started chan struct{}
	copies  []*process
}

func newSession(host *steward) *session {
	s := &session{host: host, started: make(chan struct{})}
	s.line = newLine(s.signal)
	return s
}

func (s *session) signal(signal syscall.Signal) {
	if <-s.started; signal == syscall.SIGTERM && s.host.isStopping() {
		return // they have had it, and many programs take a second for an order to skip their checkpoint
	}
	for _, each := range s.copies {
		each.signal(signal)
	}
}

func (s *session) run() {
	first, open := s.Receive()
	if !open || first.Order == nil {
		close(s.started)
		return
	}
	s.host.busy.RLock()
	defer s.host.busy.RUnlock()
	inputs := s.start(first.Order)
	close(s.started)
	go s.feed(inputs)
	ends := make([]end, len(s.copies))
	for i, each := range s.copies {
		ends[i] = each.wait()
	}
	s.Send(frame{Ends: ends})
	s.CloseWhenConsumed()
}

func (s *session) start(o *order) (inputs []io.WriteCloser) {
	environment := s.host.environmentFrom(append(o.Environment, besideCaller(o)...), o.Hosts)
	program := lookPath(o.Command[0], o.Dir, environment)
	s.host.starting.Lock()
	defer s.host.starting.Unlock()
	defer o.Traits.wear().wear()
	for i := range o.Count {
		each := &process{
			program: program, argv: o.Command, dir: o.Dir, environment: environment,
			stdout: &output{to: s.line, descriptor: 1, inLines: o.Size > 1}, stderr: &output{to: s.line, descriptor: 2, inLines: o.Size > 1},
		}
		if o.Size > 0 {
			each.environment = append(slices.Clip(environment),
				"COVEY_RANK="+strconv.Itoa(o.First+i), "COVEY_SIZE="+strconv.Itoa(o.Size), "COVEY_LOCAL_RANK="+strconv.Itoa(i))
		}
		if i < o.Readers {
			var reading, writing *os.File
			if reading, writing, each.failure = os.Pipe(); each.failure == nil {
				defer reading.Close()
				each.stdin, inputs = reading, append(inputs, writing)
			}
		}
		each.start()
		s.copies = append(s.copies, each)
	}
	return inputs
}

// feed goes on after the input's end, since signals are consumed too.
func (s *session) feed(inputs []io.WriteCloser) {
	for open := true; open; {
		var f frame
		f, open = s.Receive()
		for _, input := range inputs {
			if len(f.Data) > 0 {
				_, _ = input.Write(f.Data) // a copy need not read it all
			} else if f.Signal == 0 {
				_ = input.Close()
			}
		}
	}
}

// awaitCaller kills the copies if no connection comes back. A node that stays away for longer than a lease is lost anyway.
func (s *session) awaitCaller(lease time.Duration) {
	const step = 100 * time.Millisecond
	for range absence(lease) / step { // counted, since time in which the gang is frozen must not count
		time.Sleep(step)
		if !s.IsOpen() || s.IsConnected() {
			return
		}
	}
	s.Close()
	s.signal(syscall.SIGKILL)
}

func absence(lease time.Duration) time.Duration { return lease + lease/10 + 30*time.Second }

// maxLine is the longest line that is kept whole among those of other copies.
const maxLine = 1 << 20

// output sends what a copy writes to one descriptor.
type output struct {
	to         *line
	descriptor int
	inLines    bool
	partial    []byte
}

func (o *output) Write(data []byte) (int, error) {
	whole := len(data)
	if o.inLines && len(o.partial) < maxLine {
		whole = bytes.LastIndexByte(data, '\n') + 1
	}
	if whole > 0 {
		if !o.to.Send(frame{Descriptor: o.descriptor, Data: append(o.partial, data[:whole]...)}) {
			return 0, io.ErrClosedPipe
		}
		o.partial = nil
	}
	o.partial = append(o.partial, data[whole:]...)
	return len(data), nil
}

var copyBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// ReadFrom is what os/exec calls. It ends a last line that has no end.
func (o *output) ReadFrom(pipe io.Reader) (int64, error) {
	buffer := copyBuffers.Get().(*[32 << 10]byte)
	defer copyBuffers.Put(buffer)
	size, err := io.CopyBuffer(struct{ io.Writer }{o}, struct{ io.Reader }{pipe}, buffer[:])
	if err == nil && len(o.partial) > 0 {
		_, err = o.Write([]byte{'\n'})
	}
	return size, err
}
