package private

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

// coordinatorCommand, with the recipe's name after it, is what marks a job as a private cluster.
var coordinatorCommand = []string{"covey", "cluster", "coordinate"}

func recipeOf(job api.Job) (name string, isCluster bool) {
	if last := len(job.Command) - 1; last > 0 && slices.Equal(job.Command[:last], coordinatorCommand) {
		return job.Command[last], true
	}
	return "", false
}

// find returns the job of the cluster whose id was typed.
func find(ctx context.Context, c *client.Client, typed string) (api.Job, error) {
	id, err := strconv.ParseUint(strings.TrimSpace(typed), 10, 63)
	if err != nil {
		return api.Job{}, cli.Usagef("%.40q is not a cluster's id; `covey cluster ls` lists them", typed)
	}
	job, err := c.Job(ctx, model.JobID(id))
	if _, isCluster := recipeOf(job); err == nil && !isCluster {
		err = model.Errorf(model.NotFound, "job %d is not a private cluster; `covey cluster ls` lists them", id)
	}
	return job, err
}

// readLog passes on each line that the coordinator has said until one is its contact.
// If none is, the contact has no address, and the job is as it stood at the end.
func readLog(ctx context.Context, c *client.Client, id model.JobID, options client.LogOptions, tell func(string)) (way contact, job api.Job, err error) {
	found := errors.New("found")
	var rest []byte
	options.Output = func(frame *api.LogFrame, data []byte) error {
		if frame.Stream != api.Stdout {
			return nil
		}
		for rest = append(rest, data...); ; {
			line, after, whole := bytes.Cut(rest, []byte("\n"))
			if !whole {
				return nil
			}
			if parsed, ok := parseContact(string(line)); ok {
				way = parsed
				return found
			}
			tell(string(line))
			rest = after
		}
	}
	if job, err = c.Logs(ctx, api.Target{Job: id}, options); errors.Is(err, found) {
		err = nil
	}
	return way, job, err
}

// awaitReady returns once the cluster is, or has ended, or a signal has come.
func awaitReady(ctx context.Context, c *client.Client, id model.JobID, signals <-chan os.Signal, tell func(string)) (contact, error) {
	ctx, release := untilSignal(ctx, signals)
	defer release()
	way, job, err := readLog(ctx, c, id, client.LogOptions{Follow: true, Progress: cli.Narrator(), Interval: time.Second}, tell)
	if way.address == "" && job.State.Ended() {
		err = fmt.Errorf("cluster %d did not come up%s", id, fate(job))
	}
	return way, err
}

// fate completes a sentence about a cluster whose job has ended.
func fate(job api.Job) string {
	switch {
	case job.State == model.Succeeded:
		return ": it was released when no longer in use"
	case job.State == model.Cancelled:
		return ": it was taken down"
	case strings.HasPrefix(job.Reason, model.CauseExit.String()):
		return fmt.Sprintf("; `covey logs %d` has its services' output", job.ID)
	}
	return ": " + job.Reason
}

// checkOwner stops an admin, who may read any job's log, from running a client with settings that another user wrote.
// For all others the node has checked already.
func checkOwner(ctx context.Context, c *client.Client, job api.Job) error {
	caller := job.User
	if text := strings.TrimSpace(os.Getenv("COVEY_TOKEN")); text == "" && os.Geteuid() == 0 {
		caller = "root"
	} else if token, err := api.ParseToken(text); err == nil && token.Kind == api.UserToken {
		tokens, err := c.Tokens(ctx)
		if err != nil {
			return err
		}
		id := api.TokenID(model.DigestOf(token.Secret[:]))
		if at := slices.IndexFunc(tokens, func(t api.TokenInfo) bool { return t.ID == id }); at >= 0 {
			caller = tokens[at].User
		}
	}
	if caller != job.User {
		return model.Errorf(model.Forbidden, "cluster %d belongs to %s, who alone may use it", job.ID, job.User)
	}
	return nil
}
