package sched

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// vet checks a new or edited job against the cluster, and sorts its resources.
func (s *Scheduler) vet(job *model.Job) error {
	s.refresh()
	spec := &job.Spec
	err := cmp.Or(s.checkQueue(spec.QueueName(), job.Owner.Name),
		model.In("require", s.checkRule(ruleKey{text: spec.Require}, spec.WaitForNodes)),
		model.In("rank", s.checkRule(ruleKey{text: spec.Rank, score: true}, spec.WaitForNodes)))
	if spec.Gang != nil {
		err = cmp.Or(err, s.vetGang(job), model.In("master-require", s.checkRule(ruleKey{text: job.Asks[0].Require}, spec.WaitForNodes)),
			model.In("others-require", s.checkRule(ruleKey{text: job.Asks[model.SlotAsk].Require}, spec.WaitForNodes)))
	}
	if divide(job.Asks, s.policy); err != nil || spec.WaitForNodes {
		return err
	}
	for _, ask := range job.OwnAsks() {
		if err := cmp.Or(checkKnown("node", ask.PreferNodes, s.byName), checkKnown("rack", ask.PreferRacks, s.byRack)); err != nil {
			return err
		}
	}
	if obstacle := s.obstacleToJob(job); obstacle != "" {
		return model.Errorf(model.Conflict, "the job can never start: %s (--wait-for-nodes queues it anyway)", obstacle)
	}
	return nil
}

func checkKnown[V any](what string, names []string, known map[string]V) error {
	for _, name := range names {
		if _, found := known[name]; !found {
			return model.Errorf(model.Invalid, "there is no %s %q to prefer%s", what, name, model.Suggest(name, slices.Collect(maps.Keys(known))))
		}
	}
	return nil
}

func (s *Scheduler) checkQueue(name, user string) error {
	queue := s.queues[name]
	if queue == nil {
		return model.Errorf(model.Invalid, "there is no queue %q%s", name,
			cmp.Or(model.Suggest(name, slices.Collect(maps.Keys(s.queues))), "; `covey queues` lists them"))
	}
	if len(queue.queues) > 0 {
		var below []string
		for _, child := range queue.queues {
			below = append(below, child.name)
		}
		return model.Errorf(model.Invalid, "queue %s takes no jobs itself; choose one below it with --queue: %s", name, strings.Join(below, ", "))
	}
	for a := queue; a.queue != nil; a = a.parent {
		if a.queue.Restricted && !slices.Contains(a.queue.Users, user) {
			return model.Errorf(model.Forbidden, "%s may not submit to queue %s; `covey queues` lists the others, for --queue", user, a.name)
		}
	}
	return nil
}

// Edit gives a live job the spec and asks of edited, a changed clone of it that has passed CheckEdit.
func (s *Scheduler) Edit(edited *model.Job) {
	j := s.jobs[edited.ID]
	since := s.now // it keeps its place in time
	for i := range j.demands {
		since = min(since, cmp.Or(j.demands[i].since, since))
	}
	s.untrack(j)
	s.Record(editOf(j.ID, edited.Spec, edited.Asks))
	s.track(j.Job, since)
}

// CheckEdit checks a changed clone of a live job, and sorts its resources.
func (s *Scheduler) CheckEdit(edited *model.Job) error {
	job := s.ledger.Jobs.Get(edited.ID)
	if edited.Spec.Workdir != job.Spec.Workdir {
		edited.PassedOver = nil
	}
	if err := s.vet(edited); err != nil || job.Tasks.Running == 0 {
		return err
	}
	sameSize := slices.EqualFunc(job.Asks, edited.Asks, func(a, b model.Ask) bool { return a.SameSize(&b) })
	if !sameSize || !reflect.DeepEqual(job.Spec.Gang, edited.Spec.Gang) || job.Spec.QueueName() != edited.Spec.QueueName() || job.Spec.Preemptible && !edited.Spec.Preemptible {
		return model.Errorf(model.Conflict, "it has running tasks, which keep their size and queue, and stay preemptible; `covey hold %d` lets them end first", job.ID)
	}
	return nil
}

func editOf(id model.JobID, spec model.Spec, asks []model.Ask) ledger.Change {
	asks = slices.Clone(asks)
	for i := range asks {
		asks[i].Pending = nil
	}
	return ledger.Change{Edit: &ledger.Edit{Job: id, Spec: spec, Asks: asks}}
}
