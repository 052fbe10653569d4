package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// stagePause spaces the tries at something that cannot be reached.
const stagePause = time.Second

// stage gets what a job's containers need from elsewhere, and tells the keeper, which asks again if this process ends first.
func (a *Agent) stage(ctx context.Context, keeper *keeperProcess, job *wire.Job) {
	staged := &wire.Staged{Job: job.ID}
	switch err := a.fetchObjects(ctx, job); model.CodeOf(err) {
	case "":
		if job.Spec.Image != nil {
			staged.Image, staged.Refusal = a.stageImage(ctx, job)
		}
	case model.Unavailable:
		staged.Again = true
		time.Sleep(stagePause)
	case model.NotFound:
		staged.Refusal = &model.Ending{Cause: model.CauseCannotStart, Detail: err.Error()}
	default:
		staged.Refusal = &model.Ending{Cause: model.CausePassedOver, Detail: err.Error()}
	}
	if ctx.Err() == nil {
		keeper.Send(wire.Request{Staged: staged})
	}
}

func (a *Agent) fetchObjects(ctx context.Context, job *wire.Job) error {
	for _, object := range job.Spec.Objects() {
		if err := a.config.Fetch(ctx, object); err != nil {
			return fmt.Errorf("an input of %s cannot be had: %w", object.Size(), err)
		}
	}
	return nil
}
