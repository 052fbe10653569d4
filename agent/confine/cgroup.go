package confine

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/covey-sched/covey/sched/model"
)

const (
	// maxProcesses is the kernel's PID_MAX_LIMIT, above which pids.max is refused.
	maxProcesses = 4 << 20
	// maxSpareGroups bounds the empty v1 groups kept for reuse.
	maxSpareGroups = 32
)

// cgroupRoot is the cgroup above a node's containers.
type cgroupRoot struct {
	place Place
	// home is the keeper's own v1 cgroups, and hierarchies one controller of each.
	home        *controls
	hierarchies []string

	mu     sync.Mutex
	serial int
	spare  []*groupV1
}

func newCgroupRoot(place Place) *cgroupRoot {
	r := &cgroupRoot{place: place, home: newControls(map[string]string{})}
	for controller, dir := range place.Dirs {
		r.home.dirs[controller] = filepath.Dir(dir)
		if !slices.ContainsFunc(r.hierarchies, func(other string) bool { return place.Dirs[other] == dir }) {
			r.hierarchies = append(r.hierarchies, controller)
		}
	}
	return r
}

// dirOf returns the cgroup that has the controller's files, in either version.
func dirOf(dirs map[string]string, controller string) string {
	return cmp.Or(dirs[unified], dirs[controller])
}

func (r *cgroupRoot) NewGroup(limits Limits) (Group, error) {
	limits.Processes = min(limits.Processes, maxProcesses)
	if spare := r.takeSpare(limits); spare != nil {
		return spare, nil
	}
	r.mu.Lock()
	r.serial++
	name := strconv.Itoa(r.serial)
	r.mu.Unlock()

	group := cgroup{controls: newControls(map[string]string{}), limits: limits}
	var err error
	for controller, dir := range r.place.Dirs {
		group.dirs[controller] = filepath.Join(dir, name)
		if slices.Contains(r.hierarchies, controller) {
			err = errors.Join(err, os.Mkdir(group.dirs[controller], 0o755))
		}
	}
	var made Group
	if r.place.Mode == CgroupV2 {
		made, err = &groupV2{group}, cmp.Or(err, limitV2(group.dirs[unified], limits))
	} else {
		made, err = &groupV1{cgroup: group, root: r}, cmp.Or(err, limitV1(group.dirs, limits))
	}
	if err = cmp.Or(err, writeFile(dirOf(group.dirs, "pids"), "pids.max", fmt.Sprint(limits.Processes))); err != nil {
		group.remove()
		return nil, err
	}
	return made, nil
}

func (r *cgroupRoot) LimitMemory(limit model.Bytes) error {
	if r.place.Mode == CgroupV2 {
		return writeFile(r.place.Dirs[unified], "memory.max", fmt.Sprint(int64(limit)))
	}
	return writeFile(r.place.Dirs["memory"], "memory.limit_in_bytes", fmt.Sprint(int64(limit)))
}

func (r *cgroupRoot) Freeze() error { return r.setFrozen("1", "FROZEN") }
func (r *cgroupRoot) Thaw() error   { return r.setFrozen("0", "THAWED") }

func (r *cgroupRoot) setFrozen(v2, v1 string) error {
	if r.place.Mode == CgroupV2 {
		return writeFile(r.place.Dirs[unified], "cgroup.freeze", v2)
	}
	return writeFile(r.place.Dirs["freezer"], "freezer.state", v1)
}

func (r *cgroupRoot) Members() []int { return pidsBelow(dirOf(r.place.Dirs, "freezer")) }

func (r *cgroupRoot) Remove() error { return removeCgroups(r.place.Dirs) }

// cgroup is what the groups of both versions share.
type cgroup struct {
	*controls
	limits Limits
	sealed bool
}

func (g *cgroup) members(count control) ([]int, bool) {
	if g.read(count, "") == 0 {
		return nil, true
	}
	return pidsBelow(g.dirs[count.controller]), false
}

func (g *cgroup) Seal() {
	g.sealed = true
	_ = writeFile(dirOf(g.dirs, "pids"), "pids.max", "0") // without it, killing takes more rounds
}

func (g *cgroup) remove() {
	g.close()
	_ = removeCgroups(g.dirs) // what stays goes with the root
}

// ifPresent passes over a file that this kernel, or this delegation, lacks.
func ifPresent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func causeOf(oomKills int64) model.Cause {
	if oomKills > 0 {
		return model.CauseOutOfMemory
	}
	return model.CauseUnknown
}
