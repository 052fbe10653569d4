//go:build linux

package main_test

import (
	"strings"
	"testing"
	"time"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

func TestADiamondKeepsItsOrderAcrossTheLeadersDeath(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	c.Settle(3)
	leader, n := c.Leader()
	step := func(name, flags string) string {
		return n.Must(args("submit "+flags, shell("echo "+name+" >>order; "+awaitFile("go-"+name)+"; echo /"+name+" >>order")...)...)
	}
	top := step("top", "")
	left, right := step("left", "--after-ok "+top), step("right", "--after-ok "+top)
	bottom := step("bottom", "--after-ok "+left+","+right)
	for _, stage := range []struct {
		lines int
		ends  string
	}{{1, "top"}, {4, "left"}, {5, "right"}, {7, "bottom"}} {
		c.AwaitLines("order", stage.lines)
		leader.Kill()
		c.Write("go-"+stage.ends, "") // so the exit is heard of first by the next leader
		leader.Start()
		c.Settle(3)
		leader, _ = c.Leader()
	}
	n.Must("wait", bottom)
	order := strings.Replace(strings.Join(c.Lines("order"), " "), "right left", "left right", 1)
	expectEqual(t, "the order", order, "top /top left right /left /right bottom /bottom")
}

func TestATimeLimitChangesWhileItsNodeIsAway(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	n, host := c.Nodes[0], c.Nodes[1]
	id := n.Must(args("submit --require name=='n2' --time 1h", shell("echo up >up; sleep 600")...)...)
	c.AwaitLines("up", 1)
	host.Kill()
	n.Must("edit", id, "--time", "1s")
	host.Start()
	n.Expect(n.Covey("wait", id), 1, "time limit of 1s")
}

// BenchmarkChain reports the time from one no-op job's end to the next one's, on three voters.
func BenchmarkChain(b *testing.B) {
	const links = 200
	c := testcluster.Start(b, 3)
	c.Settle(3)
	_, n := c.Leader()
	var total time.Duration
	for b.Loop() {
		var first, last model.JobID
		for submission := (api.Submission{Command: []string{"true"}, Workdir: "/", Hold: true}); last-first < links-1; {
			id, err := n.Client().Submit(b.Context(), &submission)
			testcluster.Check(b, err)
			if last = id; submission.Hold {
				first = id
			}
			submission.Hold, submission.AfterOK = false, []model.JobID{id}
		}
		began := time.Now()
		_, err := n.Client().Release(b.Context(), api.Target{Job: first})
		testcluster.Check(b, err)
		job, err := n.Client().Wait(b.Context(), last, 0, nil)
		if total += time.Since(began); err != nil || job.State != model.Succeeded {
			b.Fatal(job.State, err)
		}
	}
	b.ReportMetric(total.Seconds()*1000/links/float64(b.N), "ms/link")
}
