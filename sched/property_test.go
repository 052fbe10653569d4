package sched_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

var seeds = flag.Uint64("seeds", 4, "how many random histories to check")

// world drives a scheduler with random events, and keeps a replica through the real encoding.
type world struct {
	*sched.Scheduler
	t       *testing.T
	random  *rand.Rand
	now     model.Time
	replica *ledger.Ledger
	up      map[model.NodeID]bool
	trace   []string
	retried map[model.JobID]bool
	told    map[model.JobID]*recollection
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) rarely(words ...string) string {
	return pick(w, append(make([]string, 4*len(words)), words...)...)
}

// Every one of the settings has these queues and limits, which checkLimits knows.
const (
	queues = "resources: {licence: 3}, environments: {few: {slots: 5}}, queues: {lab: {guarantee: 50%, limit: cpus=12, queues: {a: {guarantee: 30%, weight: 2}, b: {limit: cpus=6, user_limit: cpus=4}}}, c: {guarantee: cpus=4}}"

	licences, queueCPUs, userCPUs = 3 * model.Whole, 6 * model.Whole, 4 * model.Whole
)

func (w *world) configure() {
	must(0, applyYAML(w.Scheduler, fmt.Sprintf("{%s, order: %s, placement: %s, node_order: [n2, n0], max_reserved: %s, keep_scarce: %s}", queues,
		pick(w, "fair", "fair", "fair", "fcfs"), pick(w, "pack", "pack", "least-load", "node-order"), pick(w, "0%", "25%", "25%", "100%"), pick(w, "true", "false"))))
}

func (w *world) addNode() {
	words := pick(w, "cpus=4 memory=8G gpu=a,b", "cpus=2 memory=4G", "cpus=6 memory=4G disk=ssd", "cpus=4 memory=32G", "cpus=4 memory=8G slots=1,3",
		"cpus=4 memory=8G rank=job.cpus", `cpus=3 memory=8G accept=job.user!="bob"`, "cpus=4 memory=4G threshold=load=3")
	name := fmt.Sprint("n", w.Ledger().LastNode)
	w.setReachable(w.AddNode(model.Key(name), parseOffer(name, append(strings.Fields(words), pick(w, "rack=r1", "rack=r2")))).ID, true)
}

func (w *world) newJob() *model.Job {
	return parseJob([]string{
		pick(w, "", "", "", "", "slots=2", "slots=3-6", "slots=4"), pick(w, "", "spread=round-robin", "spread=one-node", "spread=2"),
		w.rarely("master-alone", "master-memory=6G", "pe=few"),
		pick(w, "user=ann", "user=bob", "user=cy"), pick(w, "", "queue=a", "queue=b", "queue=c"), pick(w, "cpus=0.5", "cpus=1", "cpus=1", "cpus=3", "cpus=4"),
		pick(w, "", "memory=2G"), w.rarely("gpu=0.5", "gpu=2", "licence=1", "licence=3"), pick(w, "", "tasks=1-3", "tasks=2-12:2%2"),
		pick(w, "", "time=20s", "time=10m"), pick(w, "", "preemptible"), w.rarely("priority=1", "no-requeue"),
		w.rarely("retries=1", "retries=3"), w.dependency(0), w.dependency(1),
		w.rarely(`require=labels.disk == "ssd"`, "rank=memory", "near=n1", "rack=r1"),
	})
}

// dependency names a recent job of odd or even id, so that two differ.
func (w *world) dependency(parity int) string {
	id := int(w.Ledger().LastJob)&^1 - 2*w.random.IntN(4) - parity
	if id < 1 || w.random.IntN(4) > 0 {
		return ""
	}
	return fmt.Sprint(pick(w, "after-ok", "after-fail", "after-any", "after-each", "after-each", "after-each-any", "after-start"), "=", id)
}

// follower returns a job that its predecessors' owner submits, with tasks that suit --after-each.
func (w *world) follower(job *model.Job) *model.Job {
	for _, dependency := range job.Spec.After {
		if other := w.replica.Job(dependency.Job); other != nil {
			if job.Owner = other.Owner; dependency.On.IsByTask() && other.App == nil {
				job.Spec.Array, job.Asks[0].Pending = other.Spec.Array, slices.Clone(other.AllTasks())
			}
		}
	}
	return job
}

func (w *world) newApp() *model.Job {
	return parseJob([]string{
		pick(w, "app", "app", "app", "external"), pick(w, "user=ann", "user=bob"), pick(w, "", "queue=a", "queue=b", "queue=c"),
		pick(w, "cpus=0.5", "cpus=1", "cpus=2"), pick(w, "", "preemptible"), w.rarely("time=10m"),
	})
}

