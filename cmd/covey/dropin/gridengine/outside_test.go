//go:build linux && outside

package gridengine

import (
	"bytes"
	"os"
	"os/exec"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

// The peer's script runs Debian's Grid Engine in namespaces of its own, and its argument "install" installs that.
func TestBesideGridEngine(t *testing.T) {
	testcluster.NeedRoot(t)
	_, err := os.Stat("/usr/lib/gridengine/sge_qmaster")
	testcluster.Need(t, err, "Grid Engine")
	var transcript, trouble bytes.Buffer
	peer := exec.Command("../../../covey-bench/peers/gridengine", "session", "32")
	peer.Env = append(os.Environ(), "PEERS_SESSION="+testdata(t, "gridengine.sh"), "PEERS_TIMEOUT=300")
	peer.Stdout, peer.Stderr = &transcript, &trouble
	testcluster.Check(t, peer.Start())
	got := sessionOnCovey(t)
	if err := peer.Wait(); err != nil {
		t.Fatalf("%v\n%s%s", err, &transcript, &trouble)
	}
	want := timeless(t, transcript.String())
	if *update {
		testcluster.Check(t, os.WriteFile(testdata(t, "session.txt"), []byte(want), 0o644))
	}
	compare(t, want, got)
}
