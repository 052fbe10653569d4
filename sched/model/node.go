package model

// NodeID is a node's number in the ledger. Numbers are never used twice.
type NodeID uint32

// Key is the fingerprint of a node's public key, which is its identity.
type Key string

// Incarnation names one life of a node's keeper.
type Incarnation uint64

// NodeState is what the ledger holds about a node's fitness. Whether it can be
// reached just now is known only to the leader's loop.
type NodeState uint8

// The states of a node.
const (
	NodeReady NodeState = iota
	NodeUnhealthy
	NodeLost
	// NodeRemoved is final. The record stays so that history can name the node.
	NodeRemoved
)

func (s NodeState) String() string { return [...]string{"ready", "unhealthy", "lost", "removed"}[s] }

// Offer is what a node says of itself.
type Offer struct {
	Name      string
	Rack      string
	Address   string
	Release   string
	Arch      string
	Isolation string
	// Runtime is crun or runc. Without one the node runs no images, and NoRuntime may say why.
	Runtime, NoRuntime string
	// Format is the newest that the node reads; changes of a later one must wait for it.
	Format   int
	Labels   map[string]string
	Capacity Resources
	Devices  Devices
	// Slots, if any, each take one container, in place of carving the capacity up on demand. The smallest is first.
	Slots []Resources
	// Accept and Rank are the owner's expressions over a job.
	Accept, Rank string
	// Sensors names what the node reads besides its load, and Thresholds close it while a reading is above them.
	Sensors    []string
	Thresholds Readings
}

// Drain empties a node for maintenance.
type Drain struct {
	On bool
	// By, unless zero, lets tasks start that will be gone by then.
	By Time
}

// Node is a member of the cluster. Its maps are never changed in place.
type Node struct {
	ID     NodeID
	State  NodeState
	Keeper Incarnation
	Drain  Drain
	Key    Key
	Offer  Offer
	// Reason says why State is not NodeReady.
	Reason string
}
