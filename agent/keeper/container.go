package keeper

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/confine"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// measureEvery is how often a running container's limits are checked.
const measureEvery = 200 * time.Millisecond

// container is one attempt of a task. Its goroutine takes it from launch to exit.
type container struct {
	wire.Start
	keeper *keeper
	job    *job
	log    *sharedLog
	died   chan death
	// stops holds the first reason to end it.
	stops  chan model.Ending
	output output
	// feed is nil unless it has standard input.
	feed   *feed
	tmpDir string
	// staging is nil unless the job needs it.
	staging  *staging
	line     string
	unpacked []unpacked
	// hasRoom, under the keeper's lock, says that its inputs take room on the disk, or may be about to.
	hasRoom bool
	// owesCleanup says that the node's hook must run at its end.
	owesCleanup bool
	// waited is how long it was empty.
	waited time.Duration
	// gate is nil unless it waits for its gang. ready, under the keeper's lock, says that its gang need not wait for it.
	gate     *gate
	ready    bool
	briefing *os.File
	// first is its first process, and warned says that it has had its manner's warning.
	first  atomic.Int64
	warned bool
	image  *imageRun
	// killAt is set once its grace has begun.
	killAt atomic.Pointer[time.Time]

	// mu guards group against being released, or used by two goroutines at once. Spawn does without.
	mu    sync.Mutex
	group confine.Group
}

// stop has the container ended in order: SIGTERM, the grace period, SIGKILL.
func (c *container) stop(why model.Ending) {
	select {
	case c.stops <- why:
	default:
	}
}

// kill makes sure, before it returns, that the container runs no further.
func (c *container) kill(why model.Ending) {
	c.stop(why)
	c.signal(syscall.SIGKILL)
}

// signal reports whether no process was left.
func (c *container) signal(signal syscall.Signal) (empty bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.group == nil {
		return true
	}
	if signal == syscall.SIGKILL {
		c.group.Seal()
	}
	pids, empty := c.group.Members()
	confine.Signal(pids, signal)
	return empty
}

func (c *container) isEmpty() bool { return c.signal(0) }

func (c *container) measure() (model.Usage, model.Cause) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.group.Measure()
}

func (c *container) run() model.Exit {
	exit := model.Exit{Container: c.ID}
	if err := c.begin(); err != nil {
		exit.Ending = c.explainFailedStart(err)
	} else {
		exit.Ending, exit.Usage = c.watch()
	}
	if c.image != nil {
		exit.Ending = c.leaveImage(exit.Ending)
	}
	if c.Gang != nil {
		exit.Ending = c.dismissSteward(exit.Ending)
	}
	if c.feed != nil {
		c.feed.finish(exit.Ending)
	}
	var cut *model.Ending
	if exit.LogEnd, cut = c.finishOutput(); cut != nil && exit.Ending.Cause <= model.CauseSignal {
		exit.Ending.Cause, exit.Ending.Detail = cut.Cause, cut.Detail
	}
	c.mu.Lock()
	if c.group != nil {
		c.group.Release()
		c.group = nil
	}
	c.mu.Unlock()
	c.cleanUp(exit.Ending)
	exit.Scratch = c.removeFolders()
	return exit
}

func (c *container) begin() error {
	if c.job.Unsuitable != "" {
		return refuse(model.CausePassedOver, 0, "%s", c.job.Unsuitable)
	}
	if err := cmp.Or(c.awaitViewer(), checkDisk(c.keeper.dir)); err != nil {
		return err
	}
	if err := c.stage(); err != nil {
		return err
	}
	if err := c.useImage(); err != nil {
		return err
	}
	if err := c.prepare(); err != nil {
		return err
	}
	workdir, err := c.makeFolders()
	if err == nil {
		err = c.unpackInputs()
	}
	if err != nil {
		return err
	}
	group, err := c.keeper.root.NewGroup(confine.Limits{CPU: c.CPU, Memory: c.memoryLimit(), Processes: c.processLimit(), UID: c.job.Account.UID})
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.group, c.died = group, make(chan death, 1)
	c.mu.Unlock()
	for err = errNoLease; errors.Is(err, errNoLease); {
		if renewed := c.keeper.nextRenewal(); renewed != nil {
			select {
			case <-renewed:
			case why := <-c.stops:
				return neverStarted(why)
			}
		}
		c.keeper.launcher.onThread(func() {
			select {
			case why := <-c.stops:
				err = neverStarted(why)
			default:
				err = c.launch(workdir)
			}
		})
	}
	if err == nil && c.feed != nil {
		c.feed.start()
	}
	if err == nil && c.image == nil { // otherwise the runtime is still at work
		c.reportReady()
	}
	return err
}

func (c *container) reportReady() {
	if c.isFollower() {
		c.keeper.locked(func() {
			c.ready = true
			c.keeper.report(wire.Report{Launched: c.ID})
		})
	}
}

func (c *container) processLimit() int64 { return c.job.Settings.ProcessLimit * c.CPU.Ceil() }

func neverStarted(why model.Ending) error {
	if why.Cause != model.CauseCancelled && why.Cause != model.CauseInputLost {
		why.Cause = model.CauseNotStarted
	}
	return &refusal{why}
}

