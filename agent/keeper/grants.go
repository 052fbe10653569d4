package keeper

import (
	"slices"
	"time"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// grantPatience is how long a launch waits for its grant, which may be held up by a change of leader.
const grantPatience = 6 * time.Second

// grant is an empty container, which waits for its master to launch it.
type grant struct {
	wire.Start
	job *job
	// made is in leased time.
	made time.Duration
}

// earlyLaunch has overtaken its grant.
type earlyLaunch struct {
	*wire.Launch
	until time.Time
}

// launchMemory outlasts a client's retries.
const launchMemory = time.Minute

// launches remembers those that were taken, so that a retry gets the same answer though the process has ended.
type launches struct {
	recent, older map[launchID]bool
	since         time.Time
}

type launchID struct {
	ticket  wire.Ticket
	request string
}

func (l *launches) add(launch *wire.Launch) {
	if time.Since(l.since) > launchMemory {
		*l = launches{recent: map[launchID]bool{}, older: l.recent, since: time.Now()}
	}
	l.recent[launchID{launch.Ticket, launch.RequestID}] = true
}

func (l *launches) has(launch *wire.Launch) bool {
	id := launchID{launch.Ticket, launch.RequestID}
	return l.recent[id] || l.older[id]
}

// dropGrant ends an empty container, if there is one with that id.
func (k *keeper) dropGrant(id model.ContainerID, why model.Ending) {
	if k.grants[id] != nil {
		delete(k.grants, id)
		k.exited(model.Exit{Container: id, Ending: why})
	}
}

func (k *keeper) hasExpired(g *grant) bool { return k.lease.leasedTime()-g.made >= g.job.LaunchTimeout }

func (k *keeper) expire(g *grant) {
	k.dropGrant(g.ID, model.Ending{Cause: model.CauseExpired, Detail: "it was not launched within " + model.FormatDuration(g.job.LaunchTimeout)})
}

func (k *keeper) expireGrants() {
	for _, g := range k.grants {
		if k.hasExpired(g) {
			k.expire(g)
		}
	}
	k.retryEarly()
}

func (k *keeper) takeLaunch(launch *wire.Launch) {
	k.early = append(k.early, earlyLaunch{launch, time.Now().Add(grantPatience)})
	k.retryEarly()
}

// retryEarly answers the launches whose grants have come, or will not. Grants come in the order of their ids.
func (k *keeper) retryEarly() {
	k.early = slices.DeleteFunc(k.early, func(e earlyLaunch) bool {
		if e.Ticket.Keeper == k.record.Keeper && e.Ticket.Container > k.newest && time.Now().Before(e.until) {
			return false
		}
		verdict := &wire.Verdict{Call: e.Call, Refusal: k.fill(e.Launch)}
		report := wire.Report{Verdict: verdict}
		if verdict.Refusal == nil {
			report.Launched = e.Ticket.Container
		}
		k.report(report)
		return true
	})
}

// fill starts a launch's process in its grant, or says why not.
func (k *keeper) fill(launch *wire.Launch) *model.Error {
	conflict := func(message string) *model.Error { return &model.Error{Code: model.Conflict, Message: message} }
	genuine := func(start *wire.Start) bool {
		return start.Empty && start.Job == launch.Job && start.Task == launch.Task && launch.Ticket.IsSignedWith(start.Token)
	}
	g, c := k.grants[launch.Ticket.Container], k.running[launch.Ticket.Container]
	switch {
	case g != nil && !genuine(&g.Start), c != nil && !genuine(&c.Start):
		return wire.ErrForged
	case k.launches.has(launch):
		return nil
	case c != nil:
		return conflict("the container has been launched already")
	case g == nil && launch.Ticket.Keeper == k.record.Keeper && launch.Ticket.Container > k.newest:
		return &model.Error{Code: model.Unavailable, Message: "the grant has not reached its node; try again, or release it"}
	case g == nil:
		return conflict("the container has ended, expired or been released; allocate reports which")
	case k.hasExpired(g):
		k.expire(g)
		return conflict("the grant has expired")
	}
	delete(k.grants, g.ID)
	k.launches.add(launch)
	k.run(&container{Start: g.Start, job: g.job.launching(launch), waited: k.lease.leasedTime() - g.made})
	return nil
}

// warn leaves a launched container half of its grace before SIGTERM, in which its master can act on the notice.
// A gang's follower is left all of it, since its master passes the signal on and may clean up there.
func (k *keeper) warn(id model.ContainerID) {
	why := model.Ending{Cause: model.CauseCancelled}
	if k.dropGrant(id, why); k.running[id] == nil {
		return
	}
	c := k.running[id]
	grace := c.job.Settings.Grace
	if c.killAt.CompareAndSwap(nil, new(time.Now().Add(grace))) {
		if !c.isFollower() {
			grace /= 2
		}
		time.AfterFunc(grace, func() { c.stop(why) })
	}
}
