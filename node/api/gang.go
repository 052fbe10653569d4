package api

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/covey-sched/covey/sched/model"
)

// Parallel is the terms of a job whose slots start and end together. Its size is then that of each slot.
type Parallel struct {
	// Slots is like 8, or 4-16 for as many as are free when at least the first can start.
	Slots string `json:"slots,omitempty"`
	// Spread is fill-up, round-robin, one-node, or a number of slots for each node.
	Spread string `json:"spread,omitempty"`
	// PE names a parallel environment of the settings.
	PE string `json:"pe,omitempty"`
	// Ranks is how many processes each slot stands for in host files, to MPI and to `covey each`.
	Ranks int64 `json:"ranks,omitempty"`
	// The master is the first slot, which runs the command. MasterAlone keeps the other slots off its node.
	MasterCPUs    *float64 `json:"master_cpus,omitempty"`
	MasterMemory  string   `json:"master_memory,omitempty"`
	MasterRequire string   `json:"master_require,omitempty"`
	MasterAlone   bool     `json:"master_alone,omitempty"`
	// MasterRanks replaces Ranks for the master, and OthersRequire must hold of the nodes of all slots but that.
	MasterRanks   int64  `json:"master_ranks,omitempty"`
	OthersRequire string `json:"others_require,omitempty"`
}

// Share is the slots that a parallel job has on a node.
type Share struct {
	Node  string `json:"node"`
	Slots int64  `json:"slots"`
}

// ParallelOf returns the terms of a job. It gives the master's size only where that differs.
func ParallelOf(job *model.Job) (p Parallel) {
	gang := job.Spec.Gang
	if gang == nil {
		return p
	}
	master, slot := &job.Asks[0], job.EachAsk()
	p = Parallel{Ranks: gang.Ranks, Slots: gang.Slots(), Spread: gang.Spread.String(), PE: gang.Environment, MasterRequire: master.Require, MasterAlone: gang.MasterAlone}
	p.MasterRanks, p.OthersRequire = gang.MasterRanks, slot.Require
	if master.Shape.CPU != slot.Shape.CPU {
		p.MasterCPUs = new(master.Shape.CPU.Float())
	}
	if master.Shape.Memory != slot.Shape.Memory {
		p.MasterMemory = master.Shape.Memory.Exact()
	}
	return p
}

// makeGang turns a job that has its one ask into a parallel one.
func (s *Submission) makeGang(job *model.Job) error {
	switch {
	case s.Parallel == Parallel{}:
		return nil
	case s.Slots == "":
		return model.Errorf(model.Invalid, "--spread, --pe and the --master flags are for a parallel job, and need --slots")
	case s.App:
		return model.Errorf(model.Invalid, "--app and --slots exclude each other")
	}
	gang := &model.Gang{Ranks: s.Ranks, MasterRanks: s.MasterRanks, MasterAlone: s.MasterAlone, Environment: strings.ToLower(s.PE)}
	least, most, isRange := strings.Cut(s.Slots, "-")
	if !isRange {
		most = least
	}
	gang.Min, _ = strconv.ParseInt(strings.TrimSpace(least), 10, 64)
	gang.Max, _ = strconv.ParseInt(strings.TrimSpace(most), 10, 64)
	if gang.Min < 1 || gang.Max < gang.Min || gang.Max > model.MaxGangSlots {
		return model.Errorf(model.Invalid, "slots is a number from 1 to %d or a range such as 4-16, not %.40q", model.MaxGangSlots, s.Slots)
	}
	if min(s.Ranks, s.MasterRanks) < 0 || max(s.Ranks, s.MasterRanks) > model.MaxSlots || s.Ranks*gang.Max > model.MaxGangSlots {
		return model.Errorf(model.Invalid, "a slot may stand for up to %d ranks, and all for %d", model.MaxSlots, model.MaxGangSlots)
	}
	master, slot := job.Asks[0], job.Asks[0]
	var spreadErr, shapeErr error
	gang.Spread, spreadErr = model.ParseSpread(s.Spread)
	master.Shape, shapeErr = (&Submission{CPUs: cmp.Or(s.MasterCPUs, s.CPUs), Memory: cmp.Or(s.MasterMemory, s.Memory), Resources: s.Resources}).shape()
	master.Require, slot.Require, slot.Pending = strings.TrimSpace(s.MasterRequire), strings.TrimSpace(s.OthersRequire), nil
	job.Spec.Gang, job.Asks = gang, []model.Ask{master, slot}
	return cmp.Or(model.In("spread", spreadErr), model.In("the master", shapeErr), checkString("the master's requirement", s.MasterRequire, model.MaxExpression),
		checkString("the other slots' requirement", s.OthersRequire, model.MaxExpression), model.CheckText("the parallel environment", s.PE))
}

