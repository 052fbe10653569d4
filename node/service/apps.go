package service

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/leader"
	"github.com/covey-sched/covey/node/trust"
	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// releasePatience is how long an answer waits for nodes to drop the grants that its call releases.
// Once they have, no launch can overtake the release.
const releasePatience = 2 * time.Second

// Holder names the credentials of a request, for the tokens of grants.
func (o Origin) Holder() wire.Holder {
	credentials := []byte(o.Token)
	if o.Token == "" && o.Local != nil {
		credentials = fmt.Appendf(nil, "%q %d", o.Local.User.Name, o.Local.User.UID)
	}
	sum := sha256.Sum256(credentials)
	return wire.Holder(sum[:])
}

// mastered returns the running application whose master is the caller.
func mastered(l *ledger.Ledger, caller Caller, id model.JobID) (*model.Job, error) {
	job, err := findApp(l, caller, id)
	if err == nil && job.App.Outcome != nil {
		return nil, errEnded(id)
	}
	return job, err
}

func errEnded(id model.JobID) error {
	return model.Errorf(model.Conflict, "job %d has ended; `covey show %d` says how", id, id)
}

func findApp(l *ledger.Ledger, caller Caller, id model.JobID) (*model.Job, error) {
	if l.Jobs.Get(id) == nil && id > 0 && id <= l.LastJob {
		return nil, errEnded(id)
	}
	job, err := findJob(l, caller, id)
	switch own := caller.Container; {
	case err != nil:
		return nil, err
	case job.App == nil:
		return nil, model.Errorf(model.Conflict, "job %d is no application; submit its master with --app", id)
	case job.App.External && (caller.User != job.Owner || own.Job == id):
		return nil, model.Errorf(model.Forbidden, "only the owner of job %d, from outside its containers, may act as its master", id)
	case !job.App.External && (own.Job != id || own.Task != model.MasterTask):
		return nil, model.Errorf(model.Forbidden, "only the master of job %d may do that, with its COVEY_TOKEN", id)
	}
	return job, nil
}

// Allocation is a master's call.
type Allocation struct {
	Job  model.JobID
	Wait time.Duration
	Call model.Allocation
}

// Allocate takes a master's call, and answers once there is news or the wait is over.
func Allocate(c *Call, request Allocation) (api.News, error) {
	began, wait := time.Now(), request.Wait
	current := func(t leader.Turn) (*model.Job, error) {
		return as(c, t.Ledger(), func(l *ledger.Ledger, caller Caller) (*model.Job, error) { return mastered(l, caller, request.Job) })
	}
	var releasing []model.ContainerID
	begin := func(t leader.Turn) error {
		job, err := current(t)
		if err == nil {
			t.Carry(256*len(request.Call.Asks) + 16*len(request.Call.Release))
			releasing, err = t.Allocate(job.ID, &request.Call)
		}
		return err
	}
	spans := []time.Duration{wait, releasePatience}
	_ = c.Leader.Replica.View(func(l *ledger.Ledger) error {
		if job := l.Jobs.Get(request.Job); job != nil && job.App != nil && job.App.External {
			wait = min(wait, l.Cluster.Settings.Lease/3) // so that waiting never passes for silence
			spans[0] = wait
		}
		return nil
	})
	slices.Sort(spans)
	answer := new(draftNews)
	err := c.Leader.Converse(c, request.Job, slices.DeleteFunc(spans, func(span time.Duration) bool { return span == 0 }), begin, func(t leader.Turn) (bool, error) {
		job, err := current(t)
		if err != nil {
			return true, err
		}
		if job.App.Sequence != request.Call.Sequence {
			return true, sched.Superseded(request.Call.Sequence, job.App)
		}
		if waited := time.Since(began); job.App.Answer == nil {
			releasing = slices.DeleteFunc(releasing, func(id model.ContainerID) bool {
				container := t.Ledger().Containers.Get(id)
				return container == nil || container.Launched
			})
			if len(releasing) > 0 && waited < releasePatience || len(job.App.News) == 0 && waited < wait {
				return false, nil
			}
			t.Answer(job.ID)
		}
		*answer = draftNewsOf(t.Ledger(), job)
		return true, nil
	})
	if err != nil {
		return api.News{}, err
	}
	return answer.signed(c.Origin.Holder()), nil
}

// draftNews is an answer without its tokens, which are too costly to make in the leader's loop.
type draftNews struct {
	api.News
	tickets []wire.Ticket
	secrets model.Secrets
}

