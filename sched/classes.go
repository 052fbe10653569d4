package sched

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/covey-sched/covey/sched/model"
)

// class is what decides where a task may run, so that when one of a class does not fit no other is tried.
type class struct {
	wish
	key  string
	uses int

	// The rest is for a class with lanes, which has a slot in each bitset. The lanes without a time limit
	// and those with one are each in a heap, by their guesses.
	slot  int
	lanes [2]minHeap[*lane]
	holds []*hold
	// obstacle says why no member could ever run it.
	obstacle string
	// homed says whether a node that is not scarce could run it, as of fleet.version.
	homed        bool
	homedVersion uint64
}

// wish is the part of a class that does not change.
type wish struct {
	shape       model.Resources
	size        amounts
	preemptible bool
	image       bool
	role        role
	// user is set for masters, whose share is bounded under a user's limit too.
	user *account
	// confines is nil unless the ask rules nodes out by name.
	confines *confines
	require  *rule
	// queue is nil unless the queue, or one above it, has terms of its own.
	queue       *account
	watchesLoad bool
	// verdicts has one for each of fleet.owners.
	verdicts []verdict
	// shared is set if the size has resources that are counted across the cluster.
	shared map[string]model.Milli
	// gang is set if it stands for all the slots of one, and then it has no shape.
	gang *gangWish

	// Only a demand's private class has these.
	passedOver map[model.NodeID]string
	near       *preference
	within     model.Locality
}

type need struct {
	cpu    model.Milli
	memory model.Bytes
}

// waitlist is the classes and lanes that have demands.
type waitlist struct {
	classes map[string]*class
	lanes   map[laneKey]*lane
	// bySlot and needs are indexed by slot.
	bySlot    []*class
	needs     []need
	freeSlots []int
	// feasible has the slots of classes without an obstacle, and gangs those of gangs among them.
	feasible, gangs bitset
	// plain has those that only need CPU and memory.
	plain bitset
	// holdingOut counts the classes that wait for a preferred node or rack.
	holdingOut int
	key        []byte
}

// classOf returns the shared class of an ask, which must be given back with dropClass.
func (s *Scheduler) classOf(record *model.Job, ask *model.Ask) *class {
	w := wish{shape: ask.Shape, shared: s.sharedBy(record, ask), role: roleOf(record, ask), confines: confinesOf(ask)}
	w.preemptible = record.Spec.Preemptible && w.role != master
	w.verdicts = s.verdictsOn(record, ask, w.preemptible)
	key := strconv.AppendInt(s.key[:0], int64(w.shape.CPU), 36)
	key = strconv.AppendInt(append(key, ' '), int64(w.shape.Memory), 36)
	for _, named := range []map[string]model.Milli{w.shape.Named, w.shared} {
		if key = append(key, '|'); len(named) > 0 {
			for _, name := range slices.Sorted(maps.Keys(named)) {
				key = strconv.AppendInt(append(append(append(key, ' '), name...), '='), int64(named[name]), 36)
			}
		}
	}
	key = w.confines.appendKey(append(strconv.AppendBool(key, w.preemptible), '0'+byte(w.role)))
	if w.image = record.Spec.Image != nil; w.image {
		key = append(key, 'i')
	}
	if w.role == master {
		w.user = s.userIn(s.queueOf(record), record.Owner.Name)
		key = strconv.AppendQuote(append(key, w.user.parent.name...), w.user.name)
	}
	for _, v := range w.verdicts {
		key = strconv.AppendFloat(strconv.AppendBool(key, v.accepted), v.rank, 'g', -1, 64)
	}
	if queue := s.queueOf(record); queue.hasTerms() {
		w.queue, w.watchesLoad, key = queue, s.queueThresholds, append(append(key, ' '), queue.name...)
	}
	require := requirementOf(record, ask)
	s.key = append(append(key, '|'), require...)
	c := s.classes[string(s.key)]
	if c == nil {
		w.size, w.require = s.measure(w.shape, w.shared), s.useRule(ruleKey{text: require})
		c = &class{wish: w, key: string(s.key)}
		s.classes[c.key] = c
	}
	c.uses++
	return c
}

