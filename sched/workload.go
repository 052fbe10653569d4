package sched

import (
	"cmp"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

const (
	// remembered is how many of the latest grants of devices stand for those to come.
	remembered = 1024
	// typicalTasks is how many of them a node is judged by, which bounds the cost of that.
	typicalTasks = 64
	// presumed is how many tasks of one whole device count as seen already, so that a few small ones do not spoil every device.
	presumed = 16
)

// deviceTask is what a container took of one resource's devices, and of CPU and memory beside them.
type deviceTask struct {
	resource string
	amount   model.Milli
	need
}

func (a deviceTask) compare(b deviceTask) int {
	if a.resource != b.resource {
		return cmp.Compare(a.resource, b.resource)
	}
	return cmp.Or(cmp.Compare(a.amount, b.amount), cmp.Compare(a.cpu, b.cpu), cmp.Compare(a.memory, b.memory))
}

// workload is the tasks with devices that the scheduler has seen. A new leader starts from those that run.
type workload struct {
	// latest is a ring, of which unsummed are not yet in mixes.
	latest         []deviceTask
	seen, unsummed int
	mixes          []mix
	// trial is a buffer.
	trial []model.Milli
}

// mix is the typical tasks of one resource. Those of one amount are together.
type mix struct {
	resource string
	kinds    []kind
}

type kind struct {
	amount model.Milli
	need
	weight int64
	// perCPU and perByte are the amount for each of them; without memory, perByte is zero.
	perCPU, perByte float64
}

func (w *workload) learn(shape model.Resources, devices model.Devices) {
	var tasks []deviceTask
	for resource, amount := range shape.Named {
		if len(devices[resource]) > 0 {
			tasks = append(tasks, deviceTask{resource, amount, need{shape.CPU, shape.Memory}})
		}
	}
	slices.SortFunc(tasks, deviceTask.compare)
	for _, task := range tasks {
		if len(w.latest) < remembered {
			w.latest = append(w.latest, task)
		}
		w.latest[w.seen%remembered] = task
		w.seen, w.unsummed = w.seen+1, w.unsummed+1
	}
}

// typical returns the mixes, made afresh once a quarter of the latest tasks are new. Evenly spaced
// ones of them, sorted, keep the proportions whether the tasks are of a few shapes or all differ.
func (w *workload) typical() []mix {
	if w.unsummed <= len(w.latest)/4 {
		return w.mixes
	}
	w.unsummed, w.mixes = 0, nil
	sorted := slices.SortedFunc(slices.Values(w.latest), deviceTask.compare)
	var last deviceTask
	for i := range typicalTasks {
		task := sorted[(2*i+1)*len(sorted)/(2*typicalTasks)]
		if task.resource != last.resource {
			whole := kindOf(deviceTask{amount: model.Whole})
			whole.weight = int64(typicalTasks * presumed / len(sorted))
			w.mixes = append(w.mixes, mix{resource: task.resource, kinds: []kind{whole}})
		}
		m := &w.mixes[len(w.mixes)-1]
		if task != last {
			m.kinds = append(m.kinds, kindOf(task))
		}
		m.kinds[len(m.kinds)-1].weight++
		last = task
	}
	return w.mixes
}

func kindOf(task deviceTask) kind {
	k := kind{amount: task.amount, need: task.need, perCPU: float64(task.amount) / float64(max(task.cpu, 1))}
	if task.memory > 0 {
		k.perByte = float64(task.amount) / float64(task.memory)
	}
	return k
}

// usable says how much of a node's free devices the typical tasks could use. For each that fits, it adds two bounds:
// all of every device that has room for it, and what tasks of just its kind would fill before something ran out.
func (m *mix) usable(devices []model.Milli, room need) (sum int64) {
	var amount, reached, filled model.Milli
	for i := range m.kinds {
		k := &m.kinds[i]
		if k.amount != amount {
			amount = k.amount
			reached, filled = takenBy(amount, devices)
		}
		if filled == 0 || !room.holds(k.need) {
			continue
		}
		most := min(float64(filled), float64(room.cpu)*k.perCPU)
		if k.memory > 0 {
			most = min(most, float64(room.memory)*k.perByte)
		}
		sum += k.weight * (int64(reached) + int64(most))
	}
	return sum
}

// takenBy returns what is free on the devices that tasks of an amount could use, and how much of it they would fill.
func takenBy(amount model.Milli, devices []model.Milli) (reached, filled model.Milli) {
	each := min(amount, model.Whole)
	for _, free := range devices {
		if free >= each {
			reached, filled = reached+free, filled+free-free%each
		}
	}
	return reached, filled - filled%amount
}

// bestFor returns what stays usable if a shape that fits is given its devices well, and for a fraction on which device
// that is, or else -1. Of equally good devices it takes the fullest.
func (w *workload) bestFor(m *mix, room *model.Room, shape model.Resources) (usable int64, device int) {
	devices, amount := room.FreeDevices(m.resource), shape.Named[m.resource]
	left := need{room.CPU - shape.CPU, room.Memory - shape.Memory}
	w.trial, device = append(w.trial[:0], devices...), -1
	if amount%model.Whole == 0 {
		for i, free := range devices {
			if free == model.Whole && amount > 0 {
				w.trial[i], amount = 0, amount-model.Whole
			}
		}
		return m.usable(w.trial, left), device
	}
	for i, free := range devices {
		if free < amount || slices.Contains(devices[:i], free) {
			continue
		}
		w.trial[i] -= amount
		if after := m.usable(w.trial, left); device < 0 || after > usable || after == usable && free < devices[device] {
			usable, device = after, i
		}
		w.trial[i] = free
	}
	return usable, device
}

// loss says by how much a shape that fits would lessen what is usable in a room.
func (w *workload) loss(room *model.Room, shape model.Resources) (loss int64) {
	for i := range w.typical() {
		m := &w.mixes[i]
		after, _ := w.bestFor(m, room, shape)
		loss += m.usable(room.FreeDevices(m.resource), need{room.CPU, room.Memory}) - after
	}
	return loss
}
