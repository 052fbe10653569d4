package client

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
	"github.com/covey-sched/covey/sched/model/parcel"
)

// FetchOptions say where a job's files go.
type FetchOptions struct {
	// To is a folder, which is made if need be.
	To string
	// Overwrite replaces files that differ. Otherwise they are left, and listed in Kept.
	Overwrite bool
}

// Fetched says what has become of a job's files. Names are relative to the folder.
type Fetched struct {
	// Files and Bytes count what is in the folder now, and Unchanged those of the files that were there already.
	Files     int64       `json:"files"`
	Bytes     model.Bytes `json:"bytes"`
	Unchanged int64       `json:"unchanged"`
	// Kept has the files that were not brought, since something else has their names.
	Kept []string `json:"kept"`
	// Missing says what else could not be brought, and why.
	Missing []string `json:"missing"`
	// Ended says that the job had, so that it will leave no more.
	Ended bool `json:"ended"`
}

// Fetch brings back the files that a target's finished tasks left, an array's in a folder for each task. It writes nothing outside options.To.
// Once all of a finished job's have arrived, its nodes keep them only for the setting retention.fetched.
func (c *Client) Fetch(ctx context.Context, target api.Target, options FetchOptions) (Fetched, error) {
	route, query := fmt.Sprintf("jobs/%d/files", target.Job), "?"+url.Values{"tasks": {target.Tasks}}.Encode()
	list, err := c.call[api.FileList](ctx, request{method: http.MethodGet, path: route + query, wait: time.Hour})
	d := &delivery{overwrite: options.Overwrite, from: map[string]string{}, Fetched: Fetched{Kept: []string{}, Missing: []string{}, Ended: list.Ended}}
	if err == nil && len(list.Nodes) > 0 {
		err = c.deliver(ctx, d, list.Nodes, options.To, func(node string) string { return route + "/" + url.PathEscape(node) + query })
	}
	if err == nil && list.Ended && target.Tasks == "" && len(d.Kept)+len(d.Missing) == 0 {
		err = c.markFetched(ctx, target.Job, api.Fetched{})
	}
	return d.Fetched, err
}

func (c *Client) deliver(ctx context.Context, d *delivery, nodes []api.NodeFiles, folder string, routeTo func(string) string) (err error) {
	if err = os.MkdirAll(folder, 0o777); err == nil {
		d.root, err = os.OpenRoot(folder)
	}
	if err != nil {
		return err
	}
	defer d.root.Close()
	progress := &meter{client: c}
	for _, node := range nodes {
		progress.total += node.Bytes
	}
	for _, node := range nodes {
		if err = errors.New(node.Missing); node.Missing == "" {
			err = c.receive(ctx, routeTo(node.Node), func(header *tar.Header, content io.Reader) error {
				return d.take(node.Node, header, io.TeeReader(content, progress))
			})
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			d.Missing = append(d.Missing, fmt.Sprintf("files on %s: %v", node.Node, err))
		}
	}
	return nil
}

func (c *Client) receive(ctx context.Context, path string, take func(*tar.Header, io.Reader) error) error {
	body, err := c.open(ctx, &request{method: http.MethodGet, path: path})
	if err != nil {
		return err
	}
	defer body.Close()
	source := bufio.NewReaderSize(body, 64<<10)
	if err = parcel.Each(source, take); errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the transfer broke off")
	}
	_, rest := io.Copy(io.Discard, source)
	return cmp.Or(err, rest)
}

// Discard has a finished job's files removed from its nodes.
func (c *Client) Discard(ctx context.Context, id model.JobID) error {
	return c.markFetched(ctx, id, api.Fetched{Discard: true})
}

func (c *Client) markFetched(ctx context.Context, id model.JobID, fetched api.Fetched) error {
	_, err := c.call[api.Empty](ctx, request{method: http.MethodPost, path: fmt.Sprintf("jobs/%d/fetched", id), body: fetched})
	return err
}
