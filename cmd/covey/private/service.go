package private

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/private/recipe"
	"github.com/covey-sched/covey/sched/model"
)

const (
	defaultWithin   = "3m"
	defaultRestarts = 3
	// steadyAfter is how long a service must run for its earlier deaths to be forgotten.
	steadyAfter = 10 * time.Minute
	// stopPatience is from SIGTERM to SIGKILL, and within the default grace of a job.
	stopPatience = 8 * time.Second
	// commandPatience bounds a busy check, and the search for a parameter.
	commandPatience = time.Minute
	// A readiness check is repeated at growing pauses, since it may be as dear as starting a JVM.
	shortestPause, longestPause = 10 * time.Millisecond, 500 * time.Millisecond
)

// service is one of a recipe's services on this node.
type service struct {
	recipe.Service
	site    *site
	journal *journal
	send    func(report)
	pid     atomic.Int64
}

func (s *service) String() string { return s.Name + " on " + s.site.values["node"] }

// keep runs the service until ctx ends or it is past saving. One that was never ready is not tried again.
func (s *service) keep(ctx context.Context) {
	wasReady := false
	becameReady := func() {
		if !wasReady {
			s.send(report{Ready: s.Name})
		}
		wasReady = true
	}
	err := s.prepare(ctx)
	for restarts := int64(0); err == nil; restarts++ {
		began := time.Now()
		ending, lastOutput := s.runOnce(ctx, becameReady)
		if time.Since(began) > steadyAfter {
			restarts = 0
		}
		switch {
		case ctx.Err() != nil:
			return
		case wasReady && restarts < *cmp.Or(s.Restarts, new(int64(defaultRestarts))):
			go s.send(report{Note: fmt.Sprintf("%s %s, and starts again", s, ending)}) // the restart waits for no node's process
			pause(ctx, 100*time.Millisecond<<min(restarts, 6))
		case restarts > 0:
			err = fmt.Errorf("%s after %s%s", ending, cli.Count(restarts, "restart"), lastOutput)
		default:
			err = errors.New(ending + lastOutput)
		}
	}
	if ctx.Err() == nil {
		s.send(report{Failure: fmt.Sprint(s, " ", err)})
	}
}

// limitStart bounds the preparation, or the wait for readiness.
func (s *service) limitStart(ctx context.Context) (context.Context, context.CancelFunc) {
	within, _ := model.ParseDuration(cmp.Or(s.Ready.Within, defaultWithin)) // checked with the recipe
	return context.WithTimeoutCause(ctx, within, fmt.Errorf("was not ready within %s", model.FormatDuration(within)))
}

func (s *service) logged(ctx context.Context, script string) (*exec.Cmd, *output) {
	command, out := s.site.shell(ctx, script), &output{journal: s.journal, label: s.String(), awaited: []byte(s.Ready.Says)}
	command.Stdout, command.Stderr = out, out
	return command, out
}

func (s *service) prepare(ctx context.Context) error {
	if s.Prepare == "" {
		return nil
	}
	ctx, cancel := s.limitStart(ctx)
	defer cancel()
	command, out := s.logged(ctx, s.Prepare)
	err := command.Run()
	if lastOutput := out.end(); err != nil {
		return fmt.Errorf("could not be prepared (%w)%s", cmp.Or(context.Cause(ctx), err), lastOutput)
	}
	return nil
}

// runOnce returns how the service ended, once nothing is left of its process group.
func (s *service) runOnce(ctx context.Context, becameReady func()) (ending, lastOutput string) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	command, out := s.logged(context.Background(), s.Run)
	if err := command.Start(); err != nil {
		return fmt.Sprintf("could not be started (%v)", err), ""
	}
	s.pid.Store(int64(command.Process.Pid))
	exited := make(chan struct{})
	go func() { _ = command.Wait(); close(exited); stop() }()

	unready := s.awaitReady(ctx, out)
	if unready == nil {
		becameReady()
		<-ctx.Done()
	}
	_ = signalGroup(command, syscall.SIGTERM)
	select {
	case <-exited:
	case <-time.After(stopPatience):
	}
	_ = signalGroup(command, syscall.SIGKILL)
	<-exited
	switch ending = fmt.Sprintf("ended (%s)", command.ProcessState); {
	case errors.Is(unready, context.Canceled):
		ending += " before it was ready"
	case unready != nil:
		ending = unready.Error()
	}
	return ending, out.end()
}

func (s *service) awaitReady(ctx context.Context, out *output) error {
	ctx, cancel := s.limitStart(ctx)
	defer cancel()
	var lacking error
	for wait := shortestPause; ; wait = min(wait*3/2, longestPause) {
		now := s.lacking(ctx, out)
		if now == nil {
			return nil
		}
		if ctx.Err() == nil || lacking == nil { // a check that was cut short says nothing
			lacking = now
		}
		if pause(ctx, wait); ctx.Err() != nil {
			return fmt.Errorf("%w: %w", context.Cause(ctx), lacking)
		}
	}
}

// lacking returns the first condition of readiness that does not hold.
func (s *service) lacking(ctx context.Context, out *output) error {
	if !out.hasSaid() {
		return fmt.Errorf("it did not say %q", s.Ready.Says)
	}
	if s.Ready.Port != "" {
		address := net.JoinHostPort(s.site.values["address"], s.site.values[s.Ready.Port])
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return fmt.Errorf("nothing listens at %s", address)
		}
		_ = conn.Close()
	}
	if s.Ready.Check != "" {
		if said, err := s.check(ctx, s.Ready.Check).CombinedOutput(); err != nil {
			return fmt.Errorf("its check failed (%s) and said %.300q", err.Error(), said)
		}
	}
	return nil
}

func (s *service) check(ctx context.Context, script string) *exec.Cmd {
	command := s.site.shell(ctx, script)
	command.Env = append(command.Env, fmt.Sprint("pid=", s.pid.Load()))
	return command
}

// isBusy takes a service that is too slow to answer to be so.
func (s *service) isBusy(ctx context.Context) bool {
	if s.Busy == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, commandPatience)
	defer cancel()
	return s.check(ctx, s.Busy).Run() == nil || ctx.Err() != nil
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}
