package api

import (
	"github.com/covey-sched/covey/sched/model"
)

// Order names earlier jobs of the same user. All conditions must be met; once one cannot be, the job fails.
type Order struct {
	// AfterOK must succeed, AfterFail must end in any other way, and AfterAny must end.
	AfterOK   []model.JobID `json:"after_ok,omitempty"`
	AfterFail []model.JobID `json:"after_fail,omitempty"`
	AfterAny  []model.JobID `json:"after_any,omitempty"`
	// AfterEach are arrays in which the task of the same index must succeed.
	AfterEach []model.JobID `json:"after_each,omitempty"`
	// AfterEachAny are arrays in which it must end, and AfterStart are jobs that must have started.
	AfterEachAny []model.JobID `json:"after_each_any,omitempty"`
	AfterStart   []model.JobID `json:"after_start,omitempty"`
}

// Lists returns them by their conditions.
func (o *Order) Lists() [model.Conditions]*[]model.JobID {
	return [...]*[]model.JobID{
		model.AfterOK: &o.AfterOK, model.AfterFail: &o.AfterFail, model.AfterAny: &o.AfterAny, model.AfterEach: &o.AfterEach,
		model.AfterEachAny: &o.AfterEachAny, model.AfterStart: &o.AfterStart,
	}
}

// OrderOf returns the Order that gives spec.
func OrderOf(spec *model.Spec) (order Order) {
	for _, dependency := range spec.After {
		list := order.Lists()[dependency.On]
		*list = append(*list, dependency.Job)
	}
	return order
}

// addOrder gives spec its dependencies and retries.
func (s *Submission) addOrder(spec *model.Spec) error {
	named := map[model.JobID]model.Condition{}
	for i, list := range s.Lists() {
		for _, id := range *list {
			on := model.Condition(i)
			if earlier, twice := named[id]; twice && earlier != on {
				return model.Errorf(model.Invalid, "job %d is named by both --%s and --%s, which must all hold; choose one", id, earlier, on)
			} else if !twice {
				named[id], spec.After = on, append(spec.After, model.Dependency{Job: id, On: on})
			}
		}
	}
	followed := len(s.AfterEach) + len(s.AfterEachAny)
	switch spec.Retries = uint32(s.Retries); {
	case len(named) > model.MaxDependencies || followed > model.MaxFollowed:
		return model.Errorf(model.TooLarge, "a job may wait for %d others, and for %d task by task", model.MaxDependencies, model.MaxFollowed)
	case followed > 0 && spec.Array.Count() > model.MaxFollowingTasks:
		return model.Errorf(model.TooLarge, "a job with --after-each may have %d tasks", model.MaxFollowingTasks)
	case len(named) > 0 && s.External:
		return model.Errorf(model.Invalid, "a master outside the cluster runs already, and so cannot wait for other jobs")
	case s.Retries < 0 || s.Retries > model.MaxRetries:
		return model.Errorf(model.Invalid, "--retries must be from 0 to %d, not %d", model.MaxRetries, s.Retries)
	case s.Retries > 0 && (spec.NoRequeue || spec.Restart || s.App):
		return model.Errorf(model.Invalid, "--retries excludes --no-requeue, which starts a task at most once, and --restart always and --app, which restart by their own rules")
	}
	return nil
}
