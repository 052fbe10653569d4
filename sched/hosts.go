package sched

import (
	"cmp"
	"maps"
	"slices"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// link is what a node's connection tells, and the ledger does not hold.
type link struct {
	reachable bool
	readings  model.Readings
}

// host is what the scheduler keeps of a node.
type host struct {
	// room is what no container has, and open the CPU and memory of it that any task may take.
	room *model.Room
	open need
	// usable says that it is reachable and ready, and that no drain has closed it.
	usable bool
	// plain says that it has no policy and does not drain.
	plain bool
	// isMoved says that it is in nodeIndex.moved, and freedAt is one more than its place in pass.freedHosts, or zero.
	isMoved bool
	freedAt int32
	id      model.NodeID
	// devices is room.MostOfDevices.
	devices int32
	// sequence is its place in the order of nodes, if placement goes by that.
	sequence int
	// runs are in the order in which they are due.
	runs   []run
	newest model.ContainerID
	gate
	scarcity
	empty model.Room

	*ledger.Host
	*link
	// owner is its place in fleet.owners, or -1.
	owner int
	// leaving counts the runs that stop or are guests, and preemptible those that could be evicted.
	leaving, preemptible int
	masters              int
	entries              [2]indexEntry
	deadline             timer
}

// fleet is the nodes.
type fleet struct {
	// hosts is indexed by id, and members has those that were not removed.
	hosts, members []*host
	index          nodeIndex
	owners         []*owner
	// gated has the hosts whose room is held, or that drain.
	gated []*host
	// unsurveyed says that an offer or the membership has changed, and version rises with any change of a node.
	unsurveyed bool
	version    uint64
	// cursor spreads the searches that look at only some of the nodes.
	cursor, revisit, probe int
	// common has the named resources that every node has.
	common    []string
	anyScarce bool
	// equipped has the members with devices, and asDevices the resources that no node offers as a bare count.
	equipped  []*host
	asDevices []string
	workload  workload
	byName    map[string]*host
	byRack    map[string][]*host
	// liveRules, queueThresholds and byLoad say whether anything goes by load.
	liveRules               int
	queueThresholds, byLoad bool
}

func (s *Scheduler) openFleet() {
	for _, id := range slices.Sorted(maps.Keys(s.ledger.Nodes)) {
		s.adopt(s.ledger.Nodes[id])
	}
	s.queueThresholds = slices.ContainsFunc(s.policy.Queues, func(q model.Queue) bool { return len(q.Thresholds) > 0 })
	s.byLoad = s.policy.Placement == model.PlaceLeastLoad
	s.stale = false // every owner is known before any class is made
}

// adopt follows a node that is new, or whose record has changed.
func (s *Scheduler) adopt(record *ledger.Host) *host {
	for len(s.hosts) <= int(record.ID) {
		s.hosts = append(s.hosts, nil)
	}
	if s.links[record.ID] == nil {
		s.links[record.ID] = &link{}
	}
	h := cmp.Or(s.hosts[record.ID], &host{id: record.ID, Host: record, link: s.links[record.ID]})
	s.hosts[record.ID], h.room, h.empty = h, &record.Room, *model.NewRoom(&record.Offer)
	h.owner = s.ownerOf(&record.Offer)
	for name := range record.Offer.Capacity.Named {
		s.stale = s.stale || record.State != model.NodeRemoved && !slices.Contains(s.names, name)
	}
	for _, r := range s.rules {
		r.known.remove(int(record.ID))
	}
	return h
}

func (s *Scheduler) offeredResources() []string {
	names := map[string]bool{}
	for _, record := range s.ledger.Members() {
		for name := range record.Offer.Capacity.Named {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// survey works out all that depends on the nodes together.
func (s *Scheduler) survey() {
	s.unsurveyed, s.members, s.capacity = false, nil, s.zero()
	s.byName, s.byRack = map[string]*host{}, map[string][]*host{}
	sequence := map[string]int{}
	for i, name := range s.policy.NodeOrder {
		if s.policy.Placement == model.PlaceInOrder {
			sequence[name] = i - len(s.policy.NodeOrder)
		}
	}
	for _, h := range s.hosts {
		if h == nil || h.State == model.NodeRemoved {
			continue
		}
		s.members, h.sequence = append(s.members, h), sequence[h.Offer.Name]
		s.byName[h.Offer.Name], s.byRack[h.Offer.Rack] = h, append(s.byRack[h.Offer.Rack], h)
		if h.State != model.NodeLost {
			s.capacity.add(s.measure(h.Offer.Capacity, nil), 1)
		}
	}
	s.perUnit = make([]float64, len(s.names))
	for i, amount := range s.capacity {
		if amount > 0 {
			s.perUnit[i] = 1 / float64(amount)
		}
	}
	s.findScarce()
	s.findDevices()
	s.resolveQuotas()
	for _, h := range s.members {
		s.reconsider(h)
	}
	for _, c := range s.bySlot {
		if c != nil {
			s.reassess(c)
		}
	}
}

func (s *Scheduler) reassess(c *class) {
	before := c.obstacle
	if s.assess(c); c.obstacle == before {
		return
	}
	for len(c.holds) > 0 {
		s.release(c.holds[0])
	}
	for _, entry := range slices.Concat(c.lanes[:]...) {
		s.expect(entry.item)
		for _, d := range entry.item.demands {
			s.noteObstacle(d.job)
		}
	}
}

// reconsider follows a change in whether, or on what terms, a node takes containers.
func (s *Scheduler) reconsider(h *host) {
	s.version++
	s.holdVersion++
	clear(s.unholdable)
	s.timers.drop(&h.deadline)
	h.usable = h.reachable && h.State == model.NodeReady && !h.Drain.On
	if h.Drain.By != 0 {
		s.followDrain(h)
	}
	h.plain = h.owner < 0 && !h.Drain.On && len(h.Offer.Slots) == 0 && len(h.Offer.Thresholds) == 0
	if h.hold != nil && !h.takesAny() {
		s.release(h.hold)
	}
	s.freed(h)
	if s.anyScarce { // who needs a scarce node depends on the others
		s.open.addAll(s.feasible)
		s.anywhere.addAll(s.feasible)
	}
}

// followDrain keeps a node usable until what starts could no longer be stopped in time, and then evicts what it can.
func (s *Scheduler) followDrain(h *host) {
	if last := s.lastCall(h); s.now < last {
		h.usable = h.reachable && h.State == model.NodeReady
		s.setTimer(&h.deadline, last, func() { s.reconsider(h) })
		return
	}
	s.setTimer(&h.deadline, s.now, func() { // not at once: a rebuild has yet to find the runs
		for i := range h.runs {
			if r := &h.runs[i]; r.class.preemptible && !r.stopping {
				s.evict(h, r)
			}
		}
	})
}

func (s *Scheduler) lastCall(h *host) model.Time {
	return h.Drain.By - span(s.ledger.Cluster.Settings.Grace)
}

// takesAny reports whether h starts tasks however long they run.
func (h *host) takesAny() bool { return h.usable && !h.Drain.On }

// sample yields every member once, from where the last search left off.
func (s *Scheduler) sample(yield func(*host) bool) {
	for range s.members {
		s.cursor = (s.cursor + 1) % len(s.members)
		if !yield(s.members[s.cursor]) {
			return
		}
	}
}
