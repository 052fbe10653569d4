//go:build linux

package main_test

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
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
	"github.com/covey-sched/covey/node/roster"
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

func gossipKey(t *testing.T, n *testcluster.Node) string {
	var stored roster.Roster
	data, err := os.ReadFile(filepath.Join(n.Dir, "roster.json"))
	testcluster.Check(t, errors.Join(err, json.Unmarshal(data, &stored)))
	return string(stored.GossipKey)
}

func TestRemoveShutsANodeOut(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 4)
	leader, n := c.Leader()
	n.Apply("lease: 3s")
	oldKey := gossipKey(t, n)
	id := n.Must(args("submit --cpus 2 --array 1-4", shell("echo $COVEY_NODE >>started; "+awaitFile("go"))...)...)
	c.AwaitLines("started", 4)

	n.Must("remove", leader.Name)
	leader.AwaitExit()
	expectContains(t, leader.Log(), "was removed from its cluster")
	expectEqual(t, "members", len(c.Settle(3)), 3)
	expectEqual(t, "the removed node's gossip key", gossipKey(t, leader), oldKey)
	c.Eventually("a new gossip key", func() bool { return gossipKey(t, n) != oldKey })
	c.Write("go", "")
	n.Must("wait", id)
	leader.Try("up")
	leader.AwaitExit()

	c.Running()[0].Kill()
	c.Members("the dead voter to show", func(members []api.Node) bool { return members[0].State != "ready" })
	n.Expect(n.Covey("remove", n.Name), 1, "no majority")
}

func TestThreeNodesShrinkToOne(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	for _, leaving := range []*testcluster.Node{c.Nodes[2], c.Nodes[1]} {
		leaving.Must("remove", leaving.Name) // through the very node that goes
		leaving.AwaitExit()
		c.Settle(1)
		c.Nodes[0].Must(args("run -- true")...)
	}
}

func TestRecoverFromASurvivor(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 4)
	survivor, worker := c.Nodes[2], c.Nodes[3]
	survivor.Apply("lease: 4s")
	survivor.Expect(survivor.Covey("recover"), 1, "nothing to recover")
	survivor.Must(args("submit --cpus 2 --array 1-5", shell("echo $COVEY_TASK $COVEY_NODE >>started; "+awaitFile("go"))...)...)
	c.AwaitLines("started", 4)
	c.Nodes[0].PowerOff()
	c.Nodes[1].PowerOff()

	worker.Expect(worker.Covey(args("submit -- true")...), 1, "cannot reach n1, n2. Bring them back with `covey up`; if they are gone for good, run `covey recover`")
	expectContains(t, worker.Expect(worker.Covey("nodes"), 0, "comes from gossip"), "1 of 3 voters up")
	worker.Expect(worker.Covey("recover"), 1, "on a voter")
	survivor.Expect(survivor.Covey("recover"), 0, "new generation")

	// The two tasks whose nodes vouch for them run on; the others may have run, and wait for a person.
	c.Write("go", "")
	c.Eventually("the job to be held", func() bool { return worker.Job("1").State == model.Held })
	expectEqual(t, "tasks", worker.Job("1").Tasks, api.TaskCounts{Total: 5, Succeeded: 2, Pending: 3})
	worker.Must("release", "1")
	worker.Must("wait", "1")
	expectEqual(t, "starts", len(c.Lines("started")), 7)
	expectEqual(t, "the next id", worker.Must(args("submit -- true")...), "2000001")

	// Together the old voters are a majority of the old generation, and must not carry that on.
	c.Nodes[0].Start()
	c.Nodes[1].Start()
	c.Eventually("the old voters to follow", func() bool { return c.Nodes[0].Covey("show", "2000001").Code() == 0 })
	c.Settle(3)
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	old := c.Nodes[2]
	old.Must(args("run --name finished -- true")...)
	old.Must(args("submit --resource late=1 --wait-for-nodes --env WORD=restored", shell("echo $WORD")...)...)
	old.Must("backup", "copy")
	backup := filepath.Join(c.Dir, "copy")
	info, err := os.Stat(backup)
	testcluster.Check(t, err)
	expectEqual(t, "the backup's mode", info.Mode(), 0o600)
	old.Stop()
	said, _ := old.Try("restore", backup)
	expectContains(t, said, "still has a majority")
	old.Expect(old.Covey("backup", c.Write("notes", "mine")), 2, "is not a backup")
	for _, n := range c.Nodes {
		n.PowerOff()
	}

	whole, err := os.ReadFile(backup)
	testcluster.Check(t, err)
	fresh := c.NewNode()
	said, _ = fresh.Try("restore", c.Write("torn", string(whole[:len(whole)-3])))
	expectContains(t, said, "is not a whole backup")
	said, _ = fresh.Try("restore", backup, "--resource", "late=1")
	expectContains(t, said, "has restored its cluster")
	expectEqual(t, "the finished job", fresh.Job("1").Name, "finished")
	expectEqual(t, "the unfinished job", fresh.Job("2").State, model.Held)
	fresh.Must("release", "2")
	expectEqual(t, "its output", fresh.Must("logs", "-f", "2"), "restored")

	// An old node knows no key of the new one, so it takes an invitation to trust it.
	old.Start("--join", fresh.Must("invite"))
	expectEqual(t, "the job, through an old node", old.Must("status", "2"), "success")

	expectEqual(t, "the next id", fresh.Must(args("submit -- true")...), "2000001")
	fresh.Stop()
	fresh.Try("restore", backup)
	expectEqual(t, "the next id after restoring again", fresh.Must(args("submit -- true")...), "4000001")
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
