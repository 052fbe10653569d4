//go:build linux && outside

package private

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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
	command.Env = append(command.Env, "HOME="+r.user.Home, "USER="+r.user.Name)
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

// computeWithoutLeader starts a client whose tasks write to "computing" and wait for "go". When so many
// lines have come it runs meanwhile, kills the leader's process, lets them go on, and restarts it.
func (r *trial) computeWithoutLeader(client *testcluster.Command, lines int, meanwhile func()) (output string) {
	r.t.Helper()
	began := time.Now()
	for _, name := range []string{"computing", "go"} {
		_ = os.Remove(filepath.Join(r.Dir, name))
	}
	testcluster.Check(r.t, client.Start())
	ended := make(chan int, 1)
	go func() { ended <- client.Code() }()
	r.Eventually("tasks to start", func() bool { return len(r.Lines("computing")) >= lines || len(ended) > 0 })
	if len(ended) > 0 {
		r.fail(client)
	}
	meanwhile()
	leader, _ := r.Leader()
	leader.Kill()
	r.Write("go", "")
	r.Members("another leader", func(members []api.Node) bool {
		return slices.ContainsFunc(members, func(m api.Node) bool { return m.Leader && m.Name != leader.Name })
	})
	leader.Start()
	if <-ended != 0 {
		r.fail(client)
	}
	r.Settle(3)
	r.t.Logf("the client took %.1f s", time.Since(began).Seconds())
	return strings.TrimSpace(client.Out.String())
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

func (r *trial) down(ids ...string) {
	r.t.Helper()
	r.must(r.covey(append([]string{"cluster", "down"}, ids...)...))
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

func TestHadoop(t *testing.T) {
	r := newTrial(t, "java", "javac", "jar")
	counts := map[string]int{}
	random := rand.New(rand.NewPCG(1, 2))
	testcluster.Check(t, os.Mkdir(filepath.Join(r.Dir, "text"), 0o755))
	for file := range 3 {
		var text strings.Builder
		for i := range 100_000 {
			word := fmt.Sprint("w", random.IntN(1+random.IntN(500)))
			counts[word]++
			text.WriteString(word + map[bool]string{false: " ", true: "\n"}[i%10 == 9])
		}
		r.Write(fmt.Sprint("text/", file), text.String())
	}
	var lines []string
	for _, word := range slices.Sorted(maps.Keys(counts)) {
		lines = append(lines, fmt.Sprint(word, "\t", counts[word]))
	}
	want := strings.Join(lines, "\n")
	build := exec.Command("sh", "-ec", `javac -proc:none -cp "$HADOOP_HOME/share/hadoop/common/lib/*" -d classes testdata/WordCount.java; jar cf count.jar -C classes .`)
	build.Dir = r.Dir
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, said)
	}
	count := func(id, into string) {
		client := r.client(id, "sh", "-c", `exec java -cp "count.jar:$CLASSPATH" WordCount $0`, into)
		expect(t, "the counts", r.computeWithoutLeader(client, 1, func() {}), want)
		expectIn(t, client.Err.String(), "Submitted application", "Launched map tasks=")
	}
	hadoop := func(id string, args ...string) string {
		return r.must(r.client(id, append([]string{"sh", "-c", `class=$0; exec java "org.apache.hadoop.$class" "$@"`}, args...)...))
	}

	own := r.up("hadoop", "--trusted-network")
	expectIn(t, hadoop(own, "hdfs.tools.DFSAdmin", "-report"), "Live datanodes (3)")
	expectIn(t, hadoop(own, "yarn.client.cli.NodeCLI", "-list"), "Total Nodes:3")
	count(own, "own")

	// The first cluster's HDFS is the second one's external one, and has the result when that is gone.
	hdfs := hadoop(own, "hdfs.tools.GetConf", "-confKey", "fs.defaultFS")
	guest := r.up("hadoop", "--trusted-network", "--set", "hdfs="+hdfs)
	expectIn(t, r.must(r.covey("logs", guest)), "namenode is external", "datanode is external")
	count(guest, "external")
	r.down(guest)
	expect(t, "the counts in the external HDFS", hadoop(own, "fs.FsShell", "-cat", "external/part-r-00000"), want)
	r.down(own)
	r.expectNothingLeft()
}

