package node

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/node/leader"
	"github.com/covey-sched/covey/node/link"
	"github.com/covey-sched/covey/node/port"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/sched/model"
)

// office holds this node's term as leader, while it has one.
type office struct {
	mu      sync.Mutex
	term    *leader.Leader
	changed chan struct{}
}

func (o *office) watch() (*leader.Leader, <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.changed == nil {
		o.changed = make(chan struct{})
	}
	return o.term, o.changed
}

func (o *office) set(term *leader.Leader) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.changed != nil {
		close(o.changed)
	}
	o.term, o.changed = term, nil
}

// Office implements server.Node.
func (n *node) Office() *leader.Leader {
	term, _ := n.office.watch()
	return term
}

func (n *node) leads() bool { return model.NodeID(n.log.Leader()) == n.id }

// holdOffice runs a term whenever Raft makes this node the leader.
func (n *node) holdOffice(ctx context.Context) {
	for ctx.Err() == nil {
		changed := n.log.LeaderChanged()
		var again <-chan time.Time
		if n.leads() {
			n.serveTerm(ctx, changed)
			again = time.After(10 * time.Millisecond) // a proposal can fail while Raft still has this node lead
		}
		select {
		case <-changed:
		case <-again:
		case <-ctx.Done():
		}
	}
}

func (n *node) serveTerm(ctx context.Context, deposed <-chan struct{}) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-deposed:
			cancel()
		case <-ctx.Done():
		}
	}()
	term, err := leader.TakeOver(ctx, leader.Config{Stock: n.server.Stock, Self: n.id, Log: n.log, Replica: n.replica, Book: n.book, Logger: n.config.Logger})
	if err != nil {
		n.config.Logger.Debug("the takeover failed", "error", err)
		return
	}
	n.config.Logger.Info("this node leads", "term", n.log.Term())
	n.office.set(term)
	term.Run()
	n.office.set(nil)
	n.config.Logger.Info("this node leads no longer")
}

func (n *node) dialLink(ctx context.Context, to model.NodeID) (net.Conn, error) {
	if to != n.id {
		return n.port.Dial(ctx, to, port.Link)
	}
	near, far := net.Pipe()
	go n.answerKnock(far, n.id)
	return near, nil
}

// answerKnock greets a member, or with a peer of zero dismisses a removed one, and passes the link to the leader's loop.
func (n *node) answerKnock(raw net.Conn, peer model.NodeID) {
	conn := wire.NewConn[link.Up, link.Down](raw)
	defer conn.Close()
	knock, err := conn.Receive(link.Timeout)
	if err != nil || knock.Roster == nil {
		return
	}
	known := n.book.Current()
	if peer == 0 {
		conn.Send(link.Down{Refusal: service.ErrRemoved})
		return
	}
	if knock.Roster.Generation > known.Stamp.Generation {
		return // this node is the one that is behind
	}
	term, changed := n.office.watch()
	if term == nil && n.leads() { // the takeover is one commit away
		select {
		case <-changed:
		case <-time.After(time.Second):
		}
		term = n.Office()
	}
	answer := link.Down{Greeting: &link.Greeting{}}
	if elected := model.NodeID(n.log.Leader()); term != nil {
		answer.Greeting.Leader = n.id
	} else if elected != n.id {
		answer.Greeting.Leader = elected
	}
	if known.Stamp.After(*knock.Roster) {
		answer.Roster = known
	}
	conn.Send(answer)
	if term != nil && knock.Roster.Generation == n.generation {
		term.ServeLink(conn, peer)
	}
}
