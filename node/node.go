package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/covey-sched/covey/agent"
	"github.com/covey-sched/covey/agent/keeper"
	"github.com/covey-sched/covey/consensus"
	"github.com/covey-sched/covey/gossip"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/folder"
	"github.com/covey-sched/covey/node/leader"
	"github.com/covey-sched/covey/node/link"
	"github.com/covey-sched/covey/node/port"
	"github.com/covey-sched/covey/node/replica"
	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/node/sensor"
	"github.com/covey-sched/covey/node/server"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/node/store"
	"github.com/covey-sched/covey/node/trust"
	"github.com/covey-sched/covey/sched/model"
)

// node is one run of a peer, within one generation of its cluster.
type node struct {
	config   Config
	folder   *folder.Folder
	socket   *net.UnixListener
	options  Options
	offer    model.Offer
	contacts []string
	// fresh says that this run has founded, joined or restored; announced, that it has called Started.
	fresh, announced bool

	// memberMu guards member once the node runs.
	memberMu sync.Mutex
	member   *membership

	id         model.NodeID
	generation uint64
	port       *port.Port
	book       *roster.Book
	gossip     *gossip.Gossip
	replica    *replica.Replica
	log        *consensus.Log
	agent      *agent.Agent
	store      *store.Store
	tracker    *link.Tracker
	server     *server.Server
	office     office

	// stop ends running, for the cause given.
	stop    context.CancelCauseFunc
	running context.Context
	// down is closed once ErrDown has stopped the containers.
	down chan struct{}
}

func (n *node) run(parent context.Context) (stopped Stopped, err error) {
	defer n.port.Close()
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	n.running, n.stop, n.down, n.tracker = ctx, stop, make(chan struct{}), link.NewTracker()
	if err := n.identify(ctx); err != nil {
		return stopped, err
	}
	if err := n.openLog(); err != nil {
		return stopped, err
	}
	defer n.log.Close()
	if err := n.startGossip(); err != nil {
		return stopped, err
	}
	defer n.gossip.Close()
	instance, err := keeper.Instance(n.folder.Path)
	if err != nil {
		return stopped, err
	}
	if err := n.startServing(); err != nil {
		return stopped, err
	}
	defer n.server.Close()

	// The workers outlast ctx, since leaving in order takes a link and perhaps a leader.
	working, stopWorking := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	uplink := &link.Uplink{
		Hello: link.Hello{Offer: n.offer, RaftID: n.log.ID(), Instance: instance},
		Agent: n.agent, Sampler: sensor.NewSampler(), Log: n.log, Book: n.book, Tracker: n.tracker, Dial: n.dialLink, Logger: n.config.Logger,
	}
	workers.Go(func() {
		if err := uplink.Run(working); err != nil {
			stop(err)
		}
	})
	policy := n.options.policy()
	interval, _ := policy.interval() // checked with the offer
	workers.Go(func() { uplink.Sampler.Run(ctx, policy.Sensors, interval, n.config.Logger) })
	workers.Go(func() { n.holdOffice(working) })
	workers.Go(func() { n.followRoster(ctx) })
	workers.Go(func() { n.findPeers(ctx) })
	workers.Go(func() { n.keepHouse(ctx) })
	awaitSources := n.serveSources(ctx)
	n.announce(ctx)

	<-ctx.Done()
	awaitSources()
	stopped, err = n.leave(context.Cause(ctx))
	stopWorking()
	workers.Wait()
	return stopped, err
}

// identify finds this node on its roster, and makes sure that no twin is running.
func (n *node) identify(ctx context.Context) error {
	certificate, err := n.member.TLS()
	if err != nil {
		return fmt.Errorf("reading %s: %w", n.folder.Join(identityFile), err)
	}
	known := n.member.roster
	if n.id = known.WithKey(trust.KeyOf(certificate.Leaf.RawSubjectPublicKeyInfo)); n.id == 0 {
		return service.ErrRemoved
	}
	n.generation, n.book = known.Stamp.Generation, roster.NewBook(known, n.storeRoster)
	n.port.Present(certificate)
	n.port.Trust(n.book)

	// This comes before Raft starts, where a twin would be a second voice with the same vote.
	if self, _ := known.Peer(n.id); self.Address != n.offer.Address {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if conn, err := n.port.DialAddress(ctx, self.Address, port.Gossip); err == nil {
			if _ = conn.Close(); conn.Peer == n.id {
				return errors.New(leader.CopyMessage(self.Name, self.Address))
			}
		}
	}
	if err := n.folder.Save(optionsFile, n.options); err != nil {
		n.config.Logger.Warn("the options will not be remembered", "error", err)
	}
	return nil
}

