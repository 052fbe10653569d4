package keeper

import (
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

func (k *keeper) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			slog.Warn("accepting a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		node := wire.NewConn[wire.Request, wire.Report](conn)
		k.locked(func() {
			if k.node != nil {
				k.node.Close()
			}
			if k.node = node; !k.goingDown {
				k.quitAt = time.Time{}
			}
			k.report(wire.Report{Version: wire.Version})
			k.repeatStagings()
		})
		go k.serve(node)
	}
}

// serve obeys one connection until a newer one replaces it.
func (k *keeper) serve(node *nodeConn) {
	defer node.Close()
	for current := true; current; {
		request, err := node.Receive(0)
		k.locked(func() {
			if current = k.node == node; current && err == nil {
				k.obey(&request)
			} else if current {
				current, k.node = false, nil
				if k.quitAt.IsZero() {
					k.quitAt = time.Now().Add(orphanPatience)
				}
			}
		})
	}
}

func (k *keeper) obey(request *wire.Request) {
	switch {
	case request.Survey != 0:
		for id := range k.jobs {
			k.forget(id)
			k.forgetStaging(id)
		}
		k.lease.newLink = true
		k.report(wire.Report{Holdings: k.holdings(request.Survey)})
	case request.Launch != nil:
		k.takeLaunch(request.Launch)
	case request.Staged != nil:
		k.takeStaged(request.Staged)
	case request.Renew != nil:
		k.renew(request.Renew)
	case request.Orders != nil:
		k.follow(request.Orders)
	case request.Down:
		k.goDown()
	case request.Leave && len(k.running) == 0:
		k.quitAt = time.Now()
	default:
		k.report(wire.Report{})
	}
	k.reconsider()
}

func (k *keeper) holdings(survey uint64) *wire.Holdings {
	holdings := &wire.Holdings{
		Survey: survey, Keeper: k.record.Keeper, Isolation: k.record.Place.Mode, Retired: k.record.Retired,
		Running: slices.Collect(maps.Keys(k.grants)), Exits: slices.Collect(maps.Values(k.exits)), Fault: k.fault,
	}
	for id, c := range k.running {
		if holdings.Running = append(holdings.Running, id); c.Empty || c.ready {
			holdings.Launched = append(holdings.Launched, id)
		}
	}
	return holdings
}

func (k *keeper) follow(orders *wire.Orders) {
	if orders.Job != nil {
		k.jobs[orders.Job.ID] = newJob(orders.Job)
	}
	for _, start := range orders.Start {
		k.start(start)
	}
	if orders.TimeLimits != nil {
		k.setTimeLimits(orders.TimeLimits)
	}
	for _, id := range orders.Warn {
		k.warn(id)
	}
	for _, id := range orders.Stop {
		k.dropGrant(id, model.Ending{Cause: model.CauseCancelled})
		if c := k.running[id]; c != nil {
			c.stop(model.Ending{Cause: model.CauseCancelled})
		}
	}
	for _, id := range orders.Open {
		if c := k.running[id]; c != nil && c.gate != nil {
			c.gate.open()
		}
	}
	for _, id := range orders.Ack {
		delete(k.exits, id)
	}
	for _, id := range orders.Forget {
		k.forget(id)
		k.forgetStaging(id)
	}
	k.retryEarly()
}

func (k *keeper) start(start wire.Start) {
	k.newest = max(k.newest, start.ID)
	job := k.jobs[start.Job]
	switch _, ended := k.exits[start.ID]; {
	case ended || k.running[start.ID] != nil || k.grants[start.ID] != nil:
	case k.fault != "" || job == nil:
		k.exited(model.Exit{Container: start.ID, Ending: model.Ending{Cause: model.CauseNotStarted}})
	case start.Empty:
		k.grants[start.ID] = &grant{Start: start, job: job, made: k.lease.leasedTime()}
	default:
		k.run(&container{Start: start, job: job})
	}
}

func (k *keeper) run(c *container) {
	c.keeper, c.log, c.stops = k, k.useLog(c.job), make(chan model.Ending, 1)
	if k.running[c.ID] = c; c.Gang != nil && c.Gang.Gated {
		c.gate = newGate()
	}
	k.addFeed(c)
	go func() {
		exit := c.run()
		k.locked(func() {
			delete(k.running, c.ID)
			k.releaseLog(c.Job)
			k.exited(exit)
		})
	}()
}

func (k *keeper) exited(exit model.Exit) {
	k.exits[exit.Container] = exit
	if k.goingDown {
		k.quitAt = time.Now().Add(ackPatience)
	}
	k.unreported = append(k.unreported, exit)
}

func (k *keeper) reportExits() {
	if len(k.unreported) > 0 {
		k.report(wire.Report{Exits: k.unreported})
		k.unreported = nil
		k.reconsider()
	}
}

func (k *keeper) report(report wire.Report) {
	if k.node != nil {
		report.Lease, report.Running = k.lease.until, len(k.running)
		k.node.Send(report)
	}
}
