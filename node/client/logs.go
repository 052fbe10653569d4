package client

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// LogOptions say what to do with a job's output.
type LogOptions struct {
	// Follow sends output as it is written until the tasks have ended, riding out
	// restarts of the node and elections. Otherwise what there is comes task by task.
	Follow bool
	// Output gets each piece. data holds only during the call.
	Output func(frame *api.LogFrame, data []byte) error
	// Idle, if set, is called before each wait for more.
	Idle func() error
	// Progress, if set, is told how the job stands: first of all, and then at least every Interval.
	Progress func(api.Job)
	Interval time.Duration
}

// ErrOutputMissing is wrapped by the error of a stream that is whole but for what some node could not give.
var ErrOutputMissing = errors.New("not all output could be read")

type logReader struct {
	LogOptions
	ride    rider
	offsets map[model.NodeID]int64
	job     api.Job
	missing []string
	data    []byte
}

// Logs reads a target's output, and returns the job as it stood at the end.
func (c *Client) Logs(ctx context.Context, target api.Target, options LogOptions) (api.Job, error) {
	l := &logReader{LogOptions: options, ride: rider{client: c, attached: c.reached.Load()}, offsets: map[model.NodeID]int64{}}
	for {
		params := url.Values{"tasks": {target.Tasks}, "follow": {fmt.Sprint(options.Follow)}}
		if options.Interval > 0 {
			params.Set("wait", options.Interval.String())
		}
		var cursors []string
		for node, offset := range l.offsets {
			cursors = append(cursors, fmt.Sprint(node, ":", offset))
		}
		params.Set("from", strings.Join(cursors, ","))
		body, err := c.open(ctx, &request{method: http.MethodGet, path: fmt.Sprintf("jobs/%d/logs?%s", target.Job, params.Encode())})
		if err == nil {
			err = l.read(bufio.NewReaderSize(body, 128<<10))
			_ = body.Close()
		}
		switch {
		case err == nil && l.missing != nil:
			return l.job, fmt.Errorf("%w: %s", ErrOutputMissing, strings.Join(l.missing, "; "))
		case err == nil:
			return l.job, nil
		case !options.Follow || !l.ride.ridesOut(ctx, err):
			return l.job, cmp.Or(context.Cause(ctx), err)
		}
	}
}

func (l *logReader) read(source *bufio.Reader) error {
	l.missing = nil
	for {
		if source.Buffered() == 0 && l.Idle != nil {
			if err := l.Idle(); err != nil {
				return err
			}
		}
		var frame api.LogFrame
		line, err := source.ReadBytes('\n')
		if err == nil {
			err = json.Unmarshal(line, &frame)
		}
		if err == nil {
			l.data = slices.Grow(l.data[:0], frame.Size)[:frame.Size]
			_, err = io.ReadFull(source, l.data)
		}
		switch {
		case err != nil:
			return l.ride.client.unreachable(err)
		case frame.Error != nil:
			return frame.Error
		case frame.Done:
			return nil
		case frame.Missing != "":
			l.missing = append(l.missing, frame.Missing)
		case frame.Job != nil:
			l.ride.succeeded()
			if l.job = *frame.Job; l.Progress != nil {
				l.Progress(l.job)
			}
		default:
			l.offsets[frame.Node] = frame.Next
			if err := l.Output(&frame, l.data); err != nil {
				return err
			}
		}
	}
}
