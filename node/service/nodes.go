package service

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/covey-sched/covey/consensus"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/leader"
	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/node/trust"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Nodes lists the members by name.
func Nodes(c *Call, _ None) ([]api.Node, error) {
	return decide(c, func(t leader.Turn, _ Caller) (nodes []api.Node, _ error) {
		for _, host := range t.Ledger().Members() {
			nodes = append(nodes, viewNode(t, c.Leader.Self, host))
		}
		slices.SortFunc(nodes, func(a, b api.Node) int { return cmp.Compare(a.Name, b.Name) })
		return nodes, nil
	})
}

func findNode(l *ledger.Ledger, name string) (*ledger.Host, error) {
	if host := l.MemberNamed(name); host != nil {
		return host, nil
	}
	var names []string
	for _, member := range l.Members() {
		names = append(names, member.Offer.Name)
	}
	return nil, model.Errorf(model.NotFound, "there is no node %.80q%s", name, model.Suggest(name, names))
}

func viewNode(t leader.Turn, self model.NodeID, host *ledger.Host) api.Node {
	offer, condition := &host.Offer, t.ConditionOf(host.ID)
	node := api.Node{
		Name: offer.Name, Rack: offer.Rack, State: host.State.String(), Reason: host.Reason,
		Voter: slices.Contains(t.Ledger().Cluster.Voters, host.ID), Leader: host.ID == self,
		CPUs: offer.Capacity.CPU.Float(), Memory: offer.Capacity.Memory, Resources: model.Floats(offer.Capacity.Named),
		UsedCPUs: (offer.Capacity.CPU - host.Room.CPU).Float(), UsedMemory: offer.Capacity.Memory - host.Room.Memory,
		Containers: host.Load(), Labels: offer.Labels, Address: offer.Address, Isolation: offer.Isolation, Runtime: offer.Runtime, Arch: offer.Arch, Release: offer.Release,
		DrainBy: host.Drain.By.Std(), ReservedFor: condition.ReservedFor, Unfetched: t.Crowding(host.ID),
	}
	switch linked := t.Linked(host.ID); {
	case !linked && host.State != model.NodeLost:
		node.State, node.Reason = api.Unreachable, ""
	case host.State != model.NodeReady:
	case host.Drain.On && (host.Load() > 0 || node.DrainBy.After(time.Now())):
		node.State, node.Readings = api.Draining, condition.Readings
	case host.Drain.On:
		node.State, node.Readings = api.Drained, condition.Readings
	default:
		node.Reason, node.Readings = condition.Closed, condition.Readings
	}
	return node
}

// Join trades an invitation for a certificate. A key that is a member's already needs no unspent one.
func Join(c *Call, request api.JoinRequest) (api.Joined, error) {
	token, err := api.ParseToken(c.Origin.Token)
	if err == nil && token.Kind != api.Invitation {
		err = model.Errorf(model.Unauthenticated, "that token is for a user; `covey invite` makes one for a node")
	}
	if _, addressErr := netip.ParseAddrPort(request.Address); err == nil && addressErr != nil {
		err = model.Errorf(model.Invalid, "%.80q is not an address", request.Address)
	}
	if err := cmp.Or(err, model.CheckIdentifier("the node name", request.Name)); err != nil {
		return api.Joined{}, err
	}
	var secrets model.Secrets
	_ = c.Leader.Replica.View(func(l *ledger.Ledger) error { secrets = l.Cluster.Secrets; return nil })
	certificate, key, err := trust.Issue(&secrets, request.Request, request.Name, request.Address, time.Now())
	if err != nil {
		return api.Joined{}, err
	}
	return turn(c, func(t leader.Turn) (api.Joined, error) {
		if host := t.Ledger().NodeByKey(key); host == nil {
			if err := admit(t, token, key, &request); err != nil {
				return api.Joined{}, err
			}
		} else if host.State == model.NodeRemoved {
			return api.Joined{}, ErrRemoved
		}
		// A member spends it too, or it would stay good for whoever sees it in a process list.
		if invitation, err := find(t.Ledger(), token); err == nil && invitation.Uses > 0 {
			invitation.Uses--
			t.Record(ledger.Change{Credential: &invitation})
		}
		return api.Joined{Certificate: certificate, Authority: secrets.Authority, Roster: model.Encode(roster.Of(t.Ledger()))}, nil
	})
}

