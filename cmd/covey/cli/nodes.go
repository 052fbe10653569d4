package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

func nodesCommand() *cobra.Command {
	return Reports(&cobra.Command{
		Use: "nodes", Short: "List the nodes", GroupID: ClusterGroup, Args: Arguments(0, 0),
		RunE: connected(func(command *cobra.Command, c *client.Client, _ []string) error {
			nodes, err := c.Nodes(command.Context())
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(nodes, func(node api.Node) bool { return node.Leader }) {
				Sayf("the cluster has no leader, so this list comes from gossip; bring a majority of the voters back, or see `covey recover --help`")
			}
			return Report(command, nodes, func(row func(...any)) {
				row("NAME", "RACK", "STATE", "ROLE", "CPUS", "MEMORY", "TASKS", "LOAD", "ISOLATION", "ADDRESS", "NOTE")
				for _, node := range nodes {
					row(node.Name, cmp.Or(node.Rack, "-"), node.State, roleOf(node), fmt.Sprint(node.UsedCPUs, "/", node.CPUs),
						fmt.Sprint(node.UsedMemory, "/", node.Memory), node.Containers, loadOf(node), cmp.Or(node.Isolation, "-"), node.Address,
						noteOn(node))
				}
				row()
				row(describeQuorum(nodes))
			})
		}),
	})
}

func loadOf(node api.Node) string {
	if load, read := node.Readings[model.Load]; read {
		return fmt.Sprintf("%.2f", load)
	}
	return "-"
}

func noteOn(node api.Node) string {
	notes := []string{formatPairs(node.Resources), node.Reason}
	if node.State == api.Draining && !node.DrainBy.IsZero() {
		notes = append(notes, "by "+formatTime(node.DrainBy))
	}
	if node.ReservedFor != 0 {
		notes = append(notes, fmt.Sprint("room reserved for job ", node.ReservedFor))
	}
	for _, hoard := range node.Unfetched {
		notes = append(notes, fmt.Sprintf("%s of %s's unfetched results crowd the disk (jobs %s)", hoard.Bytes, hoard.User, strings.Trim(fmt.Sprint(hoard.Jobs), "[]")))
	}
	return strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; ")
}

func roleOf(node api.Node) string {
	switch {
	case node.Leader:
		return "leader"
	case node.Voter:
		return "voter"
	}
	return "-"
}

func describeQuorum(nodes []api.Node) string {
	voters, up := 0, 0
	for _, node := range nodes {
		if node.Voter {
			voters++
		}
		if node.Voter && node.State != api.Unreachable && node.State != model.NodeLost.String() {
			up++
		}
	}
	spare := up - (voters/2 + 1)
	if spare < 0 {
		return fmt.Sprintf("%d of %s up: the cluster has lost its majority.", up, Count(voters, "voter"))
	}
	text := fmt.Sprintf("%d of %s up: the cluster can survive %s", up, Count(voters, "voter"), Count(spare, "failure"))
	if len(nodes) < 3 {
		text += "; three nodes can survive one"
	}
	return text + "."
}

func drainCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "drain NODE", Short: "Have a node start no more tasks, for maintenance", GroupID: ClusterGroup, Args: Arguments(1, 1),
		Long: "Have a node start no more tasks, until `covey resume`. Those that run are left to end.\n" +
			"With --by it goes on starting tasks whose --time ends by then, and preemptible ones, which are stopped in time.",
		Example: "  covey drain node7 --by 2h",
	}
	var drain api.Drain
	command.Flags().StringVar(&drain.By, "by", "", "the `time` from now by which it should be empty")
	command.RunE = connected(func(command *cobra.Command, c *client.Client, args []string) error {
		if err := checkNoneEmpty(command.Flags()); err != nil {
			return err
		}
		node, err := c.Drain(command.Context(), args[0], drain)
		if err != nil {
			return err
		}
		state := node.State
		if !node.DrainBy.IsZero() {
			state += " until " + formatTime(node.DrainBy)
		}
		Sayf("node %s is %s, with %s; `covey resume %[1]s` ends the drain", node.Name, state, Count(node.Containers, "task"))
		return Report(command, node, silently)
	})
	return Reports(command)
}

func resumeCommand() *cobra.Command {
	return Reports(&cobra.Command{
		Use: "resume NODE", Short: "Let a drained node start tasks again", GroupID: ClusterGroup, Args: Arguments(1, 1),
		RunE: connected(func(command *cobra.Command, c *client.Client, args []string) error {
			node, err := c.Resume(command.Context(), args[0])
			if err != nil {
				return err
			}
			return Report(command, node, silently)
		}),
	})
}

func removeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "remove NODE", Short: "Shut a node out of the cluster for good", GroupID: ClusterGroup, Args: Arguments(1, 1),
		Long: "Shut a node out of the cluster for good.\nIts tasks run again elsewhere once its lease has run out, and the output and unfetched results stored on it can no longer be read.",
		RunE: connected(func(command *cobra.Command, c *client.Client, args []string) error {
			return c.RemoveNode(command.Context(), args[0])
		}),
	}
}

func recoverCommand() *cobra.Command {
	return &cobra.Command{
		Use: "recover", Short: "Carry on from this node when the majority of voters is gone for good", GroupID: ClusterGroup, Args: Arguments(0, 0),
		Long: "Carry on from this node when the majority of voters is gone for good.\n" +
			"Run it on one surviving voter, with its node up. The latest changes may be missing from its log, so unfinished\n" +
			"jobs come back held and job ids skip ahead. If the missing voters are only cut off, do not run it: bring them back.",
		RunE: connected(func(command *cobra.Command, c *client.Client, _ []string) error {
			if err := c.Recover(command.Context()); err != nil {
				return err
			}
			active, err := c.Jobs(command.Context(), api.JobQuery{State: api.Active})
			if err == nil {
				Sayf("this node leads a new generation of the cluster, with %s; `covey jobs` shows which are held, and `covey release` runs them", Count(len(active), "unfinished job"))
			}
			return err
		}),
	}
}
