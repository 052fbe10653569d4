// Package stdin is `covey run`'s end of its task's standard input: a pipe or a file that it passes on, or a terminal.
package stdin

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/covey-sched/covey/agent/stream"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

const retryPause = 50 * time.Millisecond

// feeder keeps a stream to whichever container runs the job's command.
type feeder struct {
	client *client.Client
	job    model.JobID
	kind   model.Stdin
	// give is run for each attempt, one at a time. Its context ends with its stream.
	give func(context.Context, *stream.Feed)

	name      string
	container model.ContainerID
	feed      *stream.Feed
	endGiving func()
}

// run returns nil once the job or the context has ended.
func (f *feeder) run(ctx context.Context) error {
	f.name, f.endGiving = rand.Text(), func() {}
	defer func() { f.endGiving() }()
	for {
		conn, err := f.client.AttachStdin(ctx, f.job, f.name)
		if err == nil {
			err = f.serve(ctx, conn)
		}
		switch {
		case ctx.Err() != nil || model.CodeOf(err) == model.Conflict:
			return nil
		case err != nil && !client.IsTransient(err):
			return err
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return nil
		}
	}
}

func (f *feeder) serve(ctx context.Context, conn io.ReadWriteCloser) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	frames := model.NewFrameReader(conn)
	var welcome stream.Welcome
	if welcomed := frames.Read(&welcome) == nil; !welcomed { // as by a keeper that has ended the container
		return nil
	}
	switch {
	case welcome.Container < f.container: // a deposed leader's answer
		return nil
	case welcome.Taken:
		return errors.New("it has another client's")
	case welcome.Container > f.container:
		f.begin(ctx, welcome.Container)
	}
	f.feed.Serve(conn, frames)
	return nil
}

func (f *feeder) begin(ctx context.Context, container model.ContainerID) {
	f.endGiving()
	feed := stream.NewFeed(f.kind, func(*stream.FeedFrame) {})
	ctx, cancel := context.WithCancel(ctx)
	var giving sync.WaitGroup
	giving.Go(func() { f.give(ctx, feed) })
	f.container, f.feed, f.endGiving = container, feed, func() {
		cancel()
		feed.Close()
		giving.Wait()
	}
}
