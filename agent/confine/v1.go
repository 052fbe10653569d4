package confine

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/sched/model"
)

// maxLeftover is the memory, such as cached files, that may still be charged to
// a group that is used again. It bounds the error in the next container's peak.
const maxLeftover = 2 * model.MiB

var (
	cpuUsedV1    = control{"cpuacct", "cpuacct.usage"}
	memoryUsedV1 = control{"memory", "memory.usage_in_bytes"}
	memoryPeakV1 = control{"memory", "memory.max_usage_in_bytes"}
	oomV1        = control{"memory", "memory.oom_control"}
)

// groupV1 is used again by later containers: making its five cgroups costs as much as a short task.
type groupV1 struct {
	cgroup
	root      *cgroupRoot
	cpuBefore int64
	outOfRoom bool
}

func limitV1(dirs map[string]string, limits Limits) error {
	err := writeFile(dirs["cpu"], "cpu.shares", fmt.Sprint(min(max(int64(limits.CPU), 2), 262_144)))
	if limits.Memory == 0 {
		return err
	}
	memory := fmt.Sprint(int64(limits.Memory))
	return errors.Join(err, writeFile(dirs["memory"], "memory.limit_in_bytes", memory),
		ifPresent(writeFile(dirs["memory"], "memory.memsw.limit_in_bytes", memory)),
		ifPresent(writeFile(dirs["memory"], "memory.swappiness", "0")))
}

// Spawn moves the calling thread into the group, forks and comes back; v1 has no way to fork into one.
func (g *groupV1) Spawn(fork func(*syscall.SysProcAttr) (int, error)) (int, error) {
	// Everything is opened first, so that the way back cannot fail for want of a descriptor.
	var there, back []int
	g.root.mu.Lock()
	for _, controller := range g.root.hierarchies {
		tasks := control{controller, "tasks"}
		in, inErr := g.fd(tasks, unix.O_WRONLY)
		out, outErr := g.root.home.fd(tasks, unix.O_WRONLY)
		if err := errors.Join(inErr, outErr); err != nil {
			g.root.mu.Unlock()
			return 0, err
		}
		there, back = append(there, in), append(back, out)
	}
	g.root.mu.Unlock()
	defer func() {
		if err := moveThread(back); err != nil {
			panic(fmt.Sprintf("a keeper thread is stuck in a container's cgroup: %v", err))
		}
	}()
	if err := moveThread(there); err != nil {
		return 0, fmt.Errorf("entering the cgroup: %w", err)
	}
	return fork(&syscall.SysProcAttr{})
}

func moveThread(tasksFiles []int) error {
	for _, fd := range tasksFiles {
		if _, err := unix.Write(fd, []byte("0")); err != nil {
			return err
		}
	}
	return nil
}

func (g *groupV1) Members() ([]int, bool) { return g.members(control{"pids", "pids.current"}) }

func (g *groupV1) Measure() (model.Usage, model.Cause) {
	kills := g.read(oomV1, "oom_kill")
	g.outOfRoom = kills > 0
	_, _ = g.fd(memoryPeakV1, unix.O_RDWR) // Release writes to it
	return model.Usage{
		CPUTime:    time.Duration(g.read(cpuUsedV1, "") - g.cpuBefore),
		PeakMemory: model.Bytes(g.read(memoryPeakV1, "")),
	}, causeOf(kills)
}

func (g *groupV1) Release() {
	if g.sealed || g.outOfRoom || model.Bytes(g.read(memoryUsedV1, "")) > maxLeftover || g.write(memoryPeakV1, "0") != nil {
		g.remove()
		return
	}
	g.cpuBefore = g.read(cpuUsedV1, "")
	r := g.root
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.spare = append(r.spare, g); len(r.spare) > maxSpareGroups {
		r.spare[0].remove()
		r.spare = r.spare[1:]
	}
}

func (r *cgroupRoot) takeSpare(limits Limits) *groupV1 {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, group := range slices.Backward(r.spare) {
		if group.limits == limits {
			r.spare = slices.Delete(r.spare, i, i+1)
			return group
		}
	}
	return nil
}
