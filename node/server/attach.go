package server

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"syscall"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/port"
	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/sched/model"
)

// Nodes only join a task to its gang's steward on another node. They need no leader, and the two ends
// resume when a node restarts. Each has a connection of its own, so that a frozen task holds up no other.

const attachPatience = 5 * time.Second

// The one byte with which a node answers another's token.
const (
	noSteward byte = iota
	attached
)

var errNoSteward = errors.New("no steward")

func (s *Server) attach(r *request) error {
	name, members := r.PathValue("name"), s.Book.Current().Peers
	token, _ := api.ParseToken(r.origin.Token)
	if _, local := r.Context().Value(connKey{}).(*net.UnixConn); !local || token.Kind != api.ContainerToken {
		return model.Errorf(model.Forbidden, "only a task of a parallel job may do that, on its node's socket and with its COVEY_TOKEN")
	}
	far, err := net.Conn(nil), errNoSteward
	if at := slices.IndexFunc(members, func(peer roster.Peer) bool { return peer.Name == name }); at >= 0 {
		far, err = s.dialSteward(r.Context(), members[at].ID, token.String())
	}
	switch {
	case errors.Is(err, errNoSteward):
		return model.Errorf(model.NotFound, "this job does not run on a node %.80q", name)
	case err != nil:
		return model.Errorf(model.Unavailable, "node %s cannot be reached: %v", name, err)
	}
	defer far.Close()
	if near, err := r.upgrade(api.StewardProtocol, far); err == nil {
		splice(near, far)
	}
	return nil
}

// upgrade returns the client's connection, to be spliced with far.
func (r *request) upgrade(protocol string, far net.Conn) (net.Conn, error) {
	r.out.Header().Set("Connection", "Upgrade")
	r.out.Header().Set("Upgrade", protocol)
	r.out.WriteHeader(http.StatusSwitchingProtocols)
	near, buffered, err := http.NewResponseController(r.out).Hijack()
	if err == nil {
		early, _ := buffered.Peek(buffered.Reader.Buffered()) // the server may have read on since it sent the header
		_, _ = far.Write(early)                               // a failure ends the splice
	}
	return near, err
}

func (s *Server) dialSteward(ctx context.Context, on model.NodeID, token string) (net.Conn, error) {
	if on == s.Self {
		return s.dialOwnSteward(token)
	}
	conn, err := s.Port.Dial(ctx, on, port.Steward)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(attachPatience))
	var answer [1]byte
	if err = model.WriteFrame(conn, token); err == nil {
		_, err = io.ReadFull(conn, answer[:])
	}
	if err == nil && answer[0] != attached {
		err = errNoSteward
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, conn.SetDeadline(time.Time{})
}

func (s *Server) dialOwnSteward(token string) (net.Conn, error) {
	conn, err := s.Agent.DialSteward(token)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, errNoSteward
	}
	return conn, err
}

// ServeSteward takes a connection from a member on which a task asks for its gang's steward here.
func (s *Server) ServeSteward(conn *port.Conn) {
	defer conn.Close()
	var token string
	if model.NewFrameReader(conn).Read(&token) != nil {
		return
	}
	switch steward, err := s.dialOwnSteward(token); {
	case err == nil:
		_, _ = conn.Write([]byte{attached}) // a failure ends the splice
		splice(conn, steward)
	case errors.Is(err, errNoSteward):
		_, _ = conn.Write([]byte{noSteward})
	}
}

// splice copies both ways until either end closes, and then closes the other.
func splice(a, b net.Conn) {
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go pass(a, b)
	pass(b, a)
}
