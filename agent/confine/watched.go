package confine

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/sched/model"
)

// Without cgroups, a container's processes are known by a mark: a huge soft
// RLIMIT_LOCKS, which Linux has not enforced since 2.4. Unlike a process group
// or a variable, it survives setsid, a double fork, exec and `env -i`.
// The upper half is the node's tag and the lower half counts containers.
type mark uint64

const (
	// scanReuse lets the periodic measurements of all containers share one walk through /proc.
	scanReuse = 100 * time.Millisecond
	// containerNice ranks containers below the node's own processes.
	containerNice = 5
)

// marking is held while this process wears a mark for its child to inherit.
var marking sync.Mutex

type watchedRoot struct {
	tag uint32

	mu      sync.Mutex
	serial  uint32
	scanned time.Time
	marked  map[mark][]int
	// sessions maps each container's session to its mark, for processes that hide or drop theirs.
	sessions sync.Map
}

func (r *watchedRoot) prefix() mark { return mark(r.tag>>2|1<<30) << 32 }

func markOf(pid int) mark {
	var limit unix.Rlimit
	err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit)
	if errors.Is(err, unix.EPERM) && os.Geteuid() == 0 { // root without CAP_SYS_RESOURCE
		process, _ := procfs.NewProc(pid)
		limits, _ := process.Limits()
		return mark(limits.FileLocks)
	}
	return mark(limit.Cur)
}

// scan returns the living processes of each container, as of at most maxAge ago.
func (r *watchedRoot) scan(maxAge time.Duration) map[mark][]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.scanned) < maxAge {
		return r.marked
	}
	r.scanned, r.marked = time.Now(), map[mark][]int{}
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		m := markOf(process.PID)
		session, _ := unix.Getsid(process.PID)
		if known, ok := r.sessions.Load(session); ok {
			m = known.(mark)
		}
		if m>>32<<32 != r.prefix() || process.PID == os.Getpid() {
			continue
		}
		if stat, err := process.Stat(); err == nil && (stat.State != "Z" || stat.NumThreads > 1) {
			r.marked[m] = append(r.marked[m], process.PID)
		}
	}
	return r.marked
}

func (r *watchedRoot) Members() (pids []int) {
	for _, members := range r.scan(0) {
		pids = append(pids, members...)
	}
	return pids
}

// Freeze goes round until it finds no process that was forked meanwhile.
func (r *watchedRoot) Freeze() error {
	for stopped := map[int]bool{}; ; {
		fresh := slices.DeleteFunc(r.Members(), func(pid int) bool { return stopped[pid] })
		if len(fresh) == 0 {
			return nil
		}
		Signal(fresh, syscall.SIGSTOP)
		for _, pid := range fresh {
			stopped[pid] = true
		}
	}
}

func (r *watchedRoot) Thaw() error {
	Signal(r.Members(), syscall.SIGCONT)
	return nil
}

func (r *watchedRoot) LimitMemory(model.Bytes) error { return nil }
func (r *watchedRoot) Remove() error                 { return nil }

func (r *watchedRoot) NewGroup(limits Limits) (Group, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.serial++
	return &watchedGroup{root: r, mark: r.prefix() | mark(r.serial), limits: limits}, nil
}

type watchedGroup struct {
	root    *watchedRoot
	mark    mark
	limits  Limits
	usage   model.Usage
	session int
}

func (g *watchedGroup) Spawn(fork func(*syscall.SysProcAttr) (int, error)) (int, error) {
	marking.Lock()
	defer marking.Unlock()
	var own unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &own); err != nil {
		return 0, os.NewSyscallError("getrlimit", err)
	}
	if err := unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(g.mark), Max: own.Max}); err != nil {
		return 0, errors.New("without cgroups, covey needs `ulimit -x` to be unlimited")
	}
	defer unix.Setrlimit(unix.RLIMIT_LOCKS, &own) //nolint:errcheck // restores what was just read
	pid, err := fork(&syscall.SysProcAttr{})
	if err == nil {
		g.session = pid
		g.root.sessions.Store(pid, g.mark)
		_ = unix.Setpriority(unix.PRIO_PGRP, pid, containerNice) // it may have ended, or be nicer already
	}
	return pid, err
}

func (g *watchedGroup) Members() ([]int, bool) {
	pids := g.root.scan(0)[g.mark]
	return pids, len(pids) == 0
}

func (g *watchedGroup) Measure() (model.Usage, model.Cause) {
	var now model.Usage
	var threads int64
	// Another user could copy the mark to have this container blamed.
	pids := slices.DeleteFunc(slices.Clone(g.root.scan(scanReuse)[g.mark]), func(pid int) bool {
		var info unix.Stat_t
		return unix.Stat(fmt.Sprint("/proc/", pid), &info) != nil || info.Uid != g.limits.UID
	})
	for _, pid := range pids {
		process, _ := procfs.NewProc(pid)
		if stat, err := process.Stat(); err == nil {
			const tick = 10 * time.Millisecond // USER_HZ is 100 on every architecture that Go supports
			now.CPUTime += time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * tick
			now.PeakMemory += model.Bytes(stat.ResidentMemory())
			threads += int64(stat.NumThreads)
		}
	}
	over := func() bool { return g.limits.Memory > 0 && now.PeakMemory > g.limits.Memory }
	if over() {
		now.PeakMemory = proportionalMemory(pids)
	}
	g.usage = model.Usage{CPUTime: max(g.usage.CPUTime, now.CPUTime), PeakMemory: max(g.usage.PeakMemory, now.PeakMemory)}
	switch {
	case over():
		return g.usage, model.CauseOutOfMemory
	case threads > g.limits.Processes:
		return g.usage, model.CauseProcessLimit
	}
	return g.usage, model.CauseUnknown
}

// proportionalMemory counts shared pages once. It is too slow for every measurement.
func proportionalMemory(pids []int) (total model.Bytes) {
	for _, pid := range pids {
		process, _ := procfs.NewProc(pid)
		if rollup, err := process.ProcSMapsRollup(); err == nil {
			total += model.Bytes(rollup.Pss)
		}
	}
	return total
}

func (g *watchedGroup) Seal()    {}
func (g *watchedGroup) Release() { g.root.sessions.CompareAndDelete(g.session, g.mark) }