func draftNewsOf(l *ledger.Ledger, job *model.Job) draftNews {
	room := job.App.Answer.Headroom
	draft := draftNews{secrets: l.Cluster.Secrets, News: api.News{
		Granted: []api.Grant{}, Completed: []api.Completion{}, Preempting: []api.Notice{},
		Headroom: api.Headroom{CPUs: room.CPU.Float(), Memory: room.Memory, Resources: model.Floats(room.Named)},
	}}
	for _, event := range job.App.News[:job.App.Answer.Told] {
		id, key, offer := model.TaskName(job.ID, event.Task), job.Asks[event.Ask].Key, &l.Nodes[event.Node].Offer
		switch ending := event.Ending; event.Kind {
		case model.EventGranted:
			draft.Granted = append(draft.Granted, api.Grant{ID: id, Key: key, Node: offer.Name, Rack: offer.Rack, Locality: event.Locality.String(), Launched: event.Launched})
			draft.tickets = append(draft.tickets, wire.Ticket{Node: event.Node, Keeper: event.Keeper, Container: event.Container})
		case model.EventCompleted:
			draft.Completed = append(draft.Completed, api.Completion{
				ID: id, Key: key, Node: offer.Name, ExitCode: ending.ExitCode(), Cause: ending.Cause.String(), Reason: ending.String(),
			})
		case model.EventPreempting:
			draft.Preempting = append(draft.Preempting, api.Notice{ID: id, Key: key, Grace: l.Cluster.Settings.Grace.Seconds()})
		}
	}
	return draft
}

func (d *draftNews) signed(holder wire.Holder) api.News {
	signer := trust.NewSigner(&d.secrets)
	for i, ticket := range d.tickets {
		ticket.Holder = holder
		ticket.Sign(signer.Token(ticket.Container).String())
		d.Granted[i].Token = ticket.String()
	}
	return d.News
}

// MayLaunch checks credentials that differ from those to which a grant of the job was given.
func MayLaunch(c *Call, id model.JobID) (api.Empty, error) {
	return read(c, func(l *ledger.Ledger, caller Caller) (api.Empty, error) {
		_, err := findJob(l, caller, id)
		if own := caller.Container.Job; err == nil && own != 0 && own != id {
			err = model.Errorf(model.Forbidden, "a task of job %d may not launch a container of job %d", own, id)
		}
		return api.Empty{}, err
	})
}

// Heartbeat keeps alive an application whose master is outside the cluster.
func Heartbeat(c *Call, id model.JobID) (api.Heartbeat, error) {
	return decide(c, func(t leader.Turn, caller Caller) (api.Heartbeat, error) {
		_, err := mastered(t.Ledger(), caller, id)
		if err == nil {
			t.Heard(id)
		}
		return api.Heartbeat{Lease: t.Ledger().Cluster.Settings.Lease.Seconds()}, err
	})
}

// Conclusion is a master's last word.
type Conclusion struct {
	Job model.JobID
	api.Finish
}

// Finish ends an application.
func Finish(c *Call, request Conclusion) (api.Empty, error) {
	if request.ExitCode < 0 || request.ExitCode > 255 {
		return api.Empty{}, model.Errorf(model.Invalid, "exit_code must be from 0 to 255, not %d", request.ExitCode)
	}
	// A reason is often an error's own text, and refusing that would leave the application running.
	reason := strings.Join(strings.FieldsFunc(fmt.Sprintf("%.400s", request.Reason), unicode.IsControl), " ")
	_, err := once(c, "finish", func(t leader.Turn, caller Caller) (uint64, error) {
		job, err := mastered(t.Ledger(), caller, request.Job)
		switch {
		case err != nil:
		case caller.Container.Evicted && !job.App.External:
			err = model.Errorf(model.Conflict, "this attempt of the master is being stopped to make room, and will be run again")
		default:
			t.Conclude(job, model.Ending{Cause: model.CauseExit, Code: request.ExitCode, Detail: reason})
		}
		return 0, err
	})
	return api.Empty{}, err
}

// sumOutstanding counts an ask at each level, since one grant meets it at all three.
func sumOutstanding(l *ledger.Ledger, job *model.Job) *api.Outstanding {
	view := &api.Outstanding{Nodes: map[string]int64{}, Racks: map[string]int64{}}
	rackOf := map[string]string{}
	for _, host := range l.Members() {
		rackOf[host.Offer.Name] = host.Offer.Rack
	}
	for _, ask := range job.Asks[1:] {
		count, racks := ask.Pending.Count(), slices.Clone(ask.PreferRacks)
		if count == 0 {
			continue
		}
		for _, node := range ask.PreferNodes {
			if view.Nodes[node] += count; rackOf[node] != "" {
				racks = append(racks, rackOf[node])
			}
		}
		slices.Sort(racks)
		for _, rack := range slices.Compact(racks) {
			view.Racks[rack] += count
		}
		view.Any += count
	}
	return view
}