// Environment is the settings of one parallel environment.
type Environment struct {
	// Spread is as in a submission. Without it, each job chooses.
	Spread string `json:"spread,omitempty" yaml:"spread,omitempty"`
	// Slots bounds what all of its jobs have at once.
	Slots *int64 `json:"slots,omitempty" yaml:"slots,omitempty"`
	// Users, if given, are the only ones who may use it, and Exclude never may.
	Users   *[]string `json:"users,omitempty"   yaml:"users,omitempty,flow"`
	Exclude []string  `json:"exclude,omitempty" yaml:"exclude,omitempty,flow"`
	// Start and Stop are shell commands that run as the job's owner, before and after its own.
	Start string `json:"start,omitempty" yaml:"start,omitempty"`
	Stop  string `json:"stop,omitempty"  yaml:"stop,omitempty"`
	// MasterIsSlot is true unless given.
	MasterIsSlot *bool `json:"master_is_slot,omitempty" yaml:"master_is_slot,omitempty"`
}

func environmentsOf(all map[string]model.ParallelEnvironment) map[string]Environment {
	views := map[string]Environment{}
	for name, e := range all {
		view := Environment{Spread: e.Spread.String(), Exclude: e.Excluded, Start: e.Start, Stop: e.Stop, MasterIsSlot: new(!e.MasterExtra)}
		if e.Slots > 0 {
			view.Slots = &e.Slots
		}
		if e.Restricted {
			view.Users = new(append([]string{}, e.Users...))
		}
		views[name] = view
	}
	return views
}

func parseEnvironments(given map[string]Environment) (all map[string]model.ParallelEnvironment, err error) {
	if len(given) > model.MaxNamed {
		return nil, model.Errorf(model.TooLarge, "there may be at most %d", model.MaxNamed)
	}
	for _, spelled := range slices.Sorted(maps.Keys(given)) {
		name := strings.ToLower(spelled)
		if _, twice := all[name]; twice {
			return nil, model.Errorf(model.Invalid, "%q is given twice", name)
		}
		if all == nil {
			all = map[string]model.ParallelEnvironment{}
		}
		if all[name], err = given[spelled].parse(name); err != nil {
			return nil, model.In(spelled[:min(len(spelled), 80)], err)
		}
	}
	return all, nil
}

func (e Environment) parse(name string) (parsed model.ParallelEnvironment, err error) {
	parsed = model.ParallelEnvironment{
		Restricted: e.Users != nil, Users: *cmp.Or(e.Users, new([]string)), Excluded: e.Exclude,
		Start: e.Start, Stop: e.Stop, MasterExtra: !*cmp.Or(e.MasterIsSlot, new(true)),
	}
	parsed.Spread, err = model.ParseSpread(e.Spread)
	return parsed, cmp.Or(model.CheckIdentifier("the name", name), model.In("spread", err), setCount("slots", e.Slots, &parsed.Slots, 1, model.MaxTaskIndex),
		checkString("start", e.Start, model.MaxExpression), checkString("stop", e.Stop, model.MaxExpression))
}

// StewardProtocol is what a connection speaks once it is attached to a parallel job's process on a node.
const StewardProtocol = "covey-steward"
