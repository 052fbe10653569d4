//go:build linux

package main_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/sched/model"
)

func TestPulledTasksAreOrdinaryJobs(t *testing.T) {
	t.Parallel()
	c := personalCluster(t, 1)
	c.Nodes[0].Apply("queues: {night: }")
	s := newFileSource(c, "db")
	n := c.Add("--cpus", "3", "--memory", "1G", "--resource", "tape=2", "--config", configOf(c, s.entry("queue", "night", "user", "guest")))
	expectEqual(t, "what is free", c.AwaitLines("db.free", 1)[0],
		`{"source":"db","node":"n2","rack":"default","tasks":3,"cpus":3,"memory":1073741824,"resources":{"tape":2}}`)

	s.offerText(`{"id": 7, "command": ["sh", "-c", "echo $COVEY_SOURCE $COVEY_SOURCE_ID; exit 3"]}
		{"id": "huge", "command": ["true"], "cpus": 99}
		{"id": "thief", "command": ["true"], "queue": "default"}`)
	replies := s.await("replies", 3)
	expectEqual(t, "the first reply", fmt.Sprint(replies[0].ID, replies[0].Accepted), "7 true")
	expectContains(t, fmt.Sprint(replies[1].ID, " ", replies[1].Accepted, " ", replies[1].Reason), "huge false the job can never start")
	expectContains(t, replies[2].Reason, "run in queue night")
	result := s.await("results", 1)[0]
	expectEqual(t, "the result", fmt.Sprintln(result.ID, result.Job, result.State, result.ExitCode, result.User, result.Queue, result.Nodes), "7 1 failed 3 guest night [n2]\n")
	expectEqual(t, "its output", n.Must("logs", "1"), "db 7")
	expectEqual(t, "its id in the source", n.Job("1").SourceID, "7")

	n.Must("retry", "1")
	expectEqual(t, "the job of the result after a retry", s.await("results", 2)[1].Job, result.Job)

	s.offer("endless", "sleep 600")
	n.Must("cancel", s.await("replies", 4)[3].Job.String())
	expectEqual(t, "the result of a cancelled job", s.await("results", 3)[2].State, model.Cancelled)

	absent := model.NewObject(model.User{Name: "guest"}, make([]byte, 32), 1)
	s.offerText(`{"id": "lines", "command": ["echo", "{}"], "each_line": ["Zoë's"], "after_fail": [1]}
		{"id": "absent", "command": ["true"], "inputs": [{"name": "x", "archive": "` + string(absent) + `"}]}`)
	expectEqual(t, "the output of a task with lines", n.Must("logs", s.await("results", 4)[3].Job.String()), "Zoë's")
	expectContains(t, s.await("replies", 6)[5].Reason, "an input is not stored")
}

func TestSourcesTakeTurnsAfterQueuedWork(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	a, b := newFileSource(c, "a"), newFileSource(c, "b")
	n := c.Add("--cpus", "1", "--config", configOf(c, a.entry(), b.entry()))
	n.Must(args("submit --array 1-3", shell("echo queued >>order; "+awaitFile("go"))...)...)
	c.AwaitLines("order", 1)
	// Each task lasts until its source has had its reply. A source that was resting comes into line late.
	for i := range 6 {
		for _, s := range []*fileSource{a, b} {
			s.offer(fmt.Sprint(i), fmt.Sprintf(`echo $COVEY_SOURCE >>order; until grep -q '"id":"%d"' $COVEY_SOURCE.replies; do sleep 0.05; done; sleep 0.1`, i))
		}
	}
	c.Write("go", "")
	if order := strings.Join(c.AwaitLines("order", 15), " "); !strings.HasPrefix(order, "queued queued queued") || !strings.Contains(order, "a b a b a") {
		t.Errorf("the order is %s", order)
	}
}

func TestAFetchedTaskOutlivesItsNodesProcess(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	s := newFileSource(c, "db")
	s.offer("early", "echo early >>ran")
	// One crash comes before the popped task is printed, and one before the reply.
	n := c.Add("--config", configOf(c, s.entry(
		"fetch", `task=$(`+popFile+`); [ -z "$task" ] || { echo popped >>steps; `+awaitFile("print")+`; echo "$task"; }`,
		"reply", `[ -e reply ] || { echo replying >>steps; `+awaitFile("reply")+`; exit 1; }; cat >>db.replies`,
	)))
	c.AwaitLines("steps", 1)
	n.Kill()
	n.Start()
	c.Write("print", "")
	c.AwaitLines("steps", 2)
	result := s.await("results", 1)[0]
	n.Kill()
	c.Write("reply", "")
	n.Start()
	reply := s.await("replies", 1)[0]
	expectEqual(t, "the reply", fmt.Sprintln(reply.ID, reply.Accepted, reply.Job), fmt.Sprintln("early", true, result.Job))
	s.offer("late", "echo late >>ran")
	expectEqual(t, "what ran", strings.Join(c.AwaitLines("ran", 2), " "), "early late")
}

