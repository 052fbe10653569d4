//go:build linux

package gridengine

import (
	"flag"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

var update = flag.Bool("update", false, "write the transcripts in testdata anew")

func TestMain(m *testing.M) { os.Exit(testcluster.Main(m)) }

// cell is a cluster with the commands linked, which are called on its first node.
type cell struct {
	*testcluster.Cluster
	env []string
}

// startCell starts a node with each list of flags.
func startCell(t *testing.T, nodes ...string) *cell {
	c := &cell{Cluster: testcluster.New(t)}
	for _, flags := range nodes {
		c.Add(strings.Fields(flags)...)
	}
	links := filepath.Join(c.Dir, "links")
	c.Nodes[0].Must("link", links)
	home := filepath.Join(c.Dir, "home") // which keeps the profile of whoever runs the tests out of their login shells
	testcluster.Check(t, os.Mkdir(home, 0o700))
	c.env = []string{"HOME=" + home, "PATH=" + links + ":" + filepath.Dir(testcluster.Binary) + ":" + os.Getenv("PATH"), "SGE_ROOT=", "SGE_CELL=", "COVEY_DIALECT="}
	return c
}

// bash returns what it prints on both streams.
func (c *cell) bash(args ...string) string {
	bash, err := exec.LookPath("bash")
	testcluster.Need(c.T, err, "bash")
	command := c.Nodes[0].Covey(args...)
	command.Path, command.Args[0], command.Env, command.Stderr = bash, "bash", append(command.Env, c.env...), &command.Out
	command.Code()
	return command.Out.String()
}

// timeless takes out of a session's transcript what differs from one run, user or machine to the next.
func timeless(t *testing.T, transcript string) string {
	own, err := user.Current()
	testcluster.Check(t, err)
	name := regexp.QuoteMeta(own.Username)
	for _, each := range []pair{
		{`/[^\s=]*/work\b`, "WORK"},
		{`(?m)=(/\S*/home|` + regexp.QuoteMeta(own.HomeDir) + `)$`, "=HOME"},
		{`\b` + name + `\b *`, "USER "},
		{`\d\d/\d\d/\d{4} \d\d:\d\d:\d\d|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`, "TIME"},
		{`\b\d\.\d{5}\b`, "PRIOR"},
		{`(BIP   \S+ +)\S+ +|(<load_avg>)[^<]*`, "${1}${2}LOAD "},
		{`lx-\w+`, "lx-ARCH"},
	} {
		transcript = regexp.MustCompile(each.name).ReplaceAllString(transcript, each.value)
	}
	return transcript
}

func testdata(t *testing.T, name string) string {
	path, err := filepath.Abs(filepath.Join("testdata", name))
	testcluster.Check(t, err)
	return path
}

func sessionOnCovey(t *testing.T) string {
	c := startCell(t, "--name peer --cpus 32 --memory 8G")
	c.env = append(c.env, "COVEY_DIALECT=gridengine") // some calls are wrong here because they are right in another
	before, after, warned := strings.Cut(c.bash(testdata(t, "session.sh")), "[stderr] qsub: line 5 does not count")
	if !warned {
		t.Error("nothing is said of an indented directive, which is the one thing that covey adds")
	}
	_, after, _ = strings.Cut(after, "\n")
	return timeless(t, before+after)
}

func compare(t *testing.T, want, got string) {
	t.Helper()
	if want != got {
		t.Errorf("%s", diff.Diff("wanted", []byte(want), "covey", []byte(got)))
	}
}

// The transcript is Grid Engine's own, which TestBesideGridEngine keeps so.
func TestSession(t *testing.T) {
	t.Parallel()
	want, err := os.ReadFile(testdata(t, "session.txt"))
	testcluster.Check(t, err)
	compare(t, string(want), sessionOnCovey(t))
}
