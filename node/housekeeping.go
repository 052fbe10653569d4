package node

import (
	"context"
	"errors"
	"time"

	"github.com/covey-sched/covey/agent"
	"github.com/covey-sched/covey/node/link"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/node/trust"
)

// Housekeeping takes at most a twentieth of the time, and comes round at least this often when it is cheap.
const housekeepingEvery = 10 * time.Second

func (n *node) keepHouse(ctx context.Context) {
	for n.tracker.Await(ctx, func(status link.Status) bool { return status.Leased }) {
		began := time.Now()
		if err := n.renewCertificate(ctx); err != nil && ctx.Err() == nil {
			n.config.Logger.Warn("renewing the certificate", "error", err)
		}
		n.memberMu.Lock()
		_ = n.member.save() // writes only what a full disk has kept from being stored, which was reported then
		n.memberMu.Unlock()
		if err := errors.Join(n.pruneLogs(ctx), n.server.PruneObjects(ctx), n.server.TendResults(ctx)); err != nil && ctx.Err() == nil {
			n.config.Logger.Warn("pruning logs, inputs and results", "error", err)
		}
		n.agent.PruneImages()
		select {
		case <-time.After(min(max(housekeepingEvery, 20*time.Since(began)), 10*time.Minute)):
		case <-ctx.Done():
			return
		}
	}
}

func (n *node) renewCertificate(ctx context.Context) error {
	n.memberMu.Lock()
	identity := n.member.Identity
	n.memberMu.Unlock()
	current, err := identity.TLS()
	if err != nil || !trust.NeedsRenewal(current.Leaf, n.offer.Address, time.Now()) {
		return err
	}
	request, err := identity.Request()
	if err != nil {
		return err
	}
	if identity.Certificate, err = n.server.RenewCertificate(ctx, request); err != nil {
		return err
	}
	if current, err = identity.TLS(); err != nil {
		return err
	}
	n.port.Present(current)
	n.memberMu.Lock()
	defer n.memberMu.Unlock()
	n.member.Identity = identity
	return n.member.save()
}

func (n *node) pruneLogs(ctx context.Context) error {
	return n.agent.PruneLogs(func(stored []agent.StoredLog) ([]bool, error) {
		logs := make([]service.StoredLog, len(stored))
		for i, log := range stored {
			logs[i] = service.StoredLog{Job: log.Job, Age: time.Since(log.Written.Std())}
		}
		return n.server.ExpiredLogs(ctx, logs)
	})
}
