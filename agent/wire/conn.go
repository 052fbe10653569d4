package wire

import (
	"bytes"
	"net"
	"sync"
	"time"

	"github.com/covey-sched/covey/sched/model"
)

// maxBacklog is how much may wait for a peer that does not read before the connection is given up.
const maxBacklog = 4 * model.MaxFrame

// Conn sends messages of type Out without ever blocking, and receives those of type In.
// Messages that pile up go out in one write.
type Conn[In, Out any] struct {
	conn   net.Conn
	frames *model.FrameReader

	mu      sync.Mutex
	wake    *sync.Cond
	backlog bytes.Buffer
	closed  bool
	flushed chan struct{}
}

// NewConn takes over conn.
func NewConn[In, Out any](conn net.Conn) *Conn[In, Out] {
	c := &Conn[In, Out]{conn: conn, frames: model.NewFrameReader(conn), flushed: make(chan struct{})}
	c.wake = sync.NewCond(&c.mu)
	go c.write()
	return c
}

// Send queues a message. A failure shows as an error from Receive.
func (c *Conn[In, Out]) Send(message Out) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	if model.WriteFrame(&c.backlog, &message) != nil || model.Bytes(c.backlog.Len()) > maxBacklog {
		c.closeLocked(0)
	}
	c.wake.Signal()
}

// Receive returns the next message. With a patience of zero it waits for ever.
func (c *Conn[In, Out]) Receive(patience time.Duration) (message In, err error) {
	var deadline time.Time
	if patience > 0 {
		deadline = time.Now().Add(patience)
	}
	_ = c.conn.SetReadDeadline(deadline)
	err = c.frames.Read(&message)
	return message, err
}

// Close ends the connection without blocking, after a short try at sending what is queued.
func (c *Conn[In, Out]) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeLocked(200 * time.Millisecond)
}

// Closed returns a channel that is closed once the connection is.
func (c *Conn[In, Out]) Closed() <-chan struct{} { return c.flushed }

func (c *Conn[In, Out]) closeLocked(linger time.Duration) {
	if !c.closed {
		c.closed = true
		_ = c.conn.SetWriteDeadline(time.Now().Add(linger))
		c.wake.Signal()
	}
}

func (c *Conn[In, Out]) write() {
	defer close(c.flushed)
	defer c.conn.Close()
	var sending bytes.Buffer
	for closed := false; !closed; {
		c.mu.Lock()
		for c.backlog.Len() == 0 && !c.closed {
			c.wake.Wait()
		}
		sending, c.backlog, closed = c.backlog, sending, c.closed
		c.mu.Unlock()
		if _, err := sending.WriteTo(c.conn); err != nil {
			c.Close()
			return
		}
		if model.Bytes(sending.Cap()) > 64*model.KiB {
			sending = bytes.Buffer{}
		}
	}
}
