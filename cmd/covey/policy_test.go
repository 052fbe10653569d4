//go:build linux

package main_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// userOf returns what runs a command as another user of a personal cluster, which needs no second account.
func userOf(t *testing.T, c *testcluster.Cluster, name string) func(words ...string) string {
	n := c.Nodes[0]
	token := n.Must("token", "create", "--user", name)
	return func(words ...string) string {
		t.Helper()
		command := n.Covey(words...)
		command.Env = append(command.Env, "COVEY_TOKEN="+token)
		return n.Expect(command, 0, "")
	}
}

func personalCluster(t *testing.T, nodes int) *testcluster.Cluster {
	c := testcluster.New(t)
	if os.Geteuid() == 0 {
		c.User = bob
	}
	for range nodes {
		c.Add()
	}
	return c
}

func awaitRunning(c *testcluster.Cluster, id string, tasks int64) {
	c.T.Helper()
	c.Eventually("the tasks of job "+id+" to run", func() bool { return c.Running()[0].Job(id).Tasks.Running == tasks })
}

func TestAWholeNodeJobStartsUnderAnEndlessStream(t *testing.T) {
	t.Parallel()
	c := personalCluster(t, 2)
	n, guest := c.Nodes[0], userOf(t, c, "guest")
	stream := n.Must(args("submit --array 1-1000000", shell("sleep 1.$((COVEY_TASK % 4 * 2))")...)...) // so that no two end together
	awaitRunning(c, stream, 4)
	n.Must(args("run --cpus 2 -- true")...)
	guest(args("run --cpus 2 -- true")...)
	if ended := n.Job(stream).Tasks.Succeeded; ended > 60 {
		t.Errorf("%d small tasks went first", ended)
	}
}

func TestAnotherUserGetsTheNextFreeSlot(t *testing.T) {
	t.Parallel()
	c := personalCluster(t, 1)
	n, guest := c.Nodes[0], userOf(t, c, "guest")
	flood := n.Must(args("submit --array 1-10000 --priority 99", shell("echo $COVEY_TASK >>order; "+awaitFile("go$COVEY_TASK"))...)...)
	c.AwaitLines("order", 2)
	id := guest(args("submit", shell("echo guest >>order")...)...)
	expectContains(t, n.Must("why", flood), "user guest, with 1 task waiting")
	c.Write("go1", "")
	guest("wait", id)
	expectEqual(t, "the third to start", c.AwaitLines("order", 3)[2], "guest")

	id = guest(args("submit --hold -- true")...)
	n.Must("hold", id)
	locked := n.Covey("release", id)
	locked.Env = append(locked.Env, "COVEY_TOKEN="+n.Must(args("token create --user guest")...))
	n.Expect(locked, 1, "only an admin may release it")
}

func TestPreemptionWarnsAndOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	c.Settle(3)
	leader, n := c.Leader()
	n.Apply("{grace: 1h, max_requeues: 0, queues: {urgent: {guarantee: cpus=1}}}")
	script := `trap 'echo $COVEY_TASK >>warned; ` + awaitFile("saved") + `; exit 0' TERM; echo $COVEY_TASK.$COVEY_ATTEMPT >>started; ` + awaitFile("done")
	filler := n.Must(args("submit --preemptible --array 1-6", shell(script)...)...)
	c.AwaitLines("started", 6)

	urgent := n.Must(args("submit --queue urgent -- true")...)
	expectEqual(t, "the victim", c.AwaitLines("warned", 1)[0], "6")
	expectEqual(t, "what its owner sees", n.Task(filler+".6").Reason, "being preempted")
	leader.Kill()
	leader.Start()
	c.Settle(3)
	expectEqual(t, "the claimant during the grace period", n.Job(urgent).State, model.Pending)
	c.Write("saved", "")
	n.Must("wait", urgent)
	expectEqual(t, "the victim's next attempt", c.AwaitLines("started", 7)[6], "6.2")
	c.Write("done", "")
	n.Must("wait", filler)
	expectEqual(t, "the victims in all", len(c.Lines("warned")), 1)
}

