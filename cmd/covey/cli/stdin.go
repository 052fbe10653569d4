package cli

import (
	"context"
	"errors"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/cmd/covey/stdin"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

// ownShell runs the user's shell as the job's node has it, since a remote client's is of another machine.
var ownShell = []string{"sh", "-c", `[ -x "$SHELL" ] || SHELL=$(getent passwd "$USER" 2>/dev/null | cut -d: -f7); [ -x "$SHELL" ] || SHELL=/bin/sh; export SHELL; exec "$SHELL"`}

// standardInput is what `covey run` gives its task. At most one of input and terminal is set.
type standardInput struct {
	pty, none bool
	input     *stdin.Input
	terminal  *stdin.Terminal
}

func (s *standardInput) addTo(command *cobra.Command) {
	command.Flags().BoolVar(&s.pty, "pty", false, "give the task a terminal that is joined to this one; without a command, run your shell")
	command.Flags().BoolVarP(&s.none, "no-stdin", "n", false, "leave the standard input alone, as a loop that reads it needs")
}

// submission is that of the flags, with what the standard input adds.
func (s *standardInput) submission(flags *jobFlags, command *cobra.Command, args []string, remote bool) (submission *api.Submission, err error) {
	if s.pty && len(args) == 0 {
		if submission, err = flags.resolve(ownShell, remote); err == nil && submission.Name == "" {
			submission.Name = "shell"
		}
	} else {
		submission, err = flags.submission(command, args, remote)
	}
	if err != nil {
		return nil, err
	}
	return submission, s.joinTo(submission)
}

func (s *standardInput) joinTo(submission *api.Submission) error {
	if s.pty {
		return s.askForTerminal(submission)
	} else if !s.none {
		s.offerInput(submission)
	}
	return nil
}

func (s *standardInput) askForTerminal(submission *api.Submission) error {
	submission.Stdin = api.StdinName(model.StdinTerminal)
	if kind := os.Getenv("TERM"); kind != "" && submission.Env["TERM"] == "" {
		submission.Env["TERM"] = kind
	}
	switch _, err := submission.Draft(); {
	case err != nil:
		return err
	case s.none:
		return Usagef("--pty and --no-stdin exclude each other")
	case !IsTerminal(os.Stdin):
		return Usagef("--pty needs a terminal as standard input; without --pty, a pipe or a file is passed on as it is")
	}
	return nil
}

func (s *standardInput) offerInput(submission *api.Submission) {
	switch input := stdin.Open(); {
	case input == nil:
	case submission.Array != "" || submission.EachLine != nil:
		input.WhenData(func() { Sayf("the tasks of an array get no standard input; -n leaves this note out") })
	default:
		s.input, submission.Stdin = input, api.StdinName(input.Kind)
	}
}

// catchHangUp has a terminal's hang-up count as an interrupt.
func (s *standardInput) catchHangUp(c *client.Client, interrupts chan<- os.Signal) {
	if s.pty {
		s.terminal = stdin.NewTerminal(func() { interrupts <- syscall.SIGHUP })
		c.Notify = func(err error) {
			Sayf("%v; still waiting, and Enter ~ . hangs up", err)
			s.terminal.EndLine()
		}
	}
}

// restore gives back a terminal that was made raw.
func (s *standardInput) restore() {
	if s.terminal != nil {
		s.terminal.Restore()
	}
}

// passDuring gives a job its standard input for as long as follow runs.
func (s *standardInput) passDuring(ctx context.Context, c *client.Client, id model.JobID, follow func() (api.Job, error)) (api.Job, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	done := make(chan struct{})
	pass := func(pass func(context.Context, *client.Client, model.JobID) error) {
		defer close(done)
		if err := pass(ctx, c, id); err != nil {
			Sayf("job %d cannot be given standard input: %v", id, err)
		}
	}
	if s.input != nil {
		go pass(s.input.Pass)
	}
	if s.terminal == nil {
		return follow()
	}
	go pass(s.terminal.Pass)
	job, err := follow()
	stop()
	if <-done; err == nil && job.State == model.Succeeded && s.terminal.IsOwed() {
		err = errors.New("the last of the terminal's output did not arrive")
	}
	return job, err
}
