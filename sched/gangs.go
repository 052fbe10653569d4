package sched

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// gangWish is what makes a class that of a whole gang.
type gangWish struct {
	model.Gang
	master, worker *class
}

// gangClassOf returns the shared class as which a job's gangs wait. The caller keeps the other two in use meanwhile.
func (s *Scheduler) gangClassOf(terms *model.Gang, master, worker *class) *class {
	key := fmt.Sprintf("gang %d %d %d %t %t %q %q", terms.Min, terms.Max, terms.Spread, terms.MasterAlone, terms.MasterExtra, master.key, worker.key)
	c := s.classes[key]
	if c == nil {
		c = &class{key: key, size: slices.Clone(master.size), preemptible: master.preemptible, queue: master.queue, verdicts: master.verdicts}
		workers := terms.Least() - terms.MasterSlots()
		c.size.add(worker.size, workers)
		c.gang, c.shared = &gangWish{*terms, master, worker}, map[string]model.Milli{}
		for name, amount := range worker.shared {
			c.shared[name] = master.shared[name] + amount*model.Milli(workers)
		}
		s.classes[key] = c
	}
	c.uses++
	return c
}

// narrowedGang is narrowed for a gang. It does not wait for the nodes that it prefers.
func (s *Scheduler) narrowedGang(j *job) *class {
	if len(j.PassedOver) == 0 {
		return j.gang
	}
	if master := s.narrowed(j.demands[0]); j.privateGang == nil || j.privateGang.gang.master != master {
		j.privateGang = &class{wish: j.gang.wish}
		j.privateGang.gang = &gangWish{*j.Spec.Gang, master, s.narrowed(j.demands[model.SlotAsk])}
	}
	return j.privateGang
}

// slotCounter starts the name of the cluster-wide resource by which an environment's slots are limited. No user's can.
const slotCounter = "pe:"

func countedBy(policy *model.Policy) map[string]model.Milli {
	counted := map[string]model.Milli{}
	maps.Copy(counted, policy.Resources)
	for name, environment := range policy.Environments {
		if environment.Slots > 0 {
			counted[slotCounter+name] = model.Milli(environment.Slots) * model.Whole
		}
	}
	return counted
}

// sharedBy returns what each container of an ask takes of the resources that are counted across the cluster.
func (s *Scheduler) sharedBy(record *model.Job, ask *model.Ask) map[string]model.Milli {
	gang := record.Spec.Gang
	if gang == nil || s.counted[slotCounter+gang.Environment] == 0 || gang.MasterExtra && ask == &record.Asks[0] {
		return ask.Shared
	}
	shared := map[string]model.Milli{slotCounter + gang.Environment: model.Whole}
	maps.Copy(shared, ask.Shared)
	return shared
}

// vetGang gives a new job's gang the terms of its environment, which an edit leaves as they are.
func (s *Scheduler) vetGang(job *model.Job) error {
	gang := *job.Spec.Gang
	if name := gang.Environment; name != "" && job.ID == 0 {
		terms, found := s.policy.Environments[name]
		switch user := job.Owner.Name; {
		case !found:
			return model.Errorf(model.Invalid, "there is no parallel environment %q%s", name,
				cmp.Or(model.Suggest(name, slices.Collect(maps.Keys(s.policy.Environments))), "; `covey config` lists them"))
		case slices.Contains(terms.Excluded, user) || terms.Restricted && !slices.Contains(terms.Users, user):
			return model.Errorf(model.Forbidden, "%s may not use the parallel environment %s", user, name)
		case terms.Spread != 0 && gang.Spread != 0 && terms.Spread != gang.Spread:
			return model.Errorf(model.Invalid, "the parallel environment %s has the rule %s, which --spread cannot change", name, terms.Spread)
		}
		gang.Spread, gang.MasterExtra, gang.Start, gang.Stop = cmp.Or(gang.Spread, terms.Spread), terms.MasterExtra, terms.Start, terms.Stop
	}
	if gang.Spread = cmp.Or(gang.Spread, model.FillUp); gang.MasterExtra {
		job.Asks[0].Shape.Named, job.Asks[0].Shared = nil, nil
	}
	switch job.Spec.Gang = &gang; {
	case gang.MasterAlone && gang.Spread == model.OneNode:
		return model.Errorf(model.Invalid, "--master-alone and the rule one-node exclude each other")
	case gang.Least() < gang.Min && gang.MasterAlone && !gang.MasterExtra:
		return model.Errorf(model.Invalid, "%s slots cannot be the master's and exactly %d on each other node", gang.Slots(), gang.Spread)
	case gang.Least() < gang.Min:
		return model.Errorf(model.Invalid, "%s slots cannot be exactly %d on each node", gang.Slots(), gang.Spread)
	}
	return nil
}

