// Package ledger is the replicated state of a cluster. Apply is the only way to
// alter it, and has no policy, clock or randomness.
package ledger

import (
	"maps"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// Ledger holds a cluster's live state. Callers read its fields and never write them.
type Ledger struct {
	Head
	Nodes map[model.NodeID]*Host
	Jobs  Table[model.JobID, model.Job]
	// A container that has ended must not be read after the next grant, which uses its memory again.
	Containers  Table[model.ContainerID, model.Container]
	Credentials map[model.Digest]model.Credential
	// History is nil in a working copy, which also keeps no track of where jobs have run and what they used.
	History *History

	blobs blobs
	// objects counts the live jobs that need each.
	objects  map[model.Object]int
	requests requests
	spare    []*model.Container
	byKey    map[model.Key]model.NodeID
	sources  map[string]*source
}

// Head is the ledger's counters and cluster-wide values.
type Head struct {
	Cluster model.Cluster
	// Epoch is the log index of the current leader's takeover; Sequence counts its batches.
	Epoch, Sequence uint64
	// RosterVersion rises whenever something changes that every node must know.
	RosterVersion uint64
	// Clock is the time by which things are forgotten, as last recorded. Unlike a machine's, it never leaps ahead.
	Clock         model.Time
	LastNode      model.NodeID
	LastJob       model.JobID
	LastContainer model.ContainerID
	// PullClock rises whenever a pulled job ends, or a source has heard of some that have.
	PullClock uint64
	// Past is replaced whole.
	Past model.Past
}

// Host is a node with what it runs.
type Host struct {
	Room       model.Room
	containers []model.ContainerID
	model.Node
}

// New returns an empty ledger that keeps history.
func New() *Ledger {
	return &Ledger{
		Nodes:       map[model.NodeID]*Host{},
		Credentials: map[model.Digest]model.Credential{},
		History:     newHistory(),
		blobs:       blobs{},
		objects:     map[model.Object]int{},
		requests:    requests{outcomes: map[RequestID]uint64{}},
		byKey:       map[model.Key]model.NodeID{},
	}
}

// WorkingCopy returns an independent copy without the history, so its cost follows live work alone.
func (l *Ledger) WorkingCopy() *Ledger {
	clone := New()
	clone.History = nil
	clone.Head = l.Head
	clone.Credentials, clone.blobs, clone.objects = maps.Clone(l.Credentials), maps.Clone(l.blobs), maps.Clone(l.objects)
	clone.requests = requests{outcomes: maps.Clone(l.requests.outcomes), order: slices.Clone(l.requests.order)}
	for _, host := range l.Nodes {
		clone.indexNode(host.Node)
	}
	for job := range l.Jobs.All() {
		clone.Jobs.add(job.ID, job.Clone())
		clone.indexPulled(job)
	}
	for outcome := range l.outcomes {
		clone.loadOutcome(outcome)
	}
	for container := range l.Containers.All() {
		clone.indexContainer(*container, clone.Jobs.Get(container.Job), clone.Nodes[container.Node])
	}
	return clone
}

// NodeByKey returns the node with that key, even a removed one, or nil.
func (l *Ledger) NodeByKey(key model.Key) *Host { return l.Nodes[l.byKey[key]] }

// Members returns the nodes that were not removed, by id.
func (l *Ledger) Members() []*Host {
	members := make([]*Host, 0, len(l.Nodes))
	for _, id := range slices.Sorted(maps.Keys(l.Nodes)) {
		if host := l.Nodes[id]; host.State != model.NodeRemoved {
			members = append(members, host)
		}
	}
	return members
}

// MemberNamed returns the member with that name, or nil.
func (l *Ledger) MemberNamed(name string) *Host {
	for _, host := range l.Nodes {
		if host.Offer.Name == name && host.State != model.NodeRemoved {
			return host
		}
	}
	return nil
}

// Job returns a live or remembered job, or nil.
func (l *Ledger) Job(id model.JobID) *model.Job {
	if job := l.Jobs.Get(id); job != nil || l.History == nil {
		return job
	}
	if finished := l.History.find(id); finished != nil {
		return finished.Job()
	}
	return nil
}

// OnNode returns a node's containers, by id.
func (l *Ledger) OnNode(id model.NodeID) []*model.Container { return l.sorted(l.Nodes[id].containers) }

// OfJob returns a job's containers, by id.
func (l *Ledger) OfJob(id model.JobID) []*model.Container {
	if job := l.Jobs.Get(id); job != nil {
		return l.sorted(job.Granted)
	}
	return nil
}

// Load returns the number of containers on the host.
func (h *Host) Load() int { return len(h.containers) }

// Shape returns what a container books.
func (l *Ledger) Shape(container *model.Container) model.Resources {
	return l.Jobs.Get(container.Job).Asks[container.Ask].Shape
}

func (l *Ledger) sorted(ids []model.ContainerID) []*model.Container {
	containers := make([]*model.Container, 0, len(ids))
	for _, id := range slices.Sorted(slices.Values(ids)) {
		if container := l.Containers.Get(id); container != nil {
			containers = append(containers, container)
		}
	}
	return containers
}

func (l *Ledger) indexNode(node model.Node) {
	host := l.Nodes[node.ID]
	if host == nil {
		host = &Host{}
		l.Nodes[node.ID], l.byKey[node.Key] = host, node.ID
	}
	host.Node, host.Room = node, *model.NewRoom(&node.Offer)
	for _, id := range host.containers {
		host.Room.Book(l.Shape(l.Containers.Get(id)), l.Containers.Get(id).Devices)
	}
}

func (l *Ledger) indexContainer(container model.Container, job *model.Job, host *Host) {
	if job.Granted == nil {
		job.Granted = make([]model.ContainerID, 0, min(job.Tasks.Total, 16))
	} else if size := len(job.Granted); size == cap(job.Granted) && size >= 16 {
		job.Granted = slices.DeleteFunc(job.Granted, func(id model.ContainerID) bool { return l.Containers.Get(id) == nil })
		job.Granted = slices.Grow(job.Granted, len(job.Granted)) // so that doing this again is far off
	}
	var stored *model.Container
	if last := len(l.spare) - 1; last >= 0 {
		stored, l.spare = l.spare[last], l.spare[:last]
	} else {
		stored = new(model.Container)
	}
	*stored = container
	l.Containers.add(container.ID, stored)
	host.Room.Book(job.Asks[container.Ask].Shape, container.Devices)
	host.containers, job.Granted = append(host.containers, container.ID), append(job.Granted, container.ID)
}
