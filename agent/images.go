package agent

import (
	"context"
	"fmt"
	"path/filepath"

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

// stageImage makes a job's image ready, or says how its containers end.
func (a *Agent) stageImage(ctx context.Context, job *wire.Job) (*wire.StagedImage, *model.Ending) {
	runtime, err := oci.FindRuntime(a.config.DataDir)
	if err != nil {
		return nil, &model.Ending{Cause: model.CausePassedOver, Detail: err.Error()}
	}
	_, _, login := wire.SplitEnvironment(job.Environment)
	request := &image.Request{Image: *job.Spec.Image, Login: login, User: job.Account}
	if archive := request.Image.Archive; archive != "" {
		request.Archive = filepath.Join(wire.ObjectDir(a.config.DataDir), string(archive))
	}
	staged, refusal := a.images.Get(ctx, request)
	if refusal == nil {
		staged.Runtime = runtime
	}
	return staged, refusal
}

// PruneImages removes those that are not needed.
func (a *Agent) PruneImages() { a.images.Prune() }
