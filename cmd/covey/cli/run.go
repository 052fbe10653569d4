package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

func submitCommand(host Host) *cobra.Command {
	flags := newJobFlags()
	command := &cobra.Command{
		Use: "submit [flags] (-- COMMAND | SCRIPT) [ARG...]", Short: "Queue a job and print its id", GroupID: JobGroup,
		Example: "  covey submit --array 1-1000%50 --memory 2G -- ./simulate\n  covey submit job.sh    # with lines such as: #COVEY --cpus 4",
		RunE: connected(func(command *cobra.Command, c *client.Client, args []string) error {
			flags.translateBy(host.Translate, func() (*client.Client, error) { return c, nil })
			submission, err := flags.submission(command, args, c.IsRemote())
			if err == nil {
				err = supplyImage(command.Context(), c, submission)
			}
			if err != nil {
				return err
			}
			id, err := c.Submit(command.Context(), submission)
			if err != nil {
				return err
			}
			return Report(command, api.Submitted{ID: id}, func(row func(...any)) { row(id) })
		}),
	}
	flags.addTo(command)
	return Reports(command)
}

func runCommand(host Host) *cobra.Command {
	flags, input := newJobFlags(), &standardInput{}
	command := &cobra.Command{
		Use: "run [flags] (-- COMMAND | SCRIPT) [ARG...]", Short: "Run a job, stream its output and exit with its code", GroupID: JobGroup,
		Long:    "Run a job, stream its output and exit with its code.\nA pipe or a file on standard input is passed on.\nCtrl-C cancels the job; a hang-up leaves it running, unless it has --pty.",
		Example: "  covey run --cpus 4 --memory 8G -- make -j4\n  zcat words.gz | covey run -- sort\n  covey run --pty --cpus 4\n  covey run --local=3 --array 1-100 -- sh -c 'echo $COVEY_TASK on $COVEY_NODE'",
	}
	flags.addTo(command)
	input.addTo(command)
	local := command.Flags().Int("local", 0, "run on this `number` of temporary nodes on this machine")
	command.Flags().Lookup("local").NoOptDefVal = "1"
	command.RunE = func(command *cobra.Command, args []string) error {
		temporary := command.Flags().Changed("local")
		c, err := connect(command)
		if err != nil && !temporary {
			return err
		}
		stop := func() {}
		defer func() { stop() }()
		cluster := sync.OnceValues(func() (*client.Client, error) {
			if !temporary {
				return c, nil
			}
			dataDir, stopNodes, err := host.StartLocal(*local)
			if err == nil {
				stop = stopNodes
			}
			return client.Local(dataDir, ""), err
		})
		flags.translateBy(host.Translate, cluster)
		submission, err := input.submission(flags, command, args, !temporary && c.IsRemote())
		if err == nil && temporary {
			_, err = submission.Draft()
		}
		if err == nil {
			c, err = cluster()
		}
		if err != nil {
			return err
		}
		if submission.HasObjects() { // while a Ctrl-C still ends this process
			if submission, err = c.Upload(command.Context(), submission); err != nil {
				return err
			}
		}
		return run(command.Context(), c, submission, input, temporary)
	}
	return command
}

func run(ctx context.Context, c *client.Client, submission *api.Submission, input *standardInput, temporary bool) error {
	if err := supplyImage(ctx, c, submission); err != nil {
		return err
	}
	// From before the submission, so that no job is left behind by a Ctrl-C that comes with it.
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, syscall.SIGINT, syscall.SIGTERM)
	signal.Ignore(syscall.SIGPIPE)
	input.catchHangUp(c, interrupts)
	id, err := c.Submit(ctx, submission)
	if err != nil {
		return err
	}
	following, stopFollowing := context.WithCancelCause(ctx)
	defer stopFollowing(nil)
	interrupted := make(chan syscall.Signal, 1)
	go func() {
		received := (<-interrupts).(syscall.Signal)
		interrupted <- received
		input.restore()
		go func() {
			if _, err := c.Cancel(ctx, api.Target{Job: id}); err != nil {
				Sayf("job %d is not cancelled: %v", id, err)
				stopFollowing(exitCode(128 + received))
			}
		}()
		<-interrupts
		time.AfterFunc(200*time.Millisecond, func() { os.Exit(128 + int(received)) }) // a reader that has stalled blocks all else
		Sayf("not waiting for job %d to stop; `covey show %d` says whether it has", id, id)
	}()

	job, err := input.passDuring(ctx, c, id, func() (api.Job, error) { return follow(following, c, id, submission.App) })
	if errors.Is(err, syscall.EPIPE) { // as in a pipeline, a job whose reader has left is ended
		_, err = c.Cancel(ctx, api.Target{Job: id})
		return cmp.Or[error](err, exitCode(128+syscall.SIGPIPE))
	}
	if !job.State.Ended() {
		if _, quiet := errors.AsType[exitCode](err); !quiet {
			Sayf("job %d goes on; `covey logs -f %d` follows it again", id, id)
		}
		return err
	}
	// A lone task's own exit code needs no words, and its standard error stays its own.
	if ownCode := job.Array == "" && strings.HasPrefix(job.Reason, model.CauseExit.String()); !ownCode {
		sayOutcome(job)
	}
	if job.Files != nil && temporary {
		err = cmp.Or(err, rescueFiles(ctx, c, id))
	} else if job.Files != nil && (IsTerminal(os.Stderr) || len(submission.Inputs) > 0) {
		Sayf("job %d has left files; `covey fetch %d` brings them back", id, id)
	}
	switch {
	case job.State == model.Cancelled && len(interrupted) > 0:
		return exitCode(128 + <-interrupted)
	case err != nil && job.State == model.Succeeded:
		return err
	case err != nil:
		Sayf("%v", err)
	}
	return exitCode(*job.ExitCode)
}

