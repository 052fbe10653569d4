package port

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/covey-sched/covey/sched/model"
)

const dialTimeout = 2 * time.Second

// DialAddress connects to whichever member answers at address.
func (p *Port) DialAddress(ctx context.Context, address string, protocol Protocol) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	var peer model.NodeID
	dialer := tls.Dialer{Config: &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{string(protocol)}, Certificates: []tls.Certificate{*p.certificate.Load()},
		InsecureSkipVerify: true, //nolint:gosec // replaced by the check below
		VerifyConnection: func(state tls.ConnectionState) error {
			if peer = p.book.Current().WithKey(keyOf(&state)); peer == 0 {
				return fmt.Errorf("what answers at %s is not a member of this cluster", address)
			}
			return nil
		},
	}}
	secure, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := p.track(secure, peer)
	if conn == nil {
		_ = secure.Close()
		return nil, net.ErrClosed
	}
	p.mu.Lock()
	p.seenAt[peer] = address
	p.mu.Unlock()
	return conn, nil
}

// Addresses returns where a member may be, the likeliest first.
func (p *Port) Addresses(id model.NodeID) []string {
	peer, _ := p.book.Current().Peer(id)
	p.mu.Lock()
	known := []string{"", p.seenAt[id], peer.Address}
	if p.gossiped != nil {
		known[0] = p.gossiped(id)
	}
	p.mu.Unlock()
	var addresses []string
	for _, address := range known {
		if address != "" && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// Dial connects to a member.
func (p *Port) Dial(ctx context.Context, id model.NodeID, protocol Protocol) (net.Conn, error) {
	err := fmt.Errorf("node %d is not a member", id)
	for _, address := range p.Addresses(id) {
		var conn *Conn
		if conn, err = p.DialAddress(ctx, address, protocol); err != nil {
			continue
		}
		if conn.Peer == id {
			return conn, nil
		}
		_ = conn.Close()
		err = fmt.Errorf("another node answers at %s", address)
	}
	return nil, err
}
