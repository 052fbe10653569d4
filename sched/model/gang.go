package model

import (
	"cmp"
	"strconv"
	"strings"
)

// Gang makes each task of a job a set of slots that start and end together. It is never changed in place.
// The job's first ask is then for the master, which runs the command, and its second is the shape of every other slot.
type Gang struct {
	Min, Max int64
	Spread   Spread
	// MasterAlone keeps the other slots off the master's node, and MasterExtra has the master count as none.
	MasterAlone, MasterExtra bool
	// Ranks, unless zero, is how many processes each slot stands for in the lists of hosts, and MasterRanks how many the master does.
	Ranks, MasterRanks int64
	// Environment names the ParallelEnvironment from which Start and Stop were taken at submission.
	Environment, Start, Stop string
}

// SlotAsk is the place of a gang's second ask.
const SlotAsk = 1

// Spread is a rule for laying slots out on nodes. A positive one is exactly that many on each, and zero is none yet.
type Spread int64

// The rules that have names.
const (
	FillUp Spread = -1 - iota
	RoundRobin
	OneNode
)

var spreadNames = []string{"fill-up", "round-robin", "one-node"}

func (s Spread) String() string {
	switch {
	case s < 0:
		return spreadNames[-1-s]
	case s == 0:
		return ""
	}
	return strconv.FormatInt(int64(s), 10)
}

// ParseSpread undoes String.
func ParseSpread(text string) (Spread, error) {
	for i, name := range spreadNames {
		if strings.EqualFold(strings.ReplaceAll(text, "_", "-"), name) {
			return FillUp - Spread(i), nil
		}
	}
	count, err := strconv.ParseInt(cmp.Or(text, "0"), 10, 32)
	if text != "" && (err != nil || count < 1) {
		return 0, Errorf(Invalid, "%.40q is not %s or a number of slots for each node%s", text, strings.Join(spreadNames, ", "), Suggest(text, spreadNames))
	}
	return Spread(count), nil
}

// MasterSlots is what the master adds to the count of slots.
func (g *Gang) MasterSlots() int64 {
	if g.MasterExtra {
		return 0
	}
	return 1
}

// Within returns the most slots, up to count, that the rule can lay out. It is less than Min if there is no such number.
func (g *Gang) Within(count int64) int64 {
	count = min(count, g.Max)
	if g.Spread <= 0 {
		return count
	}
	var apart int64
	if g.MasterAlone {
		apart = g.MasterSlots()
	}
	return count - (count-apart)%int64(g.Spread)
}

// Least returns the fewest slots with which it starts.
func (g *Gang) Least() int64 { return g.Within(g.Min + max(int64(g.Spread), 1) - 1) }

// Slots writes Min and Max as users do.
func (g *Gang) Slots() string {
	return TaskSet{{First: Task(g.Min), Last: Task(g.Max), Step: 1}}.String()
}

// ParallelEnvironment is named terms for gangs.
type ParallelEnvironment struct {
	Spread Spread
	// Slots, unless zero, bounds what all of its jobs have at once.
	Slots int64
	// Restricted lets only Users use it. The Excluded never may.
	Restricted      bool
	Users, Excluded []string
	// Start and Stop are shell commands that run before and after the job's own.
	Start, Stop string
	MasterExtra bool
}

// GangRun is one attempt of a gang. Its containers have consecutive ids, the master's first and then node by node.
type GangRun struct {
	Master Container
	// Size counts the containers that were granted, and Left those that have not ended.
	Size, Left int
	// Unready counts the nodes for which the command waits. Unless it reaches zero, that never runs.
	Unready int
	// Ending, once set, is why the gang is being stopped, as seen on that node.
	Ending *Ending
	On     NodeID
	// Cancelled and Evicted say that it was asked to stop.
	Cancelled, Evicted bool
	Usage              Usage
	Scratch            string
}

// Share is the slots that a gang has on a node.
type Share struct {
	Node  NodeID
	Slots int64
}
