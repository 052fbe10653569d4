// Package keeper is the process that is the parent of all of a node's containers.
// It outlives the node's process, and holds each exit until the leader has committed it.
package keeper

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/bootclock"
	"github.com/covey-sched/covey/agent/confine"
	"github.com/covey-sched/covey/agent/tasklog"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

const (
	// orphanPatience is how long a keeper that runs nothing waits for its node's process.
	orphanPatience = 10 * time.Second
	// ackPatience is how long a keeper that goes down waits for its exits to be committed.
	ackPatience = 2 * time.Second
)

type nodeConn = wire.Conn[wire.Request, wire.Report]

type keeper struct {
	dir      string
	root     confine.Root
	launcher *launcher
	tmpDirs  tmpDirs
	alarm    *bootclock.Alarm
	done     chan struct{}
	// launchBy is the time on the boot clock after which nothing may start.
	launchBy atomic.Int64

	mu sync.Mutex
	// record is what the next incarnation will be told; recorded, which belongs to Run's goroutine, says that it is on disk.
	record   record
	recorded bool
	node     *nodeConn
	jobs     map[model.JobID]*job
	logs     map[model.JobID]*sharedLog
	running  map[model.ContainerID]*container
	exits    map[model.ContainerID]model.Exit
	lease    lease
	fault    string
	// goingDown is final. quitAt, unless zero, is when the keeper ends if it runs nothing by then.
	goingDown bool
	quitAt    time.Time
}

// Run is the keeper's process, and must be locked to the main thread. It calls listening once a node can connect.
func Run(dataDir string, memory model.Bytes, listening func()) error {
	_ = os.WriteFile("/proc/self/comm", []byte("covey-keeper"), 0) // for `ps` only
	lock, err := prepareFolders(dataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	k := &keeper{
		dir: dataDir, tmpDirs: tmpDirs{parent: workDir(dataDir)}, done: make(chan struct{}), jobs: map[model.JobID]*job{}, logs: map[model.JobID]*sharedLog{},
		running: map[model.ContainerID]*container{}, exits: map[model.ContainerID]model.Exit{},
		lease: lease{renewed: make(chan struct{})}, quitAt: time.Now().Add(orphanPatience),
	}
	if err := k.succeed(memory); err != nil {
		return err
	}
	if k.launcher, err = newLauncher(); err != nil {
		return err
	}
	if k.alarm, err = bootclock.NewAlarm(func() { k.locked(k.enforceLease) }); err != nil {
		return err
	}
	_ = os.Remove(wire.Socket(dataDir)) // a dead keeper's, since the lock is ours
	unix.Umask(0o077)
	listener, err := net.Listen("unix", wire.Socket(dataDir))
	if err != nil {
		return err
	}
	k.checkHealth()
	go k.accept(listener)
	listening()
	k.supervise()
	err = errors.Join(listener.Close(), k.retire(), lock.Close())
	if k.node != nil {
		k.report(wire.Report{Ended: true, Down: k.goingDown})
		k.node.Close()
		<-k.node.Closed()
	}
	return err
}

// prepareFolders returns the lock that makes this the data folder's one keeper.
func prepareFolders(dataDir string) (*os.File, error) {
	for dir, mode := range map[string]os.FileMode{workDir(dataDir): 0o711, scratchDir(dataDir): 0o711, tasklog.Dir(dataDir): 0o700} {
		if err := errors.Join(os.MkdirAll(dir, mode), os.Chmod(dir, mode)); err != nil {
			return nil, err
		}
	}
	lock, err := os.Open(workDir(dataDir))
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("another keeper holds %s", dataDir), lock.Close())
	}
	return lock, nil
}

func workDir(dataDir string) string    { return filepath.Join(dataDir, "work") }
func scratchDir(dataDir string) string { return filepath.Join(dataDir, "scratch") }

func (k *keeper) locked(do func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	do()
}

// supervise returns, holding the lock for good, once the keeper should end.
func (k *keeper) supervise() {
	signals := make(chan os.Signal, 1)
	// Handling them also keeps containers from inheriting "ignore" from nohup or a background shell.
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case received := <-signals:
			if received != syscall.SIGHUP {
				k.locked(k.goDown)
			}
		case <-ticker.C:
			k.checkHealth()
			k.locked(k.enforceLease)
		case <-k.done:
		}
		k.mu.Lock()
		if k.finished() {
			return
		}
		k.mu.Unlock()
	}
}

