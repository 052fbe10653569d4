package cli

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

func queuesCommand() *cobra.Command {
	return Reports(&cobra.Command{
		Use: "queues", Short: "Show the shares of the queues and their users", GroupID: ClusterGroup, Args: Arguments(0, 0),
		Long: "Show the shares of the queues and their users.\n" +
			"SHARE is the largest part of any one resource that it uses or has reserved, and PAST the decaying average of its use.",
		RunE: connected(func(command *cobra.Command, c *client.Client, _ []string) error {
			queues, err := c.Queues(command.Context())
			if err != nil {
				return err
			}
			return Report(command, queues, func(row func(...any)) {
				row("QUEUE", "USER", "GUARANTEE", "WEIGHT", "LIMIT", "SHARE", "PAST", "RUNNING", "PENDING", "USED", "RESERVED")
				depths := map[string]int{"": -1}
				standing := func(s api.Standing, cells ...any) {
					row(append(cells, formatShare(s.Share), formatShare(s.PastShare), s.Running, s.Pending, formatAmounts(s.Used), formatAmounts(s.Reserved))...)
				}
				for _, q := range queues {
					depths[q.Name] = depths[q.Parent] + 1
					standing(q.Standing, strings.Repeat("  ", depths[q.Name])+q.Name, submittersOf(&q), cmp.Or(q.Guarantee, "-"), *q.Weight, cmp.Or(q.Limit, "-"))
					for _, user := range q.ByUser {
						standing(user.Standing, "", user.User, "", "", cmp.Or(q.UserLimit, "-"))
					}
				}
			})
		}),
	})
}

func submittersOf(q *api.QueueStatus) string {
	switch {
	case q.Users == nil:
		return "-"
	case len(*q.Users) == 0:
		return "(closed)"
	case len(*q.Users) > 3:
		return "(only " + Count(len(*q.Users), "user") + ")"
	}
	return "(only " + strings.Join(*q.Users, ",") + ")"
}

func formatShare(share float64) string { return fmt.Sprint(math.Round(share*1000)/10, "%") }

func formatAmounts(amounts map[string]float64) string {
	if amounts[model.CPUs] == 0 {
		return "-"
	}
	parts := []string{fmt.Sprint("cpus=", amounts[model.CPUs])}
	if memory := model.Bytes(amounts[model.Memory]); memory > 0 {
		parts = append(parts, "memory="+memory.String())
	}
	named := maps.Clone(amounts)
	delete(named, model.CPUs)
	if delete(named, model.Memory); len(named) > 0 {
		parts = append(parts, formatPairs(named))
	}
	return strings.Join(parts, ",")
}
