package server

import (
	"context"

	"github.com/covey-sched/covey/node/service"
)

var (
	opAwaitRoom     = define("await-room", service.AwaitRoom)
	opSubmitPulled  = define("submit-pulled", service.SubmitPulled)
	opAwaitOutcomes = define("await-outcomes", service.AwaitOutcomes)
	opAcknowledge   = define("acknowledge", service.Acknowledge)
)

// AwaitRoom implements pull.Cluster.
func (s *Server) AwaitRoom(ctx context.Context, pullers []service.Puller) (service.Opening, error) {
	return opAwaitRoom.ask(ctx, s, service.Origin{}, pullers)
}

// SubmitPulled implements pull.Cluster.
func (s *Server) SubmitPulled(ctx context.Context, haul service.Haul) ([]service.Verdict, error) {
	return opSubmitPulled.ask(ctx, s, service.Origin{}, haul)
}

// AwaitOutcomes implements pull.Cluster.
func (s *Server) AwaitOutcomes(ctx context.Context, errand service.Errand) ([]service.Outcome, error) {
	return opAwaitOutcomes.ask(ctx, s, service.Origin{}, errand)
}

// Acknowledge implements pull.Cluster.
func (s *Server) Acknowledge(ctx context.Context, receipt service.Receipt) error {
	_, err := opAcknowledge.ask(ctx, s, service.Origin{}, receipt)
	return err
}
