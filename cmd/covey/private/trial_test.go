//go:build linux && outside

package private

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
)

// trial is three nodes in network namespaces, on which an ordinary user runs a framework that .ci/frameworks installed.
type trial struct {
	*testcluster.Cluster
	t     *testing.T
	user  account.Account
	began time.Time
	// via is the node at which the user sits. It does not lead at first.
	via *testcluster.Node
}

func newTrial(t *testing.T, programs ...string) *trial {
	for _, program := range programs {
		_, err := exec.LookPath(program)
		testcluster.Need(t, err, program+", which .ci/frameworks installs")
	}
	user, err := account.ByName("nobody")
	testcluster.Need(t, err, "the account nobody")
	network := testcluster.NewNetwork(t, 3)
	r := &trial{Cluster: testcluster.New(t), t: t, user: user, began: time.Now()}
	for i := range 3 {
		n := r.NewNode()
		network.Place(n, i)
		n.Enter("--memory", "8G")
	}
	r.Settle(3)
	_, r.via = r.Leader()
	testcluster.Check(t, os.CopyFS(filepath.Join(r.Dir, "testdata"), os.DirFS("testdata")))
	return r
}

// covey prepares a command of the user's, inside the network.
func (r *trial) covey(args ...string) *testcluster.Command {
	command := r.via.Covey(args...)
	command.Args = slices.Concat(r.via.Wrapper, []string{fmt.Sprint("--setuid=", r.user.UID), fmt.Sprint("--setgid=", r.user.GID)}, command.Args)
	command.Path, _ = exec.LookPath(command.Args[0])
	// A dozen short-lived JVMs share the cores, and would spend them on optimising.
	command.Env = append(command.Env, "HOME="+r.user.Home, "USER="+r.user.Name, "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1")
	return command
}

func (r *trial) client(id string, program ...string) *testcluster.Command {
	return r.covey(append([]string{"cluster", "run", id, "--"}, program...)...)
}

// must runs a command, and shows the end of all clusters' logs if it fails.
func (r *trial) must(command *testcluster.Command) string {
	r.t.Helper()
	if code := command.Code(); code != 0 {
		r.fail(command)
	}
	return strings.TrimSpace(command.Out.String())
}

func (r *trial) fail(command *testcluster.Command) {
	r.t.Helper()
	tail := func(text string) string { return text[max(0, len(text)-8000):] }
	log := r.via.Covey("logs", "1")
	log.Code()
	r.t.Fatalf("%q: %s\n%s\n--- the first cluster's log:\n%s", command.Args, command.ProcessState, tail(command.Err.String()), tail(log.Err.String()+log.Out.String()))
}

func (r *trial) up(recipe string, flags ...string) string {
	r.t.Helper()
	began := time.Now()
	id := r.must(r.covey(append([]string{"cluster", "up", recipe, "--nodes", "3"}, flags...)...))
	r.t.Logf("%s %v was ready after %.1f s", recipe, flags, time.Since(began).Seconds())
	return id
}

// upBriefly brings up a cluster that is soon idle, and keeps a client there until letGo is called.
func (r *trial) upBriefly(recipe string, flags ...string) (id string, letGo func()) {
	id = r.up(recipe, append(flags, "--idle", "4s")...)
	holder := r.client(id, "cat")
	input, err := holder.StdinPipe()
	testcluster.Check(r.t, cmp.Or(err, holder.Start()))
	return id, func() { _ = input.Close(); r.must(holder) }
}

// closeGate makes the next tasks, which write a line to "computing", wait for "go".
func (r *trial) closeGate() {
	for _, name := range []string{"computing", "go"} {
		_ = os.Remove(filepath.Join(r.Dir, name))
	}
}

// goOnWithoutLeader kills the leader's process, lets the tasks go on, and restarts it once another leads.
func (r *trial) goOnWithoutLeader() {
	leader, _ := r.Leader()
	leader.Kill()
	r.Write("go", "")
	r.Members("another leader", func(members []api.Node) bool {
		return slices.ContainsFunc(members, func(m api.Node) bool { return m.Leader && m.Name != leader.Name })
	})
	leader.Start()
	r.Settle(3)
}

// computeWithoutLeader runs a client to its end. Once so many tasks wait it runs meanwhile, and kills the leader.
func (r *trial) computeWithoutLeader(client *testcluster.Command, tasks int, meanwhile func()) (output string) {
	r.t.Helper()
	began := time.Now()
	r.closeGate()
	testcluster.Check(r.t, client.Start())
	ended := make(chan int, 1)
	go func() { ended <- client.Code() }()
	r.Eventually("tasks to start", func() bool { return len(r.Lines("computing")) >= tasks || len(ended) > 0 })
	if len(ended) > 0 {
		r.fail(client)
	}
	meanwhile()
	r.goOnWithoutLeader()
	if <-ended != 0 {
		r.fail(client)
	}
	r.t.Logf("the client took %.1f s", time.Since(began).Seconds())
	return strings.TrimSpace(client.Out.String())
}

