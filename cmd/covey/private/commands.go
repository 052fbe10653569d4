// Package private is `covey cluster`: clusters of a framework's own services, each inside one parallel job.
//
// The job's command is a coordinator, which starts a supervisor on each node through `covey exec` and tells them
// which services to run. When all are ready it writes to the job's log how to reach it. A client reads that, and
// gets its settings over a connection that keeps the cluster from being idle. The scheduler sees only a job.
package private

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/private/recipe"
)

// Commands returns `covey cluster`.
func Commands() []*cobra.Command {
	command := &cobra.Command{
		Use: "cluster", Short: "Bring up a private cluster of a framework on some nodes", GroupID: cli.JobGroup,
		Example: "  id=$(covey cluster up RECIPE --nodes 3)\n  covey cluster run $id -- ./client\n  covey cluster down $id",
	}
	command.AddCommand(upCommand(), listCommand(), runCommand(), downCommand(), recipeCommand())
	command.AddCommand(inJob("supervise", supervise), inJob("coordinate", func(ctx context.Context) error {
		if err := coordinate(ctx); err != nil {
			fmt.Println(err)
			return cli.Exit(1, nil)
		}
		return nil
	}))
	cli.NeedsSubcommand(command)
	return []*cobra.Command{command}
}

// inJob makes a command that only a cluster's job runs. Arguments are for those who list jobs.
func inJob(name string, run func(context.Context) error) *cobra.Command {
	return &cobra.Command{Use: name, Hidden: true, DisableFlagParsing: true, RunE: func(command *cobra.Command, _ []string) error {
		ctx, release := signal.NotifyContext(command.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer release()
		return run(ctx)
	}}
}

func recipeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "recipe [NAME | FILE]", Short: "List the built-in recipes, print one, or check a file and print it as it is understood",
		Args: cli.Arguments(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cli.Report(command, nil, func(row func(...any)) {
					for _, name := range recipe.Builtins() {
						if r, err := recipe.Load(name); err == nil {
							row(name, r.About)
						}
					}
				})
			}
			if text, found := recipe.Source(args[0]); found {
				_, err := os.Stdout.Write(text)
				return err
			}
			r, err := recipe.Load(args[0])
			if err != nil {
				return err
			}
			encoder := yaml.NewEncoder(os.Stdout)
			encoder.SetIndent(2)
			return encoder.Encode(r)
		},
	}
}
