package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
)

// Connected makes the body of a command that talks to a node.
func Connected(run func(*cobra.Command, *client.Client, []string) error) func(*cobra.Command, []string) error {
	return connected(run)
}

// NeedsSubcommand makes a command explain itself, or suggest the subcommand that was meant.
func NeedsSubcommand(parent *cobra.Command) { needsSubcommand(parent) }

// Narrator returns a function that tells the user why a job waits, and what else its output does not.
func Narrator() func(api.Job) { return newNarrator() }

// JobFlags gives a command the named ones of `covey submit`'s flags, and returns how to make a job of them.
func JobFlags(command *cobra.Command, names ...string) func(program []string, remote bool) (*api.Submission, error) {
	flags := newJobFlags()
	for _, name := range names {
		command.Flags().AddFlag(flags.set.Lookup(name))
	}
	return flags.resolve
}

// OwnVariables returns those of this process that a job may inherit.
func OwnVariables() map[string]string {
	variables := map[string]string{}
	for _, entry := range slices.Backward(os.Environ()) { // of two with one name, the first counts
		if name, value, _ := strings.Cut(entry, "="); name != "" && !strings.HasPrefix(name, "COVEY_") {
			variables[name] = value
		}
	}
	return variables
}

// OwnUmask returns that of this process.
func OwnUmask() *uint32 {
	umask := syscall.Umask(0o077)
	syscall.Umask(umask)
	return new(uint32(umask))
}

// Run does for a job what `covey run` does, with --pty or with --no-stdin, and returns the code to exit with.
func Run(ctx context.Context, c *client.Client, job *api.Submission, pty, noStdin bool) (int, error) {
	input := &standardInput{pty: pty, none: noStdin}
	err := input.joinTo(job)
	if err == nil {
		err = run(ctx, c, job, input, false)
	}
	if code, quiet := errors.AsType[exitCode](err); quiet {
		return int(code), nil
	}
	return 1, err
}
