//go:build linux && outside

package images

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

func TestStandardInput(t *testing.T) {
	everywhere(t, func(t *testing.T, s *site) {
		piped := s.covey("run --image IMAGE -- wc -c")
		piped.Stdin = strings.NewReader(strings.Repeat("x", 1<<20))
		s.expect("what a pipe brings", s.n.Expect(piped, 0, ""), "1048576")

		// script(1) gives the client a terminal, and Ctrl-C becomes a signal only on a controlling one.
		typed := s.covey("run --pty --image IMAGE -- sh -c", `"trap 'tty; exit 7' INT; echo up >up; while :; do sleep 0.05; done"`)
		script, err := exec.LookPath("script")
		testcluster.Check(t, err)
		typed.Path, typed.Args = script, []string{"script", "-qec", strings.Join(typed.Args, " "), "/dev/null"}
		typed.Env = append(typed.Env, "SHELL=/bin/sh")
		keys, err := typed.StdinPipe()
		testcluster.Check(t, err)
		testcluster.Check(t, typed.Start())
		s.AwaitLines("up", 1)
		_, _ = keys.Write([]byte{3})
		s.expectIn(s.n.Expect(typed, 7, ""), "/dev/pts/")
	})
}
