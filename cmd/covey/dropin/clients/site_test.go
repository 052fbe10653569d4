//go:build linux && outside

package clients

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
)

func TestMain(m *testing.M) { os.Exit(testcluster.Main(m)) }

// The user needs a home and a login shell, as no stock account has, so each node gets its own /etc/passwd.
const (
	user     = "clients"
	uid, gid = 54321, 100
)

// site is three nodes of two CPUs in network namespaces, with the drop-in commands on an ordinary user's PATH.
// The cluster's folder is that user's home, and holds a copy of testdata.
type site struct {
	*testcluster.Cluster
	// login is the node at which the user sits.
	login *testcluster.Node
}

func newSite(t *testing.T, programs ...string) site {
	t.Parallel()
	for _, program := range programs {
		_, err := exec.LookPath(program)
		testcluster.Need(t, err, "the clients that .ci/clients installs")
	}
	network := testcluster.NewNetwork(t, 3)
	s := site{Cluster: testcluster.New(t)}
	accounts, err := os.ReadFile("/etc/passwd")
	testcluster.Check(t, err)
	passwd := s.Write("passwd", fmt.Sprintf("%s:x:%d:%d::%s:/bin/bash\n%s", user, uid, gid, s.Dir, accounts))
	for i := range 3 {
		n := s.NewNode()
		network.Place(n, i)
		n.Wrapper = append(n.Wrapper, "unshare", "--uts", "--mount", "sh", "-ec",
			`echo "$0" >/proc/sys/kernel/hostname; mount --bind "$1" /etc/passwd; shift; exec "$@"`, n.Name, passwd)
		n.Enter("--memory", "4G")
	}
	s.Settle(3)
	_, s.login = s.Leader()
	s.login.Must("link", "bin")
	testcluster.Check(t, os.CopyFS(s.Dir, os.DirFS("testdata")))
	return s
}

// command prepares a program of the user's, on the login node.
func (s site) command(words ...string) *testcluster.Command {
	command := s.login.Covey()
	command.Args = slices.Concat(s.login.Wrapper, []string{"setpriv", fmt.Sprint("--reuid=", uid), fmt.Sprint("--regid=", gid), "--clear-groups"}, words)
	command.Path, _ = exec.LookPath(command.Args[0]) // NewNetwork has found it
	command.Env = []string{
		"PATH=" + filepath.Join(s.Dir, "bin") + ":/usr/sbin:/usr/bin:/bin", "HOME=" + s.Dir, "USER=" + user,
		"COVEY_DIR=" + s.login.Dir, "GORACE=" + os.Getenv("GORACE"),
	}
	return command
}

// run returns the output of a program of the user's, which must exit with code and have said something on standard error.
func (s site) run(code int, complaint string, words ...string) string {
	s.T.Helper()
	return s.login.Expect(s.command(words...), code, complaint)
}

// submit returns the id of the job, which it finds as clients do.
func (s site) submit(args ...string) string {
	s.T.Helper()
	return regexp.MustCompile(`\d+`).FindString(s.run(0, "", append([]string{"qsub"}, args...)...))
}

// states counts the jobs in each state, once all have ended.
func (s site) states() map[string]int {
	s.T.Helper()
	s.Eventually("all jobs to end", func() bool { return s.login.Must("jobs", "--json", "--state", "active") == "[]" })
	var jobs []api.Job
	testcluster.Check(s.T, json.Unmarshal([]byte(s.login.Must("jobs", "--json")), &jobs))
	counts := map[string]int{}
	for _, job := range jobs {
		counts[string(job.State)]++
	}
	return counts
}

func (s site) expect(what string, got any, want string) {
	s.T.Helper()
	if fmt.Sprint(got) != want {
		s.T.Errorf("%s: got %v, want %s", what, got, want)
	}
}
