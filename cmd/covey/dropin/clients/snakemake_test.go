//go:build linux && outside

package clients

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

const debianSnakemake = "/usr/bin/snakemake"

var currentSnakemake = flag.String("snakemake", "", "a current Snakemake with its generic cluster plugin")

// debian is a call of Debian's Snakemake, which with that variable looks at its jobs every second, not every ten.
func debian(args ...string) []string {
	return append([]string{"env", "CI=true", debianSnakemake, "--jobs", "3"}, args...)
}

func (s site) expectWorkflowDone() {
	s.T.Helper()
	s.expect("the total", s.Lines("total"), "[14]")
	nodes := slices.Compact(slices.Sorted(slices.Values(s.Lines("nodes"))))
	s.expect(fmt.Sprint("whether ", nodes, " are several nodes"), len(nodes) > 1, "true")
}

func TestDebianSnakemake(t *testing.T) {
	t.Parallel()
	for name, flag := range map[string]string{
		"cluster":        "--cluster=qsub",
		"cluster-sync":   "--cluster-sync=qsub -sync y -cwd -V",
		"cluster-torque": "--cluster=qsub -l nodes=1:ppn={threads},walltime=10:00 -j oe",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, debianSnakemake)
			s.run(0, "4 of 4 steps", debian(flag, "total")...)
			s.expectWorkflowDone()
			s.run(1, "Error in rule broken", debian(flag, "broken")...)
			s.expect("the jobs", s.states(), "map[failed:1 succeeded:4]")
		})
	}
}

func TestInterruptedSnakemakeDeletesItsJob(t *testing.T) {
	s := newSite(t, debianSnakemake)
	snakemake := s.command(debian("--cluster=qsub -terse", "--cluster-cancel=qdel", "endless")...)
	testcluster.Check(t, snakemake.Start())
	s.AwaitLines("started", 1)
	testcluster.Check(t, snakemake.Process.Signal(syscall.SIGINT))
	snakemake.Code()
	s.expect("the jobs", s.states(), "map[cancelled:1]")
}

// The inner qsub has no flag that tells the dialect.
func TestCurrentSnakemakeAsAJob(t *testing.T) {
	t.Parallel()
	for name, header := range map[string]string{
		"gridengine": "#$ -cwd -j y -o snakemake.log",
		"torque":     "#PBS -j oe -o snakemake.log\ncd $PBS_O_WORKDIR",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, *currentSnakemake)
			workflow := func(target string, code int) {
				s.Write("workflow.sh", fmt.Sprintf("#!/bin/sh\n%s\n%s --jobs 3 --seconds-between-status-checks 1 "+
					"--executor cluster-generic --cluster-generic-submit-cmd qsub %s\n", header, *currentSnakemake, target))
				id := s.submit("workflow.sh")
				if got := s.login.Covey("wait", id).Code(); got != code {
					t.Fatalf("waiting for %s gave %d, want %d\n%s", target, got, code, strings.Join(s.Lines("snakemake.log"), "\n"))
				}
			}
			workflow("total", 0)
			s.expectWorkflowDone()
			workflow("broken", 1)
			s.expect("the jobs", s.states(), "map[failed:2 succeeded:5]")
		})
	}
}
