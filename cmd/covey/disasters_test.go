//go:build linux

package main_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/roster"
	"github.com/covey-sched/covey/sched/model"
)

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
