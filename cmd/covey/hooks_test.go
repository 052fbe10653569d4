//go:build linux

package main_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

func hooksIn(c *testcluster.Cluster, prepare, cleanup, timeout string) string {
	return c.Write("node.yaml", fmt.Sprintf("{prepare: %q, cleanup: %q, hook_timeout: %s}", "cd "+c.Dir+"; "+prepare, "cd "+c.Dir+"; "+cleanup, timeout))
}

func TestHooksRunAroundEachContainer(t *testing.T) {
	t.Parallel()
	c := personalCluster(t, 0)
	n := c.Add("--resource", "tape=t0,", "--config", hooksIn(c,
		`env >seen; echo prepare $COVEY_JOB.$COVEY_TASK $COVEY_RESOURCE_TAPE >>order; echo ready >state; [ ! -e hang ] || sleep 600`,
		`echo cleanup $COVEY_JOB.$COVEY_TASK $COVEY_EXIT_CODE >>order; sleep 600 & exit 1`, "1h"))
	script := `echo $(cat state) >>order; exit $((COVEY_TASK - 1))`
	n.Expect(n.Covey(args("run --array 1-2 --resource tape=1 --env SECRET=swordfish", shell(script)...)...), 1, "")
	expectEqual(t, "the order", strings.Join(c.Lines("order"), ", "), "prepare 1.1 t0, ready, cleanup 1.1 0, prepare 1.2 t0, ready, cleanup 1.2 1")
	if seen := c.Lines("seen"); slices.ContainsFunc(seen, func(line string) bool { return strings.Contains(line, "swordfish") || strings.Contains(line, "TOKEN") }) {
		t.Errorf("the hook saw %q", seen)
	}
	n.Expect(n.Covey(args("run --time 100ms -- sleep 600")...), 143, "time limit")

	c.Write("hang", "")
	id := n.Must(args("submit", shell("echo started >>order")...)...)
	c.AwaitLines("order", 9)
	n.Must("cancel", id)
	n.Expect(n.Covey("wait", id), 1, "cancelled")
	expectEqual(t, "the hooks of a cancelled job", strings.Join(c.Lines("order")[8:], ", "), "prepare 3.1, cleanup 3.1 1")
	c.Eventually("the hooks' children to end", func() bool { return len(c.Tasks()) == 0 })
}

func TestAFailedPrepareLeavesTheJobToOtherNodes(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	n := c.Add("--config", hooksIn(c, `case $COVEY_CPUS in 1) echo no scratch disk >&2; exit 4;; 2) yes;; esac`, "echo $COVEY_JOB >>cleaned", "1h"))
	n.Expect(n.Covey(args("run -- true")...), 1, "prepare hook failed: exit code 4: no scratch disk (n1)")
	n.Expect(n.Covey(args("run --cpus 2 -- true")...), 1, "prepare hook failed: it printed more than 4M")
	n.Must(args("run --cpus 0.5 -- true")...)
	expectEqual(t, "the jobs that were cleaned up after", strings.Join(c.Lines("cleaned"), " "), "1 2 3")

	c.Add("--config", hooksIn(c, "sleep 600", "sleep 600", "100ms"))
	n.Expect(n.Covey(args("run -- true")...), 1, "did not end within 100ms (n2)")
	c.Add()
	n.Apply("locality_wait: 0s")
	expectEqual(t, "where it runs", n.Must(args("run --prefer-node n1", shell("echo $COVEY_NODE")...)...), "n3")
}
