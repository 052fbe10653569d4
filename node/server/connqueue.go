package server

import (
	"net"
	"sync"
)

// connQueue is a listener for connections that the port has already accepted.
type connQueue struct {
	conns  chan net.Conn
	closed chan struct{}
	close  func()
}

func newConnQueue() *connQueue {
	q := &connQueue{conns: make(chan net.Conn), closed: make(chan struct{})}
	q.close = sync.OnceFunc(func() { close(q.closed) })
	return q
}

func (q *connQueue) push(conn net.Conn) {
	select {
	case q.conns <- conn:
	case <-q.closed:
		_ = conn.Close()
	}
}

func (q *connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *connQueue) Close() error {
	q.close()
	return nil
}

func (q *connQueue) Addr() net.Addr { return &net.TCPAddr{} }
