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

// gate keeps a gang's command from starting until all of its nodes are ready.
type gate struct {
	opened chan struct{}
	open   func()
}

func newGate() *gate {
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	return g
}

func (c *container) awaitGate() error {
	if c.gate == nil {
		return nil
	}
	select {
	case <-c.gate.opened:
		return nil
	case why := <-c.stops:
		return neverStarted(why)
	}
}

// isFollower reports whether it is a gang's container on a node other than the master's, which only runs what it is sent.
func (c *container) isFollower() bool { return c.Gang != nil && c.Gang.Hosts == nil }

func (c *container) memoryLimit() model.Bytes {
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
	_, err = unix.Pwrite(briefing, model.Encode(&wire.Briefing{
		Lease: c.job.Settings.Lease, Hosts: c.Gang.Hosts, Program: program, Argv: argv, Start: c.job.Spec.Gang.Start, Stop: c.job.Spec.Gang.Stop,
	}), 0)
	return append(files, briefing), err
}