func (n *node) openLog() (err error) {
	known := n.book.Current()
	n.replica = replica.New(func(err error) { n.stop(fmt.Errorf("this node cannot follow the log: %w", err)) })
	config := consensus.Config{
		Dir: logDir(n.folder, known.Stamp.Generation), Member: consensus.Member(n.id), Machine: n.replica, Logger: n.config.Logger,
		Dial: func(ctx context.Context, member consensus.Member) (net.Conn, error) {
			return n.port.Dial(ctx, model.NodeID(member), port.Raft)
		},
	}
	if n.log, err = consensus.Open(config); !errors.Is(err, consensus.ErrDamaged) {
		return err
	}
	if len(known.Peers) == 1 {
		return fmt.Errorf("%w, in %s, and no other node has a copy; use `covey restore` with a backup", err, config.Dir)
	}
	aside := fmt.Sprint(config.Dir, ".damaged-", time.Now().Unix())
	n.config.Logger.Error("setting the log aside; it will be refilled from the other nodes", "error", err, "kept", aside)
	if err := os.Rename(config.Dir, aside); err != nil {
		return err
	}
	n.log, err = consensus.Open(config)
	return err
}

func (n *node) startGossip() (err error) {
	known := n.book.Current()
	n.gossip, err = gossip.Start(gossip.Config{
		Self: gossip.Member{
			ID: n.id, Address: n.offer.Address, Rack: n.offer.Rack, Release: n.offer.Release, CPU: n.offer.Capacity.CPU,
			Memory: n.offer.Capacity.Memory, Generation: known.Stamp.Generation, Started: model.TimeOf(time.Now()),
		},
		Key: known.GossipKey, Packets: n.port.Packets, Logger: n.config.Logger,
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			conn, err := n.port.DialAddress(ctx, address, port.Gossip)
			if err != nil {
				return nil, err
			}
			return conn, nil
		},
	})
	if err == nil {
		n.port.Consult(func(id model.NodeID) string {
			member, _ := n.gossip.Find(id)
			return member.Address
		})
	}
	return err
}

func (n *node) startServing() error {
	shared, err := n.socket.File() // the server closes only its own descriptor
	if err != nil {
		return err
	}
	defer shared.Close()
	socket, err := net.FileListener(shared)
	if err != nil {
		return err
	}
	serving := make(chan struct{}) // a keeper that is found may ask for objects at once
	read := func(ctx context.Context, from model.NodeID, object model.Object, offset model.Bytes) (io.ReadCloser, error) {
		<-serving
		return n.server.ReadObject(ctx, from, object, offset)
	}
	if n.store, err = store.Open(n.running, n.folder.Path, store.Peers{Self: n.id, Book: n.book, Read: read, Logger: n.config.Logger}); err != nil {
		return errors.Join(err, socket.Close())
	}
	n.agent, err = agent.Start(agent.Config{
		Fetch:   func(ctx context.Context, object model.Object) error { return n.store.Ensure(ctx, object, 0) },
		DataDir: n.folder.Path, Socket: api.Socket(n.folder.Path), Node: n.offer.Name, Rack: n.offer.Rack, Memory: n.offer.Capacity.Memory,
		MultiUser: n.book.Current().MultiUser, Hooks: n.options.policy().hooks(), Logger: n.config.Logger,
	})
	if err != nil {
		return errors.Join(err, socket.Close())
	}
	n.server = server.Start(server.Config{
		Self: n.id, Node: n, Agent: n.agent, Store: n.store, Book: n.book, Tracker: n.tracker, Port: n.port, Logger: n.config.Logger,
	}, socket)
	close(serving)
	go n.port.Serve(map[port.Protocol]func(*port.Conn){
		port.Raft:      func(conn *port.Conn) { n.log.Serve(conn) },
		port.Gossip:    func(conn *port.Conn) { n.gossip.Serve(conn) },
		port.Link:      func(conn *port.Conn) { n.answerKnock(conn, conn.Peer) },
		port.Dismissal: func(conn *port.Conn) { n.answerKnock(conn, 0) },
		port.Calls:     n.server.ServeCalls,
		port.Steward:   n.server.ServeSteward,
		port.Public:    n.server.ServePublic,
	})
	return nil
}
