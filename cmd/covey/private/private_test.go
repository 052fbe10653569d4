//go:build linux

package private

import (
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/sched/model"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "listen" { // as a service of shop.yaml
		listener, err := net.Listen("tcp", os.Args[2])
		for fmt.Println("listening"); err == nil; {
			_, err = listener.Accept()
		}
		panic(err)
	}
	self, _ := os.Executable()
	_ = os.Setenv("LISTENER", self)
	_ = flag.Set("test.parallel", "6") // these tests mostly wait
	os.Exit(testcluster.Main(m))
}

// shop is real nodes on which to bring up testdata/shop.yaml.
type shop struct {
	*testcluster.Cluster
	*testcluster.Node
	recipe string
}

func newShop(t *testing.T, nodes int) *shop {
	t.Parallel()
	c := testcluster.Start(t, nodes)
	path, err := filepath.Abs("testdata/shop.yaml")
	testcluster.Check(t, err)
	return &shop{c, c.Nodes[nodes-1], path}
}

func (s *shop) upWords(rest ...string) []string {
	return append([]string{"cluster", "up", s.recipe, "--nodes", fmt.Sprint(len(s.Nodes))}, rest...)
}

// events returns the words of the lines that the services of one kind have written.
func (s *shop) events(id, kind string) (events [][]string) {
	for _, line := range s.Lines("events." + id) {
		if words := strings.Fields(line); words[0] == kind {
			events = append(events, words[1:])
		}
	}
	return events
}

type listing struct {
	ID      model.JobID
	Recipe  string
	State   string
	Nodes   []string
	Clients int
	Idle    float64
}

func (s *shop) list() (clusters []listing) {
	testcluster.Check(s.T, json.Unmarshal([]byte(s.Must("cluster", "ls", "--json")), &clusters))
	return clusters
}

// start runs a command in the background.
func (s *shop) start(args ...string) *testcluster.Command {
	command := s.Covey(args...)
	testcluster.Check(s.T, command.Start())
	return command
}

// startClient returns one that has its settings, and stays.
func (s *shop) startClient(id string) *testcluster.Command {
	client := s.start("cluster", "run", id, "--", "sh", "-c", "echo here >client; exec sleep 600")
	s.AwaitLines("client", 1)
	s.Eventually("it to be the only client", func() bool { return s.list()[0].Clients == 1 })
	return client
}

func (s *shop) expectNothingLeft() {
	s.T.Helper()
	folders, _ := filepath.Glob(filepath.Join(s.Cluster.Dir, "n*/*/*/covey-cluster-*"))
	if clusters, pids := s.list(), s.Tasks(); len(clusters)+len(pids)+len(folders) > 0 {
		s.T.Errorf("left behind: clusters %v, processes %v, folders %v", clusters, pids, folders)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func expectIn(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want it to contain %q", got, want)
		}
	}
}

func expectOnNoCommandLine(t *testing.T, secret string) {
	t.Helper()
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		if words, _ := process.CmdLine(); strings.Contains(strings.Join(words, " "), secret) {
			t.Errorf("the secret is on the command line %.200q", words)
		}
	}
}

