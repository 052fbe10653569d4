package sched

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// obstacleTo says why no member could run c even if all were up and empty. It is empty if some could.
func (s *Scheduler) obstacleTo(c *class) string {
	if obstacle := s.aboveLimit(c); obstacle != "" {
		return obstacle
	}
	if s.fitsEmpty(c, func(*host) bool { return true }) {
		return ""
	}
	if c.gang == nil {
		return s.describeMisfit(c)
	}
	return s.obstacleToGang(c.gang)
}

func (s *Scheduler) aboveLimit(c *class) string {
	for _, name := range slices.Sorted(maps.Keys(c.shared)) {
		if count := s.counted[name]; c.shared[name] > count {
			return fmt.Sprintf("it needs %s=%s and the cluster has %s", name, c.shared[name], count)
		}
	}
	for a := c.queue; a != nil && a.queue != nil; a = a.parent {
		for _, limit := range []struct {
			amounts
			whose string
		}{{a.limit, "its"}, {s.resolve(a.queue.UserLimit, unlimited), "a user's"}} {
			for i, most := range limit.amounts {
				if c.size[i] > most {
					return fmt.Sprintf("it needs %s, and in queue %s %s limit is %s",
						model.FormatAmount(s.names[i], c.size[i]), a.name, limit.whose, model.FormatAmount(s.names[i], most))
				}
			}
		}
	}
	return ""
}

func (s *Scheduler) describeMisfit(c *class) string {
	if len(c.passedOver) > 0 {
		return "no node is left that can run it: " + DescribePassedOver(s.ledger, c.passedOver)
	}
	largest, which := model.Resources{Named: map[string]model.Milli{}}, ""
	slots := ""
	var refused [refusedSize + 1]int
	for _, h := range s.members {
		why := s.unsuited(c, h)
		if refused[why]++; why != refusedSize {
			which = " that suits it"
			continue
		}
		most := h.Offer.Capacity
		if last := len(h.Offer.Slots) - 1; last >= 0 {
			slots = " or slot"
			most.CPU, most.Memory = h.Offer.Slots[last].CPU, h.Offer.Slots[last].Memory
		}
		largest.CPU, largest.Memory = max(largest.CPU, most.CPU), max(largest.Memory, most.Memory)
		for name, amount := range most.Named {
			largest.Named[name] = max(largest.Named[name], amount)
		}
	}
	which = "node" + slots + which
	switch shape := c.shape; {
	case refused[refusedNamed] == len(s.members):
		return "its nodes, racks and avoid leave no member of the cluster"
	case refused[refusedImage] == len(s.members):
		return s.describeNoRuntimes()
	case refused[refusedSize] == 0 && refused[refusedOwner] > 0:
		return "the owners of the nodes that it could use do not accept it"
	case refused[refusedSize] == 0 && refused[refusedRequire] > 0:
		return fmt.Sprintf("no node%s meets `%.200s`", withRuntime(refused[refusedImage]), c.require.text)
	case shape.CPU > largest.CPU:
		return fmt.Sprintf("it needs %s CPUs and the largest %s has %s", shape.CPU, which, largest.CPU)
	case shape.Memory > largest.Memory:
		return fmt.Sprintf("it needs %s of memory and the largest %s has %s", shape.Memory, which, largest.Memory)
	}
	for _, name := range slices.Sorted(maps.Keys(c.shape.Named)) {
		if largest.Named[name] == 0 {
			return fmt.Sprintf("no %s has the resource %q%s", which, name, model.Suggest(name, slices.DeleteFunc(slices.Clone(s.names[2:]), func(known string) bool { return known == name })))
		}
		if c.shape.Named[name] > largest.Named[name] {
			return fmt.Sprintf("it needs %s=%s and the largest %s has %s", name, c.shape.Named[name], which, largest.Named[name])
		}
	}
	return fmt.Sprintf("no single node can give %s (devices come whole, or as a fraction of one)", c.shape)
}

// obstacleToJob is obstacleTo for a job's pending tasks, whether or not they wait in a lane.
func (s *Scheduler) obstacleToJob(record *model.Job) (obstacle string) {
	j := &job{Job: record, demands: make([]*demand, len(record.Asks))}
	for i := range j.demands {
		j.demands[i] = &demand{job: j, ask: i, class: s.classOf(record, &record.Asks[i])}
	}
	for i := 0; i < len(j.demands) && obstacle == ""; i++ {
		switch d, ask := j.demands[i], &record.Asks[i]; {
		case len(ask.Pending) == 0 && (i > 0 || record.Tasks.Deferred == 0):
		case record.Spec.Gang != nil:
			j.gang = s.gangClassOf(record.Spec.Gang, d.class, j.demands[model.SlotAsk].class)
			obstacle = s.obstacleTo(s.narrowedGang(j))
			s.dropClass(j.gang)
		case len(record.PassedOver) == 0 && d.class.isActive():
			obstacle = d.class.obstacle
		default:
			obstacle = s.obstacleTo(s.narrowed(d))
		}
	}
	for i := range j.demands {
		s.dropClass(j.demands[i].class)
	}
	return obstacle
}

// DescribePassedOver says which nodes turned a job down and why, naming a few for each reason.
func DescribePassedOver(l *ledger.Ledger, passedOver map[model.NodeID]string) string {
	byReason := map[string][]string{}
	for id, reason := range passedOver {
		byReason[reason] = append(byReason[reason], l.Nodes[id].Offer.Name)
	}
	return describeByReason(byReason)
}

func describeByReason(byReason map[string][]string) string {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		parts = append(parts, fmt.Sprintf("%s (%s)", reason, nameFew(byReason[reason])))
	}
	return strings.Join(parts, "; ")
}

func nameFew(names []string) string {
	const named = 3
	if slices.Sort(names); len(names) > named {
		names = append(names[:named:named], fmt.Sprintf("and %d more", len(names)-named))
	}
	return strings.Join(names, ", ")
}
