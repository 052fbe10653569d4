// Package confine keeps each container's processes together, limits them and
// measures them: in cgroups v2 or v1, or by watching them where it may make none.
package confine

import (
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/covey-sched/covey/sched/model"
)

// The ways to confine, as `covey nodes` shows them.
const (
	CgroupV2 = "cgroup2"
	CgroupV1 = "cgroup1"
	Watched  = "process"
)

// Place says where a node's containers live, in a form that another process can open.
type Place struct {
	Mode string
	// Dirs maps each controller to the cgroup above all containers.
	Dirs map[string]string
	// Tag sets this node's containers apart from those of other nodes on the machine.
	Tag uint32
}

// Root holds all of a node's containers.
type Root interface {
	NewGroup(Limits) (Group, error)
	// LimitMemory bounds all containers together.
	LimitMemory(model.Bytes) error
	// Freeze and Thaw pause and resume all containers. Either of the node's processes may call them.
	Freeze() error
	Thaw() error
	// Members returns the processes of all containers.
	Members() []int
	// Remove deletes what is left once no process is.
	Remove() error
}

// Limits bound one container. A Memory of zero is no limit, and CPU is only a weight.
type Limits struct {
	CPU       model.Milli
	Memory    model.Bytes
	Processes int64
	// UID is the user whose processes they are.
	UID uint32
}

// Group holds one container's processes.
type Group interface {
	// Spawn calls fork so that the child is in the group from its first
	// instruction. The caller is locked to a thread other than the main one.
	Spawn(fork func(*syscall.SysProcAttr) (int, error)) (int, error)
	// Members returns the processes; empty is true once the last is gone.
	Members() (pids []int, empty bool)
	// Seal keeps new processes from starting, where that can be done.
	Seal()
	// Measure returns the use so far, and the limit that was broken, if any.
	Measure() (model.Usage, model.Cause)
	// Release gives an empty group up.
	Release()
}

// Open returns the root at a place that Prepare made.
func Open(place Place) Root {
	if place.Mode == Watched {
		return &watchedRoot{tag: place.Tag}
	}
	return newCgroupRoot(place)
}

// Signal sends signal to each process.
func Signal(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		// On cgroup v1 the keeper is listed while one of its threads starts a process.
		if pid != os.Getpid() && pid > 1 {
			_ = syscall.Kill(pid, signal) // it may have ended by itself
		}
	}
}

// Clear kills every container's processes, without letting a frozen one run, and removes the root.
func Clear(root Root, patience time.Duration) error {
	_ = root.Freeze() // it may be gone already
	for deadline := time.Now().Add(patience); ; time.Sleep(2 * time.Millisecond) {
		members := root.Members()
		if len(members) == 0 {
			return root.Remove()
		}
		if time.Now().After(deadline) {
			return errors.New("some processes will not die")
		}
		Signal(members, syscall.SIGKILL)
		_ = root.Thaw() // on cgroup v1 a frozen process dies only once it is thawed
	}
}
