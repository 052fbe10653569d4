package keeper

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// stewardMemory is allowed beyond what a gang books on a node, for covey's own processes in it.
const stewardMemory = 32 * model.MiB

// gate keeps a gang's command from starting until all of its nodes are ready. The master's steward starts up meanwhile.
type gate struct {
	opened chan struct{}
	open   func()
	// bell is the pipe on which the steward waits for a byte.
	bell *os.File
}

func newGate() *gate {
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	return g
}

// hang returns the steward's end of a new bell.
func (g *gate) hang() (int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return -1, os.NewSyscallError("pipe", err)
	}
	_ = g.bell.Close() // that of a try which found no lease
	g.bell = os.NewFile(uintptr(ends[1]), "gate")
	return ends[0], nil
}

// isFollower reports whether it is a gang's container on a node other than the master's, which only runs what it is sent.
func (c *container) isFollower() bool { return c.Gang != nil && c.Gang.Hosts == nil }

func (c *container) memoryLimit() model.Bytes {
	if c.job.Spec.How().SoftMemory {
		return 0
	}
	if c.Gang != nil && c.Memory > 0 {
		return c.Memory + stewardMemory
	}
	return c.Memory
}

// briefSteward appends the files that a steward inherits. It runs as the keeper's own user, who thus owns the socket.
func (c *container) briefSteward(files []int, program string, argv []string) ([]int, error) {
	listener, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return files, os.NewSyscallError("socket", err)
	}
	files = append(files, listener)
	err = wire.WithStewardSocket(c.keeper.dir, c.Token, func(path string) error {
		_ = unix.Unlink(path) // that of a try which found no lease
		return errors.Join(unix.Fchmod(listener, 0o600), unix.Bind(listener, &unix.SockaddrUnix{Name: path}), unix.Listen(listener, unix.SOMAXCONN))
	})
	if err != nil {
		return files, err
	}
	briefing, err := unix.MemfdCreate("briefing", unix.MFD_CLOEXEC)
	if err != nil {
		return files, os.NewSyscallError("memfd_create", err)
	}
	files = append(files, briefing)
	kept, err := unix.FcntlInt(uintptr(briefing), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return files, os.NewSyscallError("fcntl", err)
	}
	_ = c.briefing.Close() // that of a try which found no lease
	c.briefing = os.NewFile(uintptr(kept), "briefing")
	_, err = unix.Pwrite(briefing, model.Encode(&wire.Briefing{
		Lease: c.job.Settings.Lease, Hosts: c.Gang.Hosts, Gated: c.gate != nil, Program: program, Argv: argv, Start: c.job.Spec.Gang.Start, Stop: c.job.Spec.Gang.Stop,
	}), 0)
	if err != nil || c.gate == nil {
		return files, err
	}
	bell, err := c.gate.hang()
	return append(files, bell), err
}

// dismissSteward closes what was kept for one, and returns the container's ending in the light of its last word.
func (c *container) dismissSteward(ending model.Ending) model.Ending {
	if info, err := c.briefing.Stat(); err == nil && info.Size() == 0 && ending.Cause == model.CauseExit {
		ending = model.Ending{Cause: model.CauseNodeLost}
	}
	if _ = c.briefing.Close(); c.gate != nil { // it may have neither
		_ = c.gate.bell.Close()
	}
	return ending
}
