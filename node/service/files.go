package service

import (
	"maps"
	"slices"

	"github.com/covey-sched/covey/agent"
	"github.com/covey-sched/covey/consensus"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/leader"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Owner returns whose the objects are that the caller stores.
func Owner(c *Call, _ None) (model.User, error) {
	return read(c, func(_ *ledger.Ledger, caller Caller) (model.User, error) { return caller.User, caller.maySubmit() })
}

// ErrNotYours refuses an object that another user stored.
var ErrNotYours = model.Errorf(model.Forbidden, "an input was stored by another user; store it yourself")

func checkObjects(l *ledger.Ledger, caller Caller, draft *api.Draft) error {
	objects, voters := draft.Job.Spec.Objects(), l.Cluster.Voters
	if len(objects) == 0 {
		return nil
	}
	if slices.ContainsFunc(objects, func(object model.Object) bool { return !object.BelongsTo(caller.User) }) {
		return ErrNotYours
	}
	if lacking := slices.DeleteFunc(slices.Clone(voters), func(id model.NodeID) bool { return slices.Contains(draft.Holders, id) }); 2*len(lacking) >= len(voters) {
		return model.Errorf(model.NotLeader, "the voters changed while the inputs were being copied")
	}
	return nil
}

// Unneeded picks those of the calling node's objects that it may drop. Only voters keep the inputs of failed jobs.
func Unneeded(c *Call, held []model.Object) (unneeded []model.Object, err error) {
	_, holdsLog := c.Leader.Log.Holders()[consensus.Member(c.Node)]
	err = c.Leader.Read(c, func(l *ledger.Ledger) error {
		needed := l.Objects(c.Leader.Now())
		unneeded = slices.DeleteFunc(slices.Clone(held), func(object model.Object) bool {
			live, kept := needed[object]
			return live > 0 || kept && holdsLog
		})
		return nil
	})
	return unneeded, err
}

// FileHosts says where the files of a span's finished tasks are. A gang's master's node comes first.
type FileHosts struct {
	Ended bool
	// Request is for all of them, but for its Latest.
	Request agent.FilesRequest
	Hosts   []FileHost
}

// FileHost is a node, with the tasks whose latest of several attempts it had.
type FileHost struct {
	ID     model.NodeID
	Name   string
	Latest []model.Task
	// Removed says that it is no member any more.
	Removed bool
}

// RequestFor returns what to ask a host.
func (f *FileHosts) RequestFor(host *FileHost) agent.FilesRequest {
	request := f.Request
	request.Latest = host.Latest
	return request
}

// FileSpan is a Span, and unless Node is empty the one node that is asked about.
type FileSpan struct {
	Span
	Node string
}

// LocateFiles finds a job's files.
func LocateFiles(c *Call, span FileSpan) (FileHosts, error) {
	return watchJob(c, span.Job, span.Wait, span.ended, func(l *ledger.Ledger, job *model.Job) (FileHosts, error) {
		if until := l.History.Files(job.ID).Until(&l.Cluster.Settings.Retention); until != 0 && until <= c.Leader.Now() && len(job.FilesOn) > 0 {
			return FileHosts{}, model.Errorf(model.NotFound, "the files of job %d were discarded, or have passed their retention", job.ID)
		}
		found := FileHosts{Ended: job.Ended != 0, Request: agent.FilesRequest{
			Job: job.ID, Submitted: job.Submitted, Owner: job.Owner, First: span.First, Last: span.Last, Flat: job.Spec.Array == nil && job.App == nil,
			Skip: l.Unfinished(job).Within(span.First, span.Last),
		}}
		latest := map[model.NodeID][]model.Task{}
		for _, task := range slices.Sorted(maps.Keys(job.Reran)) {
			if task >= span.First && task <= span.Last && !found.Request.Skip.Has(task) {
				found.Request.Skip.Include(model.OneTask(task), job.AllTasks())
				for _, node := range job.Reran[task] {
					latest[node] = append(latest[node], task)
				}
			}
		}
		skipsAll := found.Request.Skip.Covers(job.AllTasks().Within(span.First, span.Last))
		for _, id := range fileNodes(job) {
			if host := l.Nodes[id]; (span.Node == "" || span.Node == host.Offer.Name) && (!skipsAll || latest[id] != nil) {
				found.Hosts = append(found.Hosts, FileHost{ID: id, Name: host.Offer.Name, Latest: latest[id], Removed: host.State == model.NodeRemoved})
			}
		}
		return found, span.check(job)
	})
}

func fileNodes(job *model.Job) []model.NodeID {
	nodes := slices.Sorted(maps.Keys(job.FilesOn))
	if len(job.Layout) > 0 && job.FilesOn[job.Layout[0].Node] {
		nodes = slices.Insert(slices.DeleteFunc(nodes, func(id model.NodeID) bool { return id == job.Layout[0].Node }), 0, job.Layout[0].Node)
	}
	return nodes
}

// Fetched lets the files of a finished job go.
func Fetched(c *Call, fetched ledger.Fetched) (api.Empty, error) {
	job, err := Job(c, JobRequest{ID: fetched.Job})
	if err != nil {
		return api.Empty{}, err
	}
	return decide(c, func(t leader.Turn, _ Caller) (api.Empty, error) {
		if !job.State.Ended() || t.Ledger().Jobs.Get(job.ID) != nil {
			return api.Empty{}, model.Errorf(model.Conflict, "job %d has not ended, and its files stay until it has", job.ID)
		}
		t.Record(ledger.Change{Fetched: &fetched})
		return api.Empty{}, nil
	})
}

// Standing is what a node must know of a job that has scratch folders on it.
type Standing struct {
	// Owner is empty for a job that nobody knows, whose files are kept.
	Owner              string
	Expired, Unfetched bool
}

// Standings answers for each of the jobs.
func Standings(c *Call, jobs []model.JobID) (standings []Standing, err error) {
	err = c.Leader.Read(c, func(l *ledger.Ledger) error {
		for _, id := range jobs {
			files := l.History.Files(id)
			until := files.Until(&l.Cluster.Settings.Retention)
			standing := Standing{Expired: until != 0 && until <= c.Leader.Now(), Unfetched: files.Fetched == 0}
			if live := l.Jobs.Get(id); live != nil {
				standing.Owner = live.Owner.Name
			} else if files.Job != nil {
				standing.Owner = files.Job.Owner.Name
			}
			standings = append(standings, standing)
		}
		return nil
	})
	return standings, err
}

// SetCrowding takes the calling node's word on whose results crowd its disk.
func SetCrowding(c *Call, crowding []api.Unfetched) (api.Empty, error) {
	return turn(c, func(t leader.Turn) (api.Empty, error) {
		t.SetCrowding(c.Node, crowding)
		return api.Empty{}, nil
	})
}
