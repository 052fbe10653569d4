package confine

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/sched/model"
)

// groupV2 is made afresh for each container: it is one mkdir, and memory.peak cannot be reset.
type groupV2 struct{ cgroup }

func limitV2(dir string, limits Limits) error {
	err := errors.Join(
		ifPresent(writeFile(dir, "cpu.weight", fmt.Sprint(min(max(int64(limits.CPU)/20, 1), 10_000)))),
		writeFile(dir, "memory.oom.group", "1"))
	if limits.Memory == 0 {
		return err
	}
	return errors.Join(err, writeFile(dir, "memory.max", fmt.Sprint(int64(limits.Memory))), ifPresent(writeFile(dir, "memory.swap.max", "0")))
}

func (g *groupV2) Spawn(fork func(*syscall.SysProcAttr) (int, error)) (int, error) {
	fd, err := unix.Open(g.dirs[unified], unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("opening the cgroup: %w", err)
	}
	defer unix.Close(fd)
	return fork(&syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: fd})
}

func (g *groupV2) Members() ([]int, bool) { return g.members(control{unified, "pids.current"}) }

func (g *groupV2) Measure() (model.Usage, model.Cause) {
	return model.Usage{
		CPUTime:    time.Duration(g.read(control{unified, "cpu.stat"}, "usage_usec")) * time.Microsecond,
		PeakMemory: model.Bytes(g.read(control{unified, "memory.peak"}, "")),
	}, causeOf(g.read(control{unified, "memory.events"}, "oom_kill"))
}

func (g *groupV2) Release() { g.remove() }
