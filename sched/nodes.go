package sched

import (
	"reflect"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// AddNode makes a new member.
func (s *Scheduler) AddNode(key model.Key, offer model.Offer) *ledger.Host {
	node := model.Node{ID: s.ledger.LastNode + 1, Key: key, Offer: offer}
	s.Record(ledger.Change{Node: &node})
	s.adopt(s.ledger.Nodes[node.ID])
	s.unsurveyed = true
	return s.ledger.Nodes[node.ID]
}

// UpdateNode records a member's new offer, keeper or state.
func (s *Scheduler) UpdateNode(node model.Node) {
	host := s.ledger.Nodes[node.ID]
	if reflect.DeepEqual(host.Node, node) {
		return
	}
	counted := func(state model.NodeState) bool { return state < model.NodeLost }
	s.unsurveyed = s.unsurveyed || !reflect.DeepEqual(host.Offer, node.Offer) || counted(host.State) != counted(node.State) || node.State == model.NodeRemoved
	s.Record(ledger.Change{Node: &node})
	s.reconsider(s.adopt(host))
	if node.State != model.NodeRemoved {
		return
	}
	s.refresh()
	for job := range s.ledger.Jobs.All() {
		if len(job.PassedOver) > 0 {
			s.failIfStranded(job)
			s.jobChanged(job)
		}
	}
}

// SetState records why a member takes containers or does not.
func (s *Scheduler) SetState(id model.NodeID, state model.NodeState, reason string) {
	node := s.ledger.Nodes[id].Node
	node.State, node.Reason = state, reason
	s.UpdateNode(node)
}

// SetReachable says whether a grant could reach the node now.
func (s *Scheduler) SetReachable(id model.NodeID, reachable bool) {
	s.hosts[id].reachable = reachable
	s.reconsider(s.hosts[id])
}

// Drain starts or ends the emptying of a member.
func (s *Scheduler) Drain(id model.NodeID, drain model.Drain) {
	node := s.ledger.Nodes[id].Node
	node.Drain = drain
	s.UpdateNode(node)
}

// KeeperEnded ends the containers of an incarnation that is known to run nothing any more.
func (s *Scheduler) KeeperEnded(id model.NodeID, keeper model.Incarnation, cause model.Cause) {
	for _, container := range s.ledger.OnNode(id) {
		if container.Keeper == keeper {
			s.Missing(container, cause)
		}
	}
}

// Missing ends a container of which its node will never report an exit.
func (s *Scheduler) Missing(container *model.Container, cause model.Cause) {
	if s.Inherited(container) {
		cause = model.CauseNodeLost // it may have run and been reported in the old generation
	}
	s.Exited(container.Node, model.Exit{Container: container.ID, Ending: model.Ending{Cause: cause}})
}

// Inherited reports whether a container was granted in an earlier generation.
func (s *Scheduler) Inherited(container *model.Container) bool {
	return container.ID < s.ledger.Cluster.Generation.FirstContainer
}
