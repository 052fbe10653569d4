//go:build linux

package faults

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

const nodes, cpusPerNode = 5, 2

// plan says what a trial does.
type plan struct {
	seed   uint64
	binary string
	faults []fault
	// count faults strike, overlap of them at a time, and leaderShare of them the leader.
	count, overlap    int
	leaderShare       float64
	shortest, longest time.Duration
	probePause        time.Duration
	tally             *tally
}

// trial is one cluster under one seed's faults.
type trial struct {
	plan
	*testcluster.Cluster
	net        *testcluster.Network
	random     *rand.Rand
	began      time.Time
	background sync.WaitGroup
	lastLeader atomic.Int32
	history    history
	diary      []string
	// broken has the evidence for each promise that was broken.
	broken map[string][]string
}

func runTrial(test *testing.T, p plan) (broken map[string][]string) {
	t := &trial{plan: p, net: testcluster.NewNetwork(test, nodes), Cluster: testcluster.New(test), random: rand.New(rand.NewPCG(p.seed, 0)), began: time.Now(), broken: map[string][]string{}}
	test.Cleanup(func() {
		if test.Failed() {
			test.Logf("the faults of seed %d:\n%s", p.seed, strings.Join(t.diary, "\n"))
		}
	})
	for i := range nodes {
		n := t.NewNode()
		t.net.Place(n, i)
		n.Binary = p.binary
		t.MountDisk(n, 128*model.MiB)
		n.Enter("--cpus", fmt.Sprint(cpusPerNode), "--rack", fmt.Sprint("r", i%3))
	}
	t.Nodes[0].Apply("lease: 2s\nmax_requeues: 1000\nretention: {jobs: 10000000}")

	ctx, stopLoad := context.WithCancel(context.Background())
	defer stopLoad()
	t.background.Go(func() { t.watchLeader(ctx) })
	t.background.Go(func() { t.work(ctx, rand.New(rand.NewPCG(p.seed, 1))) })
	for node := range nodes {
		t.background.Go(func() { t.probe(ctx, node, rand.New(rand.NewPCG(p.seed, uint64(2+node)))) })
	}
	t.inject()
	stopLoad()
	t.background.Wait()

	byTag := t.checkJobs(t.finishWork())
	t.checkTasks(byTag)
	t.checkLinearizable(byTag)
	if left := t.Tasks(); len(left) > 0 {
		t.broke(leftProcess, "%v", left)
	}
	for _, n := range t.Nodes {
		t.tally.add("takeovers by a leader", strings.Count(n.Log(), `"this node leads"`))
		t.tally.add("freezes by a keeper", strings.Count(n.Log(), "freezing all containers"))
	}
	return t.broken
}

// finishWork waits until the cluster is whole and all work is done, and returns every job.
func (t *trial) finishWork() (jobs []api.Job) {
	for _, n := range t.Nodes {
		if !n.IsRunning() {
			t.T.Fatalf("%s has ended by itself", n.Name)
		}
	}
	t.Settle(nodes)
	through := t.Nodes[0].Client()
	t.Eventually("all work to finish", func() bool {
		time.Sleep(300 * time.Millisecond)
		active, err := through.Jobs(context.Background(), api.JobQuery{State: api.Active})
		return err == nil && !slices.ContainsFunc(active, func(job api.Job) bool { return !isProbe(job.Name) })
	})
	jobs, err := through.Jobs(context.Background(), api.JobQuery{})
	testcluster.Check(t.T, err)
	return jobs
}

// tally counts what happened, over all trials.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func newTally() *tally { return &tally{counts: map[string]int{}} }

func (t *tally) add(what string, count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what] += count
}

func (t *tally) String() (table string) {
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		table += fmt.Sprintf("\n%8d  %s", t.counts[what], what)
	}
	return table
}
