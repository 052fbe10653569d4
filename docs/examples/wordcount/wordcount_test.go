//go:build linux

package main

import (
	"bufio"
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

var megabytes = flag.Int("megabytes", 10, "the size of the text")

func TestMain(m *testing.M) { os.Exit(testcluster.Main(m)) }

// writeText has words of a natural spread of frequencies, and every kind of space between them.
func writeText(t *testing.T, path string) {
	file, err := os.Create(path)
	testcluster.Check(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	ranks, out := rand.NewZipf(random, 1.1, 2, 200_000), bufio.NewWriter(file)
	spaces := []string{" ", " ", " ", " ", "\n", "\t", "\r\n", "  ", "é ", ",\v\f"}
	for size := 0; size < *megabytes*1_000_000; {
		written, _ := out.WriteString(strconv.FormatUint(ranks.Uint64()*2654435761%78364164096, 36) + spaces[random.IntN(len(spaces))])
		size += written
	}
	testcluster.Check(t, out.Flush())
	testcluster.Check(t, file.Close())
}

func TestWordCount(t *testing.T) {
	c := testcluster.New(t)
	program := filepath.Join(c.Dir, "wordcount")
	writeText(t, filepath.Join(c.Dir, "text"))
	if said, err := exec.Command("go", "build", "-o", program).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, said)
	}
	want, err := exec.Command("sh", "-c", `export LC_ALL=C; tr -s '[:space:]' '\n' <"$0"/text | sort | uniq -c`, c.Dir).Output()
	testcluster.Check(t, err)
	expectCounts := func(folder string) {
		if got, err := os.ReadFile(filepath.Join(c.Dir, folder, "counts")); err != nil || len(got) == 0 || !bytes.Equal(got, want) {
			t.Errorf("%s/counts has %d bytes that differ from the %d of sort and uniq: %v", folder, len(got), len(want), err)
		}
	}
	c.Add("--rack", "r0").Apply("{lease: 6s, launch_timeout: 10s}")
	for i := 1; i < 6; i++ {
		c.Add("--rack", fmt.Sprint("r", i%2))
	}
	c.Settle(5)

	var local, all int
	said := c.Nodes[0].Must("run", "--app", "--", program, "text", "calm")
	_, err = fmt.Sscanf(said, "%d of %d maps", &local, &all)
	if t.Log(said); err != nil || all != 64 || local*100 < all*95 {
		t.Errorf("on an idle cluster, %s", said)
	}
	expectCounts("calm")

	id := c.Nodes[0].Must("submit", "--app", "--", program, "-maps", "200", "text", "stormy")
	leader, _ := c.Leader()
	worker := stallAMap(c, id, leader)
	leader.Kill()
	masters := processes(c, func(env []string) bool { return slices.Contains(env, "COVEY_TASK=1") })
	if len(masters) != 1 {
		t.Fatalf("there are %d masters", len(masters))
	}
	testcluster.Check(t, syscall.Kill(masters[0].PID, syscall.SIGKILL))
	worker.PowerOff()
	n := c.Running()[0]
	n.Must("wait", id)
	expectCounts("stormy")
	if job := n.Job(id); job.Tasks.Failed == 0 || n.Task(id+".1").Attempts < 2 {
		t.Errorf("the faults missed the job: %+v", job)
	}
}

// stallAMap stops one map's process, so that the job cannot end before the faults, and returns its node.
func stallAMap(c *testcluster.Cluster, id string, not *testcluster.Node) (on *testcluster.Node) {
	c.Eventually("a map of job "+id+" to stall", func() bool {
		for _, n := range c.Nodes {
			isMap := func(entry string) bool { return strings.HasPrefix(entry, keyVariable+"=map") }
			for _, process := range processes(c, func(env []string) bool {
				return n != not && slices.Contains(env, "COVEY_NODE="+n.Name) && slices.ContainsFunc(env, isMap)
			}) {
				if on = n; stall(process) {
					return true
				}
			}
		}
		return false
	})
	return on
}

// stall reports false if the process ended first.
func stall(process procfs.Proc) bool {
	for syscall.Kill(process.PID, syscall.SIGSTOP) == nil {
		if stat, _ := process.Stat(); stat.State == "T" {
			return true
		}
	}
	return false
}

func processes(c *testcluster.Cluster, wanted func(env []string) bool) (found []procfs.Proc) {
	for _, pid := range c.Tasks() {
		if process, err := procfs.NewProc(pid); err == nil {
			if env, _ := process.Environ(); wanted(env) {
				found = append(found, process)
			}
		}
	}
	return found
}
