//go:build linux

package main_test

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

func TestSevenNodesWorkDownToTwo(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	for _, rack := range []string{"a", "a", "a", "a", "a", "b", "c"} {
		c.Add("--rack", rack)
	}
	c.Members("voters in all three racks", func(members []api.Node) bool { return members[5].Voter && members[6].Voter })
	for _, voters := range []int{5, 5, 5, 3, 3} {
		began := time.Now()
		c.Settle(voters)
		t.Logf("%d nodes had their %d voters after %s", len(c.Running()), voters, time.Since(began))
		leader, other := c.Leader()
		leader.Kill()
		expectEqual(t, "output", other.Must(args("run -- echo works")...), "works")
	}
	expectEqual(t, "nodes left", len(c.Running()), 2)
}

func TestNodesFindEachOtherAfterMoving(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	atHome := func(members []api.Node) bool {
		return !slices.ContainsFunc(members, func(m api.Node) bool { return m.Address != c.Named(m.Name).Address || m.State != "ready" })
	}
	moved := c.Nodes[1]
	moved.Kill()
	moved.Address = testcluster.NewAddress()
	moved.Start()
	c.Members("one new address", atHome)
	c.Nodes[0].Kill() // the majority now needs the one that moved
	token, err := api.ParseToken(moved.Must("token", "create"))
	testcluster.Check(t, err)
	c.Eventually("a certificate for the new address", func() bool {
		conn, err := (&tls.Dialer{Config: token.TLS()}).DialContext(t.Context(), "tcp", moved.Address)
		testcluster.Check(t, err)
		defer conn.Close()
		host, _, _ := net.SplitHostPort(moved.Address)
		return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].VerifyHostname(host) == nil
	})

	for _, n := range c.Nodes {
		n.Kill()
		n.Address = testcluster.NewAddress()
	}
	c.Nodes[0].Start()
	c.Nodes[1].Start("--join", c.Nodes[0].Address)
	c.Nodes[2].Start("--join", c.Nodes[0].Address)
	c.Members("three new addresses", atHome)
	expectEqual(t, "output", c.Nodes[2].Must(args("run --cpus 2 --array 1-3 -- echo x")...), "x\nx\nx")
}

func TestAWipedDiskRejoinsUnderItsName(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	c.Nodes[0].Must(args("run -- true")...)
	wiped := c.Nodes[2]
	wiped.PowerOff()
	testcluster.Check(t, os.RemoveAll(wiped.Dir))
	wiped.Enter()
	expectEqual(t, "members", len(c.Settle(3)), 3)
	c.Nodes[0].Kill()
	expectEqual(t, "the old job", wiped.Must("status", "1"), "success")
}

func TestACopiedFolderIsRefused(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	original, twin := c.Nodes[1], c.NewNode()
	original.Stop()
	testcluster.Check(t, exec.Command("cp", "-a", original.Dir, twin.Dir).Run())
	original.Start()
	twin.Name = original.Name
	said, up := twin.Try("up")
	expectEqual(t, "the copy started", up, false)
	expectContains(t, said, "is a copy of that of node n2")

	// The other way round, the one that comes second cannot know, and the leader turns it away.
	original.Stop()
	twin.Start()
	c.Settle(3)
	original.Try("up")
	original.AwaitExit()
	expectContains(t, original.Log(), "is a copy of that of node n2")
	twin.Must(args("run -- true")...)
}

func TestADamagedLogIsRefilled(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	intact, damaged, behind := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	behind.Kill()
	id := intact.Must(args("submit --name precious --cpus 99 --wait-for-nodes -- true")...)
	intact.Kill()
	damaged.Kill()
	path := filepath.Join(damaged.Dir, "log", "1", "raft.db")
	data, err := os.ReadFile(path)
	testcluster.Check(t, err)
	testcluster.Check(t, os.WriteFile(path, bytes.ReplaceAll(data, []byte("precious"), []byte("previous")), 0o600))

	// Were it to vote, these two would elect a leader that lacks the job.
	damaged.Start()
	behind.Start()
	expectContains(t, damaged.Log(), "setting the log aside")
	behind.Expect(behind.Covey("show", id), 1, "no leader")

	intact.Start()
	c.Eventually("the refilled log to vote", func() bool { return strings.Count(intact.Log()+behind.Log(), `voters="[1 2 3]"`) >= 2 })
	c.Settle(3)
	intact.Kill()
	expectEqual(t, "the job's name", damaged.Job(id).Name, "precious")
}

