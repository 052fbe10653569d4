package sched

import (
	"cmp"
	"fmt"

	"github.com/google/btree"

	"github.com/covey-sched/covey/sched/model"
)

// demand is an ask that wants containers now. A group is stood for by its first such ask.
type demand struct {
	job   *model.Job
	ask   int
	class *class
}

func (d *demand) before(other *demand) bool {
	return cmp.Or(
		cmp.Compare(other.job.Spec.Priority, d.job.Spec.Priority),
		cmp.Compare(d.job.ID, other.job.ID),
		cmp.Compare(other.job.Asks[other.ask].Priority, d.job.Asks[d.ask].Priority),
		cmp.Compare(d.ask, other.ask),
	) < 0
}

// class holds demands that fit the same places, so that when one does not fit none is tried.
type class struct {
	key     string
	shape   model.Resources
	demands *btree.BTreeG[*demand]
}

// queue orders demands. Each class is either blocked or has its first demand in heads.
type queue struct {
	classes map[string]*class
	blocked map[*class]struct{}
	heads   *btree.BTreeG[*demand]
	byJob   map[model.JobID]*jobDemands
	spare   *btree.FreeListG[*demand]
}

type jobDemands struct {
	byAsk []*demand
	// passedOver is the number of nodes that the job's classes were chosen to avoid.
	passedOver int
}

const treeDegree = 16

func newQueue() queue {
	return queue{
		classes: map[string]*class{}, blocked: map[*class]struct{}{}, byJob: map[model.JobID]*jobDemands{},
		heads: btree.NewG(treeDegree, (*demand).before), spare: btree.NewFreeListG[*demand](btree.DefaultFreeListSize),
	}
}

// update brings the queue in line with a job that has changed.
func (q *queue) update(job *model.Job) {
	known := q.byJob[job.ID]
	if known == nil {
		known = &jobDemands{byAsk: make([]*demand, len(job.Asks))}
		q.byJob[job.ID] = known
	}
	open := job.Held == "" && (job.AtOnce == 0 || job.Tasks.Running < job.AtOnce)
	var seenGroups map[uint32]bool
	for i, ask := range job.Asks {
		wanted := open && len(ask.Pending) > 0 && !seenGroups[ask.Group]
		if wanted && ask.Group != 0 {
			if seenGroups == nil {
				seenGroups = map[uint32]bool{}
			}
			seenGroups[ask.Group] = true
		}
		// A group that changed may fit where it did not, so it is queued afresh.
		if d := known.byAsk[i]; d != nil && (!wanted || ask.Group != 0 || known.passedOver != len(job.PassedOver)) {
			q.edit(d.class, func() { d.class.demands.Delete(d) })
			known.byAsk[i] = nil
		}
		if wanted && known.byAsk[i] == nil {
			d := &demand{job: job, ask: i, class: q.classOf(job, i)}
			q.edit(d.class, func() { d.class.demands.ReplaceOrInsert(d) })
			known.byAsk[i] = d
		}
	}
	known.passedOver = len(job.PassedOver)
	if job.Tasks.Pending() == 0 {
		delete(q.byJob, job.ID)
	}
}

func (q *queue) classOf(job *model.Job, ask int) *class {
	shape := job.Asks[ask].Shape
	key := shape.String()
	if job.Asks[ask].Group != 0 || len(job.PassedOver) > 0 {
		key = fmt.Sprint(job.ID, "/", ask)
	}
	if job.Asks[ask].Group != 0 {
		shape = model.Resources{} // any freed room may complete a group
	}
	if q.classes[key] == nil {
		q.classes[key] = &class{key: key, shape: shape, demands: btree.NewWithFreeListG(treeDegree, (*demand).before, q.spare)}
	}
	return q.classes[key]
}

// edit changes a class's demands or blocking while keeping heads right.
func (q *queue) edit(c *class, change func()) {
	if head, ok := c.demands.Min(); ok {
		q.heads.Delete(head)
	}
	change()
	head, ok := c.demands.Min()
	if !ok {
		delete(q.classes, c.key)
		delete(q.blocked, c)
	} else if _, blocked := q.blocked[c]; !blocked {
		q.heads.ReplaceOrInsert(head)
	}
}

func (q *queue) block(c *class) { q.edit(c, func() { q.blocked[c] = struct{}{} }) }

// unblockFor reopens the classes that room could help.
func (q *queue) unblockFor(room *model.Room) {
	for c := range q.blocked {
		if _, fits := room.Fit(c.shape); fits {
			q.edit(c, func() { delete(q.blocked, c) })
		}
	}
}
