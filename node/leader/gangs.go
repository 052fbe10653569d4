package leader

import (
	"net"
	"slices"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// widen makes the start of a gang's first container on a node that of all its slots there.
func (l *Leader) widen(start *wire.Start, job *model.Job, carrier *model.Container) {
	run, bounded := job.Gangs[carrier.Task], true
	start.CPU, start.Memory, start.Devices = 0, 0, model.Devices{}
	for _, container := range l.working.WithRiders(carrier) {
		shape := l.working.Shape(container)
		start.CPU, start.Memory, bounded = start.CPU+shape.CPU, start.Memory+shape.Memory, bounded && shape.Memory > 0
		for resource, names := range container.Devices {
			// Slots may have fractions of the same one.
			start.Devices[resource] = append(start.Devices[resource], slices.DeleteFunc(slices.Clone(names), func(name string) bool {
				return slices.Contains(start.Devices[resource], name)
			})...)
		}
	}
	if !bounded {
		start.Memory = 0
	}
	address, _, _ := net.SplitHostPort(l.working.Nodes[carrier.Node].Offer.Address)
	start.Token, start.Gang = l.signer.Token(run.Master.ID).String(), &wire.Gang{Address: address}
	if carrier.ID != run.Master.ID {
		return
	}
	start.Gang.Gated = run.Unready > 0
	for container := range l.working.OfGang(job, carrier.Task) {
		if !container.Rider {
			start.Gang.Hosts = append(start.Gang.Hosts, wire.Host{Name: l.working.Nodes[container.Node].Offer.Name})
		}
		start.Gang.Hosts[len(start.Gang.Hosts)-1].Slots++
	}
	start.Gang.Hosts[0].Slots += job.Spec.Gang.MasterSlots() - 1
	for i := range start.Gang.Hosts {
		start.Gang.Hosts[i].Slots *= max(job.Spec.Gang.Ranks, 1)
	}
	if gang := job.Spec.Gang; gang.MasterRanks > 0 {
		start.Gang.Hosts[0].Slots += (gang.MasterRanks - max(gang.Ranks, 1)) * gang.MasterSlots()
	}
}

// orderOpen lets the command of a container's gang start, if all of its nodes are ready.
func (l *Leader) orderOpen(container *model.Container) {
	if container == nil {
		return
	}
	if run, isGang := l.working.Jobs.Get(container.Job).Gangs[container.Task]; isGang && run.Unready == 0 && l.sessions[run.Master.Node] != nil {
		orders := l.ordersFor(l.sessions[run.Master.Node])
		orders.Open = append(orders.Open, run.Master.ID)
	}
}

// followMaster stops the rest of a gang whose master has ended. They may have been only warned so far.
func (l *Leader) followMaster(end *ledger.End) {
	if job := l.working.Jobs.Get(end.Job); end.MasterOf != nil && job != nil {
		for container := range l.working.OfGang(job, *end.MasterOf) {
			if container.Stopping { // as those of a next attempt are not
				l.orderStop(container.ID)
			}
		}
	}
}
