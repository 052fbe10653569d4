//go:build linux && outside

package images

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

const (
	alice, bob = "daemon", "nobody"
	// team is a further group of alice's.
	team = 4242
)

// TestMain goes on in namespaces with no route out. Where cgroups are hybrid, which crun does not support, they have only v1.
func TestMain(m *testing.M) {
	const inside = "COVEY_TEST_IN_NAMESPACES"
	if os.Getenv(inside) != "" {
		os.Exit(testcluster.Main(m))
	}
	enter := fmt.Sprintf(`ip link set lo up
		if mountpoint -q /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi
		mount -t tmpfs tmpfs /mnt; echo team:x:%d:%s | cat /etc/group - >/mnt/group; mount --bind /mnt/group /etc/group
		exec "$@"`, team, alice)
	again := exec.Command("unshare", append([]string{"--net", "--mount", "sh", "-ec", enter, "sh"}, os.Args...)...)
	again.Env, again.Stdout, again.Stderr = append(os.Environ(), inside+"=1"), os.Stdout, os.Stderr
	if err := again.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// site is a cluster and a registry.
type site struct {
	*testcluster.Cluster
	*registry
	t testing.TB
	n *testcluster.Node
	// user submits, and image is busybox in the registry.
	user, image string
}

func newSite(t testing.TB, founder, user, runtime string) *site {
	s := &site{Cluster: testcluster.New(t), t: t, user: user}
	s.User = founder
	s.registry = startRegistry(s.Cluster, false)
	s.image, s.n = s.push("tools:v1", busybox(t)), s.addNode(runtime)
	return s
}

// addNode starts one that has only that runtime, or none.
func (s *site) addNode(runtime string, flags ...string) *testcluster.Node {
	n := s.NewNode()
	path := n.Dir + "-path"
	testcluster.Check(s.t, os.Mkdir(path, 0o755))
	if runtime != "" {
		program, err := exec.LookPath(runtime)
		testcluster.Check(s.t, errors.Join(err, os.Symlink(program, filepath.Join(path, runtime))))
	}
	n.Wrapper = []string{"env", "PATH=" + path, "LD_LIBRARY_PATH=" + path}
	n.Enter(flags...)
	return n
}

func everywhere(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	for _, runtime := range []string{"crun", "runc"} {
		for _, kind := range []struct{ name, founder, user string }{{"multi-user", "", alice}, {"root", "", "root"}, {"personal", bob, bob}} {
			t.Run(runtime+"/"+kind.name, func(t *testing.T) {
				t.Parallel()
				test(t, newSite(t, kind.founder, kind.user, runtime))
			})
		}
	}
}

// covey prepares a command of the site's user, who has no docker login. IMAGE among the words stands for the site's.
func (s *site) covey(words string, rest ...string) *testcluster.Command {
	command := s.n.As(s.user, append(strings.Fields(strings.ReplaceAll(words, "IMAGE", s.image)), rest...)...)
	command.Env = append(command.Env, "HOME=/home/somebody", "DOCKER_CONFIG=", "REGISTRY_AUTH_FILE=", "XDG_RUNTIME_DIR=", "XDG_CONFIG_HOME=")
	return command
}

func (s *site) must(words string, rest ...string) string {
	s.t.Helper()
	return s.n.Expect(s.covey(words, rest...), 0, "")
}

// sh runs a script in the site's image.
func (s *site) sh(script string) string {
	s.t.Helper()
	return s.must("run --image IMAGE -- sh -ec", script)
}

func (s *site) expect(what string, got, want any) {
	s.t.Helper()
	if got != want {
		s.t.Errorf("%s: got %q, want %q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (s *site) expectIn(got, want string) {
	s.t.Helper()
	if !strings.Contains(got, want) {
		s.t.Errorf("%q is not in:\n%s", want, got)
	}
}
