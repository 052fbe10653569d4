// Package port is a node's one port number. Every TCP connection is TLS, and its
// negotiated protocol says what it is for. Peers know each other by their keys
// on the roster, so no clock can part them.
package port

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/node/trust"
	"github.com/covey-sched/covey/sched/model"
)

// Protocol is an ALPN name.
type Protocol string

// The protocols. All but Public are for members only.
const (
	Raft    Protocol = "covey-raft/1"
	Link    Protocol = "covey-link/1"
	Gossip  Protocol = "covey-gossip/1"
	Calls   Protocol = "covey-calls/1"
	Steward Protocol = "covey-steward/1"
	Public  Protocol = "http/1.1"
	// Dismissal takes the place of Link for a node that was removed, so that it can be told.
	Dismissal Protocol = "dismissal"
)

const handshakeTimeout = 5 * time.Second

// Port is the listening sockets and the connections made from and to them.
type Port struct {
	// Packets is for gossip.
	Packets  net.PacketConn
	listener net.Listener

	certificate atomic.Pointer[tls.Certificate]
	book        *roster.Book

	mu    sync.Mutex
	conns map[*Conn]struct{}
	// gossiped returns a node's address as gossip has it, if it does.
	gossiped func(model.NodeID) string
	seenAt   map[model.NodeID]string
	closed   bool
}

// Conn is a connection and who is at its other end: zero for the public.
type Conn struct {
	net.Conn
	Peer model.NodeID
	port *Port
}

// Close does not wait for the peer, as closing TLS in order would.
func (c *Conn) Close() error {
	c.port.mu.Lock()
	delete(c.port.conns, c)
	c.port.mu.Unlock()
	if secure, ok := c.Conn.(*tls.Conn); ok && c.Peer != 0 {
		return secure.NetConn().Close()
	}
	return c.Conn.Close()
}

// Listen binds address for TCP and UDP. Port 0 picks a number that is free for both.
func Listen(address string) (*Port, error) {
	_, number, _ := net.SplitHostPort(address)
	for tries := 0; ; tries++ {
		listener, err := net.Listen("tcp", address)
		if err == nil {
			var packets net.PacketConn
			if packets, err = net.ListenPacket("udp", listener.Addr().String()); err == nil {
				return &Port{Packets: packets, listener: listener, conns: map[*Conn]struct{}{}, seenAt: map[model.NodeID]string{}}, nil
			}
			_ = listener.Close()
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
		}
		if number != "0" || tries == 10 {
			return nil, fmt.Errorf("the port of %s is already in use; stop what holds it, or choose another with --listen", address)
		}
	}
}

// Address returns what was bound.
func (p *Port) Address() netip.AddrPort {
	bound := p.listener.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(bound.Addr().Unmap(), bound.Port())
}

// Trust must be called before Serve and Dial.
func (p *Port) Trust(book *roster.Book) { p.book = book }

// Consult has Dial try first the address that gossiped returns.
func (p *Port) Consult(gossiped func(model.NodeID) string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gossiped = gossiped
}

// Present sets the node's certificate.
func (p *Port) Present(certificate *tls.Certificate) { p.certificate.Store(certificate) }

// Serve passes each connection to the handler of its protocol, until Close.
func (p *Port) Serve(handlers map[Protocol]func(*Conn)) {
	config := &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		config := &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{*p.certificate.Load()}, SessionTicketsDisabled: true}
		if len(hello.SupportedProtos) == 1 && slices.Contains([]Protocol{Raft, Link, Gossip, Calls, Steward}, Protocol(hello.SupportedProtos[0])) {
			config.NextProtos, config.ClientAuth = hello.SupportedProtos, tls.RequireAnyClientCert
		}
		return config, nil
	}}
	for {
		raw, err := p.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors
			continue
		}
		go func() {
			if conn, protocol := p.admit(tls.Server(raw, config)); conn != nil {
				handlers[protocol](conn)
			} else {
				_ = raw.Close()
			}
		}()
	}
}

func (p *Port) admit(secure *tls.Conn) (*Conn, Protocol) {
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	if secure.HandshakeContext(ctx) != nil {
		return nil, ""
	}
	state := secure.ConnectionState()
	protocol := Protocol(state.NegotiatedProtocol)
	if protocol == "" {
		return p.track(secure, 0), Public
	}
	current, key := p.book.Current(), keyOf(&state)
	if peer := current.WithKey(key); peer != 0 {
		return p.track(secure, peer), protocol
	}
	if protocol == Link && slices.Contains(current.Removed, key) {
		return p.track(secure, 0), Dismissal
	}
	return nil, ""
}

func keyOf(state *tls.ConnectionState) model.Key {
	return trust.KeyOf(state.PeerCertificates[0].RawSubjectPublicKeyInfo)
}

// track returns nil once the port is closed.
func (p *Port) track(inner net.Conn, peer model.NodeID) *Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil
	}
	conn := &Conn{Conn: inner, Peer: peer, port: p}
	p.conns[conn] = struct{}{}
	return conn
}

// DropStrangers closes the connections of nodes that are no longer on the roster.
func (p *Port) DropStrangers() {
	current := p.book.Current()
	p.drop(func(conn *Conn) bool {
		_, member := current.Peer(conn.Peer)
		return conn.Peer != 0 && !member
	})
}

func (p *Port) drop(unwanted func(*Conn) bool) {
	var conns []*Conn
	p.mu.Lock()
	for conn := range p.conns {
		if unwanted(conn) {
			conns = append(conns, conn)
		}
	}
	p.mu.Unlock()
	for _, conn := range conns {
		_ = conn.Close()
	}
}

// Close ends the sockets and every connection with a peer.
func (p *Port) Close() {
	_, _ = p.listener.Close(), p.Packets.Close()
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.drop(func(conn *Conn) bool { return conn.Peer != 0 })
}
