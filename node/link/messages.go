// Package link is the one stream from each node to the leader: its messages, and the node's end.
//
// A node knocks at any member, which answers with a greeting that names the
// leader. If that is the member itself, the node says hello with all that it
// holds, and from then on both send changes.
package link

import (
	"time"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/consensus"
	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/sched/model"
)

const (
	// pingEvery is how often a node sends something, which the leader answers.
	pingEvery = time.Second
	// Timeout is the silence after which either end gives a link up.
	Timeout = 3500 * time.Millisecond
)

// Up goes from a node to the leader.
type Up struct {
	// Roster is the knock, and later confirms each roster that was sent.
	Roster *roster.Stamp
	Hello  *Hello
	Report *wire.Report
	// Asked, unless zero, asks for a lease counted from this time on the node's boot clock.
	Asked time.Duration
	// Readings come with the hello, and then as they are taken. They are never logged.
	Readings *model.Readings
	Ping     bool
}

// Hello introduces a node. It comes with a Report of its holdings, and with Asked.
type Hello struct {
	Offer  model.Offer
	RaftID consensus.ID
	// Instance differs between a data folder and its copy.
	Instance string
}

// Down goes from the leader to a node. An empty one answers a ping.
type Down struct {
	Greeting *Greeting
	Roster   *roster.Roster
	Refusal  *model.Error
	Lease    *Lease
	// Renew has the node ask for a lease at once, since the term has changed.
	Renew  bool
	Orders *wire.Orders
}

// Greeting answers a knock.
type Greeting struct {
	// Leader is zero if the member knows of none.
	Leader model.NodeID
}

// Lease answers Asked. The first on a link names what the node holds and must not run.
type Lease struct {
	Asked, Term time.Duration
	Kill        []model.ContainerID
}

// LeaderEnd is a link as the leader, or any member that is knocked at, sees it.
type LeaderEnd = wire.Conn[Up, Down]

type nodeEnd = wire.Conn[Down, Up]
