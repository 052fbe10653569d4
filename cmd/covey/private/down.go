package private

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

func downCommand() *cobra.Command {
	return &cobra.Command{
		Use: "down ID...", Short: "End clusters, and wait until nothing of them is left", Args: cli.Arguments(1, -1),
		RunE: cli.Connected(func(command *cobra.Command, c *client.Client, args []string) error {
			for _, typed := range args {
				job, err := find(command.Context(), c, typed)
				if err != nil {
					return err
				}
				if job.State.Ended() {
					cli.Sayf("cluster %d had already ended%s", job.ID, fate(job))
				} else if err := takeDown(command.Context(), c, job.ID); err != nil {
					return err
				}
			}
			return nil
		}),
	}
}

// takeDown returns when nothing of the cluster is left.
func takeDown(ctx context.Context, c *client.Client, id model.JobID) error {
	_, err := c.Cancel(ctx, api.Target{Job: id})
	if err == nil {
		_, err = c.Wait(ctx, id, 0, nil)
	}
	return err
}