func TestAResultOutlivesTheNodeThatPulledItsTask(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	s := newFileSource(c, "db")
	exit := "echo called >>tries; [ -e open ] && cat >>db.results"
	for _, name := range []string{"first", "second", "second"} {
		c.Add("--config", configOf(c, s.entry("exit", exit, "fetch", "if [ -e "+name+" ]; then "+popFile+"; fi")))
	}
	c.Settle(3)
	c.Nodes[1].Apply("{lease: 2s, locality_wait: 0s}")
	c.Write("first", "")
	script := "echo $COVEY_NODE >>ran; " + awaitFile("go")
	s.offer("x", script)
	job := s.await("replies", 1)[0].Job
	expectEqual(t, "where it runs", c.AwaitLines("ran", 1)[0], "n1")
	c.Nodes[0].PowerOff()
	c.Write("second", "")

	s.offer("x", script) // as if its claim had expired
	again := s.await("replies", 2)[1]
	expectEqual(t, "the reply to a second offer", fmt.Sprintln(again.Accepted, again.Known, again.Job), fmt.Sprintln(true, true, job))
	c.AwaitLines("ran", 2)
	c.Write("go", "")
	c.AwaitLines("tries", 2)
	s.offer("x", script)
	again = s.await("replies", 3)[2]
	expectEqual(t, "the reply while the result is on its way", fmt.Sprint(again.Accepted, again.Retry), "false true")

	leader, _ := c.Leader()
	leader.Kill()
	leader.Start()
	c.Write("open", "")
	result := s.await("results", 1)[0]
	expectEqual(t, "the result", fmt.Sprintln(result.ID, result.Job, result.State), fmt.Sprintln("x", job, "succeeded"))
	expectEqual(t, "the runs", len(c.Lines("ran")), 2)
}

func TestResultsGoPastANodeWhoseExitHangs(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	s := newFileSource(c, "db")
	c.Add("--config", configOf(c, s.entry("exit", "echo called >>hung; sleep 10", "timeout", "1s", "fetch", "true")))
	c.Add("--config", configOf(c, s.entry()))
	const tasks = 10
	for i := range tasks {
		s.offer(fmt.Sprint(i), "true")
		s.await("results", i+1)
	}
	if calls := len(c.Lines("hung")); calls > tasks/2 {
		t.Errorf("%d results waited for the node that had failed before", calls)
	}
}

func TestABadSourceHarmsNoOther(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	good, picky, noisy := newFileSource(c, "good"), newFileSource(c, "picky"), newFileSource(c, "noisy")
	began := time.Now()
	n := c.Add("--config", configOf(c,
		newFileSource(c, "stuck").entry("fetch", "echo called >>stuck.free; sleep 600", "timeout", "1h"),
		newFileSource(c, "slow").entry("fetch", "sleep 600", "timeout", "100ms", "poll", "1s"),
		newFileSource(c, "flood").entry("fetch", "mkdir flooded && yes", "reply", "true"),
		newFileSource(c, "broken").entry("fetch", "echo called >>broken.free; echo no database >/dev/stderr; exit 2", "poll", "1s"),
		newFileSource(c, "astray").entry("queue", "nowhere"),
		noisy.entry("fetch", "echo hello; "+popFile+"; exit 1", "reply", `! grep -q null - && echo '{}' >>noisy.replies`),
		picky.entry("exit", `lines=$(cat); case $lines in *poison*) exit 1; esac; [ -e open ] && echo "$lines" >>picky.results`),
		good.entry(),
	))
	c.AwaitLines("stuck.free", 1)
	for _, id := range []string{"poison", "a", "b", "c"} {
		picky.offer(id, "true")
	}
	for _, reply := range picky.await("replies", 4) {
		n.Must("wait", reply.Job.String())
	}
	c.Write("open", "")
	picky.await("results", 3)
	noisy.offer("among noise", "true")
	noisy.await("replies", 1)
	noisy.await("results", 1)
	good.offer("x", "true")
	good.await("results", 1)
	for _, complaint := range []string{"did not end within 100ms", "printed more than 4M", "exit code 2: no database", `there is no queue \"nowhere\"`} {
		c.Eventually(complaint, func() bool { return strings.Contains(n.Log(), complaint) })
	}
	expectEqual(t, "the calls of a source without a queue", len(c.Lines("astray.free")), 0)
	if calls, most := len(c.Lines("broken.free")), 1+int(time.Since(began)/(time.Second/2)); calls > most {
		t.Errorf("a failing source was called %d times, and not at most %d", calls, most)
	}
	n.Stop()
	c.Eventually("the commands to end with their node", func() bool { return len(c.Tasks()) == 0 })
}

func TestSourcesRunAsTheirUsers(t *testing.T) {
	testcluster.NeedRoot(t)
	t.Parallel()
	c := testcluster.New(t)
	s := newFileSource(c, "db")
	s.offer("x", "id -un >task")
	n := c.NewNode()
	n.Wrapper = []string{"env", "SECRET=of root"}
	n.Enter("--config", configOf(c, s.entry("user", alice, "hook_user", bob, "exit", "echo $(id -un) $SECRET >hook")))
	expectEqual(t, "who runs the commands", c.AwaitLines("hook", 1)[0], bob)
	expectEqual(t, "who runs the task", c.Lines("task")[0], alice)

	for config, complaint := range map[string]string{
		"sources: [{name: a, fetch: x}]":                                  "source a: on a node that runs as root it needs a user",
		"sources: [{name: a, fetch: x, user: no-such}]":                   `there is no account "no-such"`,
		"sources: [{fetch: x, user: root}]":                               "source 1 has no name",
		"sources: [{name: ../a, fetch: x, user: root}]":                   "letters, digits",
		"sources: [{name: a, user: root}]":                                "no fetch command",
		"sources: [{name: a, fetsh: x}]":                                  `did you mean "fetch"`,
		"sources: [{name: a, fetch: x, user: root, poll: 1ms}]":           "poll: it must be at least 100ms",
		"sources: [{name: a, fetch: x, user: root}, {name: a, fetch: y}]": "two sources have this name",
		"{prepare: x, hook_timeout: soon}":                                "hook_timeout",
	} {
		said, _ := c.NewNode().Try("up", "--config", c.Write("bad.yaml", config))
		expectContains(t, said, complaint)
	}
}