func (k *keeper) finished() bool {
	return len(k.running) == 0 && !k.quitAt.IsZero() && (k.goingDown && len(k.exits) == 0 || !time.Now().Before(k.quitAt))
}

// reconsider wakes supervise if the keeper should end.
func (k *keeper) reconsider() {
	if k.finished() {
		go func() { k.done <- struct{}{} }()
	}
}

func (k *keeper) goDown() {
	k.goingDown, k.quitAt = true, time.Now().Add(ackPatience)
	k.setFault("it is going down")
	for _, c := range k.running {
		c.stop(model.Ending{Cause: model.CauseNodeDown})
	}
	k.enforceLease()
	k.reconsider()
}

func (k *keeper) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			slog.Warn("accepting a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		node := wire.NewConn[wire.Request, wire.Report](conn)
		k.locked(func() {
			if k.node != nil {
				k.node.Close()
			}
			if k.node = node; !k.goingDown {
				k.quitAt = time.Time{}
			}
			k.report(wire.Report{Version: wire.Version})
		})
		go k.serve(node)
	}
}

// serve obeys one connection until a newer one replaces it.
func (k *keeper) serve(node *nodeConn) {
	defer node.Close()
	for current := true; current; {
		request, err := node.Receive(0)
		k.locked(func() {
			if current = k.node == node; current && err == nil {
				k.obey(&request)
			} else if current {
				current, k.node = false, nil
				if k.quitAt.IsZero() {
					k.quitAt = time.Now().Add(orphanPatience)
				}
			}
		})
	}
}

func (k *keeper) obey(request *wire.Request) {
	switch {
	case request.Survey != 0:
		for id := range k.jobs {
			k.forget(id)
		}
		k.lease.newLink = true
		k.report(wire.Report{Holdings: &wire.Holdings{
			Survey: request.Survey, Keeper: k.record.Keeper, Isolation: k.record.Place.Mode, Retired: k.record.Retired,
			Running: slices.Collect(maps.Keys(k.running)), Exits: slices.Collect(maps.Values(k.exits)), Fault: k.fault,
		}})
	case request.Renew != nil:
		k.renew(request.Renew)
	case request.Orders != nil:
		k.follow(request.Orders)
	case request.Down:
		k.goDown()
	case request.Leave && len(k.running) == 0:
		k.quitAt = time.Now()
	default:
		k.report(wire.Report{})
	}
	k.reconsider()
}

func (k *keeper) follow(orders *wire.Orders) {
	if orders.Job != nil {
		k.jobs[orders.Job.ID] = newJob(orders.Job)
	}
	for _, start := range orders.Start {
		k.start(start)
	}
	for _, id := range orders.Stop {
		if c := k.running[id]; c != nil {
			c.stop(model.Ending{Cause: model.CauseCancelled})
		}
	}
	for _, id := range orders.Ack {
		delete(k.exits, id)
	}
	for _, id := range orders.Forget {
		k.forget(id)
	}
}

func (k *keeper) start(start wire.Start) {
	if _, ended := k.exits[start.ID]; ended || k.running[start.ID] != nil {
		return
	}
	job := k.jobs[start.Job]
	if k.fault != "" || job == nil {
		k.exited(model.Exit{Container: start.ID, Ending: model.Ending{Cause: model.CauseNotStarted}})
		return
	}
	c := &container{Start: start, keeper: k, job: job, log: k.useLog(job), stops: make(chan model.Ending, 1)}
	k.running[c.ID] = c
	go func() {
		exit := c.run()
		k.locked(func() {
			delete(k.running, c.ID)
			k.releaseLog(job.ID)
			k.exited(exit)
		})
	}()
}

func (k *keeper) exited(exit model.Exit) {
	k.exits[exit.Container] = exit
	if k.goingDown {
		k.quitAt = time.Now().Add(ackPatience)
	}
	k.report(wire.Report{Exits: []model.Exit{exit}})
	k.reconsider()
}

func (k *keeper) report(report wire.Report) {
	if k.node != nil {
		report.Lease, report.Running = k.lease.until, len(k.running)
		k.node.Send(report)
	}
}
