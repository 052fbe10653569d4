package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/covey-sched/covey/node/api"
)

// Nodes lists the members. If none is the leader, the list comes from gossip.
func (c *Client) Nodes(ctx context.Context) ([]api.Node, error) {
	return c.call[[]api.Node](ctx, request{method: http.MethodGet, path: "nodes"})
}

// RemoveNode shuts a node out of the cluster for good.
func (c *Client) RemoveNode(ctx context.Context, name string) error {
	_, err := c.call[api.Empty](ctx, request{method: http.MethodDelete, path: "nodes/" + url.PathEscape(name)})
	return err
}

// Drain has a node start nothing more or, with a deadline, only what will be gone by then.
func (c *Client) Drain(ctx context.Context, name string, drain api.Drain) (api.Node, error) {
	return c.call[api.Node](ctx, request{method: http.MethodPost, path: "nodes/" + url.PathEscape(name) + "/drain", body: drain})
}

// Resume ends a drain.
func (c *Client) Resume(ctx context.Context, name string) (api.Node, error) {
	return c.call[api.Node](ctx, request{method: http.MethodPost, path: "nodes/" + url.PathEscape(name) + "/resume"})
}

// Queues lists the queues with their shares, each before those below it.
func (c *Client) Queues(ctx context.Context) ([]api.QueueStatus, error) {
	return c.call[[]api.QueueStatus](ctx, request{method: http.MethodGet, path: "queues"})
}

// Invite makes an invitation for nodes.
func (c *Client) Invite(ctx context.Context, wish api.TokenRequest) (api.TokenInfo, error) {
	return c.call[api.TokenInfo](ctx, request{method: http.MethodPost, path: "invitations", body: wish})
}

// CreateToken makes a token for a remote user.
func (c *Client) CreateToken(ctx context.Context, wish api.TokenRequest) (api.TokenInfo, error) {
	return c.call[api.TokenInfo](ctx, request{method: http.MethodPost, path: "tokens", body: wish})
}

// Tokens lists the tokens and invitations that still work.
func (c *Client) Tokens(ctx context.Context) ([]api.TokenInfo, error) {
	return c.call[[]api.TokenInfo](ctx, request{method: http.MethodGet, path: "tokens"})
}

// RevokeToken ends a token or an invitation, given by its id or whole.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	if token, err := api.ParseToken(id); err == nil {
		id = api.TokenID(token.Digest())
	}
	_, err := c.call[api.Empty](ctx, request{method: http.MethodDelete, path: "tokens/" + url.PathEscape(id)})
	return err
}

// Settings returns the cluster's.
func (c *Client) Settings(ctx context.Context) (api.Settings, error) {
	return c.call[api.Settings](ctx, request{method: http.MethodGet, path: "config"})
}

// Apply changes the settings that change gives, and returns all of them.
func (c *Client) Apply(ctx context.Context, change api.Settings) (api.Settings, error) {
	return c.call[api.Settings](ctx, request{method: http.MethodPatch, path: "config", body: change})
}

// Backup writes a copy of the cluster's state, which holds its keys, to w.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	body, err := c.open(ctx, &request{method: http.MethodGet, path: "backup"})
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(w, body)
	return err
}

// Down stops the client's own node, and returns once its containers have ended.
func (c *Client) Down(ctx context.Context) error {
	// A process that is stopped still takes connections. Any answer shows that it runs.
	if _, err := c.callOnce[api.Empty](ctx, &request{method: http.MethodGet}); isUnreachable(err) {
		return err
	}
	_, err := c.callOnce[api.Empty](ctx, &request{method: http.MethodPost, path: "down", wait: 2 * time.Hour})
	return err
}

// Recover makes the client's own node carry on as the one voter of a new generation.
func (c *Client) Recover(ctx context.Context) error {
	_, err := c.callOnce[api.Empty](ctx, &request{method: http.MethodPost, path: "recover", wait: time.Hour})
	return err
}

// Join asks the nodes that an invitation names, in turn, to admit a new one.
func Join(ctx context.Context, invitation api.Token, wish api.JoinRequest) (api.Joined, error) {
	var failures []error
	for _, address := range invitation.Addresses {
		c, err := Remote(address, invitation.String())
		if err != nil {
			return api.Joined{}, err
		}
		joined, err := c.call[api.Joined](ctx, request{method: http.MethodPost, path: "join", body: wish})
		c.Close()
		if !isUnreachable(err) && (err == nil || c.reached.Load()) {
			return joined, err
		}
		failures = append(failures, err)
	}
	return api.Joined{}, errors.Join(failures...)
}
