package server

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	feed "github.com/covey-sched/covey/agent/stream"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/sched/model"
)

var opFindReader = define("find-reader", service.FindReader)

// stdin joins a client to the keeper of the container that takes its job's standard input, once there is one.
func (s *Server) stdin(r *request) error {
	id, err := r.jobID()
	if err != nil {
		return err
	}
	reader, err := opFindReader.ask(r.Context(), s, r.origin, service.ReaderRequest{Job: id, Wait: maxWait})
	if err != nil {
		return err
	}
	if reader.Container == 0 {
		return model.Errorf(model.Unavailable, "job %d does not run yet", id)
	}
	hello := feed.Hello{Container: reader.Container, Feeder: r.origin.RequestID, Link: rand.Uint64()}
	far, err := s.dialFeed(r.Context(), reader.Node, hello)
	if err != nil {
		return model.Errorf(model.Unavailable, "the node of job %d cannot be reached: %v", id, err)
	}
	defer far.Close()
	go func() {
		s.awaitOtherReader(r, id, reader)
		_ = far.Close() // a node that has lost power closes nothing
	}()
	near := &clientConn{}
	if near.Conn, err = r.upgrade(api.StdinProtocol, far); err == nil {
		splice(near, far)
	}
	if hello.Closed = near.broke.Load(); hello.Closed {
		if far, err := s.dialFeed(r.Context(), reader.Node, hello); err == nil { // otherwise the keeper waits for longer
			_ = far.Close()
		}
	}
	return nil
}

func (s *Server) dialFeed(ctx context.Context, on model.NodeID, hello feed.Hello) (net.Conn, error) {
	conn, err := s.dialSteward(ctx, on, feed.FeedSocket)
	if errors.Is(err, errNoSteward) {
		return nil, errors.New("its keeper does not answer")
	} else if err != nil {
		return nil, err
	}
	if err := model.WriteFrame(conn, &hello); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// awaitOtherReader also returns when the request ends, or its token no longer holds. The stream does not need a leader.
func (s *Server) awaitOtherReader(r *request, id model.JobID, known service.Reader) {
	for {
		reader, err := opFindReader.ask(r.Context(), s, r.origin, service.ReaderRequest{Job: id, Known: known, Wait: maxWait})
		if model.CodeOf(err) == model.Unavailable {
			time.Sleep(hostRetry)
		} else if err != nil || reader != known {
			return
		}
	}
}

// clientConn notes whether it was the client that ended a connection, and not this node.
type clientConn struct {
	net.Conn
	broke atomic.Bool
}

func (c *clientConn) Read(data []byte) (int, error)  { return c.note(c.Conn.Read(data)) }
func (c *clientConn) Write(data []byte) (int, error) { return c.note(c.Conn.Write(data)) }

func (c *clientConn) note(size int, err error) (int, error) {
	if err != nil && !errors.Is(err, net.ErrClosed) {
		c.broke.Store(true)
	}
	return size, err
}
