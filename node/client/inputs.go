package client

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
	"github.com/covey-sched/covey/sched/model/parcel"
)

// copyPatience is how long a submission may take to copy its objects to the voters.
const copyPatience = 24 * time.Hour

// Store sends content to the node, where it waits an hour for a job to name it. write is called again if the node restarts.
func (c *Client) Store(ctx context.Context, write func(io.Writer) error) (model.Object, error) {
	stored, err := c.call[api.Stored](ctx, request{method: http.MethodPost, path: "objects", content: write, wait: copyPatience})
	return stored.ID, err
}

// contentError is a failure to make what is being sent, as opposed to one to send it.
type contentError struct{ error }

func (e contentError) Unwrap() error { return e.error }

// streamOf returns what write writes. Closing it ends that.
func streamOf(write func(io.Writer) error) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		out := bufio.NewWriterSize(writer, 256<<10)
		if err := write(out); err != nil {
			writer.CloseWithError(contentError{err})
		} else {
			writer.CloseWithError(out.Flush())
		}
	}()
	return reader
}

// meter tells a client's Transferred of the bytes that pass.
type meter struct {
	client      *Client
	done, total model.Bytes
}

func (m *meter) Write(data []byte) (int, error) {
	if m.done += model.Bytes(len(data)); m.client.Transferred != nil {
		m.client.Transferred(min(m.done, m.total), m.total)
	}
	return len(data), nil
}

// Upload checks a submission, and returns it with ids in place of paths, and of lines that are too many for a request. Submit does this itself.
func (c *Client) Upload(ctx context.Context, given *api.Submission) (*api.Submission, error) {
	draft, err := given.Draft() // JSON would quietly mangle text that is not UTF-8
	if err != nil {
		return nil, err
	}
	submission, progress := *given, &meter{client: c}
	if model.Bytes(len(draft.Lines)) > model.MaxRequest/16 { // JSON may take six bytes for one
		submission.EachLine, submission.Array = nil, draft.Job.Spec.Array.String()
		if draft.Job.AtOnce > 0 {
			submission.Array += fmt.Sprint("%", draft.Job.AtOnce)
		}
		if submission.Lines, err = c.Store(ctx, func(to io.Writer) error { _, err := to.Write(draft.Lines); return err }); err != nil {
			return nil, err
		}
	}
	submission.Inputs = slices.Clone(given.Inputs)
	for _, input := range given.Inputs {
		if input.Path != "" {
			size, _, err := treeOf(input).Size(unreadable) // which also finds most faults before anything is sent
			if progress.total += model.Bytes(size); err != nil {
				return nil, err
			}
		}
	}
	for i, input := range given.Inputs {
		if input.Path != "" {
			submission.Inputs[i].Path = ""
			submission.Inputs[i].Archive, err = c.Store(ctx, func(to io.Writer) error { return pack(input, io.MultiWriter(to, progress)) })
		}
		if err != nil {
			return nil, model.In("sending "+input.Name, err)
		}
	}
	return &submission, nil
}

func unreadable(err error) error {
	return model.Errorf(model.Invalid, "an input cannot be read: %v", err)
}

func treeOf(input api.Input) parcel.Tree {
	return parcel.Tree{Path: input.Path, Name: path.Clean(input.Name), Portable: true}
}

func pack(input api.Input, to io.Writer) (err error) {
	archive, tree := tar.NewWriter(to), treeOf(input)
	for i, letter := range tree.Name {
		if letter == '/' {
			err = cmp.Or(err, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: tree.Name[:i], Mode: 0o755}))
		}
	}
	return cmp.Or(err, tree.Pack(archive, unreadable), archive.Close())
}