func requirementOf(record *model.Job, ask *model.Ask) string {
	if ask.Require == "" || record.Spec.Require == "" {
		return record.Spec.Require + ask.Require
	}
	return "(" + record.Spec.Require + "\n) && (" + ask.Require + "\n)" // either may end in a comment
}

func (s *Scheduler) dropClass(c *class) {
	if c.uses--; c.uses == 0 {
		delete(s.classes, c.key)
		s.dropRule(c.require)
	}
}

// queueOf falls back on the default queue, so that no job is ever without an account.
func (s *Scheduler) queueOf(record *model.Job) *account {
	return cmp.Or(s.queues[record.Spec.QueueName()], s.queues[model.DefaultQueue])
}

func (a *account) hasTerms() bool {
	for ; a.queue != nil; a = a.parent {
		if q := a.queue; !q.Guarantee.IsZero() || !q.Limit.IsZero() || !q.UserLimit.IsZero() || len(q.Thresholds) > 0 || a.guarantee != nil {
			return true
		}
	}
	return false
}

func (c *class) isActive() bool { return len(c.lanes[0])+len(c.lanes[1]) > 0 }

// activate gives a class its slot, for its first lane.
func (s *Scheduler) activate(c *class) {
	if last := len(s.freeSlots) - 1; last >= 0 {
		c.slot, s.freeSlots = s.freeSlots[last], s.freeSlots[:last]
	} else {
		c.slot, s.bySlot, s.needs = len(s.bySlot), append(s.bySlot, nil), append(s.needs, need{})
		s.firstFit = append(s.firstFit, 0)
	}
	if s.bySlot[c.slot] = c; c.within != model.Anywhere {
		s.holdingOut++
	}
	s.assess(c)
}

// assess finds out afresh whether an active class can run, and has it tried everywhere if so.
func (s *Scheduler) assess(c *class) {
	s.clearSlot(c.slot)
	if c.obstacle = s.obstacleTo(c); c.obstacle != "" {
		return
	}
	s.needs[c.slot] = need{c.shape.CPU, c.shape.Memory}
	s.feasible.add(c.slot)
	s.open.add(c.slot)
	s.anywhere.add(c.slot)
	switch {
	case c.gang != nil:
		s.gangs.add(c.slot)
	case c.isPlain():
		s.plain.add(c.slot)
	case c.role == master:
		s.masterClasses.add(c.slot)
	}
}

func (s *Scheduler) clearSlot(slot int) {
	s.needs[slot], s.firstFit[slot] = need{cpu: unlimited}, 0
	for _, set := range []bitset{s.feasible, s.gangs, s.plain, s.masterClasses, s.open, s.anywhere, s.unholdable, s.shortened} {
		set.remove(slot)
	}
}

func (s *Scheduler) deactivate(c *class) {
	if s.clearSlot(c.slot); c.within != model.Anywhere {
		s.holdingOut--
	}
	s.bySlot[c.slot], s.freeSlots = nil, append(s.freeSlots, c.slot)
	if len(s.freeSlots) == len(s.bySlot) {
		s.bySlot, s.needs, s.firstFit, s.freeSlots = s.bySlot[:0], s.needs[:0], s.firstFit[:0], s.freeSlots[:0]
	}
}

// addFitting adds the slots of the classes that ask for no more CPU and memory than room has.
func (s *Scheduler) addFitting(slots *bitset, room need) {
	if room.cpu <= 0 {
		return
	}
	room.memory = max(room.memory, 0)
	slots.grow((len(s.needs) + 63) >> 6)
	for first := 0; first < len(s.needs); first += 64 {
		var misfits uint64
		chunk := s.needs[first:min(first+64, len(s.needs))]
		for i, n := range chunk { // by sign bits, since a branch here cannot be predicted
			misfits |= uint64(int64(room.cpu-n.cpu)|int64(room.memory-n.memory)) >> 63 << (i & 63)
		}
		(*slots)[first>>6] |= ^misfits & (1<<len(chunk) - 1)
	}
}
