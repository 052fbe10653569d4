// Package keeper is the process that is the parent of all of a node's containers.
// It outlives the node's process, and holds each exit until the leader has committed it.
package keeper

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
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
	stagings map[model.JobID]*staging
	running  map[model.ContainerID]*container
	grants   map[model.ContainerID]*grant
	exits    map[model.ContainerID]model.Exit
	// unreported exits go to the node together when the lock is given up.
	unreported []model.Exit
	// newest is the latest container that was granted, and early the launches of later ones.
	newest   model.ContainerID
	early    []earlyLaunch
	launches launches
	lease    lease
	fault    string
	// unpacking is the size of the inputs that are being copied.
	unpacking model.Bytes
	// feedAdded is closed and replaced when a container with a feed comes.
	feedAdded chan struct{}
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
		running: map[model.ContainerID]*container{}, grants: map[model.ContainerID]*grant{}, exits: map[model.ContainerID]model.Exit{},
		stagings: map[model.JobID]*staging{}, lease: lease{renewed: make(chan struct{})}, quitAt: time.Now().Add(orphanPatience), feedAdded: make(chan struct{}),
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
	if err = errors.Join(err, k.listenForFeeds()); err != nil {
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
	for dir, mode := range map[string]os.FileMode{workDir(dataDir): 0o711, wire.ScratchDir(dataDir): 0o711, tasklog.Dir(dataDir): 0o700} {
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

func workDir(dataDir string) string { return filepath.Join(dataDir, "work") }

func (k *keeper) locked(do func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	do()
	k.reportExits()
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
			k.locked(k.expireGrants)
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
	for id := range k.grants {
		k.dropGrant(id, model.Ending{Cause: model.CauseNotStarted})
	}
	k.enforceLease()
	k.reconsider()
}
