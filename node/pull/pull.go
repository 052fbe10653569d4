package pull

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/sched/model"
)

const (
	// slowFetch is how long a source keeps the others from the node's room.
	slowFetch = time.Second
	// partingGrace is how long a node that stops goes on with what it has begun.
	partingGrace = 3 * time.Second
)

// Cluster is the leader, as this node reaches it.
type Cluster interface {
	AwaitRoom(context.Context, []service.Puller) (service.Opening, error)
	SubmitPulled(context.Context, service.Haul) ([]service.Verdict, error)
	AwaitOutcomes(context.Context, service.Errand) ([]service.Outcome, error)
	Acknowledge(context.Context, service.Receipt) error
}

// Config wires the sources to their node.
type Config struct {
	// Sources have passed Check.
	Sources []Source
	// Dir is for the journals.
	Dir     string
	Self    model.NodeID
	Offer   *model.Offer
	Cluster Cluster
	Logger  *slog.Logger
}

// rota gives the node's room to its sources in turn.
type rota struct {
	*Config
	// working outlasts the node's context by partingGrace.
	working context.Context
	workers sync.WaitGroup
	// due takes each source that may be asked again.
	due chan *source
}

// Start serves the sources until ctx ends. The function returns when their commands have ended too.
func Start(ctx context.Context, config Config) (wait func()) {
	journals, _ := os.ReadDir(config.Dir) // there is none before the first fetch
	for _, journal := range journals {
		if !slices.ContainsFunc(config.Sources, func(s Source) bool { return s.Name == journal.Name() }) {
			config.Logger.Warn("what was last fetched from a source waits until the --config has it again", "source", journal.Name(), "in", config.Dir)
		}
	}
	if len(config.Sources) == 0 {
		return func() {}
	}
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(partingGrace, stop) })
	r := &rota{Config: &config, working: working, due: make(chan *source, len(config.Sources))}
	for _, given := range config.Sources {
		s := &source{Source: given, config: r.Config, logger: config.Logger.With("source", given.Name)}
		s.poll, s.timeout, _ = given.times()
		if s.User == "" {
			s.User = account.Own().Name
		}
		s.fetching = backoff{pause: s.poll, longest: s.poll}
		r.workers.Go(func() {
			// Nodes that start together must not call together.
			if s.recover(ctx, working); sleep(ctx, rand.N(s.poll)) {
				r.due <- s
			}
		})
		if s.Exit != "" {
			r.workers.Go(func() { s.deliver(ctx, working) })
		}
	}
	r.workers.Go(func() { r.rotate(ctx) })
	return r.workers.Wait
}

func (r *rota) rotate(ctx context.Context) {
	var line []*source
	for ctx.Err() == nil {
		opening, newcomer, err := r.await(ctx, line)
		switch {
		case newcomer != nil:
			line = append(line, newcomer)
		case err != nil: // they rest, so that a leader's return does not have all nodes call at once
			for _, s := range line {
				r.workers.Go(func() { r.rest(ctx, s) })
			}
			line = nil
		default:
			at := slices.IndexFunc(line, func(s *source) bool { return s.Name == opening.Source })
			r.take(ctx, line[at], opening)
			line = slices.Delete(line, at, at+1)
		}
	}
}

// await returns room for one of the line, or a source that comes to join it.
func (r *rota) await(ctx context.Context, line []*source) (opening service.Opening, newcomer *source, err error) {
	if len(line) == 0 || len(r.due) > 0 {
		select {
		case newcomer = <-r.due:
		case <-ctx.Done():
		}
		return opening, newcomer, ctx.Err()
	}
	pullers := make([]service.Puller, len(line))
	for i, s := range line {
		pullers[i] = service.Puller{Source: s.Name, User: s.User, Queue: s.queue()}
	}
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		opening, err = r.Cluster.AwaitRoom(asking, pullers)
	}()
	select {
	case newcomer = <-r.due:
		cancel()
		<-answered
	case <-answered:
	}
	return opening, newcomer, err
}

// take has a source fill an opening. It returns once the room is booked, or the source turns out to be slow.
func (r *rota) take(ctx context.Context, s *source, opening service.Opening) {
	booking, booked := context.WithTimeout(ctx, slowFetch)
	r.workers.Go(func() {
		fruitful := s.pull(r.working, opening, booked)
		if booked(); fruitful {
			s.fetching.reset()
			r.due <- s
		} else {
			r.rest(ctx, s)
		}
	})
	<-booking.Done()
}

func (r *rota) rest(ctx context.Context, s *source) {
	if s.fetching.wait(ctx) {
		r.due <- s
	}
}
