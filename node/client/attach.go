package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/covey-sched/covey/sched/model"
)

// Attach returns a connection to the steward that the caller's parallel job has on a node. It tries once.
func (c *Client) Attach(ctx context.Context, node string) (io.ReadWriteCloser, error) {
	return c.upgrade(ctx, &request{method: http.MethodPost, path: "nodes/" + url.PathEscape(node) + "/attach"})
}

// AttachStdin returns a connection to a job's standard input, once the job runs. It tries once, and feeder is the same in each try.
func (c *Client) AttachStdin(ctx context.Context, job model.JobID, feeder string) (io.ReadWriteCloser, error) {
	return c.upgrade(ctx, &request{method: http.MethodPost, path: fmt.Sprintf("jobs/%d/stdin", job), id: feeder})
}

func (c *Client) upgrade(ctx context.Context, r *request) (io.ReadWriteCloser, error) {
	body, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	return body.(io.ReadWriteCloser), nil // as that of a 101 is
}
