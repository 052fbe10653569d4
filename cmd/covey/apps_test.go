//go:build linux

package main_test

import (
	"context"
	"fmt"
	"os/exec"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/node/client/master"
	"github.com/covey-sched/covey/sched/model"
)

// app lets a test play a master, call by call.
type app struct {
	t        *testing.T
	client   *client.Client
	job      model.JobID
	sequence uint64
}

func outsideApp(t *testing.T, n *testcluster.Node, job api.Submission) *app {
	job.App, job.External, job.Workdir = true, true, n.Dir+"/.."
	id, err := n.Client().Submit(t.Context(), &job)
	testcluster.Check(t, err)
	return &app{t: t, client: n.Client(), job: id}
}

// standIn is a master that lends its token to the test, and exits with the code that the test writes.
var standIn = `echo $COVEY_TOKEN >>masters; ` + awaitFile("exit$COVEY_ATTEMPT") + `; exit $(cat exit$COVEY_ATTEMPT)`

func insideApp(t *testing.T, c *testcluster.Cluster, id string, attempt int) *app {
	job, _ := strconv.ParseUint(id, 10, 63)
	return &app{t: t, client: client.Local(c.Nodes[0].Dir, c.AwaitLines("masters", attempt)[attempt-1]), job: model.JobID(job)}
}

func (a *app) id() string { return fmt.Sprint(a.job) }

func (a *app) call(call api.Allocation) api.News {
	a.t.Helper()
	a.sequence++
	call.Sequence = a.sequence
	news, err := a.client.Allocate(a.t.Context(), a.job, &call)
	testcluster.Check(a.t, err)
	return news
}

// get asks without a wait, so the containers must come in that same call.
func (a *app) get(ask api.Ask, count int64) []api.Grant {
	a.t.Helper()
	ask.Count = &count
	granted := a.call(api.Allocation{Asks: []api.Ask{ask}}).Granted
	if len(granted) != int(count) {
		a.t.Fatalf("%d containers were granted, of %d", len(granted), count)
	}
	return granted
}

func (a *app) await() api.News {
	a.t.Helper()
	for range 6 {
		if news := a.call(api.Allocation{Wait: "15s"}); len(news.Granted)+len(news.Completed)+len(news.Preempting) > 0 {
			return news
		}
	}
	a.t.Fatal("no news came")
	return api.News{}
}

func (a *app) launch(grant api.Grant, script string) error {
	return a.client.Launch(a.t.Context(), grant.ID, &api.Launch{Token: grant.Token, Command: shell(script)[1:]})
}

func expectCode(t *testing.T, what string, err error, want model.Code) {
	t.Helper()
	if err == nil || model.CodeOf(err) != want {
		t.Errorf("%s: got %v, want the code %s", what, err, want)
	}
}

func TestOnlyAGrantsOwnTokenLaunchesIt(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	n := c.Nodes[1]
	a, other := outsideApp(t, n, api.Submission{}), outsideApp(t, n, api.Submission{})
	grants, foreign := a.get(api.Ask{Key: "k", CPUs: new(0.5), Nodes: []string{"n1"}}, 3), other.get(api.Ask{Key: "k"}, 1)[0]
	good, sibling, released := grants[0], grants[1], grants[2]
	altered := func(change func(*wire.Ticket)) string {
		ticket, err := wire.ParseTicket(good.Token)
		testcluster.Check(t, err)
		change(&ticket)
		return ticket.String()
	}
	const wrong = "echo wrong >>ran"
	for what, token := range map[string]string{
		"none": "", "a cut one": good.Token[:len(good.Token)-1], "another container's": sibling.Token, "another job's": foreign.Token,
		"a forged one":       altered(func(ticket *wire.Ticket) { ticket.Sign("guess") }),
		"another holder":     altered(func(ticket *wire.Ticket) { ticket.Holder[0]++ }),
		"another number":     altered(func(ticket *wire.Ticket) { ticket.Container++ }),
		"a user's own token": n.Must("token", "create"),
	} {
		expectCode(t, what, a.launch(api.Grant{ID: good.ID, Token: token}, wrong), model.Forbidden)
	}
	n.Must(args("submit --cpus 0.5", shell("echo $COVEY_TOKEN >thief; sleep 600")...)...)
	thief := &app{t: t, client: client.Local(n.Dir, c.AwaitLines("thief", 1)[0])}
	expectCode(t, "the right token from another job's task", thief.launch(good, wrong), model.Forbidden)

	expectEqual(t, "the end of a released one", a.call(api.Allocation{Release: []string{released.ID}}).Completed[0].Cause, "released")
	expectCode(t, "a released one", a.launch(released, wrong), model.Conflict)
	testcluster.Check(t, a.launch(good, "echo right >>ran; "+awaitFile("go")))
	expectCode(t, "a used one", a.launch(good, wrong), model.Conflict)
	c.Write("go", "")
	expectEqual(t, "the end of the launched one", a.await().Completed[0].ExitCode, 0)
	expectCode(t, "an ended one", a.launch(good, wrong), model.Conflict)

	remote, err := client.Remote(n.Address, n.Must("token", "create", "--note", "laptop"))
	testcluster.Check(t, err)
	laptop := outsideApp(t, n, api.Submission{})
	laptop.client = remote
	stale := laptop.get(api.Ask{Key: "k", CPUs: new(0.5)}, 1)[0]
	tokens, err := n.Client().Tokens(t.Context())
	testcluster.Check(t, err)
	n.Must("token", "revoke", tokens[slices.IndexFunc(tokens, func(token api.TokenInfo) bool { return token.Note == "laptop" })].ID)
	n.Expect(n.Covey("wait", stale.ID), 1, "")
	expectCode(t, "one that a revoked user got", laptop.launch(stale, wrong), model.Conflict)

	n.Apply("launch_timeout: 1s")
	late := outsideApp(t, n, api.Submission{})
	grant := late.get(api.Ask{Key: "k", CPUs: new(0.5)}, 1)[0]
	expectEqual(t, "the end of one that was never launched", late.await().Completed[0].Cause, "expired")
	expectCode(t, "an expired one", late.launch(grant, wrong), model.Conflict)
	expectEqual(t, "what ran", strings.Join(c.Lines("ran"), " "), "right")
}

