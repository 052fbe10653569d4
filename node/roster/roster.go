// Package roster is the part of the ledger that every node needs, voter or not:
// whom to trust, and where they were last seen.
package roster

import (
	"cmp"
	"slices"
	"sync"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Stamp orders rosters.
type Stamp struct{ Generation, Version uint64 }

// After reports whether s is the newer.
func (s Stamp) After(other Stamp) bool {
	return cmp.Or(cmp.Compare(s.Generation, other.Generation), cmp.Compare(s.Version, other.Version)) > 0
}

// Roster never changes once made.
type Roster struct {
	Stamp Stamp
	// FirstJob is where this generation's ids begin.
	FirstJob  model.JobID
	MultiUser bool
	GossipKey []byte
	// Peers are the members, by id.
	Peers   []Peer
	Voters  []model.NodeID
	Removed []model.Key
}

// Peer is a member.
type Peer struct {
	ID      model.NodeID
	Key     model.Key
	Name    string
	Address string
}

// Of extracts the roster.
func Of(l *ledger.Ledger) *Roster {
	r := &Roster{
		Stamp:    Stamp{l.Cluster.Generation.Number, l.RosterVersion},
		FirstJob: l.Cluster.Generation.FirstJob, MultiUser: l.Cluster.MultiUser, GossipKey: l.Cluster.Secrets.Gossip, Voters: l.Cluster.Voters,
	}
	for _, host := range l.Members() {
		r.Peers = append(r.Peers, Peer{ID: host.ID, Key: host.Key, Name: host.Offer.Name, Address: host.Offer.Address})
	}
	for _, host := range l.Nodes {
		if host.State == model.NodeRemoved {
			r.Removed = append(r.Removed, host.Key)
		}
	}
	return r
}

// Peer finds a member by id.
func (r *Roster) Peer(id model.NodeID) (Peer, bool) {
	at, found := slices.BinarySearchFunc(r.Peers, id, func(p Peer, id model.NodeID) int { return cmp.Compare(p.ID, id) })
	if !found {
		return Peer{}, false
	}
	return r.Peers[at], true
}

// WithKey returns the id of the member that has key, or zero.
func (r *Roster) WithKey(key model.Key) model.NodeID {
	if at := slices.IndexFunc(r.Peers, func(p Peer) bool { return p.Key == key }); at >= 0 {
		return r.Peers[at].ID
	}
	return 0
}

// Book holds the newest roster that a node has seen.
type Book struct {
	adopting sync.Mutex
	adopted  func(*Roster)

	mu      sync.Mutex
	current *Roster
	changed chan struct{}
}

// NewBook calls adopted, one call at a time, with each newer roster before it takes effect.
func NewBook(first *Roster, adopted func(*Roster)) *Book {
	return &Book{current: first, adopted: adopted, changed: make(chan struct{})}
}

// Current returns the roster.
func (b *Book) Current() *Roster {
	current, _ := b.Watch()
	return current
}

// Watch returns the roster, and a channel that is closed when it is replaced.
func (b *Book) Watch() (*Roster, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.current, b.changed
}

// Adopt takes r if it is newer. It must come from a member, or from this node's own ledger.
func (b *Book) Adopt(r *Roster) {
	b.adopting.Lock()
	defer b.adopting.Unlock()
	if r == nil || !r.Stamp.After(b.Current().Stamp) {
		return
	}
	b.adopted(r)
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.changed)
	b.current, b.changed = r, make(chan struct{})
}
