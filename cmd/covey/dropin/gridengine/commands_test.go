//go:build linux

package gridengine

import (
	"os"
	"strings"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

const helpers = `export LC_ALL=C
await() { until eval "$1" >/dev/null 2>&1; do sleep 0.02; done; }
show() { covey show "$1" --json | tr -d ' \n' | grep -oE "\"($2)\":(\{[^}]*\}|\"([^\"\\\\]|\\\\.)*\"|[^,]*)" | tr -d '"\\' | paste -sd' '; }
`

// play runs the lines of a file that start with "$ " in one shell, which must print the other lines after each.
func (c *cell) play(t *testing.T, name string) {
	text, err := os.ReadFile(testdata(t, name))
	testcluster.Check(t, err)
	script := helpers
	for line := range strings.Lines(string(text)) {
		if command, isCommand := strings.CutPrefix(line, "$ "); isCommand || line[0] == '#' || line == "\n" {
			if script += "cat <<'SHOWN'\n" + line + "SHOWN\n"; isCommand {
				script += strings.TrimSuffix(command, "\n") + " || echo \"[exit $?]\"\n"
			}
		}
	}
	got := strings.ReplaceAll(c.bash(c.Write("play", script)), c.Dir, "DIR")
	if *update {
		testcluster.Check(t, os.WriteFile(testdata(t, name), []byte(got), 0o644))
	}
	compare(t, string(text), got)
}

func TestSiteNames(t *testing.T) {
	t.Parallel()
	c := startCell(t, "--cpus 4 --memory 8G --label os=alma9 --label fast=true --resource scratch=100", "--cpus 2 --memory 2G --rack r2 --label os=deb12")
	c.Nodes[0].Apply(`{queues: {long: {}, physics: {}}, environments: {2way: {spread: "2"}},
  qsub: {queues: {bulk.q: long, old.q: ignore}, projects: {atoms: physics, any: ignore}, resources: {mem: memory, system: labels.os, tmpfs: ignore}}}`)
	c.play(t, "site.txt")
}

func TestLinesUnderSubmit(t *testing.T) {
	t.Parallel()
	startCell(t, "--cpus 4 --memory 8G").play(t, "submit.txt")
}

func TestWhereItDiffersOnPurpose(t *testing.T) {
	t.Parallel()
	startCell(t, "--cpus 4 --memory 8G").play(t, "differences.txt")
}
