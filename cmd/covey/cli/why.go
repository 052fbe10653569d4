package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

func whyCommand() *cobra.Command {
	return Reports(&cobra.Command{
		Use: "why ID", Short: "Say why a job waits, and when it should start", GroupID: JobGroup, Args: Arguments(1, 1),
		RunE: connected(func(command *cobra.Command, c *client.Client, args []string) error {
			target, err := parseTarget(args[0])
			if err != nil {
				return err
			}
			if target.Tasks != "" {
				tasks, err := c.Tasks(command.Context(), target, false)
				if err != nil {
					return err
				}
				if !slices.ContainsFunc(tasks, func(task api.Task) bool { return task.State == model.Pending || task.State == model.Held }) {
					why := api.Why{Job: target.Job, State: tasks[0].State, Reason: args[0] + " does not wait", Ahead: []api.Ahead{}, RuledOut: []api.RuledOut{}}
					return Report(command, why, func(row func(...any)) { describeWait(row, &why) })
				}
			}
			why, err := c.Why(command.Context(), target.Job)
			if err != nil {
				return err
			}
			return Report(command, why, func(row func(...any)) { describeWait(row, &why) })
		}),
	})
}

func describeWait(row func(...any), why *api.Why) {
	field := fieldsTo(row)
	list := func(label string, lines []string) {
		for _, line := range lines {
			row(label, line)
			label = ""
		}
	}
	field("Job", fmt.Sprintf("%d, %s", why.Job, why.State))
	field("Why", why.Reason)
	if why.Overdue {
		field("Overdue", "it has waited long enough to go ahead of fair share")
	}
	field("Reserved on", strings.Join(why.Reserved, ", "))
	var ahead, nodes []string
	for _, other := range why.Ahead {
		switch tasks := Count(other.Tasks, "task"); {
		case other.Job != 0:
			ahead = append(ahead, fmt.Sprintf("%s of the same user, from job %d", tasks, other.Job))
		case other.User != "":
			ahead = append(ahead, fmt.Sprintf("user %s, with %s waiting", other.User, tasks))
		default:
			ahead = append(ahead, fmt.Sprintf("queue %s, with %s waiting", other.Queue, tasks))
		}
	}
	if why.MoreAhead > 0 {
		ahead = append(ahead, fmt.Sprintf("and %d more", why.MoreAhead))
	}
	for _, ruledOut := range why.RuledOut {
		nodes = append(nodes, fmt.Sprintf("%s: %s (%s)", Count(ruledOut.Count, "node"), ruledOut.Reason, ruledOut.Examples))
	}
	list("Ahead:", ahead)
	list("Ruled out:", nodes)
	if start := why.ExpectedStart; !start.IsZero() {
		field("Should start", fmt.Sprintf("in about %s, at %s, going by time limits and past run times", formatSpan(max(time.Until(start), time.Second).Round(time.Second)), formatTime(start)))
	} else if why.Unforeseeable {
		field("Should start", "when tasks end that gave no --time, and whose kind has not ended before")
	}
}
