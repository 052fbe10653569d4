// Package cli is covey's client commands. They parse and print; the work is done through node/client.
package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

// Host is what the binary adds to the client.
type Host struct {
	Commands func() []*cobra.Command
	// StartLocal starts a temporary cluster, and returns the data folder of one of its nodes.
	StartLocal func(nodes int) (dataDir string, stop func(), err error)
	Translate  Translator
}

// The groups in `covey --help`.
const (
	JobGroup     = "jobs"
	ClusterGroup = "cluster"
)

const exitUsage = 2

// exitCode ends the program with nothing more to say.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprint("exit code ", int(e)) }

// Exit returns what ends a command with a code, having said err if there is one. A wrong call keeps its own code.
func Exit(code int, err error) error {
	if err != nil && model.CodeOf(err) == model.Invalid {
		return err
	}
	if err != nil {
		Sayf("%v", err)
	}
	return exitCode(code)
}

// Usagef returns the error for a wrong call.
func Usagef(format string, args ...any) error { return model.Errorf(model.Invalid, format, args...) }

// Main runs the command in os.Args and returns the exit code.
func Main(host Host) int {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use: "covey", Short: "A peer-to-peer cluster scheduler", Version: model.Release(), SilenceErrors: true, SilenceUsage: true,
		Example: "  covey up --detach\n  covey run --array 1-100 -- sh -c 'echo $COVEY_TASK on $COVEY_NODE'",
	}
	root.AddGroup(&cobra.Group{ID: JobGroup, Title: "Jobs:"}, &cobra.Group{ID: ClusterGroup, Title: "Cluster:"})
	addCommands(root, host)
	root.PersistentFlags().String("data-dir", "", "the data `folder` of the node on this machine (default $COVEY_DIR, else the user's or the system's)")
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return Usagef("%v; see `%s --help`", explainFlagError(command.Flags(), err), command.CommandPath())
	})
	needsSubcommand(root)

	err := root.Execute()
	if code, quiet := errors.AsType[exitCode](err); quiet || err == nil {
		return int(code)
	}
	Sayf("%v", err)
	if code := model.CodeOf(err); code == model.Invalid || code == model.TooLarge {
		return exitUsage
	}
	return 1
}

// addCommands leaves out the rest for those that scripts call in loops, since making them all is a part of such a call's time.
func addCommands(root *cobra.Command, host Host) {
	switch strings.Join(os.Args[1:min(len(os.Args), 2)], "") {
	case "run":
		root.AddCommand(runCommand(host))
	case "submit":
		root.AddCommand(submitCommand(host))
	default:
		root.AddCommand(runCommand(host), submitCommand(host), waitCommand(), statusCommand(), jobsCommand(), showCommand(), logsCommand(), fetchCommand(), whyCommand())
		root.AddCommand(cancelCommand(), holdCommand(), releaseCommand(), retryCommand(), editCommand())
		root.AddCommand(host.Commands()...)
		root.AddCommand(nodesCommand(), queuesCommand(), drainCommand(), resumeCommand(), inviteCommand(), tokenCommand(), removeCommand())
		root.AddCommand(configCommand(), applyCommand(), backupCommand(), recoverCommand())
	}
}

func needsSubcommand(parent *cobra.Command) {
	parent.Args, parent.FParseErrWhitelist.UnknownFlags = cobra.ArbitraryArgs, true
	parent.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			command.SetOut(os.Stderr)
			return errors.Join(command.Help(), exitCode(exitUsage))
		}
		var names []string
		for _, sub := range command.Commands() {
			names = append(names, sub.Name())
		}
		return Usagef("unknown command %q%s; see `%s --help`", args[0], model.Suggest(args[0], names), command.CommandPath())
	}
}

func explainFlagError(flags *pflag.FlagSet, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok && strings.HasPrefix(invalid.GetFlag().Value.Type(), "int") {
		return Usagef("--%s takes a whole number of ordinary size, not %.40q", invalid.GetFlag().Name, invalid.GetValue())
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return Usagef("%v", err)
	}
	var names []string
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			names = append(names, "--"+flag.Name)
		}
	})
	typed := unknown.GetSpecifiedShortnames()
	if typed == "" {
		typed = unknown.GetSpecifiedName()
	}
	if strings.HasPrefix(typed, "gpu") && flags.Lookup("resource") != nil { // one letter from --cpus
		return Usagef("%v; GPUs are a named resource: --resource gpu=N", err)
	}
	return Usagef("%v%s", err, model.Suggest("--"+strings.SplitN(typed, "=", 2)[0], names))
}

// Arguments checks that a command has from least to most arguments; a most of -1 is no limit.
func Arguments(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return Usagef("wrong number of arguments; usage: %s", command.UseLine())
		}
		return nil
	}
}

// DataDir returns what --data-dir was set to.
func DataDir(command *cobra.Command) string { return command.Flag("data-dir").Value.String() }

func connect(command *cobra.Command) (c *client.Client, err error) {
	if dir := DataDir(command); dir != "" {
		c = client.Local(dir, os.Getenv("COVEY_TOKEN"))
	} else if c, err = client.FromEnvironment(); err != nil {
		return nil, err
	}
	c.Notify = func(err error) { Sayf("%v; still waiting", err) }
	if showsBar() {
		c.Transferred = newTransferBar()
	}
	return c, nil
}

// connected makes the body of a command that talks to a node.
func connected(run func(*cobra.Command, *client.Client, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		c, err := connect(command)
		if err != nil {
			return err
		}
		return run(command, c, args)
	}
}

// Pairs reads the values of a repeated NAME=VALUE flag.
func Pairs(flag string, given []string) (map[string]string, error) {
	pairs := map[string]string{}
	for _, pair := range given {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, Usagef("--%s takes NAME=VALUE, not %.80q", flag, pair)
		}
		pairs[name] = value
	}
	return pairs, nil
}
