package private

import (
	"bytes"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxLineBytes   = 4 << 10
	maxQueuedLines = 10_000
	keptBytes      = 8 << 10
)

// journal passes lines to the job's log. The way there pauses while a node's process is down, and
// services must not pause with it, so lines queue up, and are dropped once too many have.
type journal struct {
	lines   chan string
	dropped atomic.Int64
	done    chan struct{}
}

func newJournal() *journal {
	j := &journal{lines: make(chan string, maxQueuedLines), done: make(chan struct{})}
	go func() {
		defer close(j.done)
		for line := range j.lines {
			if dropped := j.dropped.Swap(0); dropped > 0 {
				line += fmt.Sprintf("(%d lines were dropped)\n", dropped)
			}
			_, _ = os.Stderr.WriteString(line)
		}
	}()
	return j
}

func (j *journal) add(line string) {
	select {
	case j.lines <- line:
	default:
		j.dropped.Add(1)
	}
}

// close returns when the queue is through, or has had a second.
func (j *journal) close() {
	close(j.lines)
	select {
	case <-j.done:
	case <-time.After(time.Second):
	}
}

// output is a process's standard output and error. It labels lines for the journal, and keeps the last ones.
type output struct {
	journal *journal
	label   string
	awaited []byte

	mu            sync.Mutex
	partial, kept []byte
	saidAwaited   bool
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for piece := range bytes.Lines(data) {
		if o.partial = append(o.partial, piece...); piece[len(piece)-1] == '\n' || len(o.partial) > maxLineBytes {
			o.endLine()
		}
	}
	return len(data), nil
}

func (o *output) endLine() {
	line := bytes.TrimSuffix(o.partial, []byte("\n"))
	o.saidAwaited = o.saidAwaited || bytes.Contains(line, o.awaited)
	o.journal.add(fmt.Sprintf("%s: %s\n", o.label, line))
	if !bytes.HasPrefix(line, []byte("\t")) { // the frames of a stack trace would crowd out its cause
		o.kept = fmt.Appendf(o.kept, "%.300s\n", line)
	}
	o.partial, o.kept = o.partial[:0], o.kept[max(0, len(o.kept)-keptBytes):]
}

// hasSaid reports whether the awaited text has come, if there is one.
func (o *output) hasSaid() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.saidAwaited || bytes.Contains(o.partial, o.awaited)
}

// end is for when the process has ended or is given up. It returns the last lines.
func (o *output) end() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.partial) > 0 {
		o.endLine()
	}
	return lastLines(o.kept)
}

// lastLines returns the end of some output, set off to follow a message.
func lastLines(output []byte) string {
	const most = 15
	lines := bytes.Split(bytes.TrimSpace(output), []byte("\n"))
	if len(lines[0]) == 0 {
		return ""
	}
	return "; its last output:\n  " + string(bytes.Join(lines[max(0, len(lines)-most):], []byte("\n  ")))
}
