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
	return reports(&cobra.Command{
		Use: "nodes", Short: "List the nodes", GroupID: ClusterGroup, Args: Arguments(0, 0),
		RunE: connected(func(command *cobra.Command, c *client.Client, _ []string) error {
			nodes, err := c.Nodes(command.Context())
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(nodes, func(node api.Node) bool { return node.Leader }) {
				Sayf("the cluster has no leader, so this list comes from gossip; bring a majority of the voters back, or see `covey recover --help`")
			}
			return report(command, nodes, func(row func(...any)) {
				row("NAME", "RACK", "STATE", "ROLE", "CPUS", "MEMORY", "TASKS", "ISOLATION", "ADDRESS", "NOTE")
				for _, node := range nodes {
					row(node.Name, cmp.Or(node.Rack, "-"), node.State, roleOf(node), fmt.Sprint(node.UsedCPUs, "/", node.CPUs),
						fmt.Sprint(node.UsedMemory, "/", node.Memory), node.Containers, cmp.Or(node.Isolation, "-"), node.Address,
						strings.TrimSpace(formatResources(node.Resources)+" "+node.Reason))
				}
				row()
				row(describeQuorum(nodes))
			})
		}),
	})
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

func removeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "remove NODE", Short: "Shut a node out of the cluster for good", GroupID: ClusterGroup, Args: Arguments(1, 1),
		Long: "Shut a node out of the cluster for good.\nIts tasks run again elsewhere once its lease has run out, and the output stored on it can no longer be read.",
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
