package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// Allocate is one call of a job's master. Package master keeps the sequences.
func (c *Client) Allocate(ctx context.Context, job model.JobID, allocation *api.Allocation) (api.News, error) {
	_, wait, err := allocation.Parse(job) // JSON would quietly mangle text that is not UTF-8
	if err != nil {
		return api.News{}, err
	}
	return c.call[api.News](ctx, request{method: http.MethodPost, path: fmt.Sprintf("jobs/%d/allocate", job), body: allocation, wait: wait})
}

// Launch starts a process in a granted container.
func (c *Client) Launch(ctx context.Context, id string, launch *api.Launch) error {
	if _, err := launch.Check(); err != nil {
		return err
	}
	_, err := c.call[api.Empty](ctx, request{method: http.MethodPost, path: "containers/" + url.PathEscape(id) + "/launch", body: launch})
	return err
}

// Finish ends an application, as its master.
func (c *Client) Finish(ctx context.Context, job model.JobID, finish api.Finish) error {
	_, err := c.call[api.Empty](ctx, request{method: http.MethodPost, path: fmt.Sprintf("jobs/%d/finish", job), body: finish})
	return err
}

// Heartbeat is the sign of life of a master outside the cluster.
func (c *Client) Heartbeat(ctx context.Context, job model.JobID) (api.Heartbeat, error) {
	return c.call[api.Heartbeat](ctx, request{method: http.MethodPost, path: fmt.Sprintf("jobs/%d/heartbeat", job)})
}

// IsTransient reports whether an error is that of a node or a leader that may be back soon.
func IsTransient(err error) bool { return isUnreachable(err) || model.CodeOf(err) == model.Unavailable }