func (w *world) setReachable(id model.NodeID, up bool) {
	w.up[id] = up
	w.SetReachable(id, up)
}

func (w *world) pass(span time.Duration) {
	w.now = w.now.Add(span)
	w.SetTime(w.now)
}

func (w *world) exit(container *model.Container, cause model.Cause) {
	if w.Ledger().Jobs.Get(container.Job).Spec.Gang != nil && container.Ask > 0 && !container.Rider && !container.Stopping && !container.Launched && cause == model.CauseExit {
		w.Launched(container.Node, container.ID)
		return
	}
	if container.Stopping {
		cause = pick(w, cause, model.CauseCancelled, model.CauseCancelled)
	}
	w.Exited(container.Node, model.Exit{Container: container.ID, Ending: model.Ending{Cause: cause, Detail: "so", Code: w.random.IntN(2)}})
}

func (w *world) step() {
	l := w.Ledger()
	host, jobs, containers := pick(w, l.Members()...), slices.Collect(l.Jobs.All()), slices.Collect(l.Containers.All())
	apps := slices.DeleteFunc(slices.Clone(jobs), func(job *model.Job) bool { return !w.hasMaster(job) })
	switch roll := w.random.IntN(120); {
	case roll >= 104 && len(apps) > 0:
		job := pick(w, apps...)
		_ = w.converse(job, w.randomCall(job))
	case roll >= 100:
		if roll < 104 {
			_, _ = w.Submit(w.newApp(), nil, nil)
		}
	case roll < 25:
		_, _ = w.Submit(w.follower(w.newJob()), []byte(pick(w, "", "one", "two")), []byte("A=1\x00")) // some are rightly refused
	case roll < 70 && len(containers) > 0:
		w.exit(pick(w, containers...), pick(w, append(slices.Repeat([]model.Cause{model.CauseExit}, 12), model.CauseNotStarted, model.CausePassedOver, model.CauseNodeDown)...))
	case roll < 80:
		w.pass(pick(w, time.Second, 5*time.Second, 2*time.Minute, -3*time.Second))
	case roll < 90 && len(jobs) > 0:
		w.changeJob(pick(w, jobs...))
	case roll < 93:
		w.setReachable(host.ID, w.random.IntN(3) > 0)
	case roll < 95:
		w.Drain(host.ID, pick(w, model.Drain{}, model.Drain{}, model.Drain{On: true}, model.Drain{On: true, By: w.now.Add(3 * time.Minute)}))
	case roll == 95:
		w.SetReadings(host.ID, model.Readings{model.Load: pick(w, 0.0, 5)})
	case roll == 96:
		w.KeeperEnded(host.ID, 0, model.CauseNodeLost)
	case roll == 97 && len(l.Nodes) < 16:
		w.addNode()
	case roll == 99:
		id := max(l.LastJob, 8) - model.JobID(w.random.IntN(8))
		if w.Retry(id, func(job *model.Job) (ledger.Revivable, error) { return w.replica.Revivable(job, w.now) }) == nil {
			w.retried[id] = true
		}
	case roll == 98:
		pick(w, w.configure, w.commitAndTakeOver)()
	}
}

func (w *world) changeJob(job *model.Job) {
	switch w.random.IntN(5) {
	case 0:
		w.Cancel(job, pick(w, nil, model.TaskSet{{First: 2, Last: 6, Step: 1}}))
	case 1:
		w.Hold(job, pick(w, "", "", "so"), false)
	case 2:
		edited, other := job.Clone(), w.newJob()
		edited.Spec.Priority, edited.Spec.Preemptible = other.Spec.Priority, other.Spec.Preemptible
		if w.random.IntN(2) == 0 && job.Spec.Gang == nil {
			edited.Spec.Queue, edited.Asks[0].Shape = other.Spec.Queue, other.Asks[0].Shape
		}
		if w.CheckEdit(edited) == nil {
			w.Edit(edited)
		}
	default:
		if e := w.Explain(job.ID); e.Reason == "" {
			w.t.Fatalf("job %d has no explanation", job.ID)
		}
	}
}

// commitAndTakeOver carries on from a snapshot of the replica, as a restarted voter would.
func (w *world) commitAndTakeOver() {
	w.SavePast()
	w.commit()
	var snapshot bytes.Buffer
	must(0, w.replica.Snapshot().Write(&snapshot))
	w.replica = must(ledger.Read(&snapshot))
	w.Scheduler = sched.New(w.replica.WorkingCopy(), w.now)
	w.Recall = w.recall
	for _, host := range w.Ledger().Members() {
		w.SetReachable(host.ID, w.up[host.ID])
	}
}

