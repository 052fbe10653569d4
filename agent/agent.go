// Package agent is the node's side of hosting containers: it starts the keeper,
// relays between it and the link, stands in when it is silent, and serves the logs.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/covey-sched/covey/agent/bootclock"
	"github.com/covey-sched/covey/agent/image"
	"github.com/covey-sched/covey/agent/tasklog"
	"github.com/covey-sched/covey/agent/watch"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// Config describes the node to its containers.
type Config struct {
	DataDir    string
	Socket     string
	Node, Rack string
	Memory     model.Bytes
	MultiUser  bool
	Hooks      *wire.Hooks
	Logger     *slog.Logger
	// Fetch returns once the node has a copy. It fails with NotFound if there is none anywhere, and with Unavailable if another try may help.
	Fetch func(context.Context, model.Object) error
}

// Agent hosts containers through the keeper.
type Agent struct {
	config  Config
	alarm   *bootclock.Alarm
	stop    context.CancelFunc
	workers sync.WaitGroup
	logs    watch.Jobs
	reader  tasklog.Reader
	images  *image.Cache

	mu sync.Mutex
	// keeper is nil between incarnations, and then absence says why.
	keeper  *keeperProcess
	absence string
	// unanswered counts pings, and not time, so that a pause of this process is not blamed on the keeper.
	unanswered int
	lease      time.Duration
	leaseTerm  time.Duration
	running    int
	session    *Session
	surveys    uint64
	// verdicts has the launches that the keeper has yet to answer.
	verdicts map[uint64]chan<- *model.Error
	// parting is set once the keeper is meant to end, or to be left alone.
	parting bool
}

// Start finds the data folder's keeper, or starts one.
func Start(config Config) (*Agent, error) {
	a := &Agent{config: config, images: image.NewCache(config.DataDir), leaseTerm: model.DefaultSettings().Lease, verdicts: map[uint64]chan<- *model.Error{}}
	keeper, err := connectOrStart(config)
	if err != nil {
		return nil, err
	}
	if a.alarm, err = bootclock.NewAlarm(a.enforceLease); err != nil {
		keeper.Close()
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	a.keeper, a.stop = keeper, stop
	a.alarm.Set(bootclock.Now() + 2*freezeDelay) // in case the keeper is silent, and never says when its lease ends
	a.workers.Go(func() { a.keep(ctx, keeper) })
	a.workers.Go(func() { a.ping(ctx) })
	return a, nil
}

// keep listens to the keeper, and replaces it when it dies.
func (a *Agent) keep(ctx context.Context, keeper *keeperProcess) {
	for {
		err := a.listen(ctx, keeper)
		for keeper = nil; keeper == nil; {
			if parting := a.setKeeper(nil, err); parting {
				return
			}
			a.config.Logger.Warn("the keeper is gone; starting another", "error", err)
			if keeper, err = connectOrStart(a.config); err != nil {
				select {
				case <-ctx.Done():
				case <-time.After(200 * time.Millisecond):
				}
			}
		}
		if parting := a.setKeeper(keeper, nil); parting {
			keeper.Close()
			return
		}
	}
}

func (a *Agent) setKeeper(keeper *keeperProcess, absence error) (parting bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.keeper, a.unanswered, a.absence = keeper, 0, fmt.Sprintf("it has no keeper: %v", absence)
	a.endSession()
	return a.parting
}

func (a *Agent) listen(ctx context.Context, keeper *keeperProcess) error {
	defer keeper.Close()
	for {
		report, err := keeper.Receive(0)
		if err != nil {
			return err
		}
		if report.Version > wire.Version {
			return errors.New("the keeper is of a newer release; run `covey down` with that release")
		}
		if report.Stage != nil {
			go a.stage(ctx, keeper, report.Stage)
		}
		if report.Logged != 0 {
			a.logs.Wake(report.Logged)
		}
		a.mu.Lock()
		a.unanswered, a.running = 0, report.Running
		if a.lease == 0 && report.Lease != 0 { // one that an earlier process of this node obtained
			a.setLease(report.Lease)
		}
		if a.relay(&report); report.Verdict != nil {
			a.deliver(report.Verdict)
		}
		a.mu.Unlock()
	}
}

// Close leaves the containers running, and returns how many there are. A keeper that has none ends.
func (a *Agent) Close() (running int) {
	keeper := a.part(wire.Request{Leave: true})
	a.mu.Lock()
	running = a.running
	a.mu.Unlock()
	if keeper != nil && running == 0 {
		select {
		case <-keeper.Closed():
		case <-time.After(time.Second):
		}
	}
	if keeper != nil {
		keeper.Close()
	}
	a.stop()
	a.workers.Wait()
	_ = a.alarm.Close()
	return running
}

// Down stops every container and then the keeper, and returns when that is done.
func (a *Agent) Down() {
	if keeper := a.part(wire.Request{Down: true}); keeper != nil {
		<-keeper.Closed()
	}
}

// HasLeft reports whether Close or Down has been called, and the keeper is no longer there to link.
func (a *Agent) HasLeft() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.parting && a.keeper == nil
}

func (a *Agent) part(request wire.Request) *keeperProcess {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.parting = true
	if a.keeper != nil {
		a.keeper.Send(request)
	}
	return a.keeper
}

// DownOrphan does what Down does for a data folder whose node is not running. It
// reports whether there was a keeper, or anything that a dead one had left.
func DownOrphan(dataDir string) (found bool, err error) {
	keeper, err := connect(dataDir)
	if err != nil {
		return clearContainers(dataDir)
	}
	defer keeper.Close()
	keeper.Send(wire.Request{Down: true})
	for err == nil {
		_, err = keeper.Receive(0)
	}
	return true, nil
}