func TestALaunchNeedsNoLeaderAndAnAnswerOutlivesOne(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	c.Settle(3)
	leader, n := c.Leader()
	a := outsideApp(t, n, api.Submission{})
	call := api.Allocation{Asks: []api.Ask{{Key: "k", Count: new(int64(2)), Nodes: []string{n.Name}}}}
	first := a.call(call)
	testcluster.Check(t, a.launch(first.Granted[0], "sleep 600")) // by which time both have reached the node
	others := slices.DeleteFunc(slices.Clone(c.Nodes), func(each *testcluster.Node) bool { return each == n })
	for _, other := range others {
		other.Kill()
	}
	testcluster.Check(t, a.launch(first.Granted[1], "echo ran >>ran"))
	c.AwaitLines("ran", 1)
	for _, other := range others {
		if other != leader {
			other.Start()
		}
	}
	a.sequence--
	if again := a.call(call); !reflect.DeepEqual(again, first) {
		t.Errorf("the new leader answers %+v, and the old one %+v", again, first)
	}
	news := a.await()
	expectEqual(t, "further grants", len(news.Granted), 0)
	expectEqual(t, "the end", news.Completed[0].ID, first.Granted[1].ID)
}

func TestARepeatedLaunchSucceedsThoughItsProcessHasEnded(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	a := outsideApp(t, c.Nodes[0], api.Submission{})
	grant := a.get(api.Ask{Key: "k"}, 1)[0]
	launch := func() {
		said, err := exec.Command("curl", "-sS", "--fail-with-body", "--unix-socket", api.Socket(c.Nodes[0].Dir), "-H", api.RequestIDHeader+": once",
			"http://covey/v1/containers/"+grant.ID+"/launch", "-d", fmt.Sprintf(`{"token": %q, "command": ["sh", "-c", "echo ran >>ran"]}`, grant.Token)).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, said)
		}
	}
	launch()
	a.await()
	launch()
	expectEqual(t, "the runs", len(c.Lines("ran")), 1)
}

func TestNoNewsIsLostOrRepeatedWhileLeadersDie(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	c.Settle(3)
	ctx, cancel := context.WithTimeout(t.Context(), 2*testcluster.Patience)
	defer cancel()
	m, err := master.Register(ctx, c.Nodes[1].Client(), api.Submission{Workdir: c.Dir})
	testcluster.Check(t, err)
	heard, enough := map[string]int{}, make(chan struct{})
	var working sync.WaitGroup
	working.Go(func() {
		m.Add(api.Ask{Key: "k", Count: new(int64(8))})
		for live := 8; live > 0 && err == nil; {
			var news api.News
			news, err = m.Next(ctx)
			for _, grant := range news.Granted {
				heard[grant.ID]++
				_ = m.Launch(ctx, grant, api.Launch{Command: shell("echo $COVEY_JOB.$COVEY_TASK >>ran")[1:]})
			}
			for _, end := range news.Completed {
				if heard[end.ID] += 10; end.ExitCode == 0 {
					heard[end.ID] += 100
				}
				select {
				case <-enough:
					live--
				default:
					m.Add(api.Ask{Key: "k"})
				}
			}
		}
	})
	for range 4 {
		c.AwaitLines("ran", len(c.Lines("ran"))+20)
		leader, _ := c.Leader()
		leader.Kill()
		leader.Start()
	}
	close(enough)
	working.Wait()
	testcluster.Check(t, err)
	for _, id := range c.Lines("ran") {
		heard[id] -= 100
	}
	for id, count := range heard {
		expectEqual(t, "one grant, one end, and one run if it succeeded, of "+id, count, 11)
	}
	expectEqual(t, "the containers in all", c.Nodes[0].Job(fmt.Sprint(m.Job)).Tasks.Total, int64(len(heard)))
}

