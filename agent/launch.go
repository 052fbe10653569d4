package agent

import (
	"context"
	"math/rand/v2"
	"net"
	"syscall"
	"time"

	"github.com/covey-sched/covey/agent/stream"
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

// checkFeeds keeps a job with standard input from a keeper that has outlived an upgrade, and would give it an empty one.
func (a *Agent) checkFeeds(job *wire.Job) {
	if job.Spec.Stdin == model.NoStdin {
		return
	}
	exists := func(path string) error { return syscall.Access(path, syscall.F_OK) }
	if wire.WithStewardSocket(a.config.DataDir, stream.FeedSocket, exists) != nil {
		job.Unsuitable = "its keeper is from a release that passes no standard input; `covey run -n` needs none"
	}
}

var errNoVerdict = &model.Error{Code: model.Unavailable, Message: "the container's node does not hear from its keeper; try again, or release the container"}

func (a *Agent) deliver(verdict *wire.Verdict) {
	if waiting := a.verdicts[verdict.Call]; waiting != nil {
		delete(a.verdicts, verdict.Call)
		waiting <- verdict.Refusal
	}
}
