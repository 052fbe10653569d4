//go:build linux

package main_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// steadyLoad is an array whose tasks take a little time until the file "hurry" is made, beside one long task on each node.
type steadyLoad struct {
	*testcluster.Cluster
	t        *testing.T
	run      *testcluster.Command
	longJob  string
	longPIDs []string
}

const loadTasks = 1500

func startLoad(t *testing.T, c *testcluster.Cluster, through *testcluster.Node) *steadyLoad {
	l := &steadyLoad{Cluster: c, t: t}
	l.longJob = through.Must(args(fmt.Sprint("submit --cpus 1.1 --array 1-", len(c.Nodes)), shell("echo $$ >>long; "+awaitFile("hurry")+"; echo $$")...)...)
	l.longPIDs = c.AwaitLines("long", len(c.Nodes))
	l.run = through.Covey(args(fmt.Sprint("run --cpus 0.4 --array 1-", loadTasks), shell("echo $COVEY_TASK >>ran; [ -e hurry ] || sleep 0.2; echo $COVEY_TASK")...)...)
	testcluster.Check(t, l.run.Start())
	return l
}

func (l *steadyLoad) awaitProgress() { l.AwaitLines("ran", len(l.Lines("ran"))+10) }

func (l *steadyLoad) finish() {
	n := l.Nodes[0]
	l.Write("hurry", "")
	printed := strings.Fields(n.Expect(l.run, 0, ""))
	for what, tasks := range map[string][]string{"ran": l.Lines("ran"), "were printed": printed} {
		expectEqual(l.t, "tasks that "+what, len(tasks), loadTasks)
		expectEqual(l.t, "different tasks that "+what, len(slices.Compact(slices.Sorted(slices.Values(tasks)))), loadTasks)
	}
	n.Must("wait", l.longJob)
	ended := strings.Fields(n.Must("logs", l.longJob))
	slices.Sort(ended)
	slices.Sort(l.longPIDs)
	expectEqual(l.t, "the pids of the long tasks", fmt.Sprint(ended), fmt.Sprint(l.longPIDs))
}

func TestLeaderIsKilledAgainAndAgain(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	_, other := c.Leader()
	load := startLoad(t, c, other)
	for range 8 {
		load.awaitProgress()
		leader, _ := c.Leader()
		leader.Kill()
		load.awaitProgress()
		leader.Start()
		c.Settle(3)
	}
	load.finish()
}

func TestBinaryIsSwappedNodeByNode(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	installed := filepath.Join(c.Dir, "covey")
	install := func() {
		testcluster.Check(t, exec.Command("sh", "-c", `cp "$0" "$1.new" && mv "$1.new" "$1"`, testcluster.Binary, installed).Run())
	}
	install()
	for range 3 {
		n := c.NewNode()
		n.Binary = installed
		n.Enter()
	}
	load := startLoad(t, c, c.Nodes[2])
	install()
	for _, n := range c.Nodes {
		load.awaitProgress()
		keeper := n.KeeperPID()
		n.Stop()
		expectContains(t, n.Log(), "running; `covey up` takes them over")
		n.Start()
		c.Settle(3)
		expectEqual(t, "the keeper", n.KeeperPID(), keeper)
	}
	load.finish()
}

func TestAPlannedStopHandsOver(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	leader, _ := c.Leader()
	// With the third voter dead, a successor can only have been elected while the old leader was there to vote.
	var successor *testcluster.Node
	for _, n := range c.Nodes {
		if n != leader && successor == nil {
			successor = n
		} else if n != leader {
			n.Kill()
		}
	}
	before := strings.Count(successor.Log(), "this node leads\"")
	leader.Stop()
	c.Eventually("the successor to have led", func() bool { return strings.Count(successor.Log(), "this node leads\"") > before })
}

func TestStoppingAllNodesLosesNothing(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*testcluster.Node){
		"kill": (*testcluster.Node).Kill, "signal": (*testcluster.Node).Stop, "power": (*testcluster.Node).PowerOff,
		"down": func(n *testcluster.Node) { n.Must("down"); n.AwaitExit() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := testcluster.Start(t, 3)
			n := c.Nodes[1]
			n.Must(args("run -- echo kept")...)
			n.Must(args("submit --array 1-9", shell("echo $COVEY_TASK >>started; "+awaitFile("go")+"; echo $COVEY_TASK >>ended")...)...)
			c.AwaitLines("started", 6)
			for _, each := range c.Nodes {
				stop(each)
			}
			for _, each := range c.Nodes {
				each.Start()
			}
			c.Settle(3)
			c.Write("go", "")
			n.Must("wait", "1", "2")
			expectEqual(t, "old output", n.Must("logs", "1"), "kept")
			expectEqual(t, "tasks that ended", len(c.Lines("ended")), 9)
			if name == "kill" || name == "signal" {
				expectEqual(t, "tasks that started", len(c.Lines("started")), 9)
			}
			expectEqual(t, "the next id", n.Must(args("submit -- true")...), "3")
		})
	}
}

