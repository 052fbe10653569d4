// Package sim replays a workload log through the real scheduler on a virtual clock.
// The scheduler learns a job's run time only by seeing it end.
package sim

import (
	"cmp"
	"container/heap"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Options describe the cluster that a log is replayed on.
type Options struct {
	Settings model.Settings
	CPUs     int64
	// NodeCPUs, unless zero, splits the CPUs into nodes of this size. A job that is wider takes several at once.
	NodeCPUs int64
	// Queues names the queue for each of the log's queue numbers. Other jobs go to the default one.
	Queues map[int64]string
	// HideLimits submits the jobs without the times that they asked for.
	HideLimits bool
}

// maxNodes bounds what NodeCPUs may make.
const maxNodes = 100_000

// Outcome is the jobs that ran, and how many were left out for each reason.
type Outcome struct {
	CPUs    int64
	Jobs    []Job
	Skipped map[string]int
}

type ending struct {
	at        model.Time
	container model.ContainerID
	node      model.NodeID
}

type endings []ending

func (e endings) Len() int      { return len(e) }
func (e endings) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e endings) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(e[i].at, e[j].at), cmp.Compare(e[i].container, e[j].container)) < 0
}
func (e *endings) Push(next any) { *e = append(*e, next.(ending)) }
func (e *endings) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

type replay struct {
	*sched.Scheduler
	Options
	// origin is the second of the log at which the clock stands at 1; a time of zero would mean never.
	origin  float64
	running endings
	outcome Outcome
}

// Replay runs a log. At each instant jobs end, then jobs arrive, and then the scheduler decides.
func Replay(log *Log, options Options) (*Outcome, error) {
	if options.CPUs < 1 || options.CPUs > MaxCPUs || options.NodeCPUs > 0 && options.CPUs/options.NodeCPUs > maxNodes {
		return nil, model.Errorf(model.Invalid, "a simulated cluster has from 1 to %d CPUs in at most %d nodes", MaxCPUs, maxNodes)
	}
	r := &replay{Options: options, outcome: Outcome{CPUs: options.CPUs, Skipped: map[string]int{}}}
	r.NodeCPUs = min(cmp.Or(r.NodeCPUs, r.CPUs), r.CPUs)
	if err := r.found(); err != nil {
		return nil, err
	}
	arrivals := r.usable(log.Jobs)
	if len(arrivals) > 0 {
		r.origin = arrivals[0].Submit
	}
	for len(arrivals) > 0 || len(r.running) > 0 {
		now := cmp.Or(r.NextTimer(), math.MaxInt64)
		if len(arrivals) > 0 {
			now = min(now, r.clock(arrivals[0].Submit))
		}
		if len(r.running) > 0 {
			now = min(now, r.running[0].at)
		}
		if now > 2*nanoseconds(maxSeconds) {
			return nil, model.Errorf(model.TooLarge, "the replay would last more than a century; give it more --cpus")
		}
		r.SetTime(now)
		for len(r.running) > 0 && r.running[0].at == now {
			end := heap.Pop(&r.running).(ending)
			r.Exited(end.node, model.Exit{Container: end.container, Ending: model.Ending{Cause: model.CauseExit}})
		}
		for ; len(arrivals) > 0 && r.clock(arrivals[0].Submit) == now; arrivals = arrivals[1:] {
			r.submit(arrivals[0])
		}
		r.place(now)
	}
	if left := r.Ledger().Jobs.Len(); left > 0 {
		return nil, fmt.Errorf("%d jobs never started under these settings", left)
	}
	return &r.outcome, nil
}

func nanoseconds(seconds float64) model.Time { return model.Time(math.Round(seconds*1e3)) * 1e6 }

func (r *replay) clock(seconds float64) model.Time { return 1 + nanoseconds(seconds-r.origin) }

func (r *replay) found() error {
	policy := *r.Settings.Scheduling()
	policy.Queues = slices.Clone(policy.Queues)
	for i := range policy.Queues { // a log has neither user names nor loads
		policy.Queues[i].Restricted, policy.Queues[i].Thresholds = false, nil
	}
	for _, name := range r.Queues {
		if !slices.ContainsFunc(policy.Queues, func(q model.Queue) bool { return q.Name == name }) {
			return model.Errorf(model.Invalid, "the settings have no queue %.80q", name)
		}
	}
	r.Settings.Policy = &policy
	l := ledger.New()
	if err := l.Apply(&ledger.Change{Cluster: &model.Cluster{Settings: r.Settings}}); err != nil {
		return err
	}
	r.Scheduler = sched.New(l.WorkingCopy(), 1)
	for left := r.CPUs; left > 0; left -= r.NodeCPUs {
		name := fmt.Sprint("n", r.Ledger().LastNode+1)
		r.SetReachable(r.AddNode(model.Key(name), model.Offer{Name: name, Capacity: cpus(min(left, r.NodeCPUs))}).ID, true)
	}
	return nil
}

func cpus(count int64) model.Resources { return model.Resources{CPU: model.Milli(count) * model.Whole} }

// usable follows the usual reading of the format: a job is stopped at its limit, and one that lacks a field is left out.
func (r *replay) usable(jobs []Job) (usable []Job) {
	limited := slices.ContainsFunc(jobs, func(job Job) bool { return job.Limit > 0 })
	for _, job := range jobs {
		switch {
		case job.Submit < 0:
			r.outcome.Skipped["no submit time"]++
		case job.Run <= 0:
			r.outcome.Skipped["no run time"]++
		case job.CPUs <= 0:
			r.outcome.Skipped["no processors"]++
		case job.CPUs > r.CPUs:
			r.outcome.Skipped["wider than the cluster"]++
		case limited && job.Limit == 0:
			r.outcome.Skipped["no requested time, in a log that has them"]++
		default:
			job.Run = min(job.Run, cmp.Or(job.Limit, job.Run))
			usable = append(usable, job)
		}
	}
	return usable
}

func (r *replay) submit(logged Job) {
	job := &model.Job{
		Owner: model.User{Name: strconv.FormatInt(logged.User, 10)}, Spec: model.Spec{Queue: r.Queues[logged.Queue]},
		Asks: []model.Ask{{Shape: cpus(logged.CPUs), Pending: model.OneTask(1)}},
	}
	if !r.HideLimits {
		job.Spec.TimeLimit = time.Duration(nanoseconds(logged.Limit))
	}
	if logged.CPUs > r.NodeCPUs {
		slots := (logged.CPUs + r.NodeCPUs - 1) / r.NodeCPUs // whole nodes, and the master for what is left
		job.Spec.Gang = &model.Gang{Min: slots, Max: slots}
		job.Asks = []model.Ask{{Shape: cpus(logged.CPUs - (slots-1)*r.NodeCPUs), Pending: model.OneTask(1)}, {Shape: cpus(r.NodeCPUs)}}
	}
	if _, err := r.Submit(job, nil, nil); err != nil {
		r.outcome.Skipped["refused by the settings for queue "+job.Spec.QueueName()]++
		return
	}
	r.outcome.Jobs = append(r.outcome.Jobs, logged)
}

func (r *replay) place(now model.Time) {
	r.Place(math.MaxInt)
	for _, change := range r.Changes() {
		if granted := change.Grant; granted != nil {
			job := &r.outcome.Jobs[granted.Job-1]
			job.Start = job.Submit + float64(now-r.clock(job.Submit))/1e9
			heap.Push(&r.running, ending{at: now + nanoseconds(job.Run), container: granted.ID, node: granted.Node})
		}
	}
}
