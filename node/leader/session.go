package leader

import (
	"fmt"
	"slices"
	"time"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/consensus"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/link"
	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// session is one node's link. All but conn and node belongs to the loop.
type session struct {
	conn *link.LeaderEnd
	node model.NodeID

	// keeper is zero if the node cannot reach its keeper.
	keeper   model.Incarnation
	raftID   consensus.ID
	instance string
	roster   roster.Stamp
	jobs     map[model.JobID]struct{}
	orders   *wire.Orders
	// crowding is whose results crowd its disk, as it last said.
	crowding []api.Unfetched
	// granted is the latest lease, which ends at grantedUntil on the node's clock.
	granted      lease
	grantedUntil time.Duration
}

// ServeLink takes over a link whose knock has been answered, and returns when it ends.
func (l *Leader) ServeLink(conn *link.LeaderEnd, node model.NodeID) {
	s := &session{conn: conn, node: node, jobs: map[model.JobID]struct{}{}}
	go func() {
		select {
		case <-l.ctx.Done():
			conn.Close()
		case <-conn.Closed():
		}
	}()
	for {
		up, err := conn.Receive(link.Timeout)
		if err != nil {
			_ = l.post(l.ctx, func() { l.endSession(s) })
			return
		}
		if up.Ping {
			conn.Send(link.Down{})
		} else if l.post(l.ctx, func() { l.hear(s, &up) }) != nil {
			return
		}
	}
}

func (l *Leader) hear(s *session, up *link.Up) {
	if up.Hello != nil && up.Report != nil && up.Report.Holdings != nil && up.Roster != nil {
		if err := l.welcome(s, up); err != nil {
			s.conn.Send(link.Down{Refusal: err})
			s.conn.Close()
		}
		return
	}
	switch {
	case l.sessions[s.node] != s:
	case up.Report != nil:
		l.hearReport(s, up.Report)
	case up.Readings != nil:
		l.sched.SetReadings(s.node, *up.Readings)
	case up.Asked != 0:
		l.grantLease(s, up.Asked, nil)
	case up.Roster != nil:
		s.roster = *up.Roster
		l.reviewVoters()
	}
}

func (l *Leader) welcome(s *session, up *link.Up) *model.Error {
	host, holdings := l.working.Nodes[s.node], up.Report.Holdings
	if refusal := l.checkHello(host, up.Hello); refusal != nil {
		return refusal
	}
	if old := l.sessions[s.node]; old != nil {
		l.endSession(old)
	}
	l.sessions[s.node] = s
	s.keeper, s.raftID, s.instance, s.roster = holdings.Keeper, up.Hello.RaftID, up.Hello.Instance, *up.Roster
	if l.published.Stamp.After(s.roster) {
		l.send(s, link.Down{Roster: l.published})
	}
	node := host.Node
	node.Offer, node.Offer.Isolation = up.Hello.Offer, host.Offer.Isolation
	node.State, node.Reason = stateFor(holdings.Fault), holdings.Fault
	if s.keeper != 0 {
		node.Keeper, node.Offer.Isolation = s.keeper, holdings.Isolation
	}
	l.sched.UpdateNode(node)
	if up.Readings != nil {
		l.sched.SetReadings(s.node, *up.Readings)
	}
	l.grantLease(s, up.Asked, l.reconcile(s, holdings))
	l.sched.SetReachable(s.node, s.keeper != 0)
	l.reviewVoters()
	return nil
}

func (l *Leader) checkHello(host *ledger.Host, hello *link.Hello) *model.Error {
	if host == nil || host.State == model.NodeRemoved {
		return &model.Error{Code: model.NotLeader, Message: "not a member"} // its next knock is told why
	}
	if old := l.sessions[host.ID]; old != nil && old.instance != hello.Instance {
		return &model.Error{Code: model.Conflict, Message: CopyMessage(host.Offer.Name, host.Offer.Address)}
	}
	if other := l.working.MemberNamed(hello.Offer.Name); other != nil && other != host {
		return &model.Error{Code: model.Conflict, Message: fmt.Sprintf("another node is named %q; choose a --name", hello.Offer.Name)}
	}
	return nil
}

// CopyMessage is what a node is told whose twin is running.
func CopyMessage(name, address string) string {
	return fmt.Sprintf("this data folder is a copy of that of node %s, which is running at %s; join with an empty folder instead", name, address)
}

func stateFor(fault string) model.NodeState {
	if fault != "" {
		return model.NodeUnhealthy
	}
	return model.NodeReady
}

// reconcile squares the ledger with what a keeper holds, and returns what it must kill.
func (l *Leader) reconcile(s *session, holdings *wire.Holdings) (kill []model.ContainerID) {
	l.takeExits(s, holdings.Exits)
	for _, retired := range holdings.Retired {
		cause := model.CauseNodeLost
		if retired.Clean {
			cause = model.CauseNotStarted
		}
		l.retireKeeper(keeperID{s.node, retired.Keeper}, cause)
	}
	for _, id := range holdings.Launched {
		l.sched.Launched(s.node, id)
	}
	slices.Sort(holdings.Running)
	for _, container := range l.working.OnNode(s.node) {
		_, held := slices.BinarySearch(holdings.Running, container.ID)
		switch {
		case container.Keeper != s.keeper: // it stays until its own keeper's lease has run out
		case container.Rider:
		case held && container.Stopping:
			l.orderStop(container.ID)
		case held:
			l.orderOpen(container)
			l.orderTimeLimit(container) // which may have changed while it had no link
		case container.Stopping || l.sched.Inherited(container):
			l.sched.Missing(container, model.CauseNotStarted)
		default: // the keeper holds an exit until it is committed, so this one never arrived
			l.orderStart(s, container)
		}
	}
	return slices.DeleteFunc(holdings.Running, func(id model.ContainerID) bool { return l.working.Containers.Get(id) != nil })
}

func (l *Leader) hearReport(s *session, report *wire.Report) {
	if report.Fault != nil {
		l.sched.SetState(s.node, stateFor(*report.Fault), *report.Fault)
	}
	l.sched.Launched(s.node, report.Launched)
	l.takeExits(s, report.Exits)
	if report.Renewed && report.Lease == s.grantedUntil {
		*l.leaseOf(keeperID{s.node, s.keeper}) = s.granted // no longer lease is left anywhere
	}
	if report.Ended {
		l.endSession(s)
		l.retireKeeper(keeperID{s.node, s.keeper}, model.CauseNotStarted)
		if report.Down {
			l.sched.SetState(s.node, model.NodeLost, "stopped with `covey down`")
		} else {
			l.expect(l.working.Nodes[s.node])
		}
	}
}

func (l *Leader) takeExits(s *session, exits []model.Exit) {
	for _, exit := range exits {
		l.sched.Exited(s.node, exit)
		orders := l.ordersFor(s)
		orders.Ack = append(orders.Ack, exit.Container)
		l.open.bytes += 256
	}
}

func (l *Leader) endSession(s *session) {
	s.conn.Close()
	if l.sessions[s.node] != s {
		return
	}
	l.noteFitness(s)
	delete(l.sessions, s.node)
	for job := range s.jobs {
		delete(l.told[job], s)
	}
	l.sched.SetReachable(s.node, false)
	l.expect(l.working.Nodes[s.node])
}
