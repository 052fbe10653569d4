package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
)

// Attach returns a connection to the steward that the caller's parallel job has on a node. It tries once.
func (c *Client) Attach(ctx context.Context, node string) (io.ReadWriteCloser, error) {
	body, err := c.open(ctx, &request{method: http.MethodPost, path: "nodes/" + url.PathEscape(node) + "/attach"})
	if err != nil {
		return nil, err
	}
	return body.(io.ReadWriteCloser), nil // as that of a 101 is
}
