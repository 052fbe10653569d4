//go:build linux

package torque_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

func TestMain(m *testing.M) { os.Exit(testcluster.Main(m)) }

// site is a cluster with the commands linked. Its nodes have four CPUs; n1 has GPUs, and n3 alone is big and not fast.
type site struct {
	*testcluster.Cluster
	t testing.TB
}

func newSite(t testing.TB, nodes int) site {
	s := site{testcluster.New(t), t}
	for _, flags := range [][]string{{"--label", "fast=true", "--resource", "gpu=0,1"}, {"--label", "fast=true"}, {"--label", "big=yes", "--label", "fast=no"}}[:nodes] {
		s.Add(append([]string{"--cpus", "4", "--memory", "16G"}, flags...)...)
	}
	testcluster.Check(t, os.Mkdir(s.home(), 0o700))
	s.Nodes[0].Must("link", "bin")
	s.Nodes[0].Apply("queues: {long: {}}\nqsub: {dialect: torque, queues: {old: long}, projects: {lab: ignore}, resources: {qos: ignore, quick: labels.fast}}")
	return s
}

// home keeps the profile of whoever runs the tests out of their login shells.
func (s site) home() string { return filepath.Join(s.Dir, "home") }

// shell prepares a command line, as a user would type it.
func (s site) shell(line string) *testcluster.Command {
	command := s.Nodes[0].Covey()
	command.Path, command.Args = "/bin/sh", []string{"sh", "-c", line}
	command.Env = append(command.Env, "HOME="+s.home(), "PATH="+filepath.Join(s.Dir, "bin")+":"+filepath.Dir(testcluster.Binary)+":"+os.Getenv("PATH"))
	return command
}

func (s site) must(line string) string {
	s.t.Helper()
	return s.fails(line, 0, "")
}

func (s site) fails(line string, code int, complaint string) string {
	s.t.Helper()
	return s.Nodes[0].Expect(s.shell(line), code, complaint)
}

func (s site) prints(line, want string) {
	s.t.Helper()
	if got := s.must(line); got != want {
		s.t.Errorf("%s printed\n%s\nwant\n%s", line, got, want)
	}
}

func (s site) matches(line, pattern string) {
	s.t.Helper()
	if got := s.must(line); !regexp.MustCompile(pattern).MatchString(got) {
		s.t.Errorf("%s printed\n%s\nwant a match of %s", line, got, pattern)
	}
}

// has compares the end of a file, since a profile may have written before the job.
func (s site) has(file string, want ...string) {
	s.t.Helper()
	if got := s.Lines(file); !slices.Equal(got[max(0, len(got)-len(want)):], want) {
		s.t.Errorf("%s has %q, want %q", file, got, want)
	}
}

// runs has a script run to its end, and checks what it wrote.
func (s site) runs(options, script string, want ...string) {
	s.t.Helper()
	s.Write("job.sh", script)
	s.must("rm -f job.out; qsub -W block=true -j oe -o job.out " + options + " job.sh || { cat job.out >&2; exit 1; }")
	s.has("job.out", want...)
}

func (s site) attribute(id, name string) string {
	s.t.Helper()
	_, rest, _ := strings.Cut(s.must("qstat -f -1 '"+id+"'")+"\n", "\n    "+name+" = ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func (s site) shows(id string, pairs ...string) {
	s.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if got := s.attribute(id, pair[0]); got != pair[1] {
			s.t.Errorf("%s has %s = %q, want %q", id, pair[0], got, pair[1])
		}
	}
}

func (s site) awaitState(id, state string) {
	s.t.Helper()
	s.Eventually(id+" to be in state "+state, func() bool { return s.attribute(id, "job_state") == state })
}
