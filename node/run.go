// Package node is one peer of a cluster. It wires gossip, consensus, the leader's
// loop, the agent and the API together around a data folder and a port.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/covey-sched/covey/agent/oci"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/folder"
	"github.com/covey-sched/covey/node/port"
	"github.com/covey-sched/covey/sched/model"
)

// Config says how to run a node.
type Config struct {
	// DataDir is an absolute path.
	DataDir string
	Options Options
	// Join is an invitation or a peer's address, and Restore the path of a backup.
	Join, Restore string
	// Temporary nodes all end together, so they hand nothing over.
	Temporary bool

	Logger *slog.Logger `json:"-"`
	// Opened, if set, is called once the data folder is this node's.
	Opened func() `json:"-"`
	// Started is called once the node serves, or has tried long enough to find its leader.
	Started func(Started) `json:"-"`
}

// Started describes a node that is up.
type Started struct {
	Offer model.Offer
	// Origin is "founded", "joined", "restored" or "resumed".
	Origin string
	Linked bool
}

// Stopped says how a node ended.
type Stopped struct {
	// Running is the number of containers left with the keeper.
	Running int
}

// ErrDown stops the containers too, if it is the cause with which Run's context ends.
var ErrDown = errors.New("the node was told to go down")

// errNewGeneration has Run start the node afresh on that generation's log.
var errNewGeneration = errors.New("the cluster has a new generation")

// Run runs a node until ctx ends, `covey down` is called, or the node cannot go on.
func Run(ctx context.Context, config Config) (Stopped, error) {
	token, contacts, err := parseJoin(config.Join)
	if err := cmp.Or(err, config.Options.Check()); err != nil {
		return Stopped{}, err
	}
	f, err := folder.Open(config.DataDir)
	if err != nil {
		return Stopped{}, err
	}
	if config.Opened != nil {
		config.Opened()
	}
	defer f.Close()
	// Clients that call while the node starts, or changes generation, wait in the socket's backlog.
	socket, err := listenLocally(api.Socket(f.Path))
	if err != nil {
		return Stopped{}, err
	}
	defer socket.Close()
	for {
		n := &node{config: config, folder: f, socket: socket, contacts: contacts}
		if err := n.prepare(ctx, token); err != nil {
			return Stopped{}, err
		}
		f.Keep()
		stopped, err := n.run(ctx)
		if !errors.Is(err, errNewGeneration) {
			return stopped, err
		}
		config.Logger.Warn("moving to the cluster's new generation")
		config.Restore, config.Join, token = "", "", nil
		if n.announced {
			config.Started = func(Started) {}
		}
	}
}

func listenLocally(path string) (*net.UnixListener, error) {
	_ = os.Remove(path) // a dead node's, since the lock is ours
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	return socket, os.Chmod(path, 0o666) // each request is judged by who sent it
}

// prepare binds the port and sees to it that the folder is a member.
func (n *node) prepare(ctx context.Context, token *api.Token) (err error) {
	var remembered Options
	if err := n.folder.Load(optionsFile, &remembered); err != nil {
		return err
	}
	if n.member, err = loadMembership(n.folder); err != nil {
		return err
	}
	options := n.config.Options.Over(remembered).settled()
	if n.offer, err = options.offer(); err != nil {
		return err
	}
	n.offer.Runtime, n.offer.NoRuntime = oci.Describe(n.folder.Path)
	options.addGPUs(ctx, &n.offer, n.config.Logger)
	listen := options.listenAddress()
	if _, number, _ := net.SplitHostPort(listen); number == "0" && remembered.Listen != "" {
		n.port, _ = port.Listen(remembered.listenAddress()) // where its peers look first
	}
	if n.port == nil {
		if n.port, err = port.Listen(listen); err != nil {
			return err
		}
	}
	defer func() {
		if err != nil {
			n.port.Close()
		}
	}()
	if n.offer.Address, err = options.advertised(n.port.Address(), n.anyContact()); err != nil {
		return err
	}
	if n.fresh, err = n.member.establish(ctx, &n.config, token, n.offer); err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(listen)
	options.Name, options.Listen = n.offer.Name, net.JoinHostPort(host, fmt.Sprint(n.port.Address().Port()))
	n.options = options
	return nil
}

// anyContact returns the address of a peer that this node was told of or remembers.
func (n *node) anyContact() string {
	if len(n.contacts) > 0 {
		return n.contacts[0]
	}
	if known := n.member.roster; known != nil {
		for _, peer := range known.Peers {
			if peer.Name != n.offer.Name {
				return peer.Address
			}
		}
	}
	return ""
}
