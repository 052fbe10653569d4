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
	Nodes       map[model.NodeID]*Host
	Jobs        map[model.JobID]*model.Job
	Containers  map[model.ContainerID]*model.Container
	Credentials map[model.Digest]model.Credential
	// History is nil in a working copy.
	History *History

	blobs    map[model.Digest]blob
	requests requests
	byKey    map[model.Key]model.NodeID
	byJob    map[model.JobID]containerSet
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
	// Past is replaced whole.
	Past model.Past
}

// Host is a node with what it runs.
type Host struct {
	model.Node
	Room       *model.Room
	containers containerSet
}

type containerSet map[model.ContainerID]struct{}

type blob struct {
	content []byte
	users   int
}

// New returns an empty ledger that keeps history.
func New() *Ledger {
	return &Ledger{
		Nodes:       map[model.NodeID]*Host{},
		Jobs:        map[model.JobID]*model.Job{},
		Containers:  map[model.ContainerID]*model.Container{},
		Credentials: map[model.Digest]model.Credential{},
		History:     newHistory(),
		blobs:       map[model.Digest]blob{},
		requests:    requests{outcomes: map[RequestID]uint64{}},
		byKey:       map[model.Key]model.NodeID{},
		byJob:       map[model.JobID]containerSet{},
	}
}

// WorkingCopy returns an independent copy without the history, so its cost follows live work alone.
func (l *Ledger) WorkingCopy() *Ledger {
	clone := New()
	clone.History = nil
	clone.Head = l.Head
	clone.Credentials, clone.blobs = maps.Clone(l.Credentials), maps.Clone(l.blobs)
	clone.requests = requests{outcomes: maps.Clone(l.requests.outcomes), order: slices.Clone(l.requests.order)}
	for _, host := range l.Nodes {
		clone.indexNode(host.Node)
	}
	for id, job := range l.Jobs {
		clone.Jobs[id] = job.Clone()
	}
	for _, container := range l.Containers {
		clone.indexContainer(*container)
	}
	return clone
}

// Blob returns a live job's script or environment.
func (l *Ledger) Blob(digest model.Digest) []byte { return l.blobs[digest].content }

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
	if job := l.Jobs[id]; job != nil || l.History == nil {
		return job
	}
	if finished := l.History.jobs[id]; finished != nil {
		return finished.Job()
	}
	return nil
}

// OnNode returns a node's containers, by id.
func (l *Ledger) OnNode(id model.NodeID) []*model.Container { return l.sorted(l.Nodes[id].containers) }

// OfJob returns a job's containers, by id.
func (l *Ledger) OfJob(id model.JobID) []*model.Container { return l.sorted(l.byJob[id]) }

// Load returns the number of containers on the host.
func (h *Host) Load() int { return len(h.containers) }

// Shape returns what a container books.
func (l *Ledger) Shape(container *model.Container) model.Resources {
	return l.Jobs[container.Job].Asks[container.Ask].Shape
}

func (l *Ledger) sorted(set containerSet) []*model.Container {
	containers := make([]*model.Container, 0, len(set))
	for _, id := range slices.Sorted(maps.Keys(set)) {
		containers = append(containers, l.Containers[id])
	}
	return containers
}

func (l *Ledger) indexNode(node model.Node) {
	host := l.Nodes[node.ID]
	if host == nil {
		host = &Host{containers: containerSet{}}
		l.Nodes[node.ID], l.byKey[node.Key] = host, node.ID
	}
	host.Node, host.Room = node, model.NewRoom(&node.Offer)
	for id := range host.containers {
		host.Room.Book(l.Shape(l.Containers[id]), l.Containers[id].Devices)
	}
}

func (l *Ledger) indexContainer(container model.Container) {
	l.Containers[container.ID] = &container
	host := l.Nodes[container.Node]
	host.Room.Book(l.Shape(&container), container.Devices)
	host.containers[container.ID] = struct{}{}
	if l.byJob[container.Job] == nil {
		l.byJob[container.Job] = containerSet{}
	}
	l.byJob[container.Job][container.ID] = struct{}{}
}

// useBlobs adds delta users to each of the job's blobs, and forgets those that nobody uses.
func (l *Ledger) useBlobs(job *model.Job, delta int) {
	for _, digest := range []model.Digest{job.Spec.Script, job.Spec.Environment} {
		entry := l.blobs[digest]
		if entry.users += delta; entry.users > 0 && digest != "" {
			l.blobs[digest] = entry
		} else {
			delete(l.blobs, digest)
		}
	}
}
