package private

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

// listPatience keeps one cluster that does not answer from holding up the list.
const listPatience = 3 * time.Second

// listed is a row of `cluster ls`. Only a ready cluster has a status.
type listed struct {
	ID     model.JobID `json:"id"`
	Name   string      `json:"name"`
	Recipe string      `json:"recipe"`
	User   string      `json:"user"`
	// State is pending, held, starting, ready or unreachable; another user's cluster is just running.
	State string   `json:"state"`
	Nodes []string `json:"nodes"`
	*status
}

func listCommand() *cobra.Command {
	return cli.Reports(&cobra.Command{
		Use: "ls", Short: "List your clusters", Args: cli.Arguments(0, 0),
		RunE: cli.Connected(func(command *cobra.Command, c *client.Client, _ []string) error {
			jobs, err := c.Jobs(command.Context(), api.JobQuery{State: api.Active})
			if err != nil {
				return err
			}
			clusters := []*listed{}
			var asking sync.WaitGroup
			for _, job := range slices.Backward(jobs) {
				if name, isCluster := recipeOf(job); isCluster {
					l := &listed{ID: job.ID, Name: job.Name, Recipe: name, User: job.User, State: string(job.State), Nodes: job.Nodes}
					clusters = append(clusters, l)
					asking.Go(func() { l.ask(command.Context(), c, job) })
				}
			}
			asking.Wait()
			return cli.Report(command, clusters, func(row func(...any)) {
				row("ID", "NAME", "RECIPE", "USER", "STATE", "CLIENTS", "IDLE", "NODES")
				for _, l := range clusters {
					var clients, idle any = "-", "-"
					if l.status != nil {
						clients, idle = l.Clients, seconds(l.Idle)+" of "+seconds(l.IdleLimit)
					}
					row(l.ID, l.Name, l.Recipe, l.User, l.State, clients, idle, strings.Join(l.Nodes, ","))
				}
			})
		}),
	})
}

func seconds(count float64) string { return model.FormatDuration(time.Duration(count) * time.Second) }

func (l *listed) ask(ctx context.Context, c *client.Client, job api.Job) {
	ctx, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	if job.State != model.Running || checkOwner(ctx, c, job) != nil {
		return
	}
	way, _, err := readLog(ctx, c, job.ID, client.LogOptions{}, func(string) {})
	switch l.State = "unreachable"; {
	case way.address != "":
		answer := new(status)
		if conn, err := way.visit(ctx, knock{}, answer); err == nil {
			l.State, l.status = "ready", answer
			_ = conn.Close()
		}
	case err == nil:
		l.State = "starting"
	}
}
