package sched

import (
	"cmp"
	"math"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// backlog is the demands with pending tasks of a job that has several, the most urgent first.
// It lets a change of one ask cost the same however many the job has.
type backlog struct {
	pending []*demand
	// byNode has those that prefer a node, in the same order.
	byNode map[string][]*demand
	// kinds counts them by the key of their class.
	kinds map[string]int
}

// noUrgency is that of an empty backlog.
const noUrgency = math.MinInt64

func compareUrgency(a, b *demand) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.ask, b.ask))
}

// urgency returns the highest priority of the asks with pending tasks. Only those wait, which makes it strict.
func (j *job) urgency() int64 {
	if j.backlog == nil || len(j.backlog.pending) == 0 {
		return noUrgency
	}
	return int64(j.backlog.pending[0].priority)
}

// relist brings a demand's place in the backlog in line with its ask.
func (j *job) relist(d *demand) {
	ask := &j.Asks[d.ask]
	if len(j.demands) == 1 || d.listed && len(ask.Pending) > 0 && d.priority == ask.Priority {
		return
	}
	if j.unlist(d); len(ask.Pending) == 0 {
		return
	}
	if j.backlog == nil {
		j.backlog = &backlog{byNode: map[string][]*demand{}, kinds: map[string]int{}}
	}
	d.listed, d.priority = true, ask.Priority
	j.backlog.kinds[d.class.key]++
	j.backlog.pending = insert(j.backlog.pending, d, compareUrgency)
	for _, node := range d.near.namedNodes() {
		j.backlog.byNode[node] = insert(j.backlog.byNode[node], d, compareUrgency)
	}
}

func (j *job) unlist(d *demand) {
	if !d.listed {
		return
	}
	d.listed, j.backlog.pending = false, remove(j.backlog.pending, d, compareUrgency)
	if j.backlog.kinds[d.class.key]--; j.backlog.kinds[d.class.key] == 0 {
		delete(j.backlog.kinds, d.class.key)
	}
	for _, node := range d.near.namedNodes() {
		if j.backlog.byNode[node] = remove(j.backlog.byNode[node], d, compareUrgency); len(j.backlog.byNode[node]) == 0 {
			delete(j.backlog.byNode, node)
		}
	}
}

// requeueAsk is requeue for a job in which only one ask has changed, since it had that urgency.
func (s *Scheduler) requeueAsk(d *demand, urgency int64) {
	j := d.job
	j.relist(d)
	s.want(d)
	if j.urgency() != urgency {
		s.requeueLevel(j, urgency)
		s.requeueLevel(j, j.urgency())
	}
	s.noteObstacle(j)
}

func (s *Scheduler) requeueLevel(j *job, urgency int64) {
	if urgency == noUrgency {
		return
	}
	pending := j.backlog.pending
	at, _ := slices.BinarySearchFunc(pending, &demand{priority: int32(urgency), ask: -1}, compareUrgency)
	for ; at < len(pending) && int64(pending[at].priority) == urgency; at++ {
		s.want(pending[at])
	}
}

// localTo returns a demand of the same job and class that prefers h and has waited as long, if d does not prefer h.
// Giving it the room costs the job nothing, and d may find its own node meanwhile.
func (s *Scheduler) localTo(d *demand, h *host) *demand {
	const looked = 64
	if d.near == nil || d.job.backlog == nil || s.localityOf(d.near, h) == model.OnNode {
		return nil
	}
	local := d.job.backlog.byNode[h.Offer.Name]
	for _, other := range local[:min(len(local), looked)] {
		if other.lane != nil && other.class == d.class && other.since <= d.since && other.lane.class.gang == nil {
			return other
		}
	}
	return nil
}