// follow streams a job's output until it has ended. An application's is that of its master.
func follow(ctx context.Context, c *client.Client, id model.JobID, isApp bool) (api.Job, error) {
	if !isApp {
		return streamOutput(ctx, c, api.Target{Job: id}, true, newNarrator())
	}
	job, err := streamOutput(ctx, c, api.Target{Job: id, Tasks: fmt.Sprint(model.MasterTask)}, true, newNarrator())
	if job.State.Ended() || err != nil && !errors.Is(err, client.ErrOutputMissing) {
		return job, err
	}
	job, waitErr := c.Wait(ctx, id, 0, nil) // for its containers to stop
	return job, cmp.Or(waitErr, err)
}

func sayOutcome(job api.Job) {
	if job.App != nil { // its containers' fates are its master's business
		job.Tasks = api.TaskCounts{}
	}
	switch {
	case job.State == model.Cancelled && job.Tasks.Cancelled < job.Tasks.Total && job.Tasks.Total > 1:
		Sayf("job %d: %d of %d tasks were cancelled", job.ID, job.Tasks.Cancelled, job.Tasks.Total)
	case job.State == model.Cancelled:
		Sayf("job %d was cancelled", job.ID)
	case job.State == model.Failed && job.Tasks.Total > 1:
		Sayf("job %d: %d of %d tasks failed; %s", job.ID, job.Tasks.Failed, job.Tasks.Total, job.Reason)
	case job.State == model.Failed:
		Sayf("job %d failed: %s", job.ID, job.Reason)
	}
}

// newNarrator returns a function that tells the user what a job's output does not.
func newNarrator() func(api.Job) {
	const patience = 1500 * time.Millisecond // a shorter wait is not worth a line
	began := time.Now()
	var last api.Job
	var saidReason string
	return func(job api.Job) {
		if waiting := job.State == model.Pending || job.State == model.Held; waiting && job.Reason != saidReason && time.Since(began) > patience {
			saidReason = job.Reason
			Sayf("job %d is %s", job.ID, job.Reason)
		}
		if job.PassedOver != last.PassedOver && !strings.Contains(job.Reason, job.PassedOver) {
			Sayf("job %d passes over some nodes: %s", job.ID, job.PassedOver)
		}
		preempted := job.Preemptions - last.Preemptions
		if job.App != nil && job.Requeues > last.Requeues {
			Sayf("the master of job %d has died or was stopped, and starts again", job.ID)
			last.Requeues, preempted = job.Requeues, 0
		} else if preempted > 0 {
			Sayf("job %d had %s preempted; what was stopped starts again when there is room", job.ID, Count(preempted, "task"))
		}
		retried := job.RetriesUsed - last.RetriesUsed
		if retried > 0 {
			Sayf("job %d had %s fail; what failed is tried again", job.ID, Count(retried, "attempt"))
		}
		if others := job.Requeues - last.Requeues - preempted - retried; others > 0 && job.Restart != "" {
			Sayf("job %d restarts %s", job.ID, Count(others, "task"))
		} else if others > 0 {
			Sayf("job %d lost %s with a node; what ran there starts again", job.ID, Count(others, "attempt"))
		}
		last = job
	}
}