func TestUpRunDown(t *testing.T) {
	s := newShop(t, 3)
	const greeting = `<b> & "$(touch hacked)" '; {{secret}}`
	id, other := s.Must(s.upWords("--set", "Greeting="+greeting)...), s.Must(s.upWords()...)

	var order []string
	for _, line := range s.Lines("events." + id) {
		order = append(order, strings.Fields(line)[0])
	}
	expect(t, "the order", strings.Join(order, " "), "prepare store clerk clerk clerk")
	store := s.events(id, "store")[0][1]
	addresses, nodes := map[string]bool{store: true, s.events(other, "store")[0][1]: true}, map[string]bool{}
	for _, clerk := range s.events(id, "clerk") {
		nodes[clerk[0]], addresses[clerk[1]] = true, true
		expect(t, "a clerk's store", clerk[2], store)
	}
	expect(t, "nodes with a clerk", len(nodes), 3)
	expect(t, "different addresses", len(addresses), 5)
	for address := range addresses {
		conn, err := net.Dial("tcp", address)
		testcluster.Check(t, err)
		_ = conn.Close()
	}
	folders, _ := filepath.Glob(filepath.Join(s.Cluster.Dir, "n*/*/*/covey-cluster-*"))
	expect(t, "folders on the nodes", len(folders), 6)
	expect(t, "a value in a command", s.Lines("greeting." + id)[0], greeting)
	expect(t, "the recipe's CPUs", s.Job(id).CPUs, 0.25)

	clusters := s.list()
	expect(t, "the list", fmt.Sprint(len(clusters), clusters[0].ID, clusters[0].Recipe, clusters[0].State, len(clusters[0].Nodes)), fmt.Sprint(2, " ", id, "shopready", 3))
	expectIn(t, s.Must("cluster", "ls"), "shop", "ready", " of 1h")

	said := strings.Split(s.Must("cluster", "run", id, "--", "sh", "-c", `cd "$SHOP"; echo "$STORE"; pwd; stat -c %a . secret | xargs; cat secret; echo; cat conf/site.xml; echo; echo "$PATH"`), "\n")
	expect(t, "the client's store", said[0], store)
	if _, err := os.Stat(said[1]); err == nil {
		t.Error("the client's folder is left")
	}
	expect(t, "modes", said[2], "700 600")
	expect(t, "a value in XML", said[4], `<greeting>&lt;b&gt; &amp; &#34;$(touch hacked)&#34; &#39;; {{secret}}</greeting>`)
	expect(t, "the client's PATH", said[5], said[1]+"/bin:"+os.Getenv("PATH"))
	secret := said[3]
	expect(t, "the secret's length", len(secret), 64)
	expectOnNoCommandLine(t, secret)
	if shown := s.Must("show", "--json", id) + s.Must("logs", id) + s.Must("cluster", "run", other, "--", "sh", "-c", `cat "$SHOP/secret"`); strings.Contains(shown, secret) {
		t.Errorf("the secret is shown, or shared with another cluster: %s", shown)
	}
	s.Expect(s.Covey("cluster", "run", id, "--", "sh", "-c", "exit 7"), 7, "")
	s.Expect(s.Covey("cluster", "run", id, "--", "no-such-program"), 127, "no-such-program")

	client := s.startClient(id)
	s.Must("cluster", "down", id, other)
	s.Expect(client, 1, "was stopped because cluster "+id+" has ended: it was taken down")
	s.Expect(s.Covey("cluster", "run", id, "--", "true"), 1, "has ended")
	s.Expect(s.Covey("cluster", "down", id), 0, "had already ended")
	s.expectNothingLeft()
}

func TestOnlyTheOwnerIsLetIn(t *testing.T) {
	testcluster.NeedRoot(t)
	s := newShop(t, 1)
	path := s.Write("nap.yaml", "services: [{name: nap, on: each, run: sleep 600}]")
	id := s.Expect(s.As("nobody", "cluster", "up", path, "--nodes", "1"), 0, "")
	s.Expect(s.As("nobody", "cluster", "run", id, "--", "true"), 0, "")
	s.Expect(s.As("daemon", "cluster", "run", id, "--", "true"), 1, "")
	s.Expect(s.Covey("cluster", "run", id, "--", "true"), 1, "belongs to nobody")
	for user, code := range map[string]int{"nobody": 0, "daemon": 1} {
		command := s.Covey("cluster", "run", id, "--", "true")
		command.Env = append(command.Env, "COVEY_TOKEN="+s.Must("token", "create", "--admin", "--user", user))
		s.Expect(command, code, "")
	}

	said := strings.Split(s.Must("logs", id), "\n")
	way, ok := parseContact(said[len(said)-1])
	expect(t, "a contact in the log", ok, true)
	if key := fmt.Sprintf("%x", way.key); strings.Contains(s.Must("show", "--json", id)+s.Must("cluster", "ls", "--json"), key) {
		t.Error("the key is shown")
	}
	own, err := mutualTLS(way.key)
	testcluster.Check(t, err)
	otherKey, _ := newKey()
	other, err := mutualTLS(otherKey)
	testcluster.Check(t, err)
	other.VerifyConnection = own.VerifyConnection // so that it is the coordinator that refuses
	conn, err := tls.Dial("tcp", way.address, other)
	testcluster.Check(t, err)
	defer conn.Close()
	_ = json.NewEncoder(conn).Encode(knock{Stay: true})
	if err := json.NewDecoder(conn).Decode(new(kit)); err == nil {
		t.Error("a client with another key got the settings")
	}
}

