package service

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

func checkTasks(job *model.Job, spans model.TaskSet) error {
	for i, span := range spans {
		if span != model.AllTasks && len(job.AllTasks().Within(span.First, span.Last)) == 0 {
			return model.Errorf(model.NotFound, "job %d has no task %s; its tasks are %.80s", job.ID, spans[i:i+1], job.AllTasks())
		}
	}
	return nil
}

// Span is a job's tasks from First to Last.
type Span struct {
	Job         model.JobID
	First, Last model.Task
	// Wait is how long to wait for them to end.
	Wait time.Duration
	// KnownHosts, for Locate, ends the wait once the job has had more hosts than this.
	KnownHosts int
}

func (s Span) check(job *model.Job) error {
	return checkTasks(job, model.TaskSet{{First: s.First, Last: s.Last, Step: 1}})
}

func (s Span) ended(l *ledger.Ledger, job *model.Job) bool {
	if job.Ended != 0 {
		return true
	}
	if s.First == 0 && s.Last == model.MaxTaskIndex || len(job.Waiting(s.First, s.Last)) > 0 {
		return false
	}
	return !slices.ContainsFunc(l.OfJob(job.ID), func(c *model.Container) bool { return c.Task >= s.First && c.Task <= s.Last })
}

// Tasks describes the first page of a span's tasks.
func Tasks(c *Call, span Span) ([]api.Task, error) {
	return watchJob(c, span.Job, span.Wait, span.ended, func(l *ledger.Ledger, job *model.Job) ([]api.Task, error) {
		if err := span.check(job); err != nil {
			return nil, err
		}
		page := []api.Task{}
		for _, r := range job.AllTasks().Within(span.First, span.Last) {
			for task := r.First; task <= r.Last && len(page) < api.MaxPage; task += r.Step {
				page = append(page, viewUnstartedTask(job, task))
			}
		}
		if len(page) == 0 { // a master outside the cluster has yet to be granted any
			return page, nil
		}
		replace := func(task api.Task) {
			if at, found := slices.BinarySearchFunc(page, task.Task, func(t api.Task, index model.Task) int { return cmp.Compare(t.Task, index) }); found {
				page[at] = task
			}
		}
		for _, container := range l.OfJob(job.ID) {
			replace(viewRunningTask(l, container))
		}
		for result := range l.History.Results(job.ID, page[0].Task, page[len(page)-1].Task) {
			replace(viewResult(l, job.ID, &result))
		}
		return page, nil
	})
}

// Whereabouts says where a job's output is.
type Whereabouts struct {
	Job       api.Job
	Submitted model.Time
	Hosts     []LogHost
	// Ended says that the tasks asked about will write no more.
	Ended bool
}

// LogHost is a node that was given some of a job's tasks.
type LogHost struct {
	ID   model.NodeID
	Name string
	// Length is what its log is known to have reached.
	Length int64
	// Open says that it may hold more than that. Owed says that this would be a loss,
	// which the output of an attempt that was lost and run again is not.
	Open, Owed bool
	// Gone says that it is lost or removed.
	Gone bool
}

// hosts returns the nodes that may hold a span's output.
func (s Span) hosts(l *ledger.Ledger, job *model.Job) []model.NodeID {
	if s.First == s.Last {
		if master := job.Gangs[s.First].Master; master.Tries.Attempts == 1 {
			return []model.NodeID{master.Node}
		}
		for _, container := range l.OfJob(job.ID) {
			if container.Task == s.First && container.Tries.Attempts == 1 {
				return []model.NodeID{container.Node}
			}
		}
		for result := range l.History.Results(job.ID, s.First, s.Last) {
			if result.Attempts == 1 {
				return []model.NodeID{result.Node}
			}
		}
		if !s.ended(l, job) && job.Requeues == 0 && job.Retried == nil {
			return nil
		}
	}
	return slices.Sorted(maps.Keys(job.Hosts))
}

// Locate finds a job's output.
func Locate(c *Call, span Span) (Whereabouts, error) {
	news := func(l *ledger.Ledger, job *model.Job) bool {
		return span.ended(l, job) || len(job.Hosts) > span.KnownHosts && len(span.hosts(l, job)) > span.KnownHosts
	}
	answer := func(l *ledger.Ledger, job *model.Job) (Whereabouts, error) {
		running := map[model.NodeID]bool{}
		for _, container := range l.OfJob(job.ID) {
			running[container.Node] = running[container.Node] || job.Spec.Gang == nil || container.Ask != model.SlotAsk
		}
		found := Whereabouts{Job: viewJobBriefly(l, job), Submitted: job.Submitted, Ended: span.ended(l, job)}
		for _, id := range span.hosts(l, job) {
			host := l.Nodes[id]
			lostForGood, lost := job.LostOn[id]
			found.Hosts = append(found.Hosts, LogHost{
				ID: id, Name: host.Offer.Name, Length: job.Hosts[id], Open: running[id] || lost, Owed: running[id] && !found.Ended || lostForGood,
				Gone: host.State == model.NodeLost || host.State == model.NodeRemoved,
			})
		}
		return found, span.check(job)
	}
	return watchJob(c, span.Job, span.Wait, news, answer)
}

// StoredLog is a job's log on the calling node, and how long ago it was written to.
type StoredLog struct {
	Job model.JobID
	Age time.Duration
}

// ExpiredLogs says which of a node's logs nobody can ask for any more, or have passed their retention.
func ExpiredLogs(c *Call, logs []StoredLog) (expired []bool, err error) {
	err = c.Leader.Read(c, func(l *ledger.Ledger) error {
		retention := l.Cluster.Settings.Retention.Logs
		for _, log := range logs {
			job := l.Job(log.Job)
			// A log that a restore has left without its job may be all that remains of it.
			unknown := job == nil && (log.Job >= l.Cluster.Generation.FirstJob && log.Job <= l.LastJob || log.Age > retention)
			expired = append(expired, unknown || job != nil && job.Ended != 0 && job.Ended.Add(retention) < c.Leader.Now())
		}
		return nil
	})
	return expired, err
}
