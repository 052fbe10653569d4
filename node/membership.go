package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/covey-sched/covey/consensus"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/node/folder"
	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/node/trust"
	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// The node's own files in the data folder.
const (
	optionsFile  = "options.json"
	identityFile = "identity.json"
	rosterFile   = "roster.json"
)

// membership is what makes a data folder a member. A key without a certificate marks a join that was cut short.
type membership struct {
	trust.Identity
	// Invitation is the digest of the last one used, which a service manager will pass again at each start.
	Invitation []byte

	folder *folder.Folder
	roster *roster.Roster
}

func loadMembership(f *folder.Folder) (*membership, error) {
	m := &membership{folder: f}
	if err := f.Load(identityFile, m); err != nil {
		return nil, err
	}
	_ = f.Load(rosterFile, &m.roster) // a new invitation mends a damaged one
	return m, nil
}

func (m *membership) isMember() bool { return m.Certificate != nil }

// save writes the identity last, since that is what makes the folder a member.
func (m *membership) save() error {
	if err := m.folder.Save(rosterFile, m.roster); err != nil {
		return err
	}
	return m.folder.Save(identityFile, m)
}

func logDir(f *folder.Folder, generation uint64) string { return f.Join("log", fmt.Sprint(generation)) }

// found makes this node the one voter of a new cluster or, given a ledger, of a new generation of that one.
func (m *membership) found(l *ledger.Ledger, offer model.Offer) (err error) {
	root, isNew := os.Geteuid() == 0, l == nil
	if isNew {
		l = ledger.New()
	}
	decisions := sched.New(l)
	decisions.SetTime(model.TimeOf(time.Now()))
	if isNew {
		settings := model.DefaultSettings()
		cluster := model.Cluster{
			Generation: model.Generation{Number: 1}, MultiUser: root, Settings: settings, LongestLease: settings.Lease, Voters: []model.NodeID{1},
		}
		if cluster.Secrets, err = trust.NewSecrets(); err != nil {
			return err
		}
		decisions.Record(ledger.Change{Cluster: &cluster})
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

func (m *membership) generation() uint64 {
	if m.roster == nil {
		return 0
	}
	return m.roster.Stamp.Generation
}

// restore founds a new generation from a backup.
func (m *membership) restore(path string, offer model.Offer) error {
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
	return m.found(l, offer)
}

// parseJoin reads --join: an invitation, or the address of a peer.
func parseJoin(text string) (token *api.Token, addresses []string, err error) {
	if text == "" {
		return nil, nil, nil
	}
	if _, _, err := net.SplitHostPort(text); err == nil && !strings.HasPrefix(text, "covey-join-") {
		return nil, []string{text}, nil
	}
	parsed, err := api.ParseToken(text)
	if err == nil && (parsed.Kind != api.Invitation || parsed.Addresses == nil) {
		err = errors.New("--join takes an invitation from `covey invite`, and that token is for a user")
	}
	return &parsed, parsed.Addresses, err
}

// join trades an invitation for a certificate and the roster.
func (m *membership) join(ctx context.Context, token *api.Token, offer model.Offer) (err error) {
	if m.Key == nil {
		if m.Key, err = trust.NewKey(); err != nil {
			return err
		}
		if err := m.folder.Save(identityFile, m); err != nil {
			return err
		}
	}
	request, err := m.Request()
	if err != nil {
		return err
	}
	joined, err := client.Join(ctx, *token, api.JoinRequest{
		Request: request, Name: offer.Name, Address: offer.Address, Root: os.Geteuid() == 0, Format: model.Format,
	})
	if err != nil {
		return fmt.Errorf("joining: %w", err)
	}
	var sent roster.Roster
	if err := model.Decode(joined.Roster, &sent); err != nil {
		return err
	}
	m.Certificate, m.Authority, m.Invitation, m.roster = joined.Certificate, joined.Authority, []byte(model.DigestOf(token.Secret[:])), &sent
	return m.save()
}

// establish makes the folder a member if it is not one, and reports whether it has joined or founded anything.
func (m *membership) establish(ctx context.Context, config *Config, token *api.Token, offer model.Offer) (fresh bool, err error) {
	switch {
	case config.Restore != "":
		return true, m.restore(config.Restore, offer)
	case !m.isMember() && token != nil:
		return true, m.join(ctx, token, offer)
	case !m.isMember() && (m.Key != nil || config.Join != ""):
		return false, errors.New("this node has not joined a cluster yet, which takes --join with an invitation from `covey invite`")
	case !m.isMember():
		if _, err := os.Stat(m.folder.Join(optionsFile)); err == nil {
			return false, fmt.Errorf("%s is missing; join again with --join and a new invitation", m.folder.Join(identityFile))
		}
		return true, m.found(nil, offer)
	case token != nil && token.Authority != api.FingerprintOf(m.Authority):
		return false, fmt.Errorf("the data folder %s belongs to another cluster than the invitation; join with an empty --data-dir", m.folder.Path)
	case token != nil && (m.roster == nil || string(m.Invitation) != string(model.DigestOf(token.Secret[:]))):
		// This is how a node comes to trust a cluster in which it knows nobody any more.
		if err := m.join(ctx, token, offer); err != nil {
			config.Logger.Info("the invitation was not taken; carrying on as a member", "error", err)
		}
	}
	if m.roster == nil {
		return false, fmt.Errorf("%s is missing or damaged; start with --join and a new invitation", m.folder.Join(rosterFile))
	}
	return false, service.CheckKind(m.roster.MultiUser, os.Geteuid() == 0)
}
