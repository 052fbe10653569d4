//go:build linux

package main_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/sched/model"
)

// apartCluster has a node for each list of flags. For root they are in network namespaces of their own, with host names that no DNS knows.
func apartCluster(t *testing.T, flags ...[]string) *testcluster.Cluster {
	place := func(*testcluster.Node, int) {}
	if os.Geteuid() == 0 {
		network := testcluster.NewNetwork(t, len(flags))
		place = func(n *testcluster.Node, at int) {
			network.Place(n, at)
			n.Wrapper = append(n.Wrapper, "unshare", "--uts", "sh", "-c", `echo $0 >/proc/sys/kernel/hostname && exec "$@"`, fmt.Sprint("machine-", at))
		}
	}
	c := testcluster.New(t)
	for i, own := range flags {
		n := c.NewNode()
		place(n, i)
		n.Enter(own...)
	}
	c.Settle(3)
	return c
}

func sortedLines(text string) string {
	return strings.Join(slices.Sorted(strings.SplitSeq(text, "\n")), ", ")
}

func TestRanksAreWhereTheRuleSays(t *testing.T) {
	t.Parallel()
	four := args("--cpus 4")
	n := apartCluster(t, four, four, four).Nodes[2]
	if n.Wrapper != nil {
		expectEqual(t, "the interface", n.Must(args("run --slots 2 --spread 1 -- covey each printenv COVEY_NODE_INTERFACE")...), "eth0\neth0")
	}
	n.Apply("environments: {extra: {master_is_slot: false, spread: 4}}")
	for flags, want := range map[string]string{
		"--slots 5":                           "0 n1, 1 n1, 2 n1, 3 n1, 4 n2",
		"--slots 5 --spread round-robin":      "0 n1, 1 n1, 2 n2, 3 n2, 4 n3",
		"--slots 3 --spread one-node":         "0 n1, 1 n1, 2 n1",
		"--slots 4 --spread 2":                "0 n1, 1 n1, 2 n2, 3 n2",
		"--slots 2-9 --cpus 3":                "0 n1, 1 n2, 2 n3",
		"--slots 4 --pe extra --master-alone": "0 n2, 1 n2, 2 n2, 3 n2",
	} {
		expectEqual(t, flags, sortedLines(n.Must(args("run "+flags+" -- covey each", shell("echo $COVEY_RANK $COVEY_NODE")...)...)), want)
	}
}

func TestThreeMastersShareTheLargeNode(t *testing.T) {
	t.Parallel()
	small := args("--cpus 3 --memory 1G")
	c := apartCluster(t, small, args("--cpus 4 --memory 16G"), small, small)
	n := c.Nodes[0]
	var ids []string
	for range 3 {
		ids = append(ids, n.Must(args("submit --slots 4 --memory 256M --master-memory 4G --master-alone",
			shell(`echo $(covey each -- sh -c 'echo $COVEY_RANK $COVEY_NODE $COVEY_MEMORY' | sort) >>layouts; `+awaitFile("go"))...)...))
	}
	var want []string
	for _, node := range args("n1 n3 n4") {
		want = append(want, fmt.Sprintf("0 n2 %d 1 %[2]s %[3]d 2 %[2]s %[3]d 3 %[2]s %[3]d", int64(4*model.GiB), node, int64(768*model.MiB)))
	}
	expectEqual(t, "three at once", sortedLines(strings.Join(c.AwaitLines("layouts", 3), "\n")), strings.Join(want, ", "))
	c.Write("go", "")
	n.Must(append([]string{"wait"}, ids...)...)
}

func TestStreamsOutliveTheNodesProcesses(t *testing.T) {
	t.Parallel()
	c := apartCluster(t, nil, nil, nil)
	// The numbers go to the other node and back, and come slowly enough for the restarts to fall among them.
	source := `i=0; until [ -e enough ]; do seq $((i + 1)) $((i += 5000)); sleep 0.01; done; echo $i >sent`
	id := c.Nodes[2].Must(args("submit --slots 2 --spread 1", shell(`(`+source+`) | covey exec n2 -- cat >back`)...)...)
	for _, n := range []*testcluster.Node{c.Nodes[0], c.Nodes[1], c.Nodes[0]} {
		c.AwaitLines("back", len(c.Lines("back"))+20_000)
		n.Kill()
		n.Start()
	}
	c.Write("enough", "")
	c.Nodes[2].Must("wait", id)
	back := c.Lines("back")
	expectEqual(t, "the lines that came back", strconv.Itoa(len(back)), c.Lines("sent")[0])
	for i, line := range back {
		if line != strconv.Itoa(i+1) {
			t.Fatalf("line %d is %q", i+1, line)
		}
	}
	expectEqual(t, "the attempts", c.Nodes[2].Task(id+".1").Attempts, 1)
}

