package keeper

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/confine"
	"github.com/covey-sched/covey/agent/hook"
	"github.com/covey-sched/covey/sched/model"
)

// prepare runs the node's hook, which a stop cuts short. If it fails the job is left to other
// nodes, and this one stays open: the fault may lie with the job, and no job may close a node.
func (c *container) prepare() error {
	hooks := c.job.Hooks
	if c.owesCleanup = hooks != nil && hooks.Cleanup != ""; hooks == nil || hooks.Prepare == "" {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var err error
	ended := make(chan struct{})
	go func() { defer close(ended); err = c.runHook(ctx, hooks.Prepare) }()
	select {
	case why := <-c.stops:
		cancel()
		<-ended
		return neverStarted(why)
	case <-ended:
		if err == nil {
			return nil
		}
		slog.Warn("the prepare hook failed", "job", c.Job, "task", c.Task, "error", err)
		return refuse(model.CausePassedOver, 0, "the node's prepare hook failed: %v", err)
	}
}

// cleanUp runs the node's hook while the container still holds its resources. It cannot change the result.
func (c *container) cleanUp(ending model.Ending) {
	if !c.owesCleanup {
		return
	}
	if err := c.runHook(context.Background(), c.job.Hooks.Cleanup, fmt.Sprint("COVEY_EXIT_CODE=", ending.ExitCode())); err != nil {
		slog.Warn("the cleanup hook failed", "job", c.Job, "task", c.Task, "error", err)
	}
}

// runHook runs a script as the keeper's own user, so it passes on nothing that the job's owner wrote.
func (c *container) runHook(ctx context.Context, script string, more ...string) error {
	bare := &container{Start: c.Start, keeper: c.keeper, job: &job{Job: c.job.Job}}
	granted := slices.DeleteFunc(bare.environment(""), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !strings.HasPrefix(name, "COVEY_RESOURCE_") && !slices.Contains([]string{"COVEY_TASK", "COVEY_ATTEMPT", "COVEY_CPUS", "COVEY_MEMORY"}, name)
	})
	environment := slices.Concat(c.job.Hooks.Env, granted, more, []string{
		fmt.Sprint("COVEY_JOB=", c.Job), fmt.Sprint("COVEY_CONTAINER=", c.ID), "COVEY_NODE=" + c.job.Node,
		"COVEY_USER=" + c.job.Owner.Name, "COVEY_QUEUE=" + c.job.Spec.QueueName(),
	})
	return hook.Command{Script: script, Env: environment, Timeout: c.job.Hooks.Timeout, Fork: c.keeper.launcher.forkHook}.Run(ctx)
}

// forkHook starts a process outside the containers, where no lapse of the lease freezes it.
func (l *launcher) forkHook(path string, argv []string, attributes *syscall.ProcAttr) (pid int, wait func() syscall.WaitStatus, err error) {
	died := make(chan death, 1)
	attributes.Sys.Pdeathsig = syscall.SIGKILL
	l.onThread(func() {
		unix.Umask(0o022) // in place of the last job's
		confine.Outside(func() { pid, err = l.fork(path, argv, attributes, died) })
	})
	return pid, func() syscall.WaitStatus { return (<-died).status }, err
}
