package api

import (
	"time"

	"github.com/covey-sched/covey/sched/model"
)

// Node is a member of the cluster. Sizes are in bytes.
type Node struct {
	Name string `json:"name"`
	Rack string `json:"rack"`
	// State is ready, draining, drained, unhealthy, unreachable or lost.
	State      string             `json:"state"`
	Reason     string             `json:"reason,omitempty"`
	Voter      bool               `json:"voter"`
	Leader     bool               `json:"leader"`
	CPUs       float64            `json:"cpus"`
	Memory     model.Bytes        `json:"memory"`
	Resources  map[string]float64 `json:"resources,omitempty"`
	UsedCPUs   float64            `json:"used_cpus"`
	UsedMemory model.Bytes        `json:"used_memory"`
	Containers int                `json:"containers"`
	Labels     map[string]string  `json:"labels,omitempty"`
	// Readings has its load and its sensors' values, with what new containers are taken to add.
	Readings map[string]float64 `json:"readings,omitempty"`
	// DrainBy is the deadline of a drain, and ReservedFor the job for which room is held.
	DrainBy     time.Time   `json:"drain_by,omitzero"`
	ReservedFor model.JobID `json:"reserved_for,omitempty"`
	Address     string      `json:"address"`
	// Unfetched is set while results that nobody has fetched crowd its disk. It has the largest users first.
	Unfetched []Unfetched `json:"unfetched,omitempty"`
	// Runtime is crun or runc if the node can run images.
	Runtime string `json:"runtime,omitempty"`
	// Isolation is cgroup2, cgroup1 or process.
	Isolation string `json:"isolation,omitempty"`
	Arch      string `json:"arch,omitempty"`
	Release   string `json:"release,omitempty"`
}

// The states of a node that the ledger does not name.
const (
	// Unreachable is a node that has no link, until its lease runs out.
	Unreachable = "unreachable"
	// Draining is a node that is being emptied, and Drained one that is empty and starts nothing more.
	Draining = "draining"
	Drained  = "drained"
)

// Drain is the body of a request to drain a node. By, if given, is how long from now it should be empty, such as 2h.
type Drain struct {
	By string `json:"by,omitempty"`
}

// TokenRequest asks for a token or an invitation.
type TokenRequest struct {
	// User, Admin and Note are for tokens; User is the caller unless given.
	User  string `json:"user,omitempty"`
	Admin bool   `json:"admin,omitempty"`
	Note  string `json:"note,omitempty"`
	// Uses is for invitations, and 1 unless given.
	Uses int `json:"uses,omitempty"`
	// Expires is a time from now, such as 12h. Unless given, it is 90d for a token and 1h for an invitation.
	Expires string `json:"expires,omitempty"`
}

// TokenInfo describes a token or an invitation. Token is set only in the answer that creates it.
type TokenInfo struct {
	ID         string    `json:"id"`
	Token      string    `json:"token,omitempty"`
	Invitation bool      `json:"invitation,omitempty"`
	Uses       int       `json:"uses,omitempty"`
	User       string    `json:"user"`
	Admin      bool      `json:"admin"`
	Note       string    `json:"note,omitempty"`
	Created    time.Time `json:"created"`
	Expires    time.Time `json:"expires"`
}

// JoinRequest is sent by a new node, with an invitation as its token.
type JoinRequest struct {
	// Request is a certificate signing request in DER form.
	Request []byte `json:"request"`
	Name    string `json:"name"`
	// Address is the IP address and port at which peers reach it.
	Address string `json:"address"`
	// Root says that it runs as root.
	Root bool `json:"root" jsonschema:"default=false"`
	// Format is the newest format of the ledger that it reads.
	Format int `json:"format"`
}

// Joined makes a node a member.
type Joined struct {
	Certificate []byte `json:"certificate"`
	Authority   []byte `json:"authority"`
	Roster      []byte `json:"roster"`
}