func startExample(t *testing.T, name string, flags ...string) (*testcluster.Cluster, *testcluster.Node) {
	t.Parallel()
	c := testcluster.New(t)
	path, _ := filepath.Abs("../../docs/examples/" + name + ".yaml")
	n := c.NewNode()
	n.Start(append(flags, "--config", path)...)
	return c, n
}

func TestExampleDedicated(t *testing.T) {
	_, n := startExample(t, "dedicated")
	n.Apply("queues: {render: }")
	n.Must(args("run --queue render --time 1h -- true")...)
	n.Expect(n.Covey(args("run --queue render -- true")...), 1, "do not accept it")
	n.Stop()
	n.Start()
	n.Expect(n.Covey(args("run --time 1h -- true")...), 1, "do not accept it")
}

func TestExampleLargeSlots(t *testing.T) {
	c, n := startExample(t, "large-slots")
	small := n.Must(args("submit --array 1-3", shell("echo small >>order; "+awaitFile("go$COVEY_TASK"))...)...)
	c.AwaitLines("order", 2)
	expectContains(t, n.Must("why", small), "no slot that fits")
	n.Must(args("submit --cpus 4", shell("echo big >>order")...)...)
	c.Write("go1", "")
	expectEqual(t, "the order", strings.Join(c.AwaitLines("order", 4), " "), "small small big small")
}

func TestExampleDisplace(t *testing.T) {
	c, n := startExample(t, "displace")
	small := n.Must(args("submit --preemptible --array 1-4", shell("echo $COVEY_ATTEMPT >>order; sleep 600")...)...)
	c.AwaitLines("order", 4)
	n.Must(args("run --cpus 4", shell("echo big >>order")...)...)
	expectEqual(t, "the order", strings.Join(c.AwaitLines("order", 9), " "), "1 1 1 1 big 2 2 2 2")
	expectEqual(t, "the preemptions", n.Job(small).Preemptions, 4)
}

func TestSensorsCloseANode(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	heat := c.Write("heat", "90\n")
	config := "sensor_interval: 100ms\nsensors:\n  heat: cat " + heat + "\n  load: echo 0\n  stuck: sleep 600\nthresholds: {heat: 70, load: 2.5}\n"
	n := c.Add("--cpus", "8", "--config", c.Write("node.yaml", config))
	awaitNote := func(note string) {
		c.Members(note, func(members []api.Node) bool { return strings.Contains(members[0].Reason, note) })
	}
	awaitNote("over its threshold for heat")
	id := n.Must(args("submit --array 1-5 -- sleep 600")...)
	var why api.Why
	testcluster.Check(t, json.Unmarshal([]byte(n.Must("why", "--json", id)), &why))
	expectEqual(t, "what rules the node out", slices.Equal(why.RuledOut, []api.RuledOut{{Reason: "over its threshold for heat", Count: 1, Examples: "n1"}}), true)
	c.Write("heat", "warm\n")
	awaitNote("its sensor heat gives no value")

	n.Apply("load_decay: 1h")
	c.Write("heat", "50\n")
	awaitNote("over its threshold for load")
	expectEqual(t, "the tasks that it took to get there", n.Job(id).Tasks.Running, 3)
	n.Apply("load_decay: 1s")
	awaitRunning(c, id, 5)
}

func TestAServiceIsRestarted(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	n := c.Nodes[0]
	id := n.Must(args("submit --restart always", shell("echo $COVEY_ATTEMPT | tee -a attempts; [ $COVEY_ATTEMPT = 1 ] || sleep 600")...)...)
	c.AwaitLines("attempts", 2)
	n.Must("cancel", id)
	n.Expect(n.Covey("wait", id), 1, "cancelled")
	expectEqual(t, "its output", n.Must("logs", id), "1\n2")
}