func TestALostNodeRequeuesTheWholeGang(t *testing.T) {
	t.Parallel()
	c := apartCluster(t, nil, nil, nil)
	n := c.Nodes[0]
	n.Apply("lease: 3s")
	script := shell(`covey each -- sh -c 'echo $COVEY_JOB $COVEY_ATTEMPT $COVEY_NODE >>ran; ` + awaitFile("go") + `'`)
	const flags = "submit --slots 2 --spread 1 --prefer-node n1,n2 --master-require name=='n1' "
	again, once := n.Must(args(flags, script...)...), n.Must(args(flags+"--no-requeue", script...)...)
	c.AwaitLines("ran", 4)
	c.Nodes[1].PowerOff()
	expectEqual(t, "the next attempt", sortedLines(strings.Join(c.AwaitLines("ran", 6)[4:], "\n")), "1 2 n1, 1 2 n3")
	n.Expect(n.Covey("wait", once), 1, "node lost on n2, and the job has --no-requeue")
	c.Write("go", "")
	n.Must("wait", again)
	expectEqual(t, "processes left", len(c.Tasks()), 0)
}

func TestANodeThatCannotServeAGangIsNoFaultOfTheJob(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	n := c.Nodes[0]
	id := n.Must(args("submit --slots 2 --spread 1 --master-require name=='n1'", shell("echo up >>up; "+awaitFile("go")+"; covey each -- true")...)...)
	c.AwaitLines("up", 1)
	c.Write("n2/work/1/.covey", "") // in the way of the host file, as a full disk would be
	c.Write("go", "")
	n.Must("wait", id)
	expectEqual(t, "the attempts", n.Task(id+".1").Attempts, 2)
}

func TestACancelReachesEachCopyOnceAndLeavesTimeToCleanUp(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	n := c.Nodes[0]
	n.Apply("{grace: 1h, environments: {tidy: {stop: 'covey each --per-node -- sh -c \"echo tidied >>tidied\"'}}}")
	id := n.Must(args("submit --slots 4 --pe tidy -- covey each", shell(`trap 'echo $COVEY_RANK >>warned' TERM; echo up >>up; `+awaitFile("saved"))...)...)
	c.AwaitLines("up", 4)
	n.Must("cancel", id)
	c.AwaitLines("warned", 4)
	c.Write("saved", "")
	n.Expect(n.Covey("wait", id), 1, "")
	expectEqual(t, "the warnings", sortedLines(strings.Join(c.Lines("warned"), "\n")), "0, 1, 2, 3")
	expectEqual(t, "the nodes that were tidied", len(c.Lines("tidied")), 2)
}

func TestAGangReachesOnlyItsOwnContainers(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	n := c.Nodes[0]
	n.Must(args("submit --slots 1 --require name=='n3'", shell("echo up >up; sleep 600")...)...)
	c.AwaitLines("up", 1)
	n.Expect(n.Covey(args("run --slots 2 --spread 1 --require name!='n3' -- covey exec n3 -- touch escaped")...), 1, `does not run on a node "n3"`)
	hostfile := c.Write("hosts", "n3 1\n")
	n.Expect(n.Covey(args("run --require name=='n3' -- env COVEY_HOSTFILE="+hostfile+" covey each touch escaped")...), 1, `does not run on a node "n3"`)
	outsider := n.Covey(args("each touch escaped")...)
	outsider.Env = append(outsider.Env, "COVEY_HOSTFILE="+hostfile)
	n.Expect(outsider, 1, "only a task of a parallel job")
	if _, err := os.Stat(c.Dir + "/escaped"); err == nil {
		t.Error("a command ran in another job's container")
	}
}

func TestCopiesAreWithinTheJobsLimitsAndAccounts(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	n := c.Nodes[0]
	const flags = "run --slots 2 --spread 1 --master-require name=='n1' "
	if n.Covey(args(flags+"--memory 32M", shell("covey exec n2 -- "+hog+"; true")...)...).Code() == 0 {
		t.Error("a job succeeded although it broke its limit on another node")
	}
	expectContains(t, n.Job("1").Reason, "out of memory")
	n.Must(args(flags+"-- covey exec n2", shell("ulimit -t 1; sh -c 'while :; do :; done'; setsid sleep 600 >/dev/null 2>&1 &")...)...)
	if used := n.Job("2").CPUTime; used < 0.9 {
		t.Errorf("a second's work on another node counts for %v", used)
	}
	expectEqual(t, "processes left", len(c.Tasks()), 0)
}