// sumsOfSquares is what on_spark.py and on_dask.py should print.
func sumsOfSquares() string {
	var sums [3]int64
	for n := range int64(1_000_000) {
		sums[n%3] += n * n
	}
	return fmt.Sprint(sums[0], sums[1], sums[2])
}

func (r *trial) expectTasksOnAllNodes() {
	expect(r.t, "the nodes that computed", fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(r.Lines("computing"))))), "[n1 n2 n3]")
}

func TestSpark(t *testing.T) {
	r := newTrial(t, "spark-submit", "curl")
	id := r.up("spark")
	secret := r.must(r.client(id, "sh", "-c", `sed -n 's/^spark.authenticate.secret //p' "$SPARK_CONF_DIR/spark-defaults.conf"`))
	expect(t, "the secret's length", len(secret), 64)
	expect(t, "the sums", r.computeWithoutLeader(r.client(id, "spark-submit", "testdata/on_spark.py"), 3, func() {
		expectOnNoCommandLine(t, secret)
	}), sumsOfSquares())
	r.expectTasksOnAllNodes()
	if log := r.covey("logs", id); log.Code() != 0 || strings.Contains(log.Err.String(), secret) {
		t.Error("the log cannot be read, or has the secret")
	}

	expect(t, "the web pages' answers", fmt.Sprint(r.answersToHTTP()), "[403 403 403 403]")
	for _, setting := range []string{"spark.authenticate.secret=wrong", "spark.authenticate=false"} {
		r.expectRefusedBySpark(id, setting)
	}
	r.down(id)
	r.expectNothingLeft()
}

// expectRefusedBySpark does not wait for the client to give up, which takes a minute.
func (r *trial) expectRefusedBySpark(id, setting string) {
	log := r.Write("stranger", "")
	file, err := os.OpenFile(log, os.O_WRONLY, 0)
	testcluster.Check(r.t, err)
	defer file.Close()
	stranger := r.client(id, "spark-submit", "--conf", setting, "testdata/on_spark.py")
	stranger.Stderr = file
	testcluster.Check(r.t, stranger.Start())
	r.Eventually("the master to refuse "+setting, func() bool {
		return slices.ContainsFunc(r.Lines("stranger"), func(line string) bool { return strings.Contains(line, "Failed to connect to master") })
	})
	testcluster.Check(r.t, stranger.Process.Signal(syscall.SIGTERM))
	stranger.Code()
}

func TestDask(t *testing.T) {
	r := newTrial(t, "dask", "curl")
	id := r.up("dask")
	expect(t, "the sums", r.computeWithoutLeader(r.client(id, "python3", "testdata/on_dask.py"), 3, func() {}), sumsOfSquares())
	r.expectTasksOnAllNodes()

	expect(t, "ports that speak HTTP", len(r.answersToHTTP()), 0)
	// Each stranger trusts the scheduler, so it is the scheduler that refuses.
	const connect = `from distributed import Client, Security
import dask, sys
authority = dask.config.get("distributed.comm.tls.ca-file")
dask.config.set({"distributed.comm.tls.client": {"cert": sys.argv[1] or None, "key": sys.argv[2] or None}})
Client(security=Security(tls_ca_file=authority), timeout=2)`
	certificate, key, err := newCredentials()
	testcluster.Check(t, err)
	r.via.Expect(r.client(id, "python3", "-c", connect, "", ""), 1, "Timed out")
	r.via.Expect(r.client(id, "python3", "-c", connect, r.Write("certificate.pem", string(certificate)), r.Write("key.pem", string(key))), 1, "Timed out")
	r.must(r.client(id, "sh", "-c", `cd "${DASK_CONFIG%/*}"; python3 -c "$0" covey-certificate.pem covey-key.pem`, connect))
	r.down(id)
	r.expectNothingLeft()
}
