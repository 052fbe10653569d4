//go:build linux

package main_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/covey-sched/covey/agent/confine"
	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/sched/model"
)

// inEachMode runs a test on a node with cgroups, and on one that has no right to make any.
// COVEY_TEST_ISOLATION says which cgroups the machine is expected to have.
func inEachMode(t *testing.T, test func(*testing.T, *testcluster.Cluster, *testcluster.Node)) {
	t.Parallel()
	t.Run("cgroups", func(t *testing.T) {
		t.Parallel()
		testcluster.NeedRoot(t)
		c := testcluster.Start(t, 1)
		mode := c.Settle(1)[0].Isolation
		if mode == confine.Watched {
			testcluster.Need(t, errors.New(c.Nodes[0].Log()), "cgroups")
		}
		if want := os.Getenv("COVEY_TEST_ISOLATION"); want != "" {
			expectEqual(t, "isolation", mode, want)
		}
		test(t, c, c.Nodes[0])
	})
	t.Run("unprivileged", func(t *testing.T) {
		t.Parallel()
		c := testcluster.New(t)
		if os.Geteuid() == 0 {
			c.User = "nobody"
		}
		test(t, c, c.Add())
	})
}

// hog holds 150M until it is stopped.
const hog = "dd if=/dev/zero of=/dev/null bs=150M"

func TestContainerEndings(t *testing.T) {
	inEachMode(t, func(t *testing.T, c *testcluster.Cluster, n *testcluster.Node) {
		c.Write("plain", "not executable")
		for i, test := range []struct {
			args   []string
			code   int
			reason string
		}{
			{shell("exit 0"), 0, ""},
			{shell("exit 137"), 137, "exit code 137"},
			{shell("kill -9 $$"), 137, "signal SIGKILL"},
			{shell("kill -PIPE $$; sleep 60"), 141, "signal SIGPIPE"},
			{args("-- no-such-program"), 127, "command not found: no-such-program"},
			{args("-- ./plain"), 126, "not executable"},
			{args("--output /proc/nowhere/out -- true"), 1, "the output file /proc/nowhere/out cannot be opened"},
			{args("--time 1s -- sleep 60"), 143, "time limit of 1s"},
			{args("--time 2s", shell("trap 'exit 0' TERM; sleep 60 & wait")...), 1, "time limit"},
			{args("--memory 32M -- " + hog), 137, "out of memory: peak "},
			{args("--memory 32M", shell(hog+"; sleep 60")...), 137, "of a limit of 32M"},
		} {
			n.Expect(n.Covey(args("run", test.args...)...), test.code, "")
			job := n.Job(fmt.Sprint(i + 1))
			expectContains(t, job.Reason, test.reason)
			expectEqual(t, fmt.Sprint(test.args, " succeeded"), job.State == model.Succeeded, test.code == 0)
		}
		expectEqual(t, "the node's state after bad jobs", c.Settle(1)[0].State, "ready")
	})
}

func TestContainerUsageIsItsOwn(t *testing.T) {
	inEachMode(t, func(t *testing.T, _ *testcluster.Cluster, n *testcluster.Node) {
		n.Must(args("run --memory 400M", shell(hog+" count=20 2>/dev/null; ulimit -t 1; sh -c 'while :; do :; done'; true")...)...)
		n.Must(args("run --memory 400M -- true")...)
		if busy := n.Task("1.1"); busy.CPUTime < 0.9 || busy.PeakMemory < 150*model.MiB || busy.PeakMemory > 200*model.MiB {
			t.Errorf("the busy task used %vs and %s", busy.CPUTime, busy.PeakMemory)
		}
		if idle := n.Task("2.1"); idle.CPUTime > 0.5 || idle.PeakMemory > 50*model.MiB {
			t.Errorf("the task after it used %vs and %s", idle.CPUTime, idle.PeakMemory)
		}
	})
}

func TestContainerLeavesNothingBehind(t *testing.T) {
	inEachMode(t, func(t *testing.T, c *testcluster.Cluster, n *testcluster.Node) {
		escape := `(setsid env -i sh -c 'trap "" TERM HUP; echo $$ >>escaped; while :; do sleep 1; done' >/dev/null 2>&1 &); `
		n.Apply("grace: 300ms")
		n.Must(args("run", shell(escape+`mkdir -p $TMPDIR/a/b; chmod 500 $TMPDIR/a; echo $TMPDIR >tmpdir; `+awaitFile("escaped"))...)...)
		expectEqual(t, "processes after an exit", len(c.Tasks()), 0)
		if _, err := os.Stat(c.Lines("tmpdir")[0]); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("TMPDIR is still there: %v", err)
		}

		id := n.Must(args("submit", shell(escape+"ulimit -w unlimited; sleep 60")...)...) // dash's name for the mark
		c.AwaitLines("escaped", 2)
		n.Must("cancel", id)
		n.Expect(n.Covey("wait", id), 1, "cancelled")
		expectEqual(t, "processes after a cancel", len(c.Tasks()), 0)

		id = n.Must(args("submit --no-requeue", shell(escape+"sleep 60")...)...)
		c.AwaitLines("escaped", 3)
		testcluster.Check(t, syscall.Kill(n.KeeperPID(), syscall.SIGKILL))
		n.Expect(n.Covey("wait", id), 1, "node lost")
		expectEqual(t, "processes after the keeper's death", len(c.Tasks()), 0)
	})
}

func TestContainerGetsTheGracePeriod(t *testing.T) {
	inEachMode(t, func(t *testing.T, c *testcluster.Cluster, n *testcluster.Node) {
		// The first process leaves at once; its child still gets to tidy up.
		id := n.Must(args("submit", shell(`sh -c 'trap "sleep 0.3; echo tidied; exit" TERM; echo yes >ready; while :; do sleep 0.1; done' & wait`)...)...)
		c.AwaitLines("ready", 1)
		n.Must("cancel", id)
		n.Expect(n.Covey("wait", id), 1, "cancelled")
		expectEqual(t, "output", n.Must("logs", id), "tidied")
	})
}

