package node

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/covey-sched/covey/consensus"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/port"
	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/sched/model"
)

const (
	// searchEvery is how often a node looks for peers that gossip lacks; memberlist itself gives them up.
	searchEvery = time.Second
	// searchWidth bounds the peers that one node tries in a round.
	searchWidth = 3
)

func (n *node) storeRoster(next *roster.Roster) {
	n.memberMu.Lock()
	defer n.memberMu.Unlock()
	if !next.Stamp.After(n.member.roster.Stamp) { // Recover has gone ahead
		return
	}
	n.member.roster = next
	if err := n.folder.Save(rosterFile, next); err != nil {
		n.config.Logger.Warn("the roster cannot be stored", "error", err)
	}
}

// followRoster acts on each new roster.
func (n *node) followRoster(ctx context.Context) {
	for {
		known, changed := n.book.Watch()
		if _, member := known.Peer(n.id); !member {
			n.stop(service.ErrRemoved)
		} else if known.Stamp.Generation != n.generation {
			n.stop(errNewGeneration)
		}
		n.port.DropStrangers()
		if err := n.gossip.UseKey(known.GossipKey); err != nil {
			n.config.Logger.Error("changing the gossip key", "error", err)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// findPeers heals gossip after a restart, a partition or a move, and brings members of an older generation along.
func (n *node) findPeers(ctx context.Context) {
	// Each search ends within seconds, or when gossip closes.
	for first := true; ; first = false {
		if status, _ := n.tracker.Watch(); first || status.Leader == 0 {
			for _, address := range n.contacts {
				go n.gossip.Join(address) //nolint:errcheck // the next round tries again
			}
		}
		for _, id := range n.missingPeers(first) {
			go func() {
				for _, address := range n.port.Addresses(id) {
					_ = n.gossip.Join(address)
				}
				if n.generation > 1 { // its gossip key may be another generation's too
					ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
					defer cancel()
					_ = n.server.SendRoster(ctx, id)
				}
			}()
		}
		select {
		case <-time.After(searchEvery):
		case <-ctx.Done():
			return
		}
	}
}

// missingPeers picks a few. In a large cluster each node searches seldom, so that a dead one is not called by all.
func (n *node) missingPeers(first bool) (missing []model.NodeID) {
	peers := n.book.Current().Peers
	for _, peer := range peers {
		if member, alive := n.gossip.Find(peer.ID); !alive || member.Generation < n.generation {
			missing = append(missing, peer.ID)
		}
	}
	if alive := len(peers) - len(missing); !first && rand.IntN(max(alive, 1)) >= 2*searchWidth*len(missing) {
		return nil
	}
	rand.Shuffle(len(missing), func(i, j int) { missing[i], missing[j] = missing[j], missing[i] })
	return missing[:min(len(missing), searchWidth)]
}

// Rumours implements server.Node.
func (n *node) Rumours() (nodes []api.Node) {
	known, voters := n.book.Current(), n.log.Voters()
	for _, peer := range known.Peers {
		node := api.Node{Name: peer.Name, Address: peer.Address, State: api.Unreachable, Voter: slices.Contains(known.Voters, peer.ID)}
		if slices.Contains(known.Voters, n.id) && voters != nil { // a voter's own log is the more recent
			node.Voter = slices.Contains(voters, consensus.Member(peer.ID))
		}
		if member, alive := n.gossip.Find(peer.ID); alive {
			node.State, node.Address, node.Rack, node.Release = model.NodeReady.String(), member.Address, member.Rack, member.Release
			node.CPUs, node.Memory = member.CPU.Float(), member.Memory
		}
		nodes = append(nodes, node)
	}
	n.probeVoters(known, nodes)
	slices.SortFunc(nodes, func(a, b api.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

// probeVoters corrects gossip, which takes many seconds to give a node up when few are left to agree.
func (n *node) probeVoters(known *roster.Roster, nodes []api.Node) {
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	var probes sync.WaitGroup
	for i, peer := range known.Peers {
		if nodes[i].Voter && nodes[i].State != api.Unreachable && peer.ID != n.id {
			probes.Go(func() {
				if conn, err := n.port.Dial(ctx, peer.ID, port.Link); err != nil {
					nodes[i].State = api.Unreachable
				} else {
					_ = conn.Close()
				}
			})
		}
	}
	probes.Wait()
}
