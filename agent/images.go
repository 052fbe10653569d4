package agent

import (
	"context"
	"fmt"

	"github.com/covey-sched/covey/agent/image"
	"github.com/covey-sched/covey/agent/keeper"
	"github.com/covey-sched/covey/agent/oci"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// RunImageStep is one of the processes that wire.ImageCommand starts.
func RunImageStep(step string) error {
	switch step {
	case wire.StepPull:
		return image.RunPuller()
	case wire.StepPrepare:
		return keeper.RunPreparer()
	case wire.StepEnter:
		return keeper.RunEntry()
	}
	return fmt.Errorf("there is no step %q; covey starts these itself", step)
}

// stageImage makes a job's image ready, or says how its containers end. The path of its archive is empty if it has none.
func (a *Agent) stageImage(ctx context.Context, job *wire.Job, archive string) (*wire.StagedImage, *model.Ending) {
	runtime, err := oci.FindRuntime(a.config.DataDir)
	if err != nil {
		return nil, &model.Ending{Cause: model.CausePassedOver, Detail: err.Error()}
	}
	_, _, login := wire.SplitEnvironment(job.Environment)
	staged, refusal := a.images.Get(ctx, &image.Request{Image: *job.Spec.Image, Login: login, User: job.Account, Archive: archive})
	if refusal == nil {
		staged.Runtime = runtime
	}
	return staged, refusal
}

// PruneImages removes those that are not needed.
func (a *Agent) PruneImages() { a.images.Prune() }