func TestContainerLimits(t *testing.T) {
	inEachMode(t, func(t *testing.T, c *testcluster.Cluster, n *testcluster.Node) {
		n.Apply("process_limit: 20\nlog_limit: 64K")
		forks := n.Covey(args("run", shell("for i in $(seq 60); do sleep 30 & done; wait")...)...)
		if forks.Code() == 0 || !strings.Contains(forks.Err.String(), "fork") && !strings.Contains(forks.Err.String(), "process limit") {
			t.Errorf("60 processes passed a limit of 20: %s", &forks.Err)
		}
		flood := n.Covey(args("run -- head -c 100000 /dev/zero")...)
		if flood.Code() == 0 || flood.Out.Len() != 64<<10 {
			t.Errorf("got %d bytes and success past the log limit", flood.Out.Len())
		}
		expectContains(t, flood.Err.String(), "log limit: it wrote more than 64K")
		n.Must(args("run --output big -- head -c 100000 /dev/zero")...)
		expectEqual(t, "bytes in the output file", len(c.Lines("big")[0]), 100_000)
		expectEqual(t, "the rank of a task that books no memory", n.Must(args("run", shell("sleep 0.5; cat /proc/self/oom_score_adj")...)...), "1000")
	})
}

func TestContainerCPUWeightFollowsItsBooking(t *testing.T) {
	t.Parallel()
	testcluster.NeedRoot(t)
	c := testcluster.Start(t, 1)
	if c.Settle(1)[0].Isolation == confine.Watched {
		testcluster.Need(t, os.ErrPermission, "cgroups")
	}
	n := c.Nodes[0]
	for _, cpus := range []string{"0.2", "1.8"} {
		n.Must(args("submit --cpus "+cpus+" -- taskset 1 sh -c", "echo $$ >>ready; "+awaitFile("go")+"; while :; do :; done")...)
	}
	c.AwaitLines("ready", 2)
	c.Write("go", "")
	time.Sleep(3 * time.Second) // the span over which they compete for one core
	n.Must("cancel", "1", "2")
	n.Expect(n.Covey("wait", "1", "2"), 1, "")
	if light, heavy := n.Job("1").CPUTime, n.Job("2").CPUTime; heavy < 1.5*light {
		t.Errorf("0.2 CPUs got %vs and 1.8 got %vs", light, heavy)
	}
}

// awaitStill returns the number of lines in a file once it has stopped growing.
func awaitStill(c *testcluster.Cluster, name string) (lines int) {
	c.Eventually(name+" to stop growing", func() bool {
		lines = len(c.Lines(name))
		time.Sleep(time.Second)
		return lines == len(c.Lines(name))
	})
	return lines
}

const beat = `echo $COVEY_ATTEMPT $$ >>beats; sleep 0.05`

func TestContainerFreezesWithoutALease(t *testing.T) {
	inEachMode(t, func(t *testing.T, c *testcluster.Cluster, n *testcluster.Node) {
		n.Apply("lease: 2s")
		id := n.Must(args("submit", shell("until [ -e done ]; do "+beat+"; done")...)...)
		first := c.AwaitLines("beats", 1)[0]

		n.Kill()
		frozenAt := awaitStill(c, "beats")
		n.Start()
		expectEqual(t, "the process after a thaw", c.AwaitLines("beats", frozenAt+1)[frozenAt], first)

		keeper := n.KeeperPID()
		testcluster.Check(t, syscall.Kill(keeper, syscall.SIGSTOP))
		awaitStill(c, "beats") // frozen by the node's process
		c.Eventually("the task to be given up", func() bool { return n.Job(id).Requeues == 1 })
		frozenAt = len(c.Lines("beats"))
		_ = syscall.Kill(keeper, syscall.SIGCONT) // the node may have replaced it by now
		for _, line := range c.AwaitLines("beats", frozenAt+5)[frozenAt:] {
			expectEqual(t, "the attempt that runs after the lease was lost", strings.Fields(line)[0], "2")
		}
		c.Write("done", "")
		n.Must("wait", id)
	})
}

func TestNodeHonoursItsCgroup(t *testing.T) {
	t.Parallel()
	testcluster.NeedRoot(t)
	place, err := confine.Prepare(uint32(os.Getpid()))
	testcluster.Need(t, err, "cgroups")
	root := confine.Open(place)
	t.Cleanup(func() { testcluster.Check(t, confine.Clear(root, testcluster.Patience)) })
	testcluster.Check(t, root.LimitMemory(700*model.MiB))
	enter := "echo 50000 >" + place.Dirs["cpu"] + "/cpu.cfs_quota_us; for d in " + place.Dirs["cpu"] + " " + place.Dirs["memory"] + "; do echo $$ >$d/cgroup.procs; done"
	if dir := place.Dirs["unified"]; dir != "" {
		enter = fmt.Sprintf("cd %s; echo 50000 100000 >cpu.max; mkdir node; echo $$ >node/cgroup.procs; cd /", dir)
	}
	c := testcluster.New(t)
	n := c.NewNode()
	n.Wrapper = []string{"sh", "-ec", enter + `; exec "$@"`, "sh"}
	n.Start()
	got := c.Settle(1)[0]
	expectEqual(t, "CPUs", got.CPUs, 0.5)
	expectEqual(t, "memory", got.Memory, 700*model.MiB)
	expectEqual(t, "isolation", got.Isolation, place.Mode)
	n.Must(args("run --cpus 0.5 -- true")...)
}
