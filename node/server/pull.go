package server

import (
	"context"

	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/sched/model"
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

// SubmitPulled implements pull.Cluster. A majority of the voters gets the tasks' objects first.
func (s *Server) SubmitPulled(ctx context.Context, haul service.Haul) (verdicts []service.Verdict, err error) {
	ctx, release := context.WithCancel(ctx)
	defer release()
	haul.Faults = map[string]string{}
	for i := range haul.Drafts {
		draft := &haul.Drafts[i]
		objects, fault := s.objectsOf(haul.Owner, draft)
		if fault == nil && len(objects) > 0 {
			unpin := s.Store.Pin(objects)
			defer func() { unpin(err == nil) }()
			draft.Holders, fault = s.holdOnMajority(ctx, objects)
		}
		if code := model.CodeOf(fault); code == model.NotFound || code == model.Forbidden {
			haul.Faults[draft.Job.Pulled.ID] = fault.Error()
		} else if fault != nil {
			return nil, fault
		}
	}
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
