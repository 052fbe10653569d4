package pull

import (
	"context"
	"encoding/json"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// errandMargin is what an errand may take beyond its command's time limit.
const errandMargin = 5 * time.Second

// result is what an exit command is told: the job as `covey jobs --json` has it, under the source's id.
type result struct {
	ID     json.RawMessage `json:"id"`
	Number model.JobID     `json:"job"`
	api.Job
}

// deliver takes outcomes to the source until ctx ends, whichever node has pulled their tasks.
func (s *source) deliver(ctx, working context.Context) {
	pace := backoff{longest: s.poll}
	for ctx.Err() == nil {
		outcomes, err := s.config.Cluster.AwaitOutcomes(ctx, service.Errand{Source: s.Name, Within: s.timeout + errandMargin})
		if err == nil {
			err = s.report(working, outcomes)
		}
		if err == nil {
			pace.reset()
		} else {
			pace.wait(ctx)
		}
	}
}

func (s *source) report(ctx context.Context, outcomes []service.Outcome) (err error) {
	receipt := service.Receipt{Outcomes: ledger.Delivered{Source: s.Name, Serials: map[string]uint64{}}}
	results := make([]result, len(outcomes))
	for i, outcome := range outcomes {
		results[i] = result{ID: json.RawMessage(outcome.Task), Number: outcome.Job.ID, Job: outcome.Job}
		receipt.Outcomes.Serials[outcome.Task] = outcome.Serial
	}
	if len(results) > 0 {
		err = tell(ctx, s, s.Exit, results)
	}
	s.warn(ctx, "a source's exit command failed, and will be given its results again", err)
	receipt.Arrived = err == nil
	_ = s.config.Cluster.Acknowledge(ctx, receipt) // without it, they are delivered again
	return err
}
