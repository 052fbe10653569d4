//go:build linux

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

// task appends to the one file that all tasks share, so its lines are in the order in which things happened, with no clock.
const task = `say() { echo "$TAG $COVEY_TASK $COVEY_ATTEMPT $COVEY_NODE $1" >>trace; }
say start; i=0
while [ $i -lt $BEATS ]; do sleep 0.2; say beat; i=$((i + 1)); done
say end`

// call is what one client asked and was told.
type call struct {
	verb string
	// tag is the job's name, for a submit.
	tag        string
	job        model.JobID
	began, end time.Time
	// known is false if the client cannot tell whether it took effect. Otherwise found and state are the answer.
	known, found bool
	state        model.State
}

// history is all calls, and which jobs are probes.
type history struct {
	mu                 sync.Mutex
	calls              []call
	latest, latestWork model.JobID
	probes             []model.JobID
}

func (h *history) record(c call, err error) {
	c.end, c.known, c.found = time.Now(), err == nil || model.CodeOf(err) == model.NotFound, err == nil
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, c)
	if c.verb == "submit" && c.found {
		if h.latest = max(h.latest, c.job); isProbe(c.tag) {
			h.probes = append(h.probes, c.job)
		} else {
			h.latestWork = c.job
		}
	}
}

// A probe can never be placed, so only clients change its state, and the order of their calls can be checked exactly.
func isProbe(tag string) bool { return tag[0] == 'p' }

const callPatience = 8 * time.Second

func (t *trial) submit(ctx context.Context, through *client.Client, submission api.Submission) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callPatience)
	defer cancel()
	c := call{verb: "submit", tag: submission.Name, began: time.Now()}
	var err error
	c.job, err = through.Submit(ctx, &submission)
	t.history.record(c, err)
}

// work keeps a little more queued than the cluster can run.
func (t *trial) work(ctx context.Context, random *rand.Rand) {
	for serial := 0; ctx.Err() == nil; serial++ {
		through := t.Nodes[random.IntN(nodes)].Client()
		asking, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		waiting, err := through.Jobs(asking, api.JobQuery{State: string(model.Pending), Limit: 200})
		cancel()
		queued := 0
		for _, job := range waiting {
			if !isProbe(job.Name) {
				queued++
			}
		}
		if err != nil || queued > 2 {
			time.Sleep(200 * time.Millisecond)
			continue
		}
		tag := fmt.Sprint("w", serial)
		beats := []int{0, 0, 0, 1, 3, 30, 60}[random.IntN(7)]
		job := api.Submission{
			Name: tag, Command: []string{"sh", "-c", task}, Workdir: t.Dir, Env: map[string]string{"TAG": tag, "BEATS": fmt.Sprint(beats)},
			Array: fmt.Sprint("1-", 1+serial%4), NoRequeue: serial%5 == 0,
		}
		if serial%3 == 2 { // a gang, which does its work on its second node
			job.Slots, job.Spread = "2", "1"
			job.Command = []string{"sh", "-c", `covey exec "$(sed -n '2s/ .*//p' "$COVEY_HOSTFILE")" -- sh -c "$0"`, task}
		}
		if t.history.mu.Lock(); serial%7 == 6 && t.history.latestWork != 0 {
			job.AfterAny = []model.JobID{t.history.latestWork}
		}
		if t.history.mu.Unlock(); serial%8 == 7 { // which has the voters store an object, and each node fetch it
			job.EachLine = []string{tag, "b", "c", "d"}
		}
		t.background.Go(func() { t.submit(ctx, through, job) })
		time.Sleep(50 * time.Millisecond)
	}
}

// probe submits, shows and cancels probes through one node, all clients on the same few jobs.
func (t *trial) probe(ctx context.Context, node int, random *rand.Rand) {
	through := t.Nodes[node].Client()
	for serial := 0; ctx.Err() == nil; serial++ {
		time.Sleep(t.probePause)
		t.history.mu.Lock()
		recent, next := t.history.probes[max(0, len(t.history.probes)-3):], t.history.latest+1
		t.history.mu.Unlock()
		roll := random.IntN(8)
		if roll < 2 || len(recent) == 0 {
			t.submit(ctx, through, api.Submission{
				Name: fmt.Sprint("p", node, "-", serial), Command: []string{"true"}, Resources: map[string]float64{"nowhere": 1}, WaitForNodes: true,
			})
			continue
		}
		c := call{verb: "show", job: recent[random.IntN(len(recent))], began: time.Now()}
		asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), callPatience)
		var job api.Job
		var err error
		switch roll {
		case 2, 3, 4:
			c.verb = "cancel"
			_, err = through.Cancel(asking, api.Target{Job: c.job})
		case 5:
			c.job = next // one that may be on its way
			fallthrough
		default:
			job, err = through.Job(asking, c.job)
		}
		cancel()
		c.state = job.State
		t.history.record(c, err)
	}
}
