package cli

import (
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
