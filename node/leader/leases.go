package leader

import (
	"time"

	"github.com/covey-sched/covey/node/link"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

type keeperID struct {
	node   model.NodeID
	keeper model.Incarnation
}

// lease is the longest that a keeper may hold. Its containers are frozen for certain by deadline.
type lease struct {
	term     time.Duration
	deadline time.Time
}

// newLease adds a margin for clocks that run at different rates and for the time it takes to freeze.
func newLease(term time.Duration) lease {
	return lease{term: term, deadline: time.Now().Add(term + time.Second + term/20)}
}

func (l *Leader) leaseOf(id keeperID) *lease {
	if l.leases[id] == nil {
		l.leases[id] = new(newLease(l.working.Cluster.Settings.Lease))
	}
	return l.leases[id]
}

// assumeLeases counts afresh: the last leader may have renewed any lease just before the takeover.
func (l *Leader) assumeLeases() {
	longest := newLease(l.working.Cluster.LongestLease)
	for _, host := range l.working.Members() {
		if host.State != model.NodeLost {
			l.leases[keeperID{host.ID, host.Keeper}] = new(longest)
		}
	}
	for container := range l.working.Containers.All() {
		l.leases[keeperID{container.Node, container.Keeper}] = new(longest)
	}
}

// expect makes sure that a node without a link comes to be called lost.
func (l *Leader) expect(host *ledger.Host) { l.leaseOf(keeperID{host.ID, host.Keeper}) }

func (l *Leader) grantLease(s *session, asked time.Duration, kill []model.ContainerID) {
	term := l.working.Cluster.Settings.Lease
	if s.keeper != 0 {
		s.granted, s.grantedUntil = newLease(term), asked+term
		held := l.leaseOf(keeperID{s.node, s.keeper})
		if held.term = max(held.term, term); s.granted.deadline.After(held.deadline) {
			held.deadline = s.granted.deadline
		}
	}
	l.send(s, link.Down{Lease: &link.Lease{Asked: asked, Term: term, Kill: kill}})
}

func (l *Leader) retireKeeper(id keeperID, cause model.Cause) {
	delete(l.leases, id)
	l.sched.KeeperEnded(id.node, id.keeper, cause)
}

// expireLeases gives up the keepers whose time is over. pause is time in which this leader could renew nothing.
func (l *Leader) expireLeases(now time.Time, pause time.Duration) {
	longest := l.working.Cluster.Settings.Lease
	for id, held := range l.leases {
		if held.deadline = held.deadline.Add(pause); now.Before(held.deadline) {
			if id.keeper != 0 { // which stands for a node that has yet to report one, and holds nothing
				longest = max(longest, held.term)
			}
			continue
		}
		if host, s := l.working.Nodes[id.node], l.sessions[id.node]; host.Keeper == id.keeper && (s == nil || s.keeper != 0) {
			if s != nil {
				l.endSession(s)
			}
			if host.State != model.NodeRemoved && host.State != model.NodeLost {
				l.Logger.Warn("a node is lost", "node", host.Offer.Name, "containers", host.Load())
				l.sched.SetState(id.node, model.NodeLost, "its lease ran out")
			}
		}
		l.retireKeeper(id, model.CauseNodeLost)
	}
	if cluster := l.working.Cluster; longest < cluster.LongestLease {
		cluster.LongestLease = longest
		l.sched.Record(ledger.Change{Cluster: &cluster})
	}
}
