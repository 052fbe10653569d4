package server

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/covey-sched/covey/agent"
	"github.com/covey-sched/covey/agent/tasklog"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/sched/model"
)

const (
	// hostPatience lets a node that holds the last of a job's output restart.
	hostPatience = 30 * time.Second
	// headStart lets a very short job end before anyone has opened a stream to its hosts.
	headStart = 10 * time.Millisecond
	hostRetry = 100 * time.Millisecond
	// A follower hears of the job this often, or as often as it asks within bounds.
	defaultProgress, minProgress = 5 * time.Second, 100 * time.Millisecond
)

var streamNames = map[tasklog.Stream]string{tasklog.Stdout: api.Stdout, tasklog.Stderr: api.Stderr, tasklog.End: api.EndOfOutput}

// logStream gathers a job's output from its hosts for one client.
type logStream struct {
	*Server
	request *request
	span    service.Span

	mu      sync.Mutex
	out     *bufio.Writer
	frames  *json.Encoder
	offsets map[model.NodeID]int64
}

func (s *Server) logs(r *request) error {
	span, err := r.span()
	if err != nil {
		return err
	}
	stream := &logStream{Server: s, request: r, span: span, out: bufio.NewWriter(r.out), offsets: map[model.NodeID]int64{}}
	stream.frames = json.NewEncoder(stream.out)
	p := r.params()
	for cursor := range strings.FieldsFuncSeq(p.Get("from"), func(r rune) bool { return r == ',' }) {
		node, offset, _ := strings.Cut(cursor, ":")
		stream.offsets[model.NodeID(p.number("a node in from", node))] = int64(p.number("an offset in from", offset))
	}
	if p.err != nil {
		return p.err
	}
	follow, knownHosts, wait := p.Get("follow") == "true", -1, time.Duration(0)
	if follow {
		knownHosts, wait = math.MaxInt, headStart
	}
	found, err := stream.locate(knownHosts, wait)
	if err != nil {
		return err
	}
	r.out.Header().Set("Content-Type", "application/octet-stream")
	stream.send(api.LogFrame{Job: &found.Job})
	if follow {
		err = stream.follow(&found)
	} else {
		stream.mergeByTask(&found)
	}
	if r.Context().Err() != nil {
		return r.Context().Err()
	}
	if err != nil {
		stream.send(api.LogFrame{Error: &model.Error{Code: model.CodeOf(err), Message: err.Error()}})
	} else {
		stream.send(api.LogFrame{Done: true})
	}
	_ = stream.out.Flush()
	return nil
}

func (l *logStream) locate(knownHosts int, wait time.Duration) (service.Whereabouts, error) {
	span := l.span
	span.KnownHosts, span.Wait = knownHosts, wait
	return opLocate.ask(l.request.Context(), l.Server, l.request.origin, span)
}

func (l *logStream) send(frame api.LogFrame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.frames.Encode(frame) // a client that has left cancels the request
}

func (l *logStream) sendRecord(host model.NodeID, record *tasklog.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.offsets[host] = record.Next
	_ = l.frames.Encode(api.LogFrame{
		Task: record.Task, Attempt: record.Attempt, Stream: streamNames[record.Stream], Size: len(record.Data), Node: host, Next: record.Next,
	})
	_, err := l.out.Write(record.Data)
	return err
}

func (l *logStream) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = l.out.Flush(), http.NewResponseController(l.request.out).Flush()
}

// rest asks for what has not been sent of a host's log.
func (l *logStream) rest(found *service.Whereabouts, host service.LogHost) agent.LogRequest {
	l.mu.Lock()
	defer l.mu.Unlock()
	return agent.LogRequest{
		Job: l.span.Job, Submitted: found.Submitted, AtLeast: host.Length,
		Query: tasklog.Query{Offset: l.offsets[host.ID], First: l.span.First, Last: l.span.Last},
	}
}

