package confine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// nodeLeaf holds covey's own processes on v2, where a cgroup that limits its children may hold none.
const nodeLeaf = "covey-node"

var v1Controllers = []string{"cpu", "cpuacct", "freezer", "memory", "pids"}

// Prepare makes the best place for containers that this process may. The error
// says why that is not in cgroups; the place is usable either way.
func Prepare(tag uint32) (Place, error) {
	place := Place{Mode: CgroupV2, Tag: tag, Dirs: map[string]string{}}
	name := fmt.Sprintf("covey-%08x", tag)
	prepare := prepareV2
	if _, v1 := ownCgroups()["memory"]; v1 {
		place.Mode, prepare = CgroupV1, prepareV1
	}
	if err := prepare(name, place.Dirs); err != nil {
		_ = newCgroupRoot(place).Remove()
		return Place{Mode: Watched, Tag: tag}, err
	}
	return place, nil
}

func prepareV1(name string, dirs map[string]string) error {
	own := ownCgroups()
	for _, controller := range v1Controllers {
		home, mounted := own[controller]
		if !mounted {
			return fmt.Errorf("the %s controller is not mounted", controller)
		}
		dirs[controller] = filepath.Join(home.dir, name)
		// The thread that starts a container must be able to come home.
		tasks, err := os.OpenFile(filepath.Join(home.dir, "tasks"), os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		if err := errors.Join(tasks.Close(), os.MkdirAll(dirs[controller], 0o755)); err != nil {
			return err
		}
	}
	return nil
}

func prepareV2(name string, dirs map[string]string) error {
	base, err := claimV2()
	if err != nil {
		if scopeErr := enterScope(name); scopeErr != nil {
			return errors.Join(err, scopeErr)
		}
		if base, err = claimV2(); err != nil {
			return err
		}
	}
	dirs[unified] = filepath.Join(base, name)
	if err := os.MkdirAll(dirs[unified], 0o755); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(dirs[unified], "cgroup.freeze")); err != nil {
		return errors.New("cgroup v2 needs Linux 5.7 or later")
	}
	return delegate(dirs[unified])
}

// claimV2 returns a cgroup below which limits work, moving covey's processes out of its way.
func claimV2() (string, error) {
	base := ownCgroups()[unified].dir
	if base == "" {
		return "", errors.New("no cgroups are mounted")
	}
	if filepath.Base(base) == nodeLeaf {
		base = filepath.Dir(base)
	}
	if _, err := os.Stat(filepath.Join(base, "cgroup.type")); err != nil {
		return base, delegate(base) // only the machine's root lacks this file, and it may hold processes
	}
	tenants := readPids(base)
	if slices.ContainsFunc(tenants, isStranger) {
		return "", fmt.Errorf("the cgroup %s is shared with other programs", base)
	}
	leaf := filepath.Join(base, nodeLeaf)
	if err := os.MkdirAll(leaf, 0o755); err != nil {
		return "", err
	}
	for _, pid := range tenants {
		_ = writeFile(leaf, "cgroup.procs", strconv.Itoa(pid)) // if one stays, delegating fails
	}
	if err := delegate(base); err != nil {
		return "", err
	}
	_ = writeFile(leaf, "cpu.weight", "1000") // ten times that of all containers, where there are weights
	return base, nil
}

func isStranger(pid int) bool {
	self, _ := os.Stat("/proc/self/exe")
	other, err := os.Stat(fmt.Sprintf("/proc/%d/exe", pid))
	return !errors.Is(err, os.ErrNotExist) && (err != nil || !os.SameFile(self, other))
}

// delegate turns the controllers on for dir's children. Older systemds give users no cpu controller.
func delegate(dir string) error {
	_ = writeFile(dir, "cgroup.subtree_control", "+cpu")
	return writeFile(dir, "cgroup.subtree_control", "+memory +pids")
}

// enterScope has systemd move the keeper and its parent, the node's process, into a cgroup of their own.
func enterScope(name string) error {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return errors.New("systemd is not there to make another")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	bus := "--user"
	if os.Geteuid() == 0 {
		bus = "--system"
	}
	scope := fmt.Sprintf("%s-%d.scope", name, os.Getpid())
	output, err := exec.CommandContext(ctx, "busctl", bus, "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
		"org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))", scope, "fail", "3",
		"PIDs", "au", "2", strconv.Itoa(os.Getpid()), strconv.Itoa(os.Getppid()),
		"Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed", "0").CombinedOutput()
	if err != nil {
		return fmt.Errorf("systemd made no scope: %w: %s", err, output)
	}
	// systemd moves them one at a time, and cannot move the second once controllers are delegated.
	arrived := func() bool {
		dir := ownCgroups()[unified].dir
		return filepath.Base(dir) == scope && slices.Contains(readPids(dir), os.Getppid())
	}
	for !arrived() {
		if ctx.Err() != nil {
			return errors.New("systemd did not start the scope in time")
		}
		time.Sleep(5 * time.Millisecond)
	}
	return nil
}
