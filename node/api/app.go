package api

import "github.com/covey-sched/covey/sched/model"

// Allocation is a master's call: what has changed since its last one.
type Allocation struct {
	// Sequence counts a master's calls from 1. Repeating one repeats its answer.
	Sequence uint64 `json:"sequence"`
	// Received is the last sequence whose answer arrived, for a master that has given up on later ones. Their news comes again.
	Received *uint64 `json:"received,omitempty"`
	// Wait is how long to wait for news, such as 30s, and at most a minute.
	Wait string `json:"wait,omitempty"`
	Asks []Ask  `json:"asks,omitempty"`
	// Release gives containers back, and stops those that were launched.
	Release []string `json:"release,omitempty"`
}

// Ask wants containers that are alike. Under a key that is known, what is left out keeps its value.
type Ask struct {
	Key string `json:"key"`
	// Count is the total wanted under the key so far, with those that were granted. It is 1 unless given.
	Count *int64 `json:"count,omitempty"`
	// CPUs, Memory (such as 4G) and Resources are fixed once a container has been granted.
	CPUs      *float64           `json:"cpus,omitempty"`
	Memory    *string            `json:"memory,omitempty"`
	Resources map[string]float64 `json:"resources,omitzero"`
	// Priority orders the application's asks strictly, the highest first.
	Priority *int32 `json:"priority,omitempty"`
	// Nodes are tried first, then their racks and Racks, and then any node.
	Nodes []string `json:"nodes,omitzero"`
	Racks []string `json:"racks,omitzero"`
	// Strict stops at what Nodes and Racks name.
	Strict *bool    `json:"strict,omitempty"`
	Avoid  []string `json:"avoid,omitzero"`
	// Require is an expression over a node, which must hold as well as the job's.
	Require *string `json:"require,omitempty"`
}

// News answers an Allocation.
type News struct {
	Granted   []Grant      `json:"granted"`
	Completed []Completion `json:"completed"`
	// Preempting has the containers that are about to be stopped to make room for others.
	Preempting []Notice `json:"preempting"`
	Headroom   Headroom `json:"headroom"`
}

// Grant is a container for the master to launch.
type Grant struct {
	// ID is the job and a task of it, such as 42.7.
	ID   string `json:"id"`
	Key  string `json:"key"`
	Node string `json:"node"`
	Rack string `json:"rack"`
	// Locality is node, rack or any.
	Locality string `json:"locality"`
	// Token is the secret that launches it, once.
	Token string `json:"token"`
	// Launched says that an earlier attempt of the master has done so.
	Launched bool `json:"launched"`
}

// Completion is the end of a container. Each grant has exactly one.
type Completion struct {
	ID   string `json:"id"`
	Key  string `json:"key"`
	Node string `json:"node"`
	// ExitCode is zero only if it succeeded.
	ExitCode int `json:"exit_code"`
	// Cause is for programs, such as "exit code", "released", "expired", "preempted" or "node lost". Reason is for people.
	Cause  string `json:"cause"`
	Reason string `json:"reason"`
}

// Notice names a container that is about to be preempted.
type Notice struct {
	ID  string `json:"id"`
	Key string `json:"key"`
	// Grace is the seconds from the decision until it is killed. It gets SIGTERM after half of them.
	Grace float64 `json:"grace"`
}

// Headroom is what is free and within the application's limits, summed over the nodes.
type Headroom struct {
	CPUs float64 `json:"cpus"`
	// Memory is in bytes.
	Memory    model.Bytes        `json:"memory"`
	Resources map[string]float64 `json:"resources,omitempty"`
}

// Launch starts a process in a granted container.
type Launch struct {
	Token string `json:"token"`
	// Command is the program and its arguments; with Script, the script's name and arguments.
	Command []string `json:"command"`
	Script  []byte   `json:"script,omitempty"`
	// Env is added to the job's environment.
	Env map[string]string `json:"env,omitempty"`
}

// Finish ends an application, which has succeeded if ExitCode is zero.
type Finish struct {
	ExitCode int    `json:"exit_code" jsonschema:"default=0"`
	Reason   string `json:"reason,omitempty"`
}

// Heartbeat answers the sign of life of a master outside the cluster.
type Heartbeat struct {
	// Lease is the seconds of silence after which its application fails.
	Lease float64 `json:"lease"`
}

// App is what a job with a master has besides.
type App struct {
	// External says that the master runs outside the cluster. Otherwise it is task 1.
	External bool `json:"external"`
	// Outstanding sums the containers that are asked for and not yet granted. Lists leave it out.
	Outstanding *Outstanding `json:"outstanding,omitempty"`
}

// Outstanding counts an ask at each node that it names, once at each of their racks and its own, and once at "*".
type Outstanding struct {
	Nodes map[string]int64 `json:"nodes"`
	Racks map[string]int64 `json:"racks"`
	Any   int64            `json:"*"`
}
