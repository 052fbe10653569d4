package sched

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Configure changes the settings, unless they are at odds with the cluster's jobs or nodes.
func (s *Scheduler) Configure(settings model.Settings) error {
	s.refresh()
	policy := settings.Scheduling()
	changed := !reflect.DeepEqual(policy, s.policy)
	if changed {
		if err := cmp.Or(s.checkQueuesInUse(policy), s.checkResourcesInUse(policy), s.checkNames(policy)); err != nil {
			return err
		}
	}
	cluster := s.ledger.Cluster
	cluster.Settings, cluster.LongestLease = settings, max(cluster.LongestLease, settings.Lease)
	s.Record(ledger.Change{Cluster: &cluster})
	if !changed {
		s.survey() // the grace period moves the deadlines of drains
		return nil
	}
	for record := range s.ledger.Jobs.All() {
		if record.Tasks.Running == 0 {
			if asks := slices.Clone(record.Asks); divide(asks, policy) {
				s.Record(editOf(record.ID, record.Spec, asks))
			}
		}
	}
	s.build(s.past())
	return nil
}

func (s *Scheduler) checkQueuesInUse(policy *model.Policy) error {
	for _, old := range s.policy.Queues {
		jobs := 0
		for _, user := range s.queues[old.Name].users {
			jobs += user.jobs
		}
		kept := slices.ContainsFunc(policy.Queues, func(q model.Queue) bool { return q.Name == old.Name })
		if jobs > 0 && (!kept || slices.ContainsFunc(policy.Queues, func(q model.Queue) bool { return q.Parent == old.Name })) {
			return model.Errorf(model.Conflict, "queue %s has unfinished jobs (%d), so it must stay, without queues below it; move them with `covey edit --queue`, or cancel them", old.Name, jobs)
		}
	}
	return nil
}

func (s *Scheduler) checkResourcesInUse(policy *model.Policy) error {
	for _, name := range slices.Sorted(maps.Keys(s.policy.Resources)) {
		_, kept := policy.Resources[name]
		for _, c := range s.classes {
			if !kept && c.shared[name] > 0 {
				return model.Errorf(model.Conflict, "resources: unfinished jobs use %s, so it must stay; a count of 0 starts no more of them", name)
			}
		}
	}
	return nil
}

// checkNames catches the mistyped name of a resource, sensor or node, which would quietly have no effect.
// What the settings name already may stay, though its node has gone.
func (s *Scheduler) checkNames(policy *model.Policy) error {
	offered := s.offeredResources()
	for name := range policy.Resources {
		if _, had := s.policy.Resources[name]; !had && slices.Contains(offered, name) {
			return model.Errorf(model.Conflict, "resources: nodes offer %q already, so it cannot also be counted across the cluster", name)
		}
	}
	known, given := namesIn(s.policy), namesIn(policy)
	known.resources = slices.Concat(known.resources, offered, []string{model.CPUs, model.Memory}, slices.Collect(maps.Keys(policy.Resources)))
	return cmp.Or(
		checkNamed("resource", given.resources, known.resources),
		checkNamed("sensor", given.sensors, append(known.sensors, s.sensorNames()...)),
		checkNamed("name", given.nodes, slices.AppendSeq(known.nodes, maps.Keys(s.byName))),
	)
}

func (s *Scheduler) sensorNames() []string {
	names := []string{model.Load, model.LoadPerCPU}
	for _, h := range s.members {
		names = append(names, h.Offer.Sensors...)
	}
	return names
}

func checkNamed(what string, given, known []string) error {
	slices.Sort(known)
	for _, name := range slices.Sorted(slices.Values(given)) {
		if _, found := slices.BinarySearch(known, name); !found {
			return model.Errorf(model.Invalid, "no member of the cluster has the %s %q%s", what, name, model.Suggest(name, slices.Compact(known)))
		}
	}
	return nil
}

type policyNames struct{ resources, sensors, nodes []string }

func namesIn(policy *model.Policy) policyNames {
	names := policyNames{sensors: slices.Collect(maps.Keys(policy.LoadAdjustments)), nodes: slices.Clone(policy.NodeOrder)}
	for _, q := range policy.Queues {
		names.sensors = slices.AppendSeq(names.sensors, maps.Keys(q.Thresholds))
		for _, quota := range []model.Quota{q.Guarantee, q.Limit, q.UserLimit} {
			names.resources = slices.AppendSeq(names.resources, maps.Keys(quota.Amounts))
		}
	}
	return names
}

// divide sorts the named resources of asks into those of a node and those of the cluster, and reports whether any moved.
func divide(asks []model.Ask, policy *model.Policy) (moved bool) {
	for i := range asks {
		ask := &asks[i]
		if len(ask.Shared) == 0 && (len(policy.Resources) == 0 || len(ask.Shape.Named) == 0) {
			continue
		}
		named, shared := map[string]model.Milli{}, map[string]model.Milli{}
		for _, given := range []map[string]model.Milli{ask.Shape.Named, ask.Shared} {
			for name, amount := range given {
				if _, counted := policy.Resources[name]; counted {
					shared[name] = amount
				} else {
					named[name] = amount
				}
			}
		}
		moved = moved || !maps.Equal(shared, ask.Shared)
		ask.Shape.Named, ask.Shared = named, shared
	}
	return moved
}
