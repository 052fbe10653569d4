package cli

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

func logsCommand() *cobra.Command {
	command := &cobra.Command{Use: "logs ID[.TASK]", Short: "Print a job's output", GroupID: JobGroup, Args: Arguments(1, 1)}
	follow := command.Flags().BoolP("follow", "f", false, "go on printing until the job has ended")
	command.RunE = connected(func(command *cobra.Command, c *client.Client, args []string) error {
		target, err := parseTarget(args[0])
		if err != nil {
			return err
		}
		if *follow {
			job, err := c.Job(command.Context(), target.Job)
			if err != nil {
				return err
			}
			*follow = !job.State.Ended() // a finished job's output can come in the order of its tasks
		}
		job, err := streamOutput(command.Context(), c, target, *follow, func(api.Job) {})
		if err == nil && job.Output != "" {
			Sayf("job %d writes its output to %s", job.ID, job.Output)
		}
		if job.State == model.Failed && job.CPUTime == 0 { // it never ran, so nothing else says why
			sayOutcome(job)
		}
		return err
	})
	return command
}

// streamOutput copies a target's output to this process's own streams.
func streamOutput(ctx context.Context, c *client.Client, target api.Target, follow bool, narrate func(api.Job)) (api.Job, error) {
	out := &outputWriter{partial: map[source][]byte{}}
	bar := follow && target.Tasks == "" && showsBar()
	options := client.LogOptions{Follow: follow, Output: out.add, Idle: out.flush, Interval: 2 * time.Second, Progress: func(job api.Job) {
		out.inLines = (job.Tasks.Total > 1 || job.App != nil) && !isOneTask(target)
		if narrate(job); bar {
			showProgress(job)
		}
	}}
	if bar {
		options.Interval = progressEvery
	}
	job, err := c.Logs(ctx, target, options)
	statusLine.set("")
	return job, cmp.Or(err, out.finish())
}

const (
	// maxLine is the longest that is held back for its end; a longer one goes out in pieces.
	maxLine = 64 * model.MiB
	// writeSize is how much output is gathered for one write.
	writeSize = 32 << 10
)

type source struct {
	task    model.Task
	attempt uint32
	file    *os.File
}

// outputWriter passes one task's output on byte for byte, and that of several in whole lines.
type outputWriter struct {
	inLines bool
	partial map[source][]byte
	// waiting is output for file that has not been written yet.
	file    *os.File
	waiting []byte
	err     error
}

func (w *outputWriter) add(frame *api.LogFrame, data []byte) error {
	from := source{frame.Task, frame.Attempt, os.Stdout}
	if frame.Stream == api.Stderr {
		from.file = os.Stderr
	}
	switch {
	case frame.Stream == api.EndOfOutput:
		w.endLine(from)
		w.endLine(source{frame.Task, frame.Attempt, os.Stderr})
	case !w.inLines:
		w.write(from.file, data)
	case bytes.IndexByte(data, '\n') < 0 && model.Bytes(len(w.partial[from])) < maxLine:
		w.partial[from] = append(w.partial[from], data...)
	default:
		end := bytes.LastIndexByte(data, '\n') + 1
		w.write(from.file, w.partial[from])
		w.write(from.file, data[:end])
		if delete(w.partial, from); end < len(data) {
			w.partial[from] = slices.Clone(data[end:])
		}
	}
	return w.err
}

// endLine keeps a task's last words from running into another's.
func (w *outputWriter) endLine(from source) {
	if rest := w.partial[from]; len(rest) > 0 {
		w.write(from.file, append(rest, '\n'))
	}
	delete(w.partial, from)
}

func (w *outputWriter) write(file *os.File, data []byte) {
	if file != w.file {
		_ = w.flush()
	}
	if w.file, w.waiting = file, append(w.waiting, data...); len(w.waiting) >= writeSize && (!w.inLines || bytes.HasSuffix(data, []byte("\n")) || model.Bytes(len(data)) >= maxLine) {
		_ = w.flush()
	}
}

func (w *outputWriter) flush() error {
	if len(w.waiting) > 0 && w.err == nil {
		statusLine.around(func() { _, w.err = w.file.Write(w.waiting) })
	}
	w.waiting = w.waiting[:0]
	return w.err
}

func (w *outputWriter) finish() error {
	for _, from := range slices.SortedFunc(maps.Keys(w.partial), func(a, b source) int { return cmp.Compare(a.task, b.task) }) {
		w.endLine(from)
	}
	return w.flush()
}
