// Package stream delivers frames in order and once, over any number of connections in turn, since those pass through nodes that may restart.
// It joins `covey exec` to a steward, and `covey run` to its task's standard input.
package stream

import (
	"bufio"
	"io"
	"slices"
	"sync"

	"github.com/covey-sched/covey/sched/model"
)

const (
	// frameCost is what a frame counts for besides its data.
	frameCost = 64
	// overdraft is how far the other end may go beyond the window, with a last large frame and those that have no data.
	overdraft = 4 << 20
)

// Packet is what each kind of frame embeds.
type Packet struct {
	// Number counts from 1, and is zero in a frame that only has Consumed, which is the last that the sender has dealt with.
	Number, Consumed uint64
	Data             []byte
}

func (p *Packet) packet() *Packet { return p }

func (p *Packet) cost() int { return len(p.Data) + frameCost }

type pointer[F any] interface {
	*F
	packet() *Packet
}

// Stream is one end. It is safe for concurrent use.
type Stream[F any, P pointer[F]] struct {
	window    int
	onArrival func(P)

	mu      sync.Mutex
	changed sync.Cond
	conn    io.Closer
	closed  bool
	// unconsumed frames are sent again on each new connection.
	unconsumed         []F
	unconsumedCost     int
	sent               uint64
	inbox              []F
	inboxCost          int
	received, consumed uint64
	// owed is the cost of the frames that were consumed since the other end was last told.
	owed int
}

// New makes an end. window, which is the same at both, is how much may be sent and not yet consumed.
// onArrival sees each frame before Receive does, so that one can overtake data that waits.
func New[F any, P pointer[F]](window int, onArrival func(P)) *Stream[F, P] {
	s := &Stream[F, P]{window: window, onArrival: onArrival}
	s.changed.L = &s.mu
	return s
}

// change runs do once ready holds, unless the stream is closed first.
func (s *Stream[F, P]) change(ready func() bool, do func()) (done bool) {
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

// IsOpen reports whether the stream has not been closed.
func (s *Stream[F, P]) IsOpen() bool { return s.change(always, func() {}) }

// IsConnected reports whether the stream is open and has a connection.
func (s *Stream[F, P]) IsConnected() (connected bool) {
	s.change(always, func() { connected = s.conn != nil })
	return connected
}

// Send takes over the frame's data, for which it waits while the window is full.
func (s *Stream[F, P]) Send(f F) (open bool) {
	packet := P(&f).packet()
	return s.change(func() bool { return len(packet.Data) == 0 || s.unconsumedCost < s.window }, func() {
		s.sent++
		packet.Number = s.sent
		s.unconsumed, s.unconsumedCost = append(s.unconsumed, f), s.unconsumedCost+packet.cost()
	})
}

// Receive waits for the next frame.
func (s *Stream[F, P]) Receive() (f F, open bool) {
	open = s.change(func() bool { return len(s.inbox) > 0 }, func() {
		f = s.inbox[0]
		packet := P(&f).packet()
		s.inbox, s.inboxCost = slices.Delete(s.inbox, 0, 1), s.inboxCost-packet.cost()
		s.consumed, s.owed = packet.Number, s.owed+packet.cost()
	})
	return f, open
}

// Close ends the stream at once.
func (s *Stream[F, P]) Close() { s.close(always) }

// CloseWhenConsumed ends the stream once the other end has received all that was sent.
func (s *Stream[F, P]) CloseWhenConsumed() { s.close(func() bool { return len(s.unconsumed) == 0 }) }

// Acknowledge tells the other end at once of all that was received, and returns when that is written or there is no connection.
func (s *Stream[F, P]) Acknowledge() {
	s.change(always, func() { s.owed += s.window })
	s.change(func() bool { return s.owed == 0 || s.conn == nil }, func() {})
}

func (s *Stream[F, P]) close(settled func() bool) {
	s.change(settled, func() {
		if s.closed = true; s.conn != nil {
			_ = s.conn.Close()
		}
	})
}

// Serve uses a connection in place of any other until it breaks, and reports whether the stream is then without one.
func (s *Stream[F, P]) Serve(conn io.WriteCloser, frames *model.FrameReader) (detached bool) {
	defer conn.Close()
	open := s.change(always, func() {
		if s.conn != nil {
			_ = s.conn.Close()
		}
		s.conn = conn
	})
	go s.write(conn)
	for open {
		f := new(F)
		open = frames.Read(f) == nil && s.take(f)
	}
	s.change(always, func() {
		if detached = s.conn == conn; detached {
			s.conn = nil
		}
	})
	return detached
}

// take refuses a frame from an end that ignores the window.
func (s *Stream[F, P]) take(f P) (accepted bool) {
	var isNew bool
	packet := f.packet()
	s.change(always, func() {
		for len(s.unconsumed) > 0 && P(&s.unconsumed[0]).packet().Number <= packet.Consumed {
			s.unconsumedCost -= P(&s.unconsumed[0]).packet().cost()
			s.unconsumed[0], s.unconsumed = *new(F), s.unconsumed[1:]
		}
		isNew = packet.Number == s.received+1
		if accepted = !isNew || s.inboxCost+packet.cost() <= s.window+overdraft; isNew && accepted {
			s.received, s.inbox, s.inboxCost = packet.Number, append(s.inbox, *f), s.inboxCost+packet.cost()
		}
	})
	if isNew && accepted {
		s.onArrival(f)
	}
	return accepted
}

func (s *Stream[F, P]) write(conn io.WriteCloser) {
	out := bufio.NewWriter(conn)
	var written, consumed uint64
	var batch []F
	var told int
	// The first round tells the other end again what the last connection may have lost.
	for due, current := always, true; ; due = func() bool { return s.conn != conn || written < s.sent || s.owed >= s.window/4 } {
		open := s.change(due, func() {
			unwritten := min(uint64(len(s.unconsumed)), s.sent-written)
			batch = append(batch[:0], s.unconsumed[uint64(len(s.unconsumed))-unwritten:]...)
			current, written, consumed, told = s.conn == conn, s.sent, s.consumed, s.owed
		})
		if !open || !current {
			return
		}
		for i := range batch {
			_ = model.WriteFrame(out, &batch[i]) // Flush has any error
		}
		clear(batch)
		if model.WriteFrame(out, &Packet{Consumed: consumed}) != nil || out.Flush() != nil {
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
