//go:build linux

// Package gang is what runs inside a parallel job: the steward on each of its nodes,
// and `covey each`, `covey exec` and the remote shell of MPI, which have stewards start processes.
package gang

import (
	"bufio"
	"io"
	"slices"
	"sync"
	"syscall"

	"github.com/covey-sched/covey/sched/model"
)

const (
	// window is how much may be sent and not yet consumed. A frame counts for frameCost besides its data.
	window    = 256 << 10
	frameCost = 64
)

// frame is one message between a caller and a steward.
type frame struct {
	// Number counts from 1, and is zero in a frame that only has Consumed, which is the last that the sender has dealt with.
	Number, Consumed uint64

	Order *order
	// Data is of the standard stream Descriptor. For the input, a frame without any is its end.
	Descriptor int
	Data       []byte
	// Signal overtakes input that waits.
	Signal syscall.Signal
	// Ends is the steward's last frame.
	Ends []end
}

func (f *frame) cost() int { return len(f.Data) + frameCost }

// stream delivers frames in order and once, over any number of connections in turn, since those pass through nodes that may restart.
type stream struct {
	onSignal func(syscall.Signal)

	mu      sync.Mutex
	changed sync.Cond
	conn    io.Closer
	closed  bool
	// unconsumed frames are sent again on each new connection.
	unconsumed         []frame
	unconsumedCost     int
	sent               uint64
	inbox              []frame
	received, consumed uint64
	// owed is the cost of the frames that were consumed since the other end was last told.
	owed int
}

func newStream(onSignal func(syscall.Signal)) *stream {
	s := &stream{onSignal: onSignal}
	s.changed.L = &s.mu
	return s
}

// change runs do once ready holds, unless the stream is closed first.
func (s *stream) change(ready func() bool, do func()) (done bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.closed && !ready() {
		s.changed.Wait()
	}
	if s.closed {
		return false
	}
	do()
	s.changed.Broadcast()
	return true
}

func always() bool { return true }

// send takes over the frame's data, for which it waits while the window is full.
func (s *stream) send(f frame) bool {
	return s.change(func() bool { return len(f.Data) == 0 || s.unconsumedCost < window }, func() {
		s.sent++
		f.Number = s.sent
		s.unconsumed, s.unconsumedCost = append(s.unconsumed, f), s.unconsumedCost+f.cost()
	})
}

func (s *stream) receive() (f frame, open bool) {
	open = s.change(func() bool { return len(s.inbox) > 0 }, func() {
		f = s.inbox[0]
		s.inbox = slices.Delete(s.inbox, 0, 1)
		if s.consumed, s.owed = f.Number, s.owed+f.cost(); f.Ends != nil {
			s.owed = window // so that the steward hears of it at once
		}
	})
	return f, open
}

// close ends the stream as soon as settled holds.
func (s *stream) close(settled func() bool) {
	s.change(settled, func() {
		if s.closed = true; s.conn != nil {
			_ = s.conn.Close()
		}
	})
}

// serve uses a connection in place of any other until it breaks, and reports whether the stream is then without one.
func (s *stream) serve(conn io.WriteCloser, frames *model.FrameReader) (detached bool) {
	defer conn.Close()
	open := s.change(always, func() {
		if s.conn != nil {
			_ = s.conn.Close()
		}
		s.conn = conn
	})
	go s.write(conn)
	for open {
		var f frame
		if open = frames.Read(&f) == nil; open {
			s.take(&f)
		}
	}
	s.change(always, func() {
		if detached = s.conn == conn; detached {
			s.conn = nil
		}
	})
	return detached
}

func (s *stream) take(f *frame) {
	var isNew bool
	s.change(always, func() {
		for len(s.unconsumed) > 0 && s.unconsumed[0].Number <= f.Consumed {
			s.unconsumedCost -= s.unconsumed[0].cost()
			s.unconsumed[0], s.unconsumed = frame{}, s.unconsumed[1:]
		}
		if isNew = f.Number == s.received+1; isNew {
			s.received, s.inbox = f.Number, append(s.inbox, *f)
		}
	})
	if isNew && f.Signal != 0 {
		s.onSignal(f.Signal)
	}
}

func (s *stream) write(conn io.WriteCloser) {
	out := bufio.NewWriter(conn)
	var written, consumed uint64
	var batch []frame
	var told int
	// The first round tells the other end again what the last connection may have lost.
	for due, current := always, true; ; due = func() bool { return s.conn != conn || written < s.sent || s.owed >= window/4 } {
		open := s.change(due, func() {
			unwritten := min(uint64(len(s.unconsumed)), s.sent-written)
			batch = append(batch[:0], s.unconsumed[uint64(len(s.unconsumed))-unwritten:]...)
			current, written, consumed, told = s.conn == conn, s.sent, s.consumed, s.owed
		})
		if !open || !current {
			return
		}
		for _, f := range append(batch, frame{Consumed: consumed}) {
			_ = model.WriteFrame(out, &f) // Flush has any error
		}
		if out.Flush() != nil {
			_ = conn.Close()
			return
		}
		s.change(always, func() {
			if s.conn == conn {
				s.owed -= told
			}
		})
	}
}