func TestARestartedMasterFindsItsContainers(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	n := c.Nodes[0]
	n.Apply("master_restarts: 1")
	id := n.Must(args("submit --app", shell(standIn)...)...)
	old := insideApp(t, c, id, 1)
	grants := old.get(api.Ask{Key: "k"}, 2)
	testcluster.Check(t, old.launch(grants[0], "echo $$ $COVEY_TOKEN >>pids; echo hello; exec sleep 600"))
	pid, token, _ := strings.Cut(c.AwaitLines("pids", 1)[0], " ")
	for who, caller := range map[string]*client.Client{"its owner": n.Client(), "its container": client.Local(n.Dir, token)} {
		_, err := caller.Allocate(t.Context(), old.job, &api.Allocation{Sequence: 2})
		expectCode(t, "a call by "+who, err, model.Forbidden)
	}
	c.Write("exit1", "3")

	a := insideApp(t, c, id, 2)
	_, err := old.client.Allocate(t.Context(), old.job, &api.Allocation{Sequence: 2})
	expectCode(t, "a call by the old master", err, model.Unauthenticated)
	held := a.call(api.Allocation{}).Granted
	expectEqual(t, "what it holds", fmt.Sprint(len(held), held[0].ID, held[0].Launched, held[1].Launched), fmt.Sprint(2, grants[0].ID, true, false))
	testcluster.Check(t, a.launch(held[1], "kill -0 "+pid))
	expectEqual(t, "the check that the first still runs", a.await().Completed[0].ExitCode, 0)
	expectEqual(t, "its output", n.Must("logs", held[0].ID), "hello")

	c.Write("exit2", "4")
	n.Expect(n.Covey("wait", id), 1, "")
	expectEqual(t, "the application's exit code", *n.Job(id).ExitCode, 4)
	expectEqual(t, "processes left", len(c.Tasks()), 0)
}

func TestASilentMasterLosesItsContainers(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	n := c.Nodes[0]
	a := outsideApp(t, n, api.Submission{})
	testcluster.Check(t, a.launch(a.get(api.Ask{Key: "k"}, 1)[0], "echo up >up; sleep 600"))
	c.AwaitLines("up", 1)
	n.Apply("lease: 3s")
	a.call(api.Allocation{})
	n.Expect(n.Covey("wait", a.id()), 1, "")
	expectContains(t, n.Job(a.id()).Reason, "its master was silent for 3s")
	expectEqual(t, "processes left", len(c.Tasks()), 0)
}

func TestAFloodOfMastersGetsThroughTwoCPUs(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	n := c.Nodes[0]
	script := `call() { curl -fsS --unix-socket "$COVEY_SOCKET" -H "Authorization: Bearer $COVEY_TOKEN" "http://covey/v1/jobs/$COVEY_JOB/allocate" -d "$1"; }
call '{"sequence": 1, "wait": "1m", "asks": [{"key": "k"}]}' | grep '"token"'`
	var ids []string
	for range 12 {
		ids = append(ids, n.Must(args("submit --app --hold --no-requeue", shell(script)...)...))
	}
	n.Must(append([]string{"release"}, ids...)...)
	n.Must(append([]string{"wait"}, ids...)...)
}

func TestAMasterSeesWhatWaitsAndWhatWillBePreempted(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	n := c.Add("--rack", "r1")
	c.Add("--rack", "r1")
	n.Apply("{grace: 1h, queues: {urgent: {guarantee: cpus=1}}}")
	a := outsideApp(t, n, api.Submission{Preemptible: true})
	expectEqual(t, "the headroom", a.call(api.Allocation{}).Headroom.CPUs, 4)
	for _, grant := range a.get(api.Ask{Key: "fill"}, 4) {
		testcluster.Check(t, a.launch(grant, "echo up >>up; exec sleep 600"))
	}
	c.AwaitLines("up", 4)
	a.call(api.Allocation{Asks: []api.Ask{{Key: "both", Count: new(int64(2)), Nodes: []string{"n1", "n2"}}, {Key: "one", Nodes: []string{"n2"}}, {Key: "any"}}})
	expectEqual(t, "the sums", fmt.Sprint(*n.Job(a.id()).App.Outstanding), "{map[n1:2 n2:3] map[r1:3] 4}")
	expectContains(t, n.Must("show", a.id()), "n1=2,n2=3")

	urgent := n.Must(args("submit --queue urgent -- true")...)
	notice := a.await().Preempting[0]
	expectEqual(t, "processes during the grace period", len(c.Tasks()), 4)
	a.call(api.Allocation{Release: []string{notice.ID}})
	n.Must("wait", urgent)
}
