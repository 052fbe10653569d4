package leader

import (
	"cmp"
	"time"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/node/link"
	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// prepareEffects works out what nodes and waiting clients are told once changes have committed.
func (l *Leader) prepareEffects(changes []ledger.Change) {
	var news []model.JobID
	for _, change := range changes {
		job := change.Finish
		switch {
		case change.Grant != nil && change.Grant.Rider:
		case change.Launch != 0:
			l.orderOpen(l.working.Containers.Get(change.Launch))
		case change.Disband != nil:
			job = change.Disband.Job
		case change.Grant != nil:
			job = change.Grant.Job
			l.orderStart(l.sessions[change.Grant.Node], change.Grant)
		case change.End != nil:
			job = change.End.Job
			l.followMaster(change.End)
		case change.Drop != nil:
			job = change.Drop.Job
		case change.Stop != 0 || change.Evict != 0:
			l.orderStop(cmp.Or(change.Stop, change.Evict))
		case change.Allocate != nil:
			for _, id := range change.Allocate.Release {
				l.orderStop(id)
			}
		case change.Edit != nil:
			for s := range l.told[change.Edit.Job] {
				l.told[change.Edit.Job][s] = false
			}
			for _, container := range l.working.OfJob(change.Edit.Job) {
				l.orderTimeLimit(container)
			}
		case change.Retry != nil:
			job = change.Retry.Job
		case change.Finish != 0:
			l.orderForget(job)
		}
		if job != 0 && (len(news) == 0 || news[len(news)-1] != job) {
			news = append(news, job)
		}
	}
	for _, s := range l.open.ordered {
		orders := s.orders
		s.orders = nil
		l.send(s, link.Down{Orders: orders})
	}
	if news != nil {
		l.afterCommit(func() {
			for _, job := range news {
				l.watchers.Wake(job)
			}
		})
	}
	l.publishSettings()
}

// publishSettings tells every node of a new roster or lease.
func (l *Leader) publishSettings() {
	if l.working.RosterVersion != l.published.Stamp.Version {
		published := roster.Of(l.working)
		l.published = published
		// First of all, since a node that is told it has joined will call at once.
		l.open.effects = append([]func(){func() { l.Book.Adopt(published) }}, l.open.effects...)
		for _, s := range l.sessions {
			l.send(s, link.Down{Roster: published})
		}
	}
	if term := l.working.Cluster.Settings.Lease; term != l.leaseTerm {
		l.leaseTerm = term
		for _, s := range l.sessions {
			l.send(s, link.Down{Renew: true})
		}
	}
}

func (l *Leader) send(s *session, message link.Down) { l.afterCommit(func() { s.conn.Send(message) }) }

// ordersFor returns the orders that the open batch has for a session.
func (l *Leader) ordersFor(s *session) *wire.Orders {
	if s.orders == nil {
		s.orders = &wire.Orders{}
		l.open.ordered = append(l.open.ordered, s)
	}
	return s.orders
}

func (l *Leader) orderStart(s *session, container *model.Container) {
	job, cluster := l.working.Jobs.Get(container.Job), &l.working.Cluster
	if !l.told[job.ID][s] {
		if l.told[job.ID] == nil {
			l.told[job.ID] = map[*session]bool{}
		}
		l.told[job.ID][s], s.jobs[job.ID] = true, struct{}{}
		settings := cluster.Settings
		settings.Policy, settings.ForClients = nil, nil // a keeper has no use for them
		l.send(s, link.Down{Orders: &wire.Orders{Job: &wire.Job{
			ID: job.ID, Submitted: job.Submitted, Owner: job.Owner, Spec: job.Spec, Settings: settings, LaunchTimeout: cluster.Settings.Scheduling().LaunchTimeout,
			Script: l.working.Blob(job.Spec.Script), Environment: l.working.Blob(job.Spec.Environment),
		}}})
	}
	shape, orders := l.working.Shape(container), l.ordersFor(s)
	start := wire.Start{
		ID: container.ID, Job: job.ID, Task: container.Task, Attempt: container.Tries.Attempts, Afresh: container.Tries.Afresh,
		CPU: shape.CPU, Memory: shape.Memory, Devices: container.Devices,
		Token: l.signer.Token(container.ID).String(), Empty: job.Asks[container.Ask].Key != "",
	}
	if job.Spec.Gang != nil {
		l.widen(&start, job, container)
	}
	orders.Start = append(orders.Start, start)
}

func (l *Leader) orderStop(id model.ContainerID) {
	if container := l.working.Containers.Get(id); container != nil && !container.Rider && l.sessions[container.Node] != nil {
		orders := l.ordersFor(l.sessions[container.Node])
		job := l.working.Jobs.Get(container.Job)
		if master := job.Gangs[container.Task].Master.ID; master != id && l.working.Containers.Get(master) != nil || container.Evicted && job.Asks[container.Ask].Key != "" {
			orders.Warn = append(orders.Warn, id)
		} else {
			orders.Stop = append(orders.Stop, id)
		}
	}
}

func (l *Leader) orderTimeLimit(container *model.Container) {
	if s := l.sessions[container.Node]; s != nil {
		orders := l.ordersFor(s)
		if orders.TimeLimits == nil {
			orders.TimeLimits = map[model.JobID]time.Duration{}
		}
		orders.TimeLimits[container.Job] = l.working.Jobs.Get(container.Job).Spec.TimeLimit
	}
}

func (l *Leader) orderForget(job model.JobID) {
	for s := range l.told[job] {
		delete(s.jobs, job)
		orders := l.ordersFor(s)
		orders.Forget = append(orders.Forget, job)
	}
	delete(l.told, job)
}