func TestRestarts(t *testing.T) {
	s := newShop(t, 2)
	id := s.Must(s.upWords()...)
	kill := func(clerk []string) {
		pid, _ := strconv.Atoi(clerk[3])
		testcluster.Check(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	before := s.events(id, "clerk")[1]
	kill(before)
	s.AwaitLines("events."+id, 5)
	after := s.events(id, "clerk")[2]
	expect(t, "where it restarts", fmt.Sprint(after[:3]), fmt.Sprint(before[:3]))
	expect(t, "the state", s.list()[0].State, "ready")
	kill(after)
	s.Expect(s.Covey("wait", id), 1, "")
	expectIn(t, s.Must("logs", id), "clerk on "+before[0]+" ended (signal: killed), and starts again", "after 1 restart")
	s.expectNothingLeft()
}

func TestExternalService(t *testing.T) {
	s := newShop(t, 2)
	id := s.Expect(s.Covey(s.upWords("--set", "store=elsewhere:1")...), 0, "store is external")
	expect(t, "events", len(s.Lines("events."+id)), 2)
	expect(t, "a clerk's store", s.events(id, "clerk")[0][2], "elsewhere:1")
	expect(t, "the client's store", s.Must("cluster", "run", id, "--", "printenv", "STORE"), "elsewhere:1")
}

func TestIdleRelease(t *testing.T) {
	s := newShop(t, 2)
	s.Write("busy.1.n2", "")
	id := s.Must(s.upWords("--idle", "400ms")...)
	s.AwaitLines("asked."+id+".n2", 10) // more than twice the limit
	client := s.start("cluster", "run", id, "--", "sh", "-c", "rm busy.1.n2; sleep 1.5")
	s.Expect(client, 0, "")
	s.Must("wait", id)
	expectIn(t, s.Must("logs", id), "released after being idle for 400ms")
	s.Expect(s.Covey("cluster", "run", id, "--", "true"), 1, "released")
	s.expectNothingLeft()
}

func TestOneShot(t *testing.T) {
	s := newShop(t, 2)
	command := s.Covey(s.upWords("--", "sh", "-c", `cat; echo "$STORE"; exit 5`)...)
	command.Stdin = strings.NewReader("input\n")
	expect(t, "the output", s.Expect(command, 5, ""), "input\n"+s.events("1", "store")[0][1])
	s.expectNothingLeft()

	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		began := fmt.Sprint("began.", int(signal))
		command := s.Covey(s.upWords("--", "sh", "-c", `echo began >$0; while [ -e /proc/$PPID ]; do sleep 0.05; done`, began)...)
		command.Env = append(command.Env, "TMPDIR="+t.TempDir())
		testcluster.Check(t, command.Start())
		s.AwaitLines(began, 1)
		testcluster.Check(t, command.Process.Signal(signal))
		if code := command.Code(); signal == syscall.SIGTERM {
			expect(t, "the exit code", code, 128+int(signal))
		} else {
			s.Eventually("the cluster to notice", func() bool { return len(s.list()) == 0 })
		}
		s.expectNothingLeft()
	}
}

func TestFailuresAreExplained(t *testing.T) {
	s := newShop(t, 2)
	for text, want := range map[string][]string{
		`{run: "echo no disk >&2; seq -f '\t%g' 20; exit 3", ready: {says: never}}`: {"ended (exit status 3) before it was ready", "no disk"},
		`{run: sleep 600, prepare: "echo no room; false; true"}`:                    {"could not be prepared", "no room"},
		`{run: sleep 600, ready: {port: p, within: 200ms}}`:                         {"was not ready within 200ms: nothing listens at"},
		`{run: sleep 600, ready: {check: echo not yet; false, within: 2s}}`:         {"its check failed", "not yet"},
	} {
		s.recipe = s.Write("bad.yaml", "ports: [p]\nservices: [{name: good, on: each, run: sleep 600}, {name: bad, on: each, <<: "+text+"}]")
		command := s.Covey(s.upWords()...)
		expect(t, "the output", s.Expect(command, 1, "did not come up"), "")
		expectIn(t, command.Err.String(), append(want, "bad on n")...)
		s.expectNothingLeft()
	}
	s.recipe = s.Write("lost.yaml", "parameters: [{name: home, find: echo looked >&2}]\nservices: [{name: a, on: first, run: sleep 600}]")
	s.Expect(s.Covey(s.upWords()...), 1, "needs --set home=VALUE: none was found")
}

func TestInterruptLeavesNothing(t *testing.T) {
	s := newShop(t, 2)
	s.recipe = s.Write("slow.yaml", `services: [{name: slow, on: each, run: "echo began >>began; sleep 600", ready: {says: never}}]`)
	starting := s.start(s.upWords("--cpus", "2")...)
	s.AwaitLines("began", 2)
	waiting := s.start(s.upWords()...)
	s.Eventually("a second cluster", func() bool { return len(s.list()) == 2 })
	expect(t, "the states", s.list()[0].State+" "+s.list()[1].State, "starting pending")
	go func() {
		for waiting.Process.Signal(syscall.SIGINT) == nil { // however often
			time.Sleep(100 * time.Microsecond)
		}
	}()
	s.Expect(waiting, 130, "")
	testcluster.Check(t, starting.Process.Signal(syscall.SIGINT))
	s.Expect(starting, 130, "")
	s.expectNothingLeft()
}

func TestServicesOutliveTheirNodesProcesses(t *testing.T) {
	s := newShop(t, 3)
	s.Settle(3)
	s.recipe = s.Write("chatty.yaml", `services: [{name: chatty, on: each, run: "until [ -e go ]; do sleep 0.05; done; seq 100000; echo $node >>through; sleep 600"}]`)
	id := s.Must(s.upWords()...)
	for _, n := range s.Nodes {
		n.Kill()
	}
	s.Write("go", "")
	s.AwaitLines("through", 3) // with far more output than can wait
	var starting sync.WaitGroup
	for _, n := range s.Nodes {
		starting.Go(func() { n.Start() })
	}
	starting.Wait()
	s.Settle(3)
	s.Must("cluster", "run", id, "--", "true")
	s.Must("cluster", "down", id)
	s.expectNothingLeft()
}

func TestLosingANodeEndsTheCluster(t *testing.T) {
	s := newShop(t, 2)
	id := s.Must(s.upWords()...)
	first := s.Named(s.events(id, "store")[0][0])
	s.Node = s.Nodes[0]
	client := s.startClient(id)
	s.Nodes[1].Must("down")
	s.Expect(client, 1, "has ended")
	expect(t, "the state, with "+first.Name+" first", s.Job(id).State, model.Failed)
	s.expectNothingLeft()
}

func TestWrongCalls(t *testing.T) {
	s := newShop(t, 1)
	for call, want := range map[string]string{
		"up spork --nodes 1":                  `did you mean "spark"`,
		"up hadoop --nodes 1":                 "--trusted-network",
		"up dask":                             "--nodes 3",
		"up dask --nodes 1 ./script":          "any command after --",
		"up dask --nodes 1 --":                "any command after --",
		"up dask --nodes 1 --set pyton=x":     `did you mean "python"`,
		"up dask --nodes 1 --set python=":     "empty value",
		"up dask --nodes 1 --idle 30":         "ambiguous",
		"up dask --nodes 1 --idle 1m -- true": "--idle has no use",
		"run 1 true":                          "a command after --",
		"down one":                            "not a cluster's id",
		"dwn 1":                               `did you mean "down"`,
	} {
		s.Expect(s.Covey(strings.Fields("cluster "+call)...), 2, want)
	}
	expect(t, "the jobs", s.Must("jobs", "--json"), "[]")
	s.Expect(s.Covey("cluster", "down", s.Must("submit", "--", "true")), 1, "not a private cluster")
}
