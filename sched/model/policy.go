package model

import "time"

// DefaultQueue takes the jobs that name none. It always exists.
const DefaultQueue = "default"

// Order says who is served first.
type Order string

// The orders.
const (
	OrderFair Order = "fair"
	// OrderArrival is first come, first served, with EASY backfilling.
	OrderArrival Order = "fcfs"
)

// Placement says which of the nodes that fit gets a task.
type Placement string

// The placements.
const (
	PlacePack      Placement = "pack"
	PlaceLeastLoad Placement = "least-load"
	PlaceInOrder   Placement = "node-order"
)

// Policy is the part of the settings that the scheduler follows. It is never changed in place.
type Policy struct {
	Order Order
	// HalfLife is how fast past use is forgotten.
	HalfLife time.Duration
	// MaxReserved is the share of the cluster that reservations may ask for.
	MaxReserved  float64
	Placement    Placement
	NodeOrder    []string
	LocalityWait time.Duration
	KeepScarce   bool
	// Resources are counted across the cluster, and belong to no node.
	Resources map[string]Milli
	// LoadAdjustments is added to a node's readings for each CPU of a new container, and fades over LoadDecay.
	LoadAdjustments Readings
	LoadDecay       time.Duration
	// MasterShare is how much of the cluster, or of a limit, masters may have before no further one starts.
	MasterShare    float64
	MasterRestarts uint32
	// LaunchTimeout is how long a container waits for its master to launch it.
	LaunchTimeout time.Duration
	Environments  map[string]ParallelEnvironment
	// Queues has each parent before its children.
	Queues []Queue
}

// DefaultPolicy is that of a cluster in which none was set.
func DefaultPolicy() *Policy {
	return &Policy{
		Order: OrderFair, HalfLife: day, MaxReserved: 0.25, Placement: PlacePack, LocalityWait: 3 * time.Second, KeepScarce: true,
		LoadAdjustments: Readings{Load: 1}, LoadDecay: 2 * time.Minute, Queues: []Queue{{Name: DefaultQueue, Weight: 1}},
		MasterShare: 0.5, MasterRestarts: 3, LaunchTimeout: time.Minute,
	}
}

// Queue is a part of the cluster that is shared further: among its queues, or else among its users.
type Queue struct {
	Name, Parent                string
	Weight                      float64
	Guarantee, Limit, UserLimit Quota
	// Restricted lets only Users submit, here and below.
	Restricted bool
	Users      []string
	Thresholds Readings
}

// Readings are figures of a node, or bounds on them, by the sensor's name.
type Readings map[string]float64

// The sensors that every node has.
const (
	Load       = "load"
	LoadPerCPU = "load_per_cpu"
)

// Past is what the scheduler has learnt from work that is gone, saved so that the next leader knows it too.
type Past struct {
	At     Time
	Shares []PastShare
	// Typical is the run time of recent tasks, each weighted by its part in Work. Both are in nanoseconds, Work of the whole cluster.
	Typical, Work float64
}

// PastShare is the decayed share of the cluster that a queue has used, or one user in it.
type PastShare struct {
	Queue, User string
	Share       float64
}
