package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/node/folder"
	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/node/trust"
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
	m.Certificate, m.Authority, m.Invitation, m.roster = joined.Certificate, joined.Authority, []byte(token.Digest()), &sent
	return m.save()
}

// establish makes the folder a member if it is not one, and reports whether it has joined or founded anything.
func (m *membership) establish(ctx context.Context, config *Config, token *api.Token, offer model.Offer) (fresh bool, err error) {
	switch {
	case config.Restore != "":
		return true, m.restore(ctx, config.Restore, offer)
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
	case token != nil && (m.roster == nil || string(m.Invitation) != string(token.Digest())):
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
