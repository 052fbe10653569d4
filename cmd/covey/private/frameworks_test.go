//go:build linux && outside

package private

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

// writeText fills the folder "text" with words, and returns their counts as Hadoop prints them.
func writeText(r *trial) string {
	counts := map[string]int{}
	random := rand.New(rand.NewPCG(1, 2))
	testcluster.Check(r.t, os.Mkdir(filepath.Join(r.Dir, "text"), 0o755))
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
	return strings.Join(lines, "\n")
}

func TestHadoop(t *testing.T) {
	r := newTrial(t, "java", "javac", "jar")
	want := writeText(r)
	build := exec.Command("sh", "-ec", `javac -proc:none -cp "$HADOOP_HOME/share/hadoop/common/lib/*" -d classes testdata/WordCount.java; jar cf count.jar -C classes .`)
	build.Dir = r.Dir
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, said)
	}
	const count = `exec java -cp "count.jar:$CLASSPATH" WordCount counts`
	hadoop := func(id string, args ...string) string {
		return r.must(r.client(id, append([]string{"sh", "-c", `class=$0; exec java "org.apache.hadoop.$class" "$@"`}, args...)...))
	}

	own := r.up("hadoop", "--trusted-network")
	expectIn(t, hadoop(own, "hdfs.tools.DFSAdmin", "-report"), "Live datanodes (3)")
	expectIn(t, hadoop(own, "yarn.client.cli.NodeCLI", "-list"), "Total Nodes:3")
	client := r.client(own, "sh", "-c", count)
	expect(t, "the counts", r.computeWithoutLeader(client, 1, func() {}), want)
	expectIn(t, client.Err.String(), "Submitted application", "Launched map tasks=")

	// The first cluster's HDFS is the external one of a second, whose user has no special rights there.
	hadoop(own, "fs.FsShell", "-chmod", "777", "/user")
	hdfs := hadoop(own, "hdfs.tools.GetConf", "-confKey", "fs.defaultFS")
	guest, letGo := r.upBriefly("hadoop", "--trusted-network", "--set", "hdfs="+hdfs, "--set", "hdfs_user=guest")
	expectIn(t, r.must(r.covey("logs", guest)), "namenode is external", "datanode is external")
	r.leaveComputing(guest, "sh", "-c", count)() // YARN needs no client
	letGo()
	r.expectBusy(guest)
	r.goOnWithoutLeader()
	r.expectRelease(guest)
	expect(t, "the counts in the external HDFS", hadoop(own, "fs.FsShell", "-cat", "/user/guest/counts/part-r-00000"), want)
	r.must(r.covey("cluster", "down", own))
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
	id, letGo := r.upBriefly("spark")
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
	r.expectRefusedBySpark(id, "--conf", "spark.authenticate.secret=wrong")
	r.expectRefusedBySpark(id, "--conf", "spark.authenticate=false", "--conf", "spark.network.crypto.enabled=false")

	stop := r.leaveComputing(id, "spark-submit", "testdata/on_spark.py")
	letGo()
	r.expectBusy(id)
	stop()
	r.expectRelease(id)
	r.expectNothingLeft()
}

// expectRefusedBySpark does not wait for the client to give up, which takes a minute.
func (r *trial) expectRefusedBySpark(id string, flags ...string) {
	log := r.Write("stranger", "")
	file, err := os.OpenFile(log, os.O_WRONLY, 0)
	testcluster.Check(r.t, err)
	defer file.Close()
	stranger := r.client(id, slices.Concat([]string{"spark-submit"}, flags, []string{"testdata/on_spark.py"})...)
	stranger.Stderr = file
	testcluster.Check(r.t, stranger.Start())
	r.Eventually(fmt.Sprint("the master to refuse ", flags), func() bool {
		return slices.ContainsFunc(r.Lines("stranger"), func(line string) bool { return strings.Contains(line, "Failed to connect to master") })
	})
	testcluster.Check(r.t, stranger.Process.Signal(syscall.SIGTERM))
	stranger.Code()
}

func TestDask(t *testing.T) {
	r := newTrial(t, "dask", "curl")
	id, letGo := r.upBriefly("dask", "--cpus", "2")
	expect(t, "the sums", r.computeWithoutLeader(r.client(id, "python3", "testdata/on_dask.py"), 6, func() {}), sumsOfSquares())
	r.expectTasksOnAllNodes()

	expect(t, "ports that speak HTTP", len(r.answersToHTTP()), 0)
	certificate, key, err := newCredentials()
	testcluster.Check(t, err)
	r.Write("certificate.pem", string(certificate))
	r.Write("key.pem", string(key))
	for credentials, want := range map[string]string{
		``: "refused", `certificate.pem key.pem`: "refused", `"$dir/covey-certificate.pem" "$dir/covey-key.pem"`: "Scheduler",
	} {
		expect(t, "the answer to "+credentials, r.must(r.client(id, "sh", "-c", `dir=${DASK_CONFIG%/*}; python3 testdata/knock_on_dask.py `+credentials)), want)
	}

	stop := r.leaveComputing(id, "python3", "testdata/on_dask.py")
	letGo()
	r.expectBusy(id)
	stop()
	r.expectRelease(id)
	r.expectNothingLeft()
}
