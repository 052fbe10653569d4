// Package gossip tells every node who is alive, where, and with what rack and
// capacity. It is a hint that may be late or wrong.
package gossip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/covey-sched/covey/sched/model"
)

// Member is what a node gossips about itself.
type Member struct {
	ID         model.NodeID
	Address    string
	Rack       string
	Release    string
	CPU        model.Milli
	Memory     model.Bytes
	Generation uint64
	// Started orders the entries of a node that has moved.
	Started model.Time
}

// Config sets up gossip on a node's one port.
type Config struct {
	Self    Member
	Key     []byte
	Packets net.PacketConn
	// Dial returns a connection that the other side passes to Gossip.Serve.
	Dial   func(ctx context.Context, address string) (net.Conn, error)
	Logger *slog.Logger
}

// Gossip is one node's view.
type Gossip struct {
	list      *memberlist.Memberlist
	keyring   *memberlist.Keyring
	transport *transport
	view      *view
}

// Start begins to gossip, with nobody until Join is called or a peer calls.
func Start(config Config) (*Gossip, error) {
	address, err := netip.ParseAddrPort(config.Self.Address)
	if err != nil {
		return nil, err
	}
	meta := model.Encode(config.Self)
	if len(meta) > memberlist.MetaMaxSize {
		return nil, fmt.Errorf("the node's description has %d bytes; gossip carries %d", len(meta), memberlist.MetaMaxSize)
	}
	g := &Gossip{view: &view{meta: meta, alive: map[model.NodeID][]Member{}}}
	if g.keyring, err = memberlist.NewKeyring(nil, config.Key); err != nil {
		return nil, err
	}
	g.transport = newTransport(address, config.Packets, config.Dial)

	settings := memberlist.DefaultLANConfig()
	// memberlist refuses a known name at a new address, so a node that moves is a new member to it.
	settings.Name = fmt.Sprint(config.Self.ID, "@", address)
	settings.Transport, settings.Keyring, settings.Delegate, settings.Events = g.transport, g.keyring, g.view, g.view
	settings.Logger = slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug)
	settings.TCPTimeout, settings.EnableCompression, settings.DNSConfigPath = 2*time.Second, false, ""
	if g.list, err = memberlist.Create(settings); err != nil {
		return nil, errors.Join(err, g.transport.Shutdown())
	}
	return g, nil
}

// Close tells the others that this node is leaving, and stops.
func (g *Gossip) Close() error {
	_ = g.list.Leave(300 * time.Millisecond) // those who do not hear of it find out by probing
	return g.list.Shutdown()
}

// Join exchanges views with the node at address.
func (g *Gossip) Join(address string) error {
	_, err := g.list.Join([]string{address})
	return err
}

// Serve takes over a connection that a peer's Config.Dial made.
func (g *Gossip) Serve(conn net.Conn) { g.transport.accept(conn) }

// UseKey makes key the only one that is sent with and accepted.
func (g *Gossip) UseKey(key []byte) error {
	old := g.keyring.GetPrimaryKey()
	if slices.Equal(old, key) {
		return nil
	}
	return errors.Join(g.keyring.AddKey(key), g.keyring.UseKey(key), g.keyring.RemoveKey(old))
}

// Find returns the latest word from a node, if it seems alive.
func (g *Gossip) Find(id model.NodeID) (Member, bool) {
	g.view.mu.Lock()
	defer g.view.mu.Unlock()
	entries := g.view.alive[id]
	if len(entries) == 0 {
		return Member{}, false
	}
	return slices.MaxFunc(entries, func(a, b Member) int { return cmp.Compare(a.Started, b.Started) }), true
}

// view is memberlist's delegate. It is called under memberlist's lock, so it only takes notes.
type view struct {
	meta  []byte
	mu    sync.Mutex
	alive map[model.NodeID][]Member
}

func (v *view) note(node *memberlist.Node, alive bool) {
	var member Member
	if model.Decode(node.Meta, &member) != nil {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	entries := slices.DeleteFunc(v.alive[member.ID], func(m Member) bool { return m.Address == member.Address })
	if alive {
		entries = append(entries, member)
	}
	v.alive[member.ID] = entries
}

func (v *view) NotifyJoin(node *memberlist.Node)   { v.note(node, true) }
func (v *view) NotifyUpdate(node *memberlist.Node) { v.note(node, true) }
func (v *view) NotifyLeave(node *memberlist.Node)  { v.note(node, false) }
func (v *view) NodeMeta(int) []byte                { return v.meta }
func (v *view) NotifyMsg([]byte)                   {}
func (v *view) GetBroadcasts(int, int) [][]byte    { return nil }
func (v *view) LocalState(bool) []byte             { return nil }
func (v *view) MergeRemoteState([]byte, bool)      {}
