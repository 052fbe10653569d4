// Package service is what the API's requests do on the leader: who may, what changes, and what is answered.
package service

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/leader"
	"github.com/covey-sched/covey/node/trust"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Origin is what the receiving node knows of a request.
type Origin struct {
	// Token, if there is one, counts instead of Local.
	Token     string
	Local     *Caller
	RequestID string
}

// Caller is who a request acts as.
type Caller struct {
	User  model.User
	Admin bool
	// Bystander is root on a node of a personal cluster, who may do all but submit.
	Bystander bool
	// Delegate holds a token that must not be traded for a longer-lived one.
	Delegate bool
	// Container is zero unless the token is that of one.
	Container model.Container `msgpack:"-"`
}

// Call is a request on the leader.
type Call struct {
	context.Context
	Leader *leader.Leader
	// Node is the member that received it.
	Node   model.NodeID
	Origin Origin
}

// None is the input of an operation that takes none.
type None struct{}

func (c *Call) caller(l *ledger.Ledger) (Caller, error) {
	if c.Origin.Token == "" && c.Origin.Local != nil {
		return *c.Origin.Local, nil
	}
	token, err := api.ParseToken(c.Origin.Token)
	if err != nil {
		return Caller{}, err
	}
	switch token.Kind {
	case api.ContainerToken:
		container := l.Containers.Get(trust.ContainerOf(&l.Cluster.Secrets, token))
		if container == nil {
			return Caller{}, model.Errorf(model.Unauthenticated, "the token's task has ended, or was never in this cluster; unset COVEY_TOKEN")
		}
		return Caller{User: l.Jobs.Get(container.Job).Owner, Delegate: true, Container: *container}, nil
	case api.Invitation:
		return Caller{}, model.Errorf(model.Unauthenticated, "that is an invitation for a node; `covey token create` makes a token for a user")
	default:
		credential, err := find(l, token)
		return Caller{User: credential.User, Admin: credential.Admin, Delegate: !credential.Admin}, err
	}
}

func find(l *ledger.Ledger, token api.Token) (model.Credential, error) {
	what, remedy := "token", "`covey token create` makes another"
	if token.Kind == api.Invitation {
		what, remedy = "invitation", "`covey invite` on a member makes another"
	}
	credential, found := l.Credentials[token.Digest()]
	if !found || credential.Invitation != (token.Kind == api.Invitation) {
		return model.Credential{}, model.Errorf(model.Unauthenticated, "the %s is unknown or revoked; %s", what, remedy)
	}
	if expires := credential.Expires.Std(); time.Now().After(expires) {
		return model.Credential{}, model.Errorf(model.Unauthenticated, "the %s expired at %s; %s", what, expires.Format(time.RFC3339), remedy)
	}
	return credential, nil
}

func (c Caller) owns(user model.User) bool { return c.Admin || c.User == user }

func (c Caller) mustBeAdmin(to string) error {
	if !c.Admin {
		return model.Errorf(model.Forbidden, "only an admin may %s, and %s is not one", to, c.User.Name)
	}
	return nil
}

// turn runs do in the leader's loop, and returns its answer once that is committed.
func turn[Out any](c *Call, do func(leader.Turn) (Out, error)) (Out, error) {
	answer := new(Out)
	err := c.Leader.Decide(c, func(t leader.Turn) (err error) {
		*answer, err = do(t)
		return err
	})
	if err != nil {
		return *new(Out), err // the loop may still be writing the answer
	}
	return *answer, nil
}

// decide runs a change as the caller.
func decide[Out any](c *Call, do func(leader.Turn, Caller) (Out, error)) (Out, error) {
	return turn(c, func(t leader.Turn) (Out, error) {
		return as(c, t.Ledger(), func(_ *ledger.Ledger, caller Caller) (Out, error) { return do(t, caller) })
	})
}

// once is decide for a change that a retry must not repeat.
func once(c *Call, kind string, do func(leader.Turn, Caller) (uint64, error)) (uint64, error) {
	return decide(c, func(t leader.Turn, caller Caller) (uint64, error) {
		sum := sha256.Sum256(fmt.Appendf(nil, "%s %q %d %s", kind, caller.User.Name, caller.User.UID, c.Origin.RequestID))
		id := ledger.RequestID(sum[:])
		if outcome, done := t.Ledger().Outcome(id); done {
			return outcome, nil
		}
		outcome, err := do(t, caller)
		if err == nil {
			t.Record(ledger.Change{Remember: &ledger.Request{ID: id, Outcome: outcome}})
		}
		return outcome, err
	})
}

// read answers from the committed ledger as the caller.
func read[Out any](c *Call, do func(*ledger.Ledger, Caller) (Out, error)) (out Out, err error) {
	err = c.Leader.Read(c, func(l *ledger.Ledger) error {
		out, err = as(c, l, do)
		return err
	})
	return out, err
}

func as[Out any](c *Call, l *ledger.Ledger, do func(*ledger.Ledger, Caller) (Out, error)) (out Out, err error) {
	caller, err := c.caller(l)
	if err != nil {
		return out, err
	}
	return do(l, caller)
}
