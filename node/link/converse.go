package link

import (
	"context"
	"time"

	"github.com/covey-sched/covey/agent/bootclock"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// renewalsPerLease leaves five sixths of a lease, at the least, for riding out trouble.
const renewalsPerLease = 6

// converse is the node's end of an accepted link.
func (u *Uplink) converse(ctx context.Context, leader model.NodeID, conn *nodeEnd) (leased bool, err error) {
	u.Tracker.set(leader, false)
	defer u.Tracker.set(0, false)

	session := u.Agent.Attach(func(report *wire.Report) {
		up := Up{Report: report}
		if report.Holdings != nil {
			up.Hello, up.Asked, up.Roster = &u.Hello, bootclock.Now(), &u.Book.Current().Stamp
			up.Readings = new(u.Sampler.Readings())
		}
		conn.Send(up)
	})
	ask := func() { conn.Send(Up{Asked: bootclock.Now()}) }
	renewal := time.AfterFunc(time.Hour, ask)
	defer renewal.Stop()
	go u.ping(ctx, conn, session.Ended())

	for {
		down, err := conn.Receive(Timeout)
		switch {
		case err != nil:
			return leased, err
		case down.Refusal != nil:
			return leased, down.Refusal
		case down.Orders != nil:
			session.Order(down.Orders)
		case down.Lease != nil:
			session.Renew(down.Lease.Asked, down.Lease.Term, down.Lease.Kill)
			renewal.Reset(down.Lease.Term / renewalsPerLease)
			leased = true
			u.Tracker.set(leader, true)
		case down.Renew:
			ask()
		case down.Roster != nil:
			u.Book.Adopt(down.Roster)
			conn.Send(Up{Roster: &down.Roster.Stamp})
		}
	}
}

// ping also sends readings, and ends the link when the keeper changes, so that the next hello tells the leader.
func (u *Uplink) ping(ctx context.Context, conn *nodeEnd, keeperChanged <-chan struct{}) {
	ticker := time.NewTicker(pingEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			conn.Send(Up{Ping: true})
		case <-u.Sampler.Fresh:
			conn.Send(Up{Readings: new(u.Sampler.Readings())})
		case <-keeperChanged:
			conn.Close()
			return
		case <-ctx.Done():
			return
		}
	}
}
