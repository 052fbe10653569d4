//go:build linux

package main_test

import (
	"crypto/rand"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

var inputMegabytes = flag.Int64("input-megabytes", 24, "the size of the large input")

// writeRandom makes a file in the cluster's folder, and returns what sha256sum says of its content.
func writeRandom(c *testcluster.Cluster, name string, size model.Bytes) string {
	file, err := os.Create(filepath.Join(c.Dir, name))
	testcluster.Check(c.T, err)
	defer file.Close()
	digest := sha256.New()
	_, err = io.CopyN(io.MultiWriter(file, digest), rand.Reader, int64(size))
	testcluster.Check(c.T, err)
	return fmt.Sprintf("%x  -", digest.Sum(nil))
}

func objectsOn(n *testcluster.Node) []string {
	paths, _ := filepath.Glob(wire.ObjectDir(n.Dir) + "/*-*-*")
	return paths
}

func peakMemory(t *testing.T, pid int) model.Bytes {
	process, err := procfs.NewProc(pid)
	testcluster.Check(t, err)
	status, err := process.NewStatus()
	testcluster.Check(t, err)
	return model.Bytes(status.VmHWM)
}

func TestAnInputOutlivesTheNodeItCameThrough(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	for range 4 {
		n := c.NewNode()
		n.Wrapper = []string{"env", "COVEY_LOG=debug"}
		n.Enter()
	}
	c.Settle(3)
	entry, _ := c.Leader()
	entry.Apply("lease: 5s")
	sum, began := writeRandom(c, "large", model.Bytes(*inputMegabytes)*model.MiB), time.Now()
	submit := entry.Covey(args("submit --array 1-6 --cpus 2 --input large --require name!='"+entry.Name+"'",
		shell("sha256sum <large >sum; echo $COVEY_NODE >>"+c.Dir+"/ran; "+awaitFile(c.Dir+"/go"))...)...)
	id := entry.Expect(submit, 0, "")
	peak := max(peakMemory(t, entry.PID()), model.Bytes(submit.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*model.KiB)
	entry.PowerOff()
	t.Logf("the id came after %s", time.Since(began))
	testcluster.Check(t, os.Remove(filepath.Join(c.Dir, "large")))

	expectEqual(t, "the nodes that ran it", len(slices.Compact(slices.Sorted(slices.Values(c.AwaitLines("ran", 3))))), 3)
	t.Logf("three nodes had read it after %s", time.Since(began))
	c.Write("go", "")
	n := c.Running()[0]
	n.Must("wait", id)
	n.Must("fetch", id, "--to", "back")
	for task := 1; task <= 6; task++ {
		expectEqual(t, "a task's sum", strings.Join(c.Lines(fmt.Sprintf("back/%d/sum", task)), ""), sum)
	}
	for _, n := range c.Running() {
		expectEqual(t, "the copies that "+n.Name+" made", strings.Count(n.Log(), "an object has arrived"), 1)
		peak = max(peak, peakMemory(t, n.PID()), peakMemory(t, n.KeeperPID()))
	}
	t.Logf("no process took more than %s", peak)
	c.Eventually("the input to be dropped", func() bool {
		return !slices.ContainsFunc(c.Running(), func(n *testcluster.Node) bool { return objectsOn(n) != nil })
	})
}

func TestInputsFollowTheVoters(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	founder, sum := c.Nodes[0], writeRandom(c, "data", 8*model.MiB)
	id := founder.Must(args("submit --hold --input data", shell("sha256sum <data")...)...)
	c.Add()
	c.Add()
	c.Settle(3)
	founder.PowerOff()

	// A copy that has rotted is passed over.
	rotten, n := c.Nodes[1], c.Nodes[2]
	testcluster.Check(t, os.WriteFile(objectsOn(rotten)[0], make([]byte, 8*model.MiB), 0o600))
	newcomer := c.Add()
	c.Settle(3)
	n.Must("edit", id, "--require", "name=='"+newcomer.Name+"'")
	n.Must("release", id)
	expectEqual(t, "the sum", n.Must("logs", "-f", id), sum)
}

func TestAJobWhoseInputIsGoneSaysSo(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	n := c.Nodes[0]
	c.Write("data", "text")
	id := n.Must(args("submit --hold --input data -- true")...)
	testcluster.Check(t, os.Remove(objectsOn(n)[0]))
	n.Must("release", id)
	n.Expect(n.Covey("wait", id), 1, "no node has a whole copy")
}

func startOnSmallDisk(t *testing.T) (*testcluster.Cluster, *testcluster.Node) {
	c := testcluster.New(t)
	n := c.NewNode()
	c.MountDisk(n, 200*model.MiB)
	n.Enter()
	return c, n
}

func TestInputsLeaveRoomOnTheDisk(t *testing.T) {
	t.Parallel()
	c, n := startOnSmallDisk(t)
	writeRandom(c, "huge", 200*model.MiB)
	n.Expect(n.Covey(args("submit --input huge -- true")...), 2, "too little room")

	writeRandom(c, "large", 45*model.MiB) // so that not all four copies fit at once
	n.Must(args("run --input large --array 1-4 --cpus 0.5", shell("test -s large")...)...)
}

func TestResultsStayUntilFetchedAndAreNamedWhenTheyCrowd(t *testing.T) {
	t.Parallel()
	c, n := startOnSmallDisk(t)
	n.Apply("retention: {jobs: 1, fetched: 1s}")
	c.Write("secret", "root's")
	testcluster.Check(t, os.Chmod(c.Dir+"/secret", 0o600))
	n.Expect(n.As("nobody", args("submit --input secret -- true")...), 2, "permission denied")
	id := n.Expect(n.As("nobody", args("submit --scratch", shell("head -c 130M /dev/zero >hoard; ln -s "+c.Dir+"/secret link")...)...), 0, "")
	n.Must("wait", id)
	n.Must("run", "--", "true") // which pushes it out of the history
	c.Members("a crowded node", func(nodes []api.Node) bool { return nodes[0].Unfetched != nil })
	expectContains(t, n.Must("nodes"), "130M of nobody's unfetched results crowd the disk (jobs "+id+")")

	n.Expect(n.As("daemon", "fetch", id), 1, "belongs to another user")
	n.Expect(n.As("nobody", "fetch", id, "--to", "back"), 0, "fetched 2 files (130M)")
	link, _ := os.Readlink(c.Dir + "/back/link")
	expectEqual(t, "the link", link, c.Dir+"/secret")
	c.Members("room on the node", func(nodes []api.Node) bool { return nodes[0].Unfetched == nil })
	c.Eventually("the results to go", func() bool { left, _ := os.ReadDir(wire.ScratchDir(n.Dir)); return len(left) == 0 })
}

func TestTheFilesOfTheLastAttemptOutliveItsResultAndItsKeeper(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	n := c.Nodes[0]
	n.Apply("retention: {jobs: 1}")
	retried := n.Must(args("submit --scratch --retries 1", shell("echo $COVEY_ATTEMPT >out; [ $COVEY_ATTEMPT = 2 ]")...)...)
	n.Must("wait", retried)
	lost := n.Must(args("submit --scratch --no-requeue --require name=='n2'", shell("echo saved >checkpoint; echo up >"+c.Dir+"/up; sleep 600")...)...)
	c.AwaitLines("up", 1)
	testcluster.Check(t, syscall.Kill(c.Nodes[1].KeeperPID(), syscall.SIGKILL))
	n.Expect(n.Covey("wait", lost), 1, "node lost")
	n.Expect(n.Covey("fetch", retried), 0, "fetched 1 file")
	n.Must("fetch", lost)
	expectEqual(t, "the files", fmt.Sprint(c.Lines("out"), c.Lines("checkpoint")), "[2] [saved]")
}
