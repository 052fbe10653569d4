package sim_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// gpuTask is a shape, and the models that it can use, if not all.
type gpuTask struct {
	model.Resources
	models []string
}

func (t gpuTask) gpus() model.Milli { return t.Named[model.GPU] }

func withGPUs(cpu model.Milli, memory model.Bytes, gpus model.Milli) model.Resources {
	shape := model.Resources{CPU: cpu, Memory: memory}
	if gpus > 0 {
		shape.Named = map[string]model.Milli{model.GPU: gpus}
	}
	return shape
}

// packing is the experiment of Weng et al., "Beware of Fragmentation", USENIX ATC 2023:
// tasks arrive one by one and never end, until they have asked for 130% of the GPUs.
type packing struct {
	nodes    []model.Offer
	capacity model.Milli
	tasks    []gpuTask
}

func (p *packing) addNode(capacity model.Resources, gpuModel string) {
	offer := model.Offer{Name: fmt.Sprint("n", len(p.nodes)), Capacity: capacity, Labels: map[string]string{model.GPUModel: gpuModel}, Devices: model.Devices{}}
	for i := range capacity.Named[model.GPU].Ceil() {
		offer.Devices[model.GPU] = append(offer.Devices[model.GPU], fmt.Sprint(i))
	}
	p.nodes, p.capacity = append(p.nodes, offer), p.capacity+capacity.Named[model.GPU]
}

// arrivals are the whole list, shuffled, and then tasks drawn from it at random.
func (p *packing) arrivals(seed uint64) (arrivals []gpuTask) {
	random := rand.New(rand.NewPCG(seed, 0))
	order := random.Perm(len(p.tasks))
	for left := p.capacity * 13 / 10; ; {
		task := p.tasks[random.IntN(len(p.tasks))]
		if len(arrivals) < len(order) {
			task = p.tasks[order[len(arrivals)]]
		}
		if left -= task.gpus(); left < 0 {
			return arrivals
		}
		arrivals = append(arrivals, task)
	}
}

// packed is what came of a run: the percentage of the GPUs that is allocated, and the grants.
type packed struct {
	percent float64
	grants  []model.Container
	took    time.Duration
}

// schedule runs the real scheduler with its default settings. A task arrives each second; one that
// does not start at once is cancelled, as in the paper, or left to wait.
func (p *packing) schedule(t testing.TB, seed uint64, wait bool) (result packed) {
	l := ledger.New()
	if err := l.Apply(&ledger.Change{Cluster: &model.Cluster{Settings: model.DefaultSettings()}}); err != nil {
		t.Fatal(err)
	}
	s := sched.New(l.WorkingCopy(), 1)
	for _, offer := range p.nodes {
		s.SetReachable(s.AddNode(model.Key(offer.Name), offer).ID, true)
	}
	arrivals, began := p.arrivals(seed), time.Now()
	var allocated model.Milli
	for i, task := range arrivals {
		s.SetTime(model.Time(i+1) * 1e9)
		job := &model.Job{Owner: model.User{Name: "user"}, Asks: []model.Ask{{Shape: task.Resources, Pending: model.OneTask(1)}}}
		for j, name := range task.models {
			job.Spec.Require += []string{"", " || "}[min(j, 1)] + "labels." + model.GPUModel + " == " + strconv.Quote(name)
		}
		id, err := s.Submit(job, nil, nil)
		if err != nil { // no node could ever run it
			continue
		}
		s.Place(math.MaxInt)
		for _, change := range s.Changes() {
			if change.Grant != nil {
				allocated, result.grants = allocated+s.Ledger().Shape(change.Grant).Named[model.GPU], append(result.grants, *change.Grant)
			}
		}
		if job = s.Ledger().Jobs.Get(id); !wait && job.Tasks.Running == 0 {
			s.Cancel(job, nil)
		}
	}
	result.percent, result.took = 100*float64(allocated)/float64(p.capacity), time.Since(began)
	if err := s.Ledger().Audit(); err != nil {
		t.Fatal(err)
	}
	return result
}

// bestFit is the paper's baseline: the node with the least left, counting CPUs and GPUs as parts of the largest node's.
func (p *packing) bestFit(seed uint64) (percent float64) {
	var rooms []*model.Room
	var cpus, gpus, allocated model.Milli
	for i := range p.nodes {
		room := model.NewRoom(&p.nodes[i])
		rooms, cpus, gpus = append(rooms, room), max(cpus, room.CPU), max(gpus, room.Free(model.GPU))
	}
	left := func(room *model.Room) model.Milli { return room.CPU*gpus + room.Free(model.GPU)*cpus }
	for _, task := range p.arrivals(seed) {
		var best *model.Room
		for i, room := range rooms {
			if (best == nil || left(room) < left(best)) && room.Free(model.GPU) >= task.gpus() && room.Fits(task.Resources) &&
				(task.models == nil || slices.Contains(task.models, p.nodes[i].Labels[model.GPUModel])) {
				best = room
			}
		}
		if best != nil {
			best.Book(task.Resources, best.Pick(task.Resources))
			allocated += task.gpus()
		}
	}
	return 100 * float64(allocated) / float64(p.capacity)
}

// madeUp has nodes with many and with few CPUs for a GPU, and tasks of all these amounts of GPU and CPU.
func madeUp(nodes int, gpus, cpus []model.Milli) *packing {
	p := &packing{}
	for i := range nodes {
		count := []model.Milli{8, 4, 2}[i%3] * model.Whole
		p.addNode(withGPUs(count*[]model.Milli{6, 20}[i%2], 512*model.GiB, count), "")
	}
	for _, gpu := range gpus {
		for _, cpu := range cpus {
			p.tasks = append(p.tasks, gpuTask{Resources: withGPUs(cpu*model.Whole, model.Bytes(cpu)*model.GiB, gpu)})
		}
	}
	return p
}

var madeUpMixes = []struct {
	name       string
	gpus, cpus []model.Milli
}{
	{"odd-fractions", []model.Milli{200, 350, 450, 550}, []model.Milli{1, 2, 4}},
	{"uneven-cpus", []model.Milli{0, 1000, 1000, 1000, 1000, 2000}, []model.Milli{2, 6, 24}},
	{"everything", []model.Milli{0, 300, 500, 700, 1000, 1000, 4000}, []model.Milli{2, 8, 16}},
}

func TestGPUsArePackedBetterThanByBestFit(t *testing.T) {
	for _, mix := range madeUpMixes {
		t.Run(mix.name, func(t *testing.T) {
			p := madeUp(120, mix.gpus, mix.cpus)
			result, baseline := p.schedule(t, 1, false), p.bestFit(1)
			if t.Logf("%.2f%% against %.2f%%", result.percent, baseline); result.percent < baseline+1 {
				t.Error("that is less than a point better")
			}
			same := func(a, b model.Container) bool {
				return a.Node == b.Node && slices.Equal(a.Devices[model.GPU], b.Devices[model.GPU])
			}
			if !slices.EqualFunc(result.grants, p.schedule(t, 1, false).grants, same) {
				t.Error("a second run decides otherwise")
			}
		})
	}
}
