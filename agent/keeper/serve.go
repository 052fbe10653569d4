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
		}
		k.lease.newLink = true
		k.report(wire.Report{Holdings: &wire.Holdings{
			Survey: request.Survey, Keeper: k.record.Keeper, Isolation: k.record.Place.Mode, Retired: k.record.Retired,
			Running: slices.Collect(maps.Keys(k.running)), Exits: slices.Collect(maps.Values(k.exits)), Fault: k.fault,
		}})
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

func (k *keeper) follow(orders *wire.Orders) {
	if orders.Job != nil {
		k.jobs[orders.Job.ID] = newJob(orders.Job)
	}
	for _, start := range orders.Start {
		k.start(start)
	}
	for _, id := range orders.Stop {
		if c := k.running[id]; c != nil {
			c.stop(model.Ending{Cause: model.CauseCancelled})
		}
	}
	for _, id := range orders.Ack {
		delete(k.exits, id)
	}
	for _, id := range orders.Forget {
		k.forget(id)
	}
}

func (k *keeper) start(start wire.Start) {
	if _, ended := k.exits[start.ID]; ended || k.running[start.ID] != nil {
		return
	}
	job := k.jobs[start.Job]
	if k.fault != "" || job == nil {
		k.exited(model.Exit{Container: start.ID, Ending: model.Ending{Cause: model.CauseNotStarted}})
		return
	}
	c := &container{Start: start, keeper: k, job: job, log: k.useLog(job), stops: make(chan model.Ending, 1)}
	k.running[c.ID] = c
	go func() {
		exit := c.run()
		k.locked(func() {
			delete(k.running, c.ID)
			k.releaseLog(job.ID)
			k.exited(exit)
		})
	}()
}

func (k *keeper) exited(exit model.Exit) {
	k.exits[exit.Container] = exit
	if k.goingDown {
		k.quitAt = time.Now().Add(ackPatience)
	}
	k.report(wire.Report{Exits: []model.Exit{exit}})
	k.reconsider()
}

func (k *keeper) report(report wire.Report) {
	if k.node != nil {
		report.Lease, report.Running = k.lease.until, len(k.running)
		k.node.Send(report)
	}
}
