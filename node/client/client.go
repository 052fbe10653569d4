// Package client is the Go client of covey's API. The commands use nothing else.
//
// Requests carry an id and are sent again if the connection breaks, so each acts once.
package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

const (
	dialTimeout = 5 * time.Second
	// answerTimeout is well beyond the time for which a node looks for its leader.
	answerTimeout = 20 * time.Second
	// restartPatience is how long a node that broke a connection is given to come back.
	restartPatience = 10 * time.Second
	retryPause      = 50 * time.Millisecond
)

// Client talks to one node, which may be any member. It is safe for concurrent use.
type Client struct {
	// Notify, if set, hears of trouble that a long wait is riding out.
	Notify func(error)
	// Transferred, if set, hears often how far inputs have been sent, or results fetched.
	Transferred func(done, total model.Bytes)

	transport *http.Transport
	token     string
	place     string
	remote    bool
	// reached says that the node has taken a connection, so that its absence may be a restart.
	reached atomic.Bool
}

// Local returns a client of the node in a data folder. Without a token it acts as this process's user.
func Local(dataDir, token string) *Client {
	c := &Client{token: token, place: dataDir}
	return c.dialing(func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", api.Socket(dataDir))
	})
}

// Remote returns a client of the node at address, which must be of the token's cluster.
func Remote(address, token string) (*Client, error) {
	parsed, err := api.ParseToken(token)
	if err != nil {
		return nil, err
	}
	c := &Client{token: parsed.String(), place: api.WithPort(strings.TrimSuffix(strings.TrimPrefix(address, "https://"), "/")), remote: true}
	dialer := &tls.Dialer{Config: parsed.TLS()}
	return c.dialing(func(ctx context.Context) (net.Conn, error) { return dialer.DialContext(ctx, "tcp", c.place) }), nil
}

func (c *Client) dialing(dial func(context.Context) (net.Conn, error)) *Client {
	c.transport = &http.Transport{
		DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute, WriteBufferSize: 16 << 10,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, dialTimeout)
			defer cancel()
			conn, err := dial(ctx)
			if err == nil {
				c.reached.Store(true)
			}
			return conn, err
		},
	}
	return c
}

// IsRemote reports whether the node is reached over the network.
func (c *Client) IsRemote() bool { return c.remote }

// Close drops the client's idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Unreachable is a request that got no answer from the node.
type Unreachable struct {
	message string
	cause   error
}

func (e *Unreachable) Error() string { return e.message }
func (e *Unreachable) Unwrap() error { return e.cause }

func (c *Client) unreachable(cause error) error {
	if coded, ok := errors.AsType[*model.Error](cause); ok {
		return coded // the certificate was refused
	}
	if unsent, ok := errors.AsType[contentError](cause); ok {
		return unsent.error
	}
	message := fmt.Sprintf("no node answers at %s: %v", c.place, cause)
	switch {
	case c.reached.Load():
		message = fmt.Sprintf("the node at %s stopped answering, and the request may still take effect: %v", c.place, cause)
	case !c.remote && (errors.Is(cause, syscall.ENOENT) || errors.Is(cause, syscall.ECONNREFUSED)):
		message = fmt.Sprintf("no node is running in %s; start one with `covey up --detach`, set COVEY_DIR or COVEY_ADDR, or try `covey run --local=3`", c.place)
	}
	return &Unreachable{message, cause}
}

func isUnreachable(err error) bool {
	_, is := errors.AsType[*Unreachable](err)
	return is
}

// request is one call, which may be sent more than once.
type request struct {
	method, path string
	body         any
	// content writes a body that is not JSON.
	content func(io.Writer) error
	// wait is how long the node may take on purpose.
	wait time.Duration
	id   string
}

// open sends a request once, and returns the body of a success.
func (c *Client) open(ctx context.Context, r *request) (io.ReadCloser, error) {
	var body []byte
	if r.body != nil {
		var encoded bytes.Buffer
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(r.body); err != nil {
			return nil, err
		}
		if body = encoded.Bytes(); model.Bytes(len(body)) > model.MaxRequest {
			return nil, model.Errorf(model.TooLarge, "the request is larger than the limit of %s", model.MaxRequest)
		}
	}
	message, err := http.NewRequestWithContext(ctx, r.method, "http://covey/v1/"+r.path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if r.content != nil {
		message.Body, message.GetBody, message.ContentLength = streamOf(r.content), nil, -1
	}
	if c.token != "" {
		message.Header.Set("Authorization", "Bearer "+c.token)
	}
	if r.method != http.MethodGet {
		if r.id == "" {
			r.id = rand.Text()
		}
		message.Header.Set(api.RequestIDHeader, r.id)
	}
	response, err := c.transport.RoundTrip(message)
	if err != nil {
		return nil, c.unreachable(err)
	}
	if err := api.ReadFailure(response); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response.Body, nil
}

// call sends a request until the node answers, or has been gone for longer than a restart takes.
func (c *Client) call[Out any](ctx context.Context, r request) (Out, error) {
	var deadline time.Time
	for {
		out, err := c.callOnce[Out](ctx, &r)
		if ctx.Err() != nil && err != nil {
			return out, context.Cause(ctx)
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(restartPatience)
		}
		if !isUnreachable(err) || !c.reached.Load() || errors.Is(err, context.DeadlineExceeded) || time.Now().After(deadline) {
			return out, err
		}
		pause(ctx, retryPause)
	}
}

func (c *Client) callOnce[Out any](ctx context.Context, r *request) (out Out, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.wait+answerTimeout)
	defer cancel()
	body, err := c.open(ctx, r)
	if err != nil {
		return out, err
	}
	defer body.Close()
	answer, err := io.ReadAll(body)
	if err != nil {
		return out, c.unreachable(err)
	}
	err = json.Unmarshal(answer, &out)
	return out, err
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}

// rider decides whether a long wait goes on after an error.
type rider struct {
	client *Client
	// attached says that the wait has had an answer, and troubled that the last try failed.
	attached, troubled bool
}

func (r *rider) succeeded() { r.attached, r.troubled = true, false }

func (r *rider) ridesOut(ctx context.Context, err error) bool {
	if ctx.Err() != nil || !r.attached || !IsTransient(err) {
		return false
	}
	if isUnreachable(err) {
		err = fmt.Errorf("the node at %s does not answer", r.client.place)
	}
	if !r.troubled && r.client.Notify != nil {
		r.client.Notify(err)
	}
	r.troubled = true
	pause(ctx, 4*retryPause)
	return true
}
