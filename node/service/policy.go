package service

import (
	"cmp"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/leader"
	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Queues lists the queues, each before those below it.
func Queues(c *Call, _ None) ([]api.QueueStatus, error) {
	return decide(c, func(t leader.Turn, _ Caller) ([]api.QueueStatus, error) { return viewQueues(nil, t.Shares()), nil })
}

func viewQueues(views []api.QueueStatus, shares []sched.Share) []api.QueueStatus {
	for _, share := range shares {
		view := api.QueueStatus{Name: share.Name, Parent: share.Queue.Parent, Queue: api.QueueOf(share.Queue), Standing: viewStanding(share), ByUser: []api.UserStatus{}}
		if len(share.Below) > 0 && share.Below[0].Queue != nil {
			views = viewQueues(append(views, view), share.Below)
			continue
		}
		for _, user := range share.Below {
			view.ByUser = append(view.ByUser, api.UserStatus{User: user.Name, Standing: viewStanding(user)})
		}
		views = append(views, view)
	}
	return views
}

func viewStanding(share sched.Share) api.Standing {
	amounts := func(quota model.Quota) map[string]float64 {
		view := map[string]float64{model.CPUs: 0, model.Memory: 0}
		for name, amount := range quota.Amounts {
			if view[name] = model.Milli(amount).Float(); name == model.Memory {
				view[name] = float64(amount)
			}
		}
		return view
	}
	return api.Standing{Share: share.Now, PastShare: share.Past, Used: amounts(share.Used), Reserved: amounts(share.Reserved), Running: share.Running, Pending: share.Pending}
}

// Why explains a job's wait.
func Why(c *Call, id model.JobID) (api.Why, error) {
	why := api.Why{Job: id, Ahead: []api.Ahead{}, RuledOut: []api.RuledOut{}}
	live, err := decide(c, func(t leader.Turn, caller Caller) (*api.Why, error) {
		if t.Ledger().Jobs.Get(id) == nil {
			return nil, nil
		}
		job, err := findJob(t.Ledger(), caller, id)
		if err != nil {
			return nil, err
		}
		e, why := t.Explain(id), why
		why.State, why.Reason, why.MoreAhead = job.State(), e.Reason, e.MoreAhead
		why.Reserved, why.Overdue, why.ExpectedStart, why.Unforeseeable = e.Reserved, e.Overdue, e.Start.Std(), e.Unforeseeable
		for _, ahead := range e.Ahead {
			why.Ahead = append(why.Ahead, api.Ahead(ahead))
		}
		for _, ruledOut := range e.RuledOut {
			why.RuledOut = append(why.RuledOut, api.RuledOut(ruledOut))
		}
		return &why, nil
	})
	if err != nil || live != nil {
		return *cmp.Or(live, &why), err
	}
	return read(c, func(l *ledger.Ledger, caller Caller) (api.Why, error) {
		job, err := findJob(l, caller, id)
		if err == nil {
			why.State, why.Reason = job.State(), "none of its tasks waits"
		}
		return why, err
	})
}

// Drain is a request to empty a node, within By unless that is zero, or else to resume it.
type Drain struct {
	Node   string
	Resume bool
	By     time.Duration
}

// SetDrain drains or resumes a node.
func SetDrain(c *Call, request Drain) (api.Node, error) {
	if _, err := once(c, "drain", func(t leader.Turn, caller Caller) (uint64, error) {
		host, err := findNode(t.Ledger(), request.Node)
		if err := cmp.Or(caller.mustBeAdmin("drain or resume a node"), err); err != nil {
			return 0, err
		}
		drain := model.Drain{On: !request.Resume}
		if request.By != 0 {
			drain.By = model.TimeOf(time.Now()).Add(request.By)
		}
		t.Drain(host.ID, drain)
		return 0, nil
	}); err != nil {
		return api.Node{}, err
	}
	return decide(c, func(t leader.Turn, _ Caller) (api.Node, error) {
		host, err := findNode(t.Ledger(), request.Node)
		if err != nil {
			return api.Node{}, err
		}
		return viewNode(t, c.Leader.Self, host), nil
	})
}
