package server

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/port"
	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/sched/model"
)

// Members call each other over HTTP/2, inside the port's mutual TLS: one
// connection carries any number of long waits, and cancelling one is cheap.

const maxCall = 2 * model.MaxRequest

func (s *Server) setUpCalls() {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	settings := &http.HTTP2Config{MaxConcurrentStreams: 10_000, MaxReadFrameSize: 256 << 10, MaxReceiveBufferPerStream: 512 << 10,
		SendPingTimeout: 3 * time.Second, PingTimeout: 3 * time.Second}
	s.calls.Protocols, s.calls.HTTP2, s.calls.IdleTimeout = protocols, settings, -1
	s.peers = &http.Transport{
		Protocols: protocols, HTTP2: settings, IdleConnTimeout: 5 * time.Minute, DisableCompression: true,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			number, _, _ := net.SplitHostPort(address)
			id, _ := strconv.ParseUint(number, 10, 32)
			return s.Port.Dial(ctx, model.NodeID(id), port.Calls)
		},
	}
	s.logPeers = s.peers.Clone()
}

func (s *Server) callRoutes() http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, serve func(w http.ResponseWriter, r *http.Request, body []byte) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(maxCall)))
			if err == nil {
				err = serve(w, r, body)
			}
			if err != nil {
				fail(w, r, err)
			}
		})
	}
	handle("POST /leader/{operation}", s.serveOperation)
	handle("POST /log", s.serveLog)
	handle("POST /object", s.serveObject)
	handle("POST /hold", s.serveHold)
	handle("POST /files", s.serveFiles)
	handle("POST /launch", s.serveLaunch)
	handle("POST /roster", func(_ http.ResponseWriter, _ *http.Request, body []byte) error {
		var sent roster.Roster
		err := model.Decode(body, &sent)
		if err == nil {
			s.Book.Adopt(&sent)
		}
		return err
	})
	return mux
}

// errUnreachable wraps a failure to get an answer from a member.
type errUnreachable struct{ error }

// call posts a message to a member, and returns the body of its answer.
func call(ctx context.Context, through *http.Transport, node model.NodeID, path string, message any) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("http://%d%s", node, path), bytes.NewReader(model.Encode(message)))
	if err != nil {
		return nil, err
	}
	response, err := through.RoundTrip(request)
	if err != nil {
		return nil, errUnreachable{err}
	}
	if err := api.ReadFailure(response); err != nil {
		_ = response.Body.Close()
		if model.CodeOf(err) == model.Internal {
			err = errUnreachable{err}
		}
		return nil, err
	}
	return response.Body, nil
}

// SendRoster gives a member this node's roster, for one that may have missed a change of generation.
func (s *Server) SendRoster(ctx context.Context, node model.NodeID) error {
	body, err := call(ctx, s.peers, node, "/roster", s.Book.Current())
	if err != nil {
		return err
	}
	return body.Close()
}
