//go:build linux

package main_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// TestFormat1Opens starts a node on a stored data folder of a personal cluster. Its
// snapshot holds jobs 1 to 3, and its log the rest. The folder must never be made again.
func TestFormat1Opens(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	n := c.NewNode()
	testcluster.Check(t, os.Mkdir(n.Dir, 0o700))
	testcluster.Check(t, exec.Command("tar", "-xzf", "../../testdata/format-1.tar.gz", "-C", n.Dir).Run())
	if os.Geteuid() == 0 {
		c.User = "nobody"
		testcluster.Check(t, exec.Command("chown", "-R", c.User, n.Dir).Run())
	}
	n.Start("--resource", "late=1")

	node := c.Settle(1)[0]
	expectEqual(t, "the remembered rack", node.Rack, "r7")
	expectEqual(t, "the remembered label", node.Labels["disk"], "ssd")
	expectContains(t, n.Must("config"), "lease: 45s")
	expectContains(t, n.Must("token", "ls"), "kept token")
	for _, ids := range [][3]string{{"1", "2", "3"}, {"2000001", "2000002", "2000003"}} {
		array, failed, waiting := n.Job(ids[0]), n.Task(ids[1]+".1"), n.Job(ids[2])
		expectEqual(t, "the array's tasks", array.Tasks, api.TaskCounts{Total: 3, Succeeded: 3})
		expectEqual(t, "its flags", [3]any{array.Name, array.Array, array.Memory}, [3]any{"array", "1-5:2%2", 64 * model.MiB})
		expectEqual(t, "its output", n.Must("logs", ids[0]), "task 1\ntask 3\ntask 5")
		expectEqual(t, "the failed task", [3]any{failed.Reason, failed.Node, failed.Attempts}, [3]any{"exit code 7", "n1", uint32(1)})
		expectEqual(t, "the waiting job's flags", [4]any{waiting.Priority, waiting.TimeLimit, waiting.NoRequeue, waiting.Resources["late"]}, [4]any{int32(4), 3600.0, true, 1.0})
		n.Must("release", ids[2])
		expectEqual(t, "its script and environment", n.Must("logs", "-f", ids[2]), "stored word")
	}
	expectEqual(t, "the next id", n.Must(args("submit -- true")...), "2000004")
}
