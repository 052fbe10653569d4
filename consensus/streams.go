package consensus

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/hashicorp/raft"
)

// streams is Raft's listener and dialer. A connection opens with the ID that it
// is meant for, so a store never answers for an earlier life or another generation.
type streams struct {
	ctx      context.Context
	id       ID
	dial     func(context.Context, Member) (net.Conn, error)
	incoming chan net.Conn
}

// Serve takes over a connection that a peer's Config.Dial made.
func (l *Log) Serve(conn net.Conn) {
	s := l.transport.streams
	target := make([]byte, len(s.id))
	_ = conn.SetReadDeadline(time.Now().Add(rpcTimeout))
	if _, err := io.ReadFull(conn, target); err != nil || ID(target) != s.id {
		_ = conn.Close()
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	s.offer(conn)
}

func (s *streams) offer(conn net.Conn) {
	select {
	case s.incoming <- s.own(conn):
	case <-s.ctx.Done():
		_ = conn.Close()
	}
}

func (s *streams) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	if ID(address) == s.id {
		near, far := net.Pipe()
		s.offer(far)
		return s.own(near), nil
	}
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	conn, err := s.dial(ctx, ID(address).Member())
	if err != nil {
		return nil, err
	}
	if _, err := io.WriteString(conn, string(address)); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return s.own(conn), nil
}

func (s *streams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.incoming:
		return conn, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (s *streams) Close() error    { return nil }
func (s *streams) Addr() net.Addr  { return s }
func (s *streams) Network() string { return "raft" }
func (s *streams) String() string  { return string(s.id) }

// own closes conn when the log closes, so that no call waits out its timeout.
func (s *streams) own(conn net.Conn) net.Conn {
	return &ownedConn{Conn: conn, disown: context.AfterFunc(s.ctx, func() { _ = conn.Close() })}
}

type ownedConn struct {
	net.Conn
	disown func() bool
}

func (c *ownedConn) Close() error {
	c.disown()
	return c.Conn.Close()
}