func (w *world) recall(id model.JobID) *model.Job { return w.replica.Job(id) }

// checkOrder holds a container that has just been granted to its job's dependencies, from the recorded results alone.
func (w *world) checkOrder(c *model.Container) {
	for _, dependency := range w.replica.Job(c.Job).Spec.After {
		state := w.replica.Job(dependency.Job).State()
		if other := w.replica.Job(dependency.Job); dependency.On == model.AfterStart && other.Started != 0 {
			continue
		} else if dependency.On.IsByTask() {
			if state = model.Pending; other.Dropped.Has(c.Task) || other.Stranded.Has(c.Task) || other.Skipped.Has(c.Task) {
				state = model.Failed
			}
			for result := range w.replica.History.Results(dependency.Job, c.Task, c.Task) {
				state = result.Ending().State()
			}
		}
		if !w.retried[dependency.Job] && (!state.Ended() || !dependency.On.IsMetBy(state)) {
			w.t.Fatalf("task %d.%d starts with %s, which is %s", c.Job, c.Task, dependency, state)
		}
	}
}

func (w *world) commit() {
	searchErr := w.AuditSearch()
	w.Place(1000)
	changes := w.Changes()
	for _, change := range changes {
		if change.Grant != nil {
			w.checkGang(change.Grant)
			w.trace = append(w.trace, fmt.Sprint(*change.Grant))
		} else if c := w.Ledger().Containers.Get(change.Evict); c != nil && !w.mayBeEvicted(c) {
			w.t.Fatalf("job %d is evicted though it is not preemptible", c.Job)
		}
	}
	var batch ledger.Batch
	must(0, model.Decode(model.Encode(&ledger.Batch{Sequence: w.replica.Sequence + 1, Changes: changes}), &batch))
	if err := errors.Join(searchErr, w.replica.ApplyBatch(0, &batch), w.replica.Audit(), w.Audit(), w.checkNodes(), w.checkLimits()); err != nil {
		w.t.Fatal(err)
	}
	for _, change := range batch.Changes {
		if change.Grant != nil {
			w.checkOrder(change.Grant)
		}
	}
	if !reflect.DeepEqual(slices.Collect(w.replica.Containers.All()), slices.Collect(w.Ledger().Containers.All())) || w.replica.Jobs.Len() != w.Ledger().Jobs.Len() {
		w.t.Fatal("the replica differs from the working copy")
	}
}

// checkGang holds a gang that has just been granted to its rule.
func (w *world) checkGang(first *model.Container) {
	job := w.Ledger().Jobs.Get(first.Job)
	gang, byNode, slots := job.Spec.Gang, map[model.NodeID]int64{}, int64(0)
	if gang == nil || first.Ask != 0 {
		return
	}
	for container := range w.Ledger().OfGang(job, first.Task) {
		byNode[container.Node]++
		slots++
	}
	broken := slots < gang.Min || slots > gang.Max || gang.Spread == model.OneNode && len(byNode) > 1 || gang.MasterAlone && byNode[first.Node] > 1
	for node, count := range byNode {
		broken = broken || gang.Spread > 0 && count != int64(gang.Spread) && (node != first.Node || !gang.MasterAlone)
	}
	if broken {
		w.t.Fatalf("job %d, with %+v, is given %v", job.ID, *gang, byNode)
	}
}

func (w *world) mayBeEvicted(c *model.Container) bool {
	job := w.Ledger().Jobs.Get(c.Job)
	return job.Spec.Preemptible || job.App != nil && (c.Ask == 0 || job.Asks[0].Pending.Count() > 0 || w.masterOf(job).ID > c.ID)
}

// checkNodes recounts each node from the ledger alone.
func (w *world) checkNodes() error {
	l := w.Ledger()
	for _, host := range l.Members() {
		var used model.Resources
		devices := map[string]model.Milli{}
		for _, container := range l.OnNode(host.ID) {
			shape := l.Shape(container)
			used.CPU, used.Memory = used.CPU+shape.CPU, used.Memory+shape.Memory
			for _, device := range container.Devices["gpu"] {
				devices[device] += min(shape.Named["gpu"], model.Whole)
			}
			for _, slot := range container.Devices[model.SlotDevice] {
				devices[slot] += model.Whole
			}
			if host.Offer.Accept != "" && l.Jobs.Get(container.Job).Owner.Name == "bob" {
				return fmt.Errorf("node %d runs a job that its owner does not accept", host.ID)
			}
		}
		overBooked := slices.ContainsFunc(slices.Collect(maps.Values(devices)), func(taken model.Milli) bool { return taken > model.Whole })
		if overBooked || used.CPU > host.Offer.Capacity.CPU || used.Memory > host.Offer.Capacity.Memory {
			return fmt.Errorf("node %d is over-committed", host.ID)
		}
	}
	return nil
}