// ErrRemoved is what a removed node is told.
var ErrRemoved = &model.Error{
	Code: model.Forbidden, Message: "this node was removed from its cluster; to join again, use an empty data folder and a new invitation",
}

func admit(t leader.Turn, token api.Token, key model.Key, request *api.JoinRequest) error {
	l := t.Ledger()
	invitation, err := find(l, token)
	switch {
	case err != nil:
		return err
	case invitation.Uses == 0:
		return model.Errorf(model.Unauthenticated, "the invitation has been used already; `covey invite` on a member makes another")
	case request.Format < model.Format:
		return model.Errorf(model.NewerFormat, "the cluster has format %d and this covey reads up to format %d; install a newer covey", model.Format, request.Format)
	}
	if err := CheckKind(l.Cluster.MultiUser, request.Root); err != nil {
		return err
	}
	if namesake := l.MemberNamed(request.Name); namesake != nil {
		if t.Linked(namesake.ID) {
			return model.Errorf(model.Conflict, "a running node is named %q already; choose another --name", request.Name)
		}
		if !t.Settled() {
			return leader.ErrDeposed // it may be about to link
		}
		t.Remove(namesake.ID, "replaced by a new node of the same name", trust.RandomKey())
	}
	t.Admit(key, model.Offer{Name: request.Name, Address: request.Address})
	return nil
}

// CheckKind keeps the two kinds of cluster apart.
func CheckKind(multiUser, root bool) error {
	switch {
	case multiUser && !root:
		return model.Errorf(model.Forbidden, "the cluster was founded by root, so every node must run as root")
	case !multiUser && root:
		return model.Errorf(model.Forbidden, "the cluster is a personal one, so no node may run as root")
	}
	return nil
}

// Renew gives the calling node a fresh certificate.
func Renew(c *Call, request []byte) (certificate []byte, err error) {
	err = c.Leader.Read(c, func(l *ledger.Ledger) error {
		host := l.Nodes[c.Node]
		var key model.Key
		if certificate, key, err = trust.Issue(&l.Cluster.Secrets, request, host.Offer.Name, host.Offer.Address, time.Now()); err == nil && key != host.Key {
			return model.Errorf(model.Forbidden, "the request is for another key")
		}
		return err
	})
	return certificate, err
}

// Remove shuts a node out of the cluster.
func Remove(c *Call, name string) (api.Empty, error) {
	_, err := once(c, "remove", func(t leader.Turn, caller Caller) (uint64, error) {
		if err := caller.mustBeAdmin("remove a node"); err != nil {
			return 0, err
		}
		host, err := findNode(t.Ledger(), name)
		switch {
		case err != nil:
			return 0, err
		case !c.Leader.Log.HasMajorityAmong(func(m consensus.Member) bool { return model.NodeID(m) != host.ID && t.Linked(model.NodeID(m)) }):
			if !t.Settled() {
				return 0, leader.ErrDeposed // the other voters may be about to link
			}
			return 0, model.Errorf(model.Conflict, "without %s the voters would have no majority; add a node, or bring the missing voters back, first", name)
		case host.ID == c.Leader.Self:
			return 0, errRemovingLeader
		}
		t.Remove(host.ID, "removed by "+caller.User.Name, trust.RandomKey())
		return 0, nil
	})
	if errors.Is(err, errRemovingLeader) {
		_ = c.Leader.Log.HandOver() // the retry finds out whether it worked
	}
	return api.Empty{}, err
}

var errRemovingLeader = model.Errorf(model.NotLeader, "the leader must hand over before it is removed")
