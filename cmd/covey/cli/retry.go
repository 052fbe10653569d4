package cli

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
)

func retryCommand() *cobra.Command {
	return Reports(&cobra.Command{
		Use: "retry ID...", Short: "Run a job's failed tasks again", GroupID: JobGroup, Args: Arguments(1, -1),
		Long:    "Run a job's failed tasks again, under the same id, which is printed.\nJobs that failed for want of it can be named too, and wait for it afresh.",
		Example: "  covey retry 42 && covey wait 42",
		RunE: connected(func(command *cobra.Command, c *client.Client, args []string) error {
			targets, err := parseTargets(args)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(targets, func(target api.Target) bool { return target.Tasks != "" }) {
				return Usagef("all of a job's failed tasks are retried together, so name it without tasks")
			}
			slices.SortFunc(targets, func(a, b api.Target) int { return cmp.Compare(a.Job, b.Job) }) // each before those that depend on it
			jobs := []api.Job{}
			var code exitCode
			for _, target := range slices.Compact(targets) {
				if job, err := c.Retry(command.Context(), target.Job); err != nil {
					Sayf("%v", err)
					code = 1
				} else {
					jobs = append(jobs, job)
				}
			}
			return cmp.Or[error](Report(command, jobs, func(row func(...any)) {
				for _, job := range jobs {
					row(job.ID)
				}
			}), code)
		}),
	})
}