func (w *world) checkLimits() error {
	l, used := w.Ledger(), map[string]model.Milli{}
	for container := range l.Containers.All() {
		job := l.Jobs.Get(container.Job)
		if used["licence"] += job.Asks[container.Ask].Shared["licence"]; job.Spec.Queue == "b" {
			used["b"] += l.Shape(container).CPU
			used[job.Owner.Name] += l.Shape(container).CPU
		}
		if job.Spec.Gang != nil && job.Spec.Gang.Environment != "" {
			used["few"] += model.Whole
		}
		if job.AtOnce > 0 && job.Tasks.Running > job.AtOnce {
			return fmt.Errorf("job %d runs more tasks than its array allows", job.ID)
		}
	}
	if used["licence"] > licences || used["few"] > 5*model.Whole || used["b"] > queueCPUs || max(used["ann"], used["bob"], used["cy"]) > userCPUs {
		return fmt.Errorf("a limit is exceeded: %v", used)
	}
	return nil
}

// healAndFinish ends each container in turn, while small jobs keep coming, until every earlier job has ended.
func (w *world) healAndFinish() {
	l := w.Ledger()
	for _, host := range l.Members() {
		w.setReachable(host.ID, true)
		w.Drain(host.ID, model.Drain{})
	}
	for _, job := range slices.Collect(l.Jobs.All()) {
		w.Hold(job, "", false)
	}
	last := l.LastJob
	for round := 0; l.Jobs.Len() > 0 && slices.Collect(l.Jobs.All())[0].ID <= last; round++ {
		if oldest := slices.Collect(l.Jobs.All())[0]; round == 20_000 {
			w.t.Fatalf("job %d never ends: %+v", oldest.ID, w.Explain(oldest.ID))
		}
		if l.Jobs.Len() == 0 || slices.Collect(l.Jobs.All())[l.Jobs.Len()-1].Tasks.Pending() == 0 || l.LastJob == last {
			must(w.Submit(parseJob([]string{"user=stream", "cpus=0.5", pick(w, "queue=a", "queue=b")}), nil, nil))
		}
		w.SetReadings(pick(w, l.Members()...).ID, nil)
		for _, job := range slices.Collect(l.Jobs.All()) {
			if w.hasMaster(job) {
				w.finishApp(job)
			}
		}
		w.pass(time.Second)
		for container := range l.Containers.All() {
			// A master waits for its containers, and they for a master that is being restarted.
			if job := l.Jobs.Get(container.Job); container.Rider {
				continue
			} else if job.App == nil || job.App.Outcome != nil || container.Stopping || container.Ask > 0 && w.hasMaster(job) {
				w.exit(container, model.CauseExit)
				break
			}
		}
		w.commit()
	}
	for _, finished := range w.replica.History.Jobs() {
		job := finished.Job()
		ended := map[model.Task]bool{}
		for result := range w.replica.History.Results(job.ID, 0, model.MaxTaskIndex) {
			if ended[result.Task] || job.Spec.NoRequeue && !w.retried[job.ID] && result.Attempts > 1 {
				w.t.Fatalf("task %d.%d has two results, or ran again despite --no-requeue", job.ID, result.Task)
			}
			ended[result.Task] = true
		}
		if int64(len(ended))+job.Dropped.Count()+job.Stranded.Count()+job.Skipped.Count() != job.Tasks.Total {
			w.t.Fatalf("job %d has tasks without an end", job.ID)
		}
	}
}

func simulate(t *testing.T, seed uint64) []string {
	w := &world{Scheduler: newScheduler(), t: t, random: rand.New(rand.NewPCG(seed, 0)), now: epoch, replica: ledger.New(), up: map[model.NodeID]bool{}}
	w.told, w.retried = map[model.JobID]*recollection{}, map[model.JobID]bool{}
	w.Recall = w.recall
	for range pick(w, 3, 5, 12) {
		w.addNode()
	}
	w.configure()
	for range 400 {
		for range pick(w, 1, 1, 1, 12) {
			w.step()
		}
		w.commit()
	}
	w.healAndFinish()
	return w.trace
}

func TestBooksBalanceAndDecisionsRepeat(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			if first := simulate(t, seed); len(first) < 50 || !slices.Equal(first, simulate(t, seed)) {
				t.Fatalf("the same events gave other decisions, or too few (%d)", len(first))
			}
		})
	}
}