func TestANodeWithABadDiskIsSetAside(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	sick := c.NewNode()
	c.MountDisk(sick, 128*model.MiB)
	sick.Enter("--resource", "here=1")
	c.Add()
	n := c.Add()

	// A job that floods its log fails alone.
	id := n.Must(args("submit --resource here=1 -- yes")...)
	n.Expect(n.Covey("wait", id), 1, "half of the disk's free room")
	n.Must(args("run --resource here=1 -- echo room")...)

	id = n.Must(args("submit --array 1-100000 --no-requeue -- sleep 0.02")...)

	free := sick.FillDisk()
	c.Members("the node to be set aside", func(members []api.Node) bool {
		sick.FillDisk() // the log's reserve too
		return members[0].State == "unhealthy" && strings.Contains(members[0].Reason, "disk is full") && !members[0].Leader
	})
	waiting := n.Must(args("submit --priority 1 --resource here=1 --no-requeue -- true")...)
	done := n.Job(id).Tasks.Succeeded
	c.Eventually("work to go on", func() bool { return n.Job(id).Tasks.Succeeded > done+50 })
	free()
	n.Must("wait", waiting)
	c.Settle(3)
	expectEqual(t, "failed tasks", n.Job(id).Tasks.Failed, 0)
	n.Must("cancel", id)

	// A mount that is busy cannot be made read-only, but the folder for containers can.
	work := filepath.Join(sick.Dir, "work")
	testcluster.Check(t, syscall.Mount("tmpfs", work, "tmpfs", syscall.MS_RDONLY, ""))
	waiting = n.Must(args("submit --resource here=1 --no-requeue -- true")...)
	c.Members("the read-only disk to show", func(members []api.Node) bool { return strings.Contains(members[0].Reason, "read-only") })
	testcluster.Check(t, syscall.Unmount(work, 0))
	n.Must("wait", waiting)
	expectEqual(t, "attempts", n.Task(waiting+".1").Attempts, 1)
}

func TestFullDisksOnAMajorityOnlyPauseWork(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	for range 3 {
		n := c.NewNode()
		c.MountDisk(n, 64*model.MiB)
		n.Enter()
	}
	n := c.Nodes[0]
	n.Apply("lease: 2s")
	id := n.Must(args("submit --no-requeue", shell("until [ -e done ]; do "+beat+"; done")...)...)
	c.AwaitLines("beats", 1)
	var frees []func()
	c.Eventually("commits to stall", func() bool {
		frees = []func(){c.Nodes[1].FillDisk(), c.Nodes[2].FillDisk()}
		return n.Covey("submit", "--env", "PADDING="+strings.Repeat("x", 100_000)+rand.Text(), "--", "true").Code() != 0
	})
	awaitStill(c, "beats")
	for _, free := range frees {
		free()
	}
	c.Write("done", "")
	c.Settle(3)
	n.Must("wait", id)
}

func TestANodeThatCannotBeCalledDoesNotBlockRepair(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	c.Add("--advertise", testcluster.NewAddress()) // nothing listens there
	c.Nodes[2].Kill()
	c.Members("the dead voter to show", func(members []api.Node) bool { return members[2].State != "ready" })
	c.Add()
	c.Members("the good newcomer to vote", func(members []api.Node) bool { return members[4].Voter && !members[3].Voter && !members[2].Voter })
}

func TestRetentionNeverRunsATaskAgain(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	n := c.Nodes[0]
	n.Apply("retention: {jobs: 2, tasks: 1}")
	for range 3 {
		n.Must(args("run --array 1-4", shell("echo $COVEY_JOB.$COVEY_TASK | tee -a ran")...)...)
	}
	n.Expect(n.Covey("show", "1"), 1, "no longer in the history")
	expectEqual(t, "a task whose result is gone", n.Must("status", "2.3"), "success")
	n.Apply("retention: {history: 1s}")
	c.Eventually("history and logs to go", func() bool {
		logs, _ := os.ReadDir(filepath.Join(n.Dir, "logs"))
		return len(logs) == 0 && n.Must("jobs", "--json") == "[]"
	})
	n.Kill()
	n.Start()
	expectEqual(t, "the next id", n.Must(args("run", shell("echo $COVEY_JOB")...)...), "4")
	expectEqual(t, "tasks that ran", len(c.Lines("ran")), 12)
}

// TestClockJumps sets the machine's clock, so it runs only where COVEY_TEST_SET_CLOCK says that it may, as in .ci/vm.
func TestClockJumps(t *testing.T) {
	if os.Getenv("COVEY_TEST_SET_CLOCK") == "" {
		t.Skip("this test sets the clock; .ci/vm runs it in a virtual machine")
	}
	c := testcluster.Start(t, 3)
	n := c.Nodes[2]
	n.Must(args("run -- echo old")...)
	id := n.Must(args("submit --time 1h --no-requeue", shell(awaitFile("go"))...)...)
	const year = 365 * 24 * time.Hour
	for _, jump := range []time.Duration{3 * year, -6 * year, 3 * year} {
		testcluster.Check(t, syscall.Settimeofday(new(syscall.NsecToTimeval(time.Now().Add(jump).UnixNano()))))
		leader, _ := c.Leader()
		leader.Kill() // its certificate is out of date, and its peers' too
		leader.Start()
		c.Settle(3)
		time.Sleep(6 * time.Second) // long enough for the new leader to prune, were it to believe its clock
		remote := func() *testcluster.Command {
			command := n.Covey("nodes")
			command.Env = append(command.Env, "COVEY_ADDR="+n.Address, "COVEY_TOKEN="+n.Must("token", "create"))
			return command
		}
		c.Eventually(fmt.Sprint("a certificate that is good after a jump of ", jump), func() bool { return remote().Code() == 0 })
	}
	c.Write("go", "")
	n.Must("wait", id)
	expectEqual(t, "old output", n.Must("logs", "1"), "old")
}
