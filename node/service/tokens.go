package service

import (
	"cmp"
	"slices"
	"time"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/leader"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

const (
	maxTokensPerUser = 10_000
	// invitationAddresses lets an invitation outlive a node or two.
	invitationAddresses = 3
)

// NewToken asks for a token or an invitation. The receiving node draws the secret, so a retry makes the same one.
type NewToken struct {
	api.TokenRequest
	Invitation bool
	Secret     [24]byte
}

// CreateToken makes a token or an invitation.
func CreateToken(c *Call, request NewToken) (api.TokenInfo, error) {
	kind, life := api.UserToken, "90d"
	if request.Invitation {
		kind, life = api.Invitation, "1h"
	}
	lifetime, err := model.ParseDuration(cmp.Or(request.Expires, life))
	if err == nil && request.Uses < 0 {
		err = model.Errorf(model.Invalid, "an invitation must be good for at least one use")
	}
	if err := cmp.Or(err, model.CheckText("the user", request.User), model.CheckText("the note", request.Note)); err != nil {
		return api.TokenInfo{}, err
	}
	holder, err := read(c, func(_ *ledger.Ledger, caller Caller) (model.User, error) { return caller.User, request.permit(caller) })
	if err == nil && request.User != "" && request.User != holder.Name {
		holder, err = userNamed(request.User, c.Leader.Book.Current().MultiUser)
	}
	if err != nil {
		return api.TokenInfo{}, err
	}
	now := model.TimeOf(time.Now())
	credential := model.Credential{
		Secret: model.DigestOf(request.Secret[:]), Invitation: request.Invitation, User: holder,
		Admin: request.Admin, Note: request.Note, Created: now, Expires: now.Add(lifetime),
	}
	if request.Invitation {
		credential.Uses = max(request.Uses, 1)
	}
	return decide(c, func(t leader.Turn, _ Caller) (api.TokenInfo, error) {
		if len(tokensOf(t.Ledger(), Caller{User: holder})) >= maxTokensPerUser {
			return api.TokenInfo{}, model.Errorf(model.TooLarge, "%s has the limit of %d tokens; revoke some", holder.Name, maxTokensPerUser)
		}
		t.Record(ledger.Change{Credential: &credential})
		token := api.Token{Kind: kind, Authority: api.FingerprintOf(t.Ledger().Cluster.Secrets.Authority), Secret: request.Secret}
		if request.Invitation {
			token.Addresses = contacts(t, c.Node)
		}
		info := viewToken(credential)
		info.Token = token.String()
		return info, nil
	})
}

func (r *NewToken) permit(caller Caller) error {
	switch {
	case r.Invitation:
		return caller.mustBeAdmin("invite a node")
	case r.Admin || r.User != "" && r.User != caller.User.Name:
		return caller.mustBeAdmin("make an admin's or another user's token")
	case caller.Delegate:
		return model.Errorf(model.Forbidden, "only an admin's token can make other tokens")
	}
	return nil
}

// userNamed needs an account only where jobs run under it.
func userNamed(name string, multiUser bool) (model.User, error) {
	if !multiUser {
		return model.User{Name: name}, nil
	}
	found, err := account.ByName(name)
	if err != nil {
		return model.User{}, model.Errorf(model.NotFound, "%v on the leader; jobs run under their owner's account", err)
	}
	return model.User{Name: found.Name, UID: found.UID}, nil
}

// contacts returns the addresses of the inviting node and of voters that are up.
func contacts(t leader.Turn, inviter model.NodeID) []string {
	addresses := []string{t.Ledger().Nodes[inviter].Offer.Address}
	for _, id := range t.Ledger().Cluster.Voters {
		if id != inviter && t.Linked(id) && len(addresses) < invitationAddresses {
			addresses = append(addresses, t.Ledger().Nodes[id].Offer.Address)
		}
	}
	return addresses
}

func viewToken(credential model.Credential) api.TokenInfo {
	return api.TokenInfo{
		ID: api.TokenID(credential.Secret), Invitation: credential.Invitation, Uses: credential.Uses, User: credential.User.Name,
		Admin: credential.Admin, Note: credential.Note, Created: credential.Created.Std(), Expires: credential.Expires.Std(),
	}
}

func tokensOf(l *ledger.Ledger, caller Caller) (credentials []model.Credential) {
	for _, credential := range l.Credentials {
		if caller.Admin || caller.User == credential.User && !credential.Admin && !credential.Invitation {
			credentials = append(credentials, credential)
		}
	}
	return credentials
}

// Tokens lists those that still work: the caller's, or for an admin all and the invitations.
func Tokens(c *Call, _ None) ([]api.TokenInfo, error) {
	return read(c, func(l *ledger.Ledger, caller Caller) ([]api.TokenInfo, error) {
		infos := []api.TokenInfo{}
		for _, credential := range tokensOf(l, caller) {
			if info := viewToken(credential); time.Now().Before(info.Expires) && (!info.Invitation || info.Uses > 0) {
				infos = append(infos, info)
			}
		}
		slices.SortFunc(infos, func(a, b api.TokenInfo) int { return a.Created.Compare(b.Created) })
		return infos, nil
	})
}

// RevokeToken ends a token or an invitation.
func RevokeToken(c *Call, id string) (api.Empty, error) {
	_, err := once(c, "revoke", func(t leader.Turn, caller Caller) (uint64, error) {
		for _, credential := range tokensOf(t.Ledger(), caller) {
			if api.TokenID(credential.Secret) == id {
				t.Record(ledger.Change{Revoke: credential.Secret})
				t.DropEmptyGrants(credential.User)
				return 0, nil
			}
		}
		return 0, model.Errorf(model.NotFound, "you have no token with the id %.12q; `covey token ls` lists them", id)
	})
	return api.Empty{}, err
}
