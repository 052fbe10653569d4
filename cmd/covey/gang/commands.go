//go:build linux

package gang

import (
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/cmd/covey/cli"
)

// Commands returns `covey each` and `covey exec`.
func Commands() []*cobra.Command {
	each := &cobra.Command{
		Use: "each [flags] -- COMMAND [ARG...]", Short: "Inside a parallel job, run a command on every slot", GroupID: cli.JobGroup, Args: cli.Arguments(1, -1),
		Example: "  covey run --slots 8 -- covey each -- sh -c 'echo rank $COVEY_RANK of $COVEY_SIZE on $COVEY_NODE'",
	}
	each.Flags().SetInterspersed(false)
	perNode := each.Flags().Bool("per-node", false, "run one copy on each node")
	input := each.Flags().String("stdin", "all", "which `copies` get the standard input: all, first or none")
	each.RunE = func(_ *cobra.Command, args []string) error {
		readers, known := map[string]int{"all": math.MaxInt, "first": 1, "none": 0}[strings.ToLower(*input)]
		if !known {
			return cli.Usagef("--stdin is all, first or none, not %.40q", *input)
		}
		return cli.Exit(runEach(args, *perNode, readers))
	}

	exec := &cobra.Command{
		Use: "exec [flags] NODE -- COMMAND [ARG...]", Short: "Inside a parallel job, run a command on one of its nodes", GroupID: cli.JobGroup,
	}
	exec.Flags().SetInterspersed(false)
	noInput := exec.Flags().BoolP("no-stdin", "n", false, "leave the standard input alone, as a loop that reads it needs")
	exec.RunE = func(command *cobra.Command, args []string) error {
		if len(args) > 1 && args[1] == "--" {
			args = append(args[:1], args[2:]...)
		}
		if err := cli.Arguments(2, -1)(command, args); err != nil {
			return err
		}
		return cli.Exit(execOn(args[0], args[1:], !*noInput))
	}
	return []*cobra.Command{each, exec}
}