// pass sends the rest of a host's log, trying again while again says so.
func (l *logStream) pass(ctx context.Context, found *service.Whereabouts, host service.LogHost, follow bool, again func() bool) error {
	for {
		request := l.rest(found, host)
		request.Follow = follow
		err := l.readLog(ctx, host.ID, request, func(record tasklog.Record) error { return l.sendRecord(host.ID, &record) }, l.flush)
		if _, unreachable := errors.AsType[errUnreachable](err); !unreachable || !again() {
			return err
		}
		select {
		case <-time.After(hostRetry):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// follow sends output as it is written, until the tasks have ended and all of it is out.
func (l *logStream) follow(found *service.Whereabouts) error {
	live, stopTails := context.WithCancel(l.request.Context())
	var tails sync.WaitGroup
	var err error
	for tailed := map[model.NodeID]bool{}; err == nil && !found.Ended; {
		for _, host := range found.Hosts {
			if known := found; !tailed[host.ID] {
				tailed[host.ID] = true
				tails.Go(func() { _ = l.pass(live, known, host, true, func() bool { return true }) })
			}
		}
		l.flush()
		var next service.Whereabouts
		if next, err = l.locate(len(found.Hosts), max(cmp.Or(l.span.Wait, defaultProgress), minProgress)); err == nil {
			found = &next
			l.send(api.LogFrame{Job: &found.Job})
		}
	}
	stopTails()
	tails.Wait()
	if err != nil {
		return err
	}
	deadline := time.Now().Add(hostPatience)
	for _, host := range found.Hosts {
		if worthReading, owed := l.assess(found, host); worthReading {
			tails.Go(func() {
				err := l.pass(l.request.Context(), found, host, false, func() bool { return owed && !host.Gone && time.Now().Before(deadline) })
				l.reportMissing(host, owed, err)
			})
		}
	}
	tails.Wait()
	return nil
}

// assess says whether a host may have more to send, and whether the client must be told if it cannot.
func (l *logStream) assess(found *service.Whereabouts, host service.LogHost) (worthReading, owed bool) {
	owed = host.Owed || l.rest(found, host).Query.Offset < host.Length
	return owed || host.Open && !host.Gone, owed
}

func (l *logStream) reportMissing(host service.LogHost, owed bool, err error) {
	if _, unreachable := errors.AsType[errUnreachable](err); unreachable {
		err = errors.New("the node cannot be reached")
	}
	if err != nil && owed {
		l.send(api.LogFrame{Missing: fmt.Sprintf("output on %s is missing: %v", host.Name, err)})
	}
}

// hostCursor is one host's records in the order of their tasks.
type hostCursor struct {
	host model.NodeID
	head tasklog.Record
	next func() (tasklog.Record, bool)
}

func (c *hostCursor) compare(other *hostCursor) int {
	return cmp.Or(cmp.Compare(c.head.Task, other.head.Task), cmp.Compare(c.head.Attempt, other.head.Attempt))
}

// mergeByTask sends what there is so far, task by task.
func (l *logStream) mergeByTask(found *service.Whereabouts) {
	var cursors []*hostCursor
	advance := func(c *hostCursor) {
		var more bool
		if c.head, more = c.next(); more {
			at, _ := slices.BinarySearchFunc(cursors, c, (*hostCursor).compare)
			cursors = slices.Insert(cursors, at, c)
		}
	}
	for _, host := range found.Hosts {
		worthReading, owed := l.assess(found, host)
		if !worthReading {
			continue
		}
		next, stop := iter.Pull(l.records(found, host, owed))
		defer stop()
		advance(&hostCursor{host: host.ID, next: next})
	}
	for len(cursors) > 0 && l.sendRecord(cursors[0].host, &cursors[0].head) == nil {
		first := cursors[0]
		cursors = slices.Delete(cursors, 0, 1)
		advance(first)
	}
}

func (l *logStream) records(found *service.Whereabouts, host service.LogHost, owed bool) iter.Seq[tasklog.Record] {
	return func(yield func(tasklog.Record) bool) {
		request := l.rest(found, host)
		request.Query.ByTask = true
		err := l.readLog(l.request.Context(), host.ID, request, func(record tasklog.Record) error {
			if !yield(record) {
				return context.Canceled
			}
			return nil
		}, func() {})
		l.reportMissing(host, owed, err)
	}
}
