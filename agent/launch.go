package agent

import (
	"context"
	"math/rand/v2"
	"net"
	"time"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// verdictPatience outlasts the keeper's wait for a grant.
const verdictPatience = 9 * time.Second

// Launch has the keeper check a master's launch, and start it.
func (a *Agent) Launch(ctx context.Context, launch wire.Launch) error {
	launch.Call = rand.Uint64() // not a count, since the keeper may yet answer an earlier process of this node
	verdict := make(chan *model.Error, 1)
	a.mu.Lock()
	if a.verdicts[launch.Call] = verdict; a.keeper != nil {
		a.keeper.Send(wire.Request{Launch: &launch})
	} else {
		verdict <- errNoVerdict
	}
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.verdicts, launch.Call)
	}()
	select {
	case refusal := <-verdict:
		if refusal != nil {
			return refusal
		}
		return nil
	case <-time.After(verdictPatience):
		return errNoVerdict
	case <-ctx.Done():
		return ctx.Err()
	}
}

// DialSteward connects to the steward on this node of the gang that has a token.
func (a *Agent) DialSteward(token string) (conn net.Conn, err error) {
	err = wire.WithStewardSocket(a.config.DataDir, token, func(path string) error {
		conn, err = net.Dial("unix", path)
		return err
	})
	return conn, err
}

var errNoVerdict = &model.Error{Code: model.Unavailable, Message: "the container's node does not hear from its keeper; try again, or release the container"}

func (a *Agent) deliver(verdict *wire.Verdict) {
	if waiting := a.verdicts[verdict.Call]; waiting != nil {
		delete(a.verdicts, verdict.Call)
		waiting <- verdict.Refusal
	}
}