// leaveComputing starts a program that outlives its `cluster run`, which ends when a task waits.
func (r *trial) leaveComputing(id string, program ...string) (stop func()) {
	r.closeGate()
	const script = `"$@" >/dev/null 2>&1 & echo $!; until [ -s computing ]; do kill -0 $! || exit; sleep 0.1; done`
	pid, err := strconv.Atoi(r.must(r.client(id, append([]string{"sh", "-c", script, "sh"}, program...)...)))
	testcluster.Check(r.t, err)
	process, _ := os.FindProcess(pid) // never fails on Unix
	r.t.Cleanup(func() { _ = process.Kill() })
	return func() { testcluster.Check(r.t, process.Signal(syscall.SIGTERM)) }
}

// expectBusy waits until the recipe's check has set back the idle time of the latest cluster.
func (r *trial) expectBusy(id string) {
	r.t.Helper()
	idle := 0.0
	r.Eventually("the cluster to say that it is busy", func() bool {
		var clusters []listing
		testcluster.Check(r.t, json.Unmarshal([]byte(r.must(r.covey("cluster", "ls", "--json"))), &clusters))
		if len(clusters) == 0 || fmt.Sprint(clusters[len(clusters)-1].ID) != id {
			r.t.Fatal("the cluster was released while it worked")
		}
		now, before := clusters[len(clusters)-1], idle
		idle = now.Idle
		time.Sleep(100 * time.Millisecond)
		return now.State == "ready" && now.Clients == 0 && idle < before
	})
}

func (r *trial) expectRelease(id string) {
	r.t.Helper()
	r.must(r.covey("wait", id))
	expectIn(r.t, r.must(r.covey("logs", id)), "released after being idle")
}

// inside returns what a command prints in each node's namespace.
func (r *trial) inside(words ...string) (lines []string) {
	for _, n := range r.Nodes {
		output, err := exec.Command(n.Wrapper[0], slices.Concat(n.Wrapper[1:], words)...).Output()
		testcluster.Check(r.t, err)
		lines = slices.AppendSeq(lines, strings.Lines(string(output)))
	}
	return lines
}

// ports returns the addresses at which anything but a node listens.
func (r *trial) ports() (addresses []string) {
	for _, line := range r.inside("ss", "--no-header", "--listening", "--numeric", "--tcp", "--udp") {
		if address := strings.Fields(line)[4]; !strings.HasSuffix(address, ":"+api.DefaultPort) {
			addresses = append(addresses, strings.NewReplacer("[::ffff:", "", "]", "").Replace(address))
		}
	}
	return addresses
}

// answersToHTTP returns the status with which each port that speaks HTTP answers a stranger.
func (r *trial) answersToHTTP() (statuses []string) {
	for _, address := range r.ports() {
		if !strings.HasPrefix(address, "10.") {
			r.t.Errorf("something listens at %s, which is not a node's address", address)
			continue
		}
		words := slices.Concat(r.via.Wrapper, []string{"curl", "-s", "--noproxy", "*", "-m", "1", "-o", "/dev/null", "-w", "%{http_code}", "http://" + address})
		if status, _ := exec.Command(words[0], words[1:]...).Output(); string(status) != "000" {
			statuses = append(statuses, string(status))
		}
	}
	return statuses
}

func (r *trial) expectNothingLeft() {
	r.t.Helper()
	namespaces := r.inside("readlink", "/proc/self/ns/net")
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		namespace, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", process.PID))
		if status, _ := process.NewStatus(); status.UIDs[0] == uint64(r.user.UID) && slices.Contains(namespaces, namespace+"\n") {
			words, _ := process.CmdLine()
			r.t.Errorf("a process is left: %.200q", words)
		}
	}
	if ports := r.ports(); len(ports) > 0 {
		r.t.Errorf("ports are left: %v", ports)
	}
	for _, root := range []string{"/tmp", "/dev/shm"} {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
			if strings.HasPrefix(path, "/tmp/covey-test-") && !strings.HasPrefix(path, r.Dir) {
				return fs.SkipDir // another test's
			}
			// Empty folders remain: each node's spare TMPDIR, and the one in which every JVM registers.
			spare := entry != nil && entry.IsDir() && (strings.HasPrefix(path, r.Dir+"/n") || strings.HasPrefix(entry.Name(), "hsperfdata_"))
			info, err := os.Lstat(path)
			if err == nil && !spare && info.Sys().(*syscall.Stat_t).Uid == r.user.UID && info.ModTime().After(r.began) && path != r.Dir+"/computing" {
				r.t.Errorf("a file is left: %s", path)
			}
			return nil
		})
	}
}
