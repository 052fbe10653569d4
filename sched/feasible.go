package sched

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Obstacle says why no member could run the job's pending tasks even if all were
// up and empty. It is empty if some could.
func Obstacle(l *ledger.Ledger, job *model.Job) string {
	for _, ask := range job.Asks {
		if len(ask.Pending) == 0 {
			continue
		}
		if !anyCouldHold(l, job, ask.Shape) {
			return describeMisfit(l, job, ask.Shape)
		}
		if ask.Group != 0 && planGroup(job, ask.Group, slices.Values(l.Members()), emptyRoom) == nil {
			return "all the nodes together cannot hold its tasks at once"
		}
	}
	return ""
}

func emptyRoom(host *ledger.Host) *model.Room { return model.NewRoom(&host.Offer) }

func anyCouldHold(l *ledger.Ledger, job *model.Job, shape model.Resources) bool {
	for _, host := range l.Nodes {
		if host.State == model.NodeRemoved || passedOver(job, host) {
			continue
		}
		if _, fits := emptyRoom(host).Fit(shape); fits {
			return true
		}
	}
	return false
}

func describeMisfit(l *ledger.Ledger, job *model.Job, shape model.Resources) string {
	if len(job.PassedOver) > 0 {
		return "no node is left that can run it: " + DescribePassedOver(l, job)
	}
	largest := model.Resources{Named: map[string]model.Milli{}}
	for _, host := range l.Members() {
		capacity := host.Offer.Capacity
		largest.CPU, largest.Memory = max(largest.CPU, capacity.CPU), max(largest.Memory, capacity.Memory)
		for name, amount := range capacity.Named {
			largest.Named[name] = max(largest.Named[name], amount)
		}
	}
	if shape.CPU > largest.CPU {
		return fmt.Sprintf("it needs %s CPUs and the largest node has %s", shape.CPU, largest.CPU)
	}
	if shape.Memory > largest.Memory {
		return fmt.Sprintf("it needs %s of memory and the largest node has %s", shape.Memory, largest.Memory)
	}
	for _, name := range slices.Sorted(maps.Keys(shape.Named)) {
		if largest.Named[name] == 0 {
			return fmt.Sprintf("no node has the resource %q%s", name, model.Suggest(name, slices.Collect(maps.Keys(largest.Named))))
		}
		if shape.Named[name] > largest.Named[name] {
			return fmt.Sprintf("it needs %s=%s and the largest node has %s", name, shape.Named[name], largest.Named[name])
		}
	}
	return fmt.Sprintf("no single node can give %s (devices come whole, or as a fraction of one)", shape)
}

// DescribePassedOver says which nodes turned a job down and why, naming a few for each reason.
func DescribePassedOver(l *ledger.Ledger, job *model.Job) string {
	const named = 3
	byReason := map[string][]string{}
	for id, reason := range job.PassedOver {
		byReason[reason] = append(byReason[reason], l.Nodes[id].Offer.Name)
	}
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		names := byReason[reason]
		slices.Sort(names)
		if len(names) > named {
			names = append(names[:named], fmt.Sprintf("and %d more", len(names)-named))
		}
		parts = append(parts, fmt.Sprintf("%s (%s)", reason, strings.Join(names, ", ")))
	}
	return strings.Join(parts, "; ")
}