func (s *Scheduler) obstacleToGang(g *gangWish) string {
	if obstacle := s.obstacleTo(g.master); obstacle != "" && g.master != g.worker {
		return "for its master, " + obstacle
	}
	if obstacle := s.obstacleTo(g.worker); obstacle != "" {
		return obstacle
	}
	var rules []string
	switch {
	case g.Spread == model.OneNode:
		rules = append(rules, " on one node")
	case g.Spread > 0:
		rules = append(rules, fmt.Sprintf(" with %d on each node", g.Spread))
	}
	if g.MasterAlone {
		rules = append(rules, " with the master alone")
	}
	obstacle := fmt.Sprintf("the nodes that suit it cannot hold %d slots at once%s", g.Least(), strings.Join(rules, " and"))
	if g.Least() > model.MaxSlots {
		obstacle += fmt.Sprintf("; no node takes more than %d", model.MaxSlots)
	}
	return obstacle
}

// gangExited ends what a gang had on a node. The first such end stops the rest, and the last ends the attempt.
func (s *Scheduler) gangExited(j *job, carrier *model.Container, exit model.Exit) {
	h, task := s.hosts[carrier.Node], carrier.Task
	before := j.Gangs[task]
	if cause := exit.Ending.Cause; carrier.Ask == model.SlotAsk && cause >= model.CauseExit && cause <= model.CauseProcessLimit && cause != model.CauseCancelled {
		exit.Ending.Code, exit.Ending.Detail = max(exit.Ending.Code, 1), strings.TrimSpace(exit.Ending.Detail+" on "+h.Offer.Name)
	}
	end := ledger.End{Job: j.ID, Exit: exit, Decides: overrules(exit.Ending, before.Ending)}
	for _, container := range s.ledger.WithRiders(carrier) {
		if r := s.removeRun(h, container); container.Ask == 0 {
			s.learnFrom(&r, exit.Ending)
			end.MasterOf = &task
		}
		end.Exit.Container = container.ID
		s.Record(ledger.Change{End: new(end)})
		end = ledger.End{Job: j.ID}
	}
	s.freed(h)
	if before.Ending == nil {
		for container := range s.ledger.OfGang(j.Job, task) {
			if !container.Stopping {
				s.stop(container)
			}
		}
	}
	if run := j.Gangs[task]; run.Left == 0 {
		s.disband(j, &run)
	}
}

// overrules reports whether an end says better why a gang is over. The command's own end is often heard of first,
// though it lost its processes on another node, and it may not even have noticed.
func overrules(next model.Ending, known *model.Ending) bool {
	return known == nil || known.Cause != model.CauseCancelled && gravity(next.Cause) > gravity(known.Cause)
}

// gravity puts a cause above those that it may have brought about, as a lost node may a hang until the time limit.
func gravity(cause model.Cause) int {
	switch cause {
	case model.CauseCancelled, model.CauseExit, model.CauseSignal:
		return 0
	case model.CauseTimeLimit, model.CauseLogLimit:
		return 1
	default:
		return 2
	}
}

func isOwnFailure(ending model.Ending) bool {
	return ending.State() == model.Failed && (ending.Cause == model.CauseExit || ending.Cause == model.CauseSignal)
}

func (s *Scheduler) disband(j *job, run *model.GangRun) {
	whole, ending := run.Master, *run.Ending
	whole.Node, whole.Stopping, whole.Evicted = run.On, run.Cancelled || run.Evicted, run.Evicted && !run.Cancelled
	switch {
	case whole.Stopping && isOwnFailure(ending): // of losing its other nodes first
		ending = model.Ending{Cause: model.CauseCancelled}
	case run.Unready > 0 && (ending.Cause == model.CauseNodeLost || ending.Cause == model.CauseNodeDown) && !s.Inherited(&whole):
		ending = model.Ending{Cause: model.CauseNotStarted}
	}
	change := &ledger.Disband{Job: j.ID, Task: whole.Task}
	change.Requeue, change.Ending = s.judge(j.Job, &whole, ending)
	change.NotBefore = s.backoffAfter(j.Job, &whole, change.Requeue, change.Ending)
	s.Record(ledger.Change{Disband: change})
	if change.Requeue != nil {
		s.requeued(j, &whole)
	} else {
		s.taskEnded(j.ID, whole.Task, change.Ending)
	}
	s.settle(j)
}