func TestDownRequeuesAndNeverCallsAStoppedTaskASuccess(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 4)
	task := shell(`trap 'exit 0' TERM; echo $COVEY_NODE >>started; ` + awaitFile("go") + `; echo finished`)
	ask := func() *testcluster.Node { return c.Running()[0] }

	id := ask().Must(args("submit", task...)...)
	host := c.Named(c.AwaitLines("started", 1)[0])
	host.Must("down")
	host.AwaitExit()
	expectEqual(t, "the keeper after down", host.KeeperPID(), 0)
	c.Settle(3)
	c.AwaitLines("started", 2)
	host.Start()

	// With only the keeper left, its exit waits in the data folder.
	host = c.Named(c.AwaitLines("started", 2)[1])
	host.Kill()
	host.Must("down")
	expectEqual(t, "processes after down", len(c.Tasks()), 0)
	host.Start()
	c.AwaitLines("started", 3)
	c.Write("go", "")
	ask().Must("wait", id)
	expectEqual(t, "attempts", ask().Task(id+".1").Attempts, 3)
	expectEqual(t, "output", ask().Must("logs", id), "finished")
}

func TestALostNodesTasks(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	n := c.Nodes[0]
	n.Apply("lease: 3s\nmax_requeues: 1")
	doomed := c.Add("--resource", "here=3")
	n.Must(args("submit --resource here=1 --no-requeue", shell("echo a >>started; sleep 600")...)...)
	n.Must(args("submit --resource here=1", shell("echo b >>started; sleep 600")...)...)
	for round := range 2 {
		c.AwaitLines("started", 2+round)
		doomed.PowerOff()
		testcluster.Check(t, os.Remove(filepath.Join(doomed.Dir, "keeper.state"))) // as after a reboot, it can vouch for nothing
		c.Members("the node to be lost", func(members []api.Node) bool { return members[3].State == "lost" })
		n.Expect(n.Covey("logs", "1"), 1, "output on n4 is missing")
		doomed.Start()
	}
	n.Expect(n.Covey("wait", "1"), 1, "node lost on n4, and the job has --no-requeue")
	n.Expect(n.Covey("wait", "2"), 1, "after the limit of 1 requeues")
	expectEqual(t, "starts", len(c.Lines("started")), 3)
}

func TestASignalToTheKeeperCostsTheNodeNothing(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	n := c.Nodes[0]
	id := n.Must(args("submit", shell(`echo $COVEY_ATTEMPT >>started; [ $COVEY_ATTEMPT = 2 ] || sleep 600`)...)...)
	c.AwaitLines("started", 1)
	testcluster.Check(t, syscall.Kill(n.KeeperPID(), syscall.SIGTERM))
	n.Must("wait", id)
	expectEqual(t, "attempts", fmt.Sprint(c.Lines("started")), "[1 2]")
}

func TestRunAndSignals(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	n := c.Nodes[0]
	start := func(count int) *testcluster.Command {
		run := n.Covey(args("run", shell("trap 'exit 0' TERM; echo yes >>started; "+awaitFile("go"))...)...)
		testcluster.Check(t, run.Start())
		c.AwaitLines("started", count)
		return run
	}
	run := start(1)
	testcluster.Check(t, run.Process.Signal(syscall.SIGINT))
	n.Expect(run, 130, "cancelled")
	expectEqual(t, "after Ctrl-C", n.Job("1").State, model.Cancelled)

	run = start(2)
	n.Must("cancel", "2")
	n.Expect(run, 143, "cancelled")

	run = start(3)
	testcluster.Check(t, run.Process.Signal(syscall.SIGHUP))
	run.Code()
	expectEqual(t, "after a hang-up", n.Job("3").State, model.Running)
	c.Write("go", "")
	n.Must("wait", "3")
}
