package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/covey-sched/covey/consensus"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/node/trust"
	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// found makes this node the one voter of a new cluster or, given a ledger, of a new generation of that one.
func (m *membership) found(l *ledger.Ledger, offer model.Offer) (err error) {
	root, isNew := os.Geteuid() == 0, l == nil
	if isNew {
		l = ledger.New()
	}
	decisions := sched.New(l, model.TimeOf(time.Now()))
	if isNew {
		settings := model.DefaultSettings()
		cluster := model.Cluster{
			Generation: model.Generation{Number: 1}, MultiUser: root, Settings: settings, LongestLease: settings.Lease, Voters: []model.NodeID{1},
		}
		if cluster.Secrets, err = trust.NewSecrets(); err != nil {
			return err
		}
		decisions.Record(ledger.Change{Cluster: &cluster})
		decisions.Record(ledger.Change{Clock: model.TimeOf(time.Now())})
	}
	if m.Key == nil {
		m.Key, err = trust.NewKey()
	}
	request, requestErr := m.Request()
	if err := cmp.Or(err, requestErr, service.CheckKind(l.Cluster.MultiUser, root)); err != nil {
		return err
	}
	certificate, key, err := trust.Issue(&l.Cluster.Secrets, request, offer.Name, offer.Address, time.Now())
	if err != nil {
		return err
	}
	self := l.NodeByKey(key)
	if self != nil && self.State == model.NodeRemoved {
		return service.ErrRemoved
	}
	if self == nil {
		if namesake := l.MemberNamed(offer.Name); namesake != nil {
			decisions.SetState(namesake.ID, model.NodeRemoved, "replaced by a new node of the same name")
		}
		self = decisions.AddNode(key, offer)
	}
	if !isNew {
		decisions.NewGeneration(self.ID, m.generation())
	}
	dir := logDir(m.folder, l.Cluster.Generation.Number)
	if err := errors.Join(os.RemoveAll(dir), consensus.Found(dir, consensus.Member(self.ID), l.Snapshot().Write)); err != nil {
		return err
	}
	m.Certificate, m.Authority, m.roster = certificate, l.Cluster.Secrets.Authority, roster.Of(l)
	return m.save()
}

func (m *membership) generation() model.Generation {
	if m.roster == nil {
		return model.Generation{}
	}
	return model.Generation{Number: m.roster.Stamp.Generation, FirstJob: m.roster.FirstJob}
}

// checkMajorityIsGone keeps a restore in a member's folder from rolling back a cluster that works, which would follow it.
func (m *membership) checkMajorityIsGone(ctx context.Context, self string) error {
	if m.roster == nil {
		return nil
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: time.Second}, Config: api.Token{Authority: api.FingerprintOf(m.Authority)}.TLS()}
	var up []string
	for _, id := range m.roster.Voters {
		if peer, _ := m.roster.Peer(id); peer.Name != self {
			if conn, err := dialer.DialContext(ctx, "tcp", peer.Address); err == nil {
				up, _ = append(up, peer.Name), conn.Close()
			}
		}
	}
	if 2*len(up) > len(m.roster.Voters) {
		return fmt.Errorf("the cluster still has a majority of its voters (%s), and a restore would discard all that it has done since the backup; "+
			"if you mean that, stop them first", strings.Join(up, ", "))
	}
	return nil
}

// restore founds a new generation from a backup.
func (m *membership) restore(ctx context.Context, path string, offer model.Offer) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	l, err := service.ReadBackup(file)
	if model.CodeOf(err) == model.NewerFormat {
		return err
	}
	if err != nil {
		return fmt.Errorf("%s is not a whole backup made by `covey backup`: %w", path, err)
	}
	if m.isMember() && api.FingerprintOf(m.Authority) != api.FingerprintOf(l.Cluster.Secrets.Authority) {
		return fmt.Errorf("the data folder %s belongs to another cluster than the backup; restore into an empty one", m.folder.Path)
	}
	if err := m.checkMajorityIsGone(ctx, offer.Name); err != nil {
		return err
	}
	return m.found(l, offer)
}