func (c *container) explainFailedStart(err error) model.Ending {
	select {
	case why := <-c.stops: // a kill seals the group, which fails the fork
		err = neverStarted(why)
	default:
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.Ending
	}
	c.keeper.locked(func() { c.keeper.setFault(cmp.Or(c.keeper.fault, err.Error())) })
	return model.Ending{Cause: model.CauseNotStarted}
}

// watch returns once no process of the container is left.
func (c *container) watch() (model.Ending, model.Usage) {
	ending, first := c.awaitDeath()
	for pause := 50 * time.Microsecond; !c.isEmpty(); pause = min(2*pause, measureEvery) {
		c.signal(syscall.SIGKILL)
		time.Sleep(pause)
	}
	usage, broken := c.measure()
	usage = withRusage(usage, &first.usage)
	if first.status.Signaled() {
		ending.Code = 128 + int(first.status.Signal())
	} else {
		ending.Code = first.status.ExitStatus()
	}
	if c.isFollower() && ending.Cause == model.CauseCancelled && broken != model.CauseUnknown {
		ending.Cause = broken // which may be why the master has ended
	}
	switch ending.Cause = cmp.Or(ending.Cause, broken); {
	case ending.Cause == model.CauseOutOfMemory && c.memoryLimit() > 0:
		ending.Detail = fmt.Sprintf("peak %s of a limit of %s", usage.PeakMemory, c.Memory)
	case ending.Cause == model.CauseOutOfMemory:
		ending.Detail = fmt.Sprintf("peak %s when the node ran short; book memory with --memory", usage.PeakMemory)
	case ending.Cause == model.CauseProcessLimit:
		ending.Detail = fmt.Sprintf("more than %d processes and threads", c.processLimit())
	case ending.Cause != model.CauseUnknown:
	case first.status.Signaled():
		ending.Cause, ending.Detail = model.CauseSignal, cmp.Or(unix.SignalName(first.status.Signal()), first.status.Signal().String())
	default:
		ending.Cause = model.CauseExit
	}
	return ending, usage
}

// withRusage fills in for a group that was only sampled, or whose kernel keeps no peak.
func withRusage(usage model.Usage, first *syscall.Rusage) model.Usage {
	usage.CPUTime = max(usage.CPUTime, time.Duration(first.Utime.Nano()+first.Stime.Nano()))
	// A child starts out with its parent's high-water mark, so only a higher one is its own.
	var own syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &own) == nil && first.Maxrss > own.Maxrss {
		usage.PeakMemory = max(usage.PeakMemory, model.Bytes(first.Maxrss)*model.KiB)
	}
	return usage
}

// awaitDeath waits for the first process, and returns why the keeper ended it, if it did.
func (c *container) awaitDeath() (why model.Ending, first death) {
	started := c.leasedTime() - c.waited
	ticker := time.NewTicker(measureEvery)
	defer ticker.Stop()
	var opening <-chan struct{}
	if c.gate != nil {
		opening = c.gate.opened
	}
	for ticks := 0; ; ticks++ {
		select {
		case <-opening:
			_, _ = c.gate.bell.Write([]byte{1}) // if the steward has died, that comes next
			opening, started, ticks = nil, c.leasedTime(), ticks-1
			continue
		case first = <-c.died:
			if first.status.Signaled() && len(c.stops) > 0 {
				why = <-c.stops // kill got there first
			}
			return why, first
		case why = <-c.stops:
			return c.terminate(why)
		case <-ticker.C:
		}
		if ticks == 0 { // for any that were forked before the first got its rank
			c.mu.Lock()
			pids, _ := c.group.Members()
			c.mu.Unlock()
			c.rankForOOM(pids)
		}
		usage, broken := c.measure()
		if c.job.Spec.Manner != nil && opening == nil {
			c.enforceManner(c.leasedTime()-started, usage)
		}
		if broken != model.CauseUnknown {
			c.kill(model.Ending{Cause: broken})
		} else if limit := time.Duration(c.job.timeLimit.Load()); limit > 0 && !c.isFollower() && opening == nil && c.leasedTime()-started >= limit {
			c.stop(model.Ending{Cause: model.CauseTimeLimit, Detail: "of " + model.FormatDuration(limit)})
		}
	}
}

func (c *container) leasedTime() (now time.Duration) {
	c.keeper.locked(func() { now = c.keeper.lease.leasedTime() })
	return now
}

// terminate gives every process the grace period, even if the first one leaves at once.
func (c *container) terminate(why model.Ending) (model.Ending, death) {
	select {
	case first := <-c.died:
		if !first.status.Signaled() {
			why = model.Ending{} // it finished before it was asked to
		}
		return why, first
	default:
	}
	if c.Gang != nil {
		wire.AnnounceStop(c.briefing)
	}
	if name := c.job.Spec.How().StopSignal; name != "" {
		c.signalTask(name, syscall.SIGTERM)
	} else if c.signal(syscall.SIGTERM); c.hasTerminal() {
		c.signal(syscall.SIGHUP) // a shell at its prompt ignores the other
	}
	c.killAt.CompareAndSwap(nil, new(time.Now().Add(c.job.Settings.Grace)))
	for pause := time.Millisecond; !c.isEmpty(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(*c.killAt.Load()) {
			c.signal(syscall.SIGKILL)
		}
		time.Sleep(pause)
	}
	return why, <-c.died
}
