package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

// stopPatience lets `covey cancel` return after most tasks have died, without sitting out a grace period.
const stopPatience = time.Second

func cancelCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "cancel [ID[.TASKS]...]", Short: "Cancel jobs or tasks", Example: "  covey cancel 42 43.7 44.100-200\n  covey cancel --name sweep",
	}
	return selecting(command, func(ctx context.Context, c *client.Client, targets []api.Target) ([]api.Job, error) {
		jobs, err := c.Cancel(ctx, targets...)
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, stopPatience)
		defer cancel()
		for i, job := range jobs {
			switch {
			case job.State == model.Succeeded || job.State == model.Failed && job.Tasks.Cancelled == 0:
				Sayf("job %d had already %s", job.ID, job.State)
			case targets[i].Tasks != "":
				_, _ = c.Tasks(ctx, targets[i], true) // the cancellation stands either way
			case !job.State.Ended():
				if ended, err := c.Wait(ctx, job.ID, 0, nil); err == nil {
					jobs[i] = ended
				} else {
					Sayf("job %d is cancelled, and its tasks are still stopping", job.ID)
				}
			}
		}
		return jobs, nil
	})
}

// selecting makes a command act on jobs chosen by id, name or user.
func selecting(command *cobra.Command, act func(context.Context, *client.Client, []api.Target) ([]api.Job, error)) *cobra.Command {
	query := api.JobQuery{State: api.Active}
	command.GroupID = JobGroup
	nameFlag := "name"
	if command.Flags().Lookup(nameFlag) != nil {
		nameFlag = "named"
	}
	command.Flags().StringVar(&query.Name, nameFlag, "", "all unfinished jobs with this `name`")
	command.Flags().StringVar(&query.User, "user", "", "all unfinished jobs of this `user`")
	command.RunE = connected(func(command *cobra.Command, c *client.Client, args []string) error {
		targets, err := parseTargets(args)
		if err := cmp.Or(err, checkNoneEmpty(command.Flags())); err != nil {
			return err
		}
		if filtered := query.Name != "" || query.User != ""; filtered == (len(args) > 0) {
			return Usagef("name the jobs either by id, or with --%s and --user", nameFlag)
		}
		if len(args) == 0 {
			matches, err := c.Jobs(command.Context(), query)
			if err != nil {
				return err
			}
			if len(matches) == 0 {
				return model.Errorf(model.NotFound, "none of the unfinished jobs that you may see matches")
			}
			for _, job := range matches {
				targets = append(targets, api.Target{Job: job.ID})
			}
		}
		jobs, err := act(command.Context(), c, targets)
		if err != nil {
			return err
		}
		return Report(command, jobs, silently)
	})
	return Reports(command)
}
