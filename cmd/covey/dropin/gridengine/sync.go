package gridengine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// nowPatience is how long a job with -now y has to start.
const nowPatience = 5 * time.Second

var (
	errStarted = errors.New("it has started")
	errLate    = errors.New("it has not started")
	errParked  = errors.New("it is in the error state")
)

// catchInterrupts comes before the submission, so that one which comes with it leaves no job behind.
func (r *request) catchInterrupts(ctx context.Context) (context.Context, context.CancelFunc) {
	if !r.sync && !r.now {
		return ctx, func() {}
	}
	return signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
}

// await does what -now and -sync ask for.
func (r *request) await(interrupted context.Context, call *kit.Call, id model.JobID) (err error) {
	if r.now {
		err = r.awaitStart(interrupted, call, id)
	}
	if err == nil && r.sync {
		err = r.awaitEnd(interrupted, call, id)
	}
	if errors.Is(err, errLate) || err != nil && interrupted.Err() != nil {
		if _, err := call.Client.Cancel(call.Context, api.Target{Job: id}); err != nil {
			return fmt.Errorf("job %d is not deleted: %w", id, err)
		} else if interrupted.Err() != nil {
			return kit.Fail(1, "\nInterrupted!\nJob %d is deleted.", id)
		}
		return kit.Fail(1, "Your qsub request could not be scheduled; try again later.")
	}
	return err
}

// watch returns the job once it has ended, or once check, which sees it every interval, gives an error.
func watch(ctx context.Context, call *kit.Call, id model.JobID, interval time.Duration, check func(api.Job) error) (api.Job, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	return call.Client.Wait(ctx, id, interval, func(job api.Job) {
		if err := check(job); err != nil {
			stop(err)
		}
	})
}

func (r *request) awaitStart(ctx context.Context, call *kit.Call, id model.JobID) error {
	deadline := time.Now().Add(nowPatience)
	job, err := watch(ctx, call, id, 50*time.Millisecond, func(job api.Job) error {
		if !job.Started.IsZero() {
			return errStarted
		} else if time.Now().After(deadline) {
			return errLate
		}
		return nil
	})
	if err == nil && job.Started.IsZero() {
		return errLate
	} else if err != nil && !errors.Is(err, errStarted) {
		return err
	}
	if !r.terse {
		fmt.Printf("Your immediate job %d has been successfully scheduled.\n", id)
	}
	return nil
}

func (r *request) awaitEnd(ctx context.Context, call *kit.Call, id model.JobID) error {
	job, err := watch(ctx, call, id, time.Second, func(job api.Job) error {
		if job.Tasks.Running > 0 || job.Started.IsZero() {
			return nil
		}
		jobs, _ := call.Client.Activity(ctx, api.ActivityQuery{Job: id}) // the wait itself rides trouble out
		if len(jobs) == 1 && jobs[0].Parked != "" && jobs[0].Ready+jobs[0].Dependent == "" && jobs[0].Running == nil {
			return errParked
		}
		return nil
	})
	if errors.Is(err, errParked) {
		return kit.Fail(1, "Job %d is in the error state (Eqw); `qstat -j %[1]d` says why, `qrls %[1]d` runs it again and `qdel %[1]d` deletes it.", id)
	} else if err != nil {
		return err
	}
	tasks := []api.Task{kit.AsTask(&job)}
	if r.array != nil {
		if tasks, err = call.Client.Tasks(ctx, api.Target{Job: id}, false); err != nil {
			return err
		}
		slices.SortStableFunc(tasks, func(a, b api.Task) int { return a.Ended.Compare(b.Ended) })
	}
	code := 0
	for _, task := range tasks {
		name := fmt.Sprint(id)
		if r.array != nil {
			name += fmt.Sprint(".", task.Task)
		}
		if own := r.report(call, name, task); code == 0 {
			code = own
		}
	}
	if code == 0 && job.State != model.Succeeded { // the result of that task is forgotten
		code = *job.ExitCode
	}
	return kit.Fail(code, "")
}

// report says how a task has ended, and returns the exit code for that.
func (r *request) report(call *kit.Call, name string, task api.Task) int {
	switch {
	case task.ExitCode == nil:
		return 0
	case task.State == model.Succeeded:
		if !r.terse {
			fmt.Printf("Job %s exited with exit code 0.\n", name)
		}
		return 0
	case task.State == model.Cancelled:
		fmt.Fprintf(os.Stderr, "Unable to run job %s\n", name)
	case hasCause(task.Reason, model.CauseExit, model.CauseNotFound):
		fmt.Fprintf(os.Stderr, "Job %s exited with exit code %d.\n", name, *task.ExitCode)
		if hasCause(task.Reason, model.CauseNotFound) {
			call.Sayf("%s", task.Reason)
		}
		return *task.ExitCode
	case signalOf(*task.ExitCode) != 0:
		fmt.Fprintf(os.Stderr, "Job %s exited because of signal %s\n", name, unix.SignalName(signalOf(*task.ExitCode)))
	default:
		call.Sayf("job %s failed: %s", name, task.Reason)
	}
	return 1
}

func hasCause(reason string, causes ...model.Cause) bool {
	return slices.ContainsFunc(causes, func(cause model.Cause) bool { return strings.HasPrefix(reason, cause.String()) })
}

// signalOf returns zero for an exit code that stands for none.
func signalOf(code int) syscall.Signal {
	if code <= 128 || unix.SignalName(syscall.Signal(code-128)) == "" {
		return 0
	}
	return syscall.Signal(code - 128)
}
