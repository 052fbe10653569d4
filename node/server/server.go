// Package server is a node's HTTP side: the public API on its socket and port,
// and the calls by which any node passes a request on to the leader.
package server

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/covey-sched/covey/agent"
	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/leader"
	"github.com/covey-sched/covey/node/link"
	"github.com/covey-sched/covey/node/port"
	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/node/store"
	"github.com/covey-sched/covey/sched/model"
)

// Node is what the server needs of the node that it is part of.
type Node interface {
	// Office returns this node's term as leader, or nil.
	Office() *leader.Leader
	// Rumours lists the members as gossip has them, for when there is no leader.
	Rumours() []api.Node
	WasRemoved() bool
	Down()
	Recover() error
}

// Config wires a server to its node.
type Config struct {
	Self    model.NodeID
	Node    Node
	Agent   *agent.Agent
	Store   *store.Store
	Book    *roster.Book
	Tracker *link.Tracker
	Port    *port.Port
	Logger  *slog.Logger
}

// Server serves until Close.
type Server struct {
	Config
	public, calls          *http.Server
	publicConns, callConns *connQueue
	// Logs and files have connections of their own, so that stalled readers cannot hold up requests.
	peers, logPeers *http.Transport
	cancel          context.CancelFunc
	// wasCrowded belongs to the caller of TendResults.
	wasCrowded bool
}

type connKey struct{}

// Start serves local clients on socket, and whatever ServePublic and ServeCalls are given.
func Start(config Config, socket net.Listener) *Server {
	s := &Server{Config: config, publicConns: newConnQueue(), callConns: newConnQueue()}
	var base context.Context
	base, s.cancel = context.WithCancel(context.Background())
	newServer := func(handler http.Handler) *http.Server {
		return &http.Server{
			Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 256 << 10,
			ErrorLog:    slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug),
			BaseContext: func(net.Listener) context.Context { return base },
			ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
				return context.WithValue(ctx, connKey{}, conn)
			},
		}
	}
	s.public, s.calls = newServer(s.publicRoutes()), newServer(s.callRoutes())
	s.setUpCalls()
	go s.public.Serve(socket)        //nolint:errcheck // returns only at Close
	go s.public.Serve(s.publicConns) //nolint:errcheck // likewise
	go s.calls.Serve(s.callConns)    //nolint:errcheck // likewise
	return s
}

// ServePublic takes a connection from a remote client.
func (s *Server) ServePublic(conn *port.Conn) { s.publicConns.push(conn) }

// ServeCalls takes a connection from another member.
func (s *Server) ServeCalls(conn *port.Conn) { s.callConns.push(conn) }

// Close lets answers that are on their way go out, and cuts off the rest.
func (s *Server) Close() {
	s.cancel()
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	_ = s.public.Shutdown(ctx)
	_, _ = s.public.Close(), s.calls.Close()
	s.peers.CloseIdleConnections()
	s.logPeers.CloseIdleConnections()
}

// request is a public request whose sender is known, or at least has a token.
type request struct {
	*http.Request
	out    http.ResponseWriter
	origin service.Origin
}

func (s *Server) identify(r *http.Request) (service.Origin, error) {
	origin := service.Origin{RequestID: r.Header.Get(api.RequestIDHeader)}
	if origin.RequestID == "" {
		origin.RequestID = rand.Text()
	}
	if header := r.Header.Get("Authorization"); header != "" {
		_, origin.Token, _ = strings.Cut(header, " ")
		_, err := api.ParseToken(origin.Token)
		return origin, err
	}
	socket, local := r.Context().Value(connKey{}).(*net.UnixConn)
	if !local {
		return origin, model.Errorf(model.Unauthenticated, "a request over the network needs a token; `covey token create` on a node makes one")
	}
	peer, err := account.PeerOf(socket)
	if err != nil {
		return origin, err
	}
	own := int(peer.Uid) == os.Getuid()
	multiUser := s.Book.Current().MultiUser
	if !multiUser && !own && peer.Uid != 0 {
		return origin, model.Errorf(model.Forbidden, "this is a personal cluster of %s; ask them for a token", account.Own().Name)
	}
	user := account.Own()
	if !own {
		if user, err = account.ByUID(peer.Uid); err != nil {
			return origin, model.Errorf(model.Forbidden, "this node does not know who you are: %v", err)
		}
	}
	origin.Local = &service.Caller{User: model.User{Name: user.Name, UID: user.UID}, Admin: own || peer.Uid == 0, Bystander: !multiUser && !own}
	return origin, nil
}

func (s *Server) authenticated(handle func(*request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		origin, err := s.identify(r)
		if err == nil {
			err = handle(&request{Request: r, out: w, origin: origin})
		}
		if err != nil {
			fail(w, r, err)
		}
	}
}

func fail(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		panic(http.ErrAbortHandler) // the node is stopping: a broken connection has the client try again
	}
	code := model.CodeOf(err)
	if code == model.Unauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(api.Status(code))
	_ = json.NewEncoder(w).Encode(api.Failure{Error: &model.Error{Code: code, Message: err.Error()}})
}

func (r *request) reply(value any) error { return json.NewEncoder(r.out).Encode(value) }

// decode reads a JSON body strictly, so that a mistyped field is not ignored.
func (r *request) decode(into any) error {
	const bodyTimeout = time.Minute
	deadlines := http.NewResponseController(r.out)
	_ = deadlines.SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(r.out, r.Body, int64(model.MaxRequest)))
	_ = deadlines.SetReadDeadline(time.Time{})
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return model.Errorf(model.TooLarge, "the request is larger than the limit of %s", model.MaxRequest)
	}
	if err == nil && len(body) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields()
		if err = decoder.Decode(into); err == nil && decoder.More() {
			err = errors.New("more follows the first value")
		}
	}
	if err != nil {
		return model.Errorf(model.Invalid, "the request's body cannot be read: %v", err)
	}
	return nil
}
