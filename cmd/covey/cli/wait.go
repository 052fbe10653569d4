package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

func waitCommand() *cobra.Command {
	return Reports(&cobra.Command{
		Use: "wait ID[.TASK]...", Short: "Wait for jobs to end; exit 0 only if all succeeded", GroupID: JobGroup, Args: Arguments(1, -1),
		RunE: connected(func(command *cobra.Command, c *client.Client, args []string) error {
			ctx := command.Context()
			targets, err := parseTargets(args)
			if err != nil {
				return err
			}
			// A mistyped id should not show only after hours. Ids rise, so the highest stands for all.
			if len(targets) > 1 {
				if _, err := c.Job(ctx, slices.MaxFunc(targets, func(a, b api.Target) int { return cmp.Compare(a.Job, b.Job) }).Job); err != nil {
					return err
				}
			}
			var ended []any
			var code exitCode
			for _, target := range targets {
				outcome, succeeded, err := await(ctx, c, target)
				if err != nil {
					return err
				}
				if ended = append(ended, outcome...); !succeeded {
					code = 1
				}
			}
			return cmp.Or[error](Report(command, ended, silently), code)
		}),
	})
}

// await returns the job, or the tasks, that a target names once they have ended.
func await(ctx context.Context, c *client.Client, target api.Target) (ended []any, succeeded bool, err error) {
	if target.Tasks != "" {
		tasks, err := c.Tasks(ctx, target, true)
		succeeded = true
		for _, task := range tasks {
			if ended = append(ended, task); task.State != model.Succeeded && succeeded {
				Sayf("task %d.%d %s: %s", task.Job, task.Task, task.State, task.Reason)
				succeeded = false
			}
		}
		return ended, succeeded, err
	}
	var interval time.Duration
	if showsBar() {
		interval = progressEvery
		defer statusLine.set("")
	}
	var last model.State
	job, err := c.Wait(ctx, target.Job, interval, func(job api.Job) {
		if job.State == model.Held && last != model.Held {
			Sayf("job %d is %s", job.ID, job.Reason)
		}
		if last = job.State; interval > 0 {
			showProgress(job)
		}
	})
	if err == nil {
		sayOutcome(job)
	}
	return []any{job}, job.State == model.Succeeded, err
}

func statusCommand() *cobra.Command {
	return Reports(&cobra.Command{
		Use: "status ID[.TASK]", Short: "Print running, success or failed, for workflow tools", GroupID: JobGroup, Args: Arguments(1, 1),
		RunE: connected(func(command *cobra.Command, c *client.Client, args []string) error {
			target, err := parseTarget(args[0])
			if err != nil {
				return err
			}
			states, err := statesOf(command.Context(), c, target)
			if err != nil {
				return err
			}
			status := "success"
			switch {
			case slices.Contains(states, api.Forgotten):
				return model.Errorf(model.NotFound, "the result of %s is no longer in the history", args[0])
			case slices.ContainsFunc(states, func(state model.State) bool { return !state.Ended() }):
				status = "running"
			case slices.ContainsFunc(states, func(state model.State) bool { return state != model.Succeeded }):
				status = "failed"
			}
			return Report(command, map[string]string{"status": status}, func(row func(...any)) { row(status) })
		}),
	})
}

func statesOf(ctx context.Context, c *client.Client, target api.Target) (states []model.State, err error) {
	if target.Tasks == "" {
		job, err := c.Job(ctx, target.Job)
		return []model.State{job.State}, err
	}
	tasks, err := c.Tasks(ctx, target, false)
	for _, task := range tasks {
		states = append(states, task.State)
	}
	return states, err
}
