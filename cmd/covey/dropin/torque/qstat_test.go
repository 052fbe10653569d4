//go:build linux

package torque_test

import (
	"context"
	"encoding/xml"
	"strings"
	"sync"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
)

// busySite has a finished job, an array of which two tasks run, a job that waits for room, and a held one in another queue.
func busySite(t *testing.T) site {
	s := newSite(t, 1)
	s.must("echo 'exit 1' | qsub -N done -W block=true; echo 'sleep 600' | qsub -N 'a <b>' -t 1-3%2 -l ncpus=2")
	s.awaitState("2[2]", "R")
	s.must("echo true | qsub -N a-rather-long-job-name -l nodes=1:ppn=4,mem=2gb,walltime=10:00; echo true | qsub -h -q old -p 5")
	return s
}

func TestListings(t *testing.T) {
	t.Parallel()
	s := busySite(t)
	columns := func(line, fields string) string { return line + " | awk '/covey / {print " + fields + "}' | xargs" }
	s.matches("qstat", `^Job ID {20}Name {13}User {12}Time Use S Queue\n-{25} .*\n1.covey {19}done {13}.{15} 00:00:0\d C default`)
	s.prints(columns("qstat", "$1, $2, $5"), "1.covey done C 2[].covey a_<b> R 3.covey ...long-job-name Q 4.covey STDIN H")
	s.prints(columns("qstat -t '2[]'", "$1, $5"), "2[1].covey R 2[2].covey R 2[3].covey Q")
	s.prints(columns("qstat old 2.3 3.other.example.org", "$1"), "4.covey 2[3].covey 3.covey")
	s.prints(columns("qstat -a 3", "$6, $7, $8, $9, $10"), "1 4 2gb 00:10:00 Q")
	s.prints(columns("qstat -i -u $(id -un),other", "$1"), "3.covey 4.covey")
	s.prints(columns("qstat -rtn1", "$1, $NF"), "2[1].covey n1/0 2[2].covey n1/0")
	s.prints("qstat -u other", "")
	s.matches("qstat -Q", `\ndefault +0 +3 +yes +yes +1 +1 +0 +0 +0 +0 E +1\nlong +0 +1 `)
	s.matches("qstat -q default", `\ndefault( +--){4} +1 +1 --   E R\n`)
	s.fails("qstat none", 172, "Unknown queue")
	if listed := s.fails("qstat 99 3", 153, "qstat: Unknown Job Id Error 99.covey"); !strings.Contains(listed, "3.covey") {
		t.Errorf("an unknown job hid a known one: %q", listed)
	}

	var data struct {
		Job []struct {
			Name   string `xml:"Job_Name"`
			Memory string `xml:"Resource_List>mem"`
		}
	}
	testcluster.Check(t, xml.Unmarshal([]byte(s.must("qstat -x")), &data))
	if len(data.Job) != 4 || data.Job[1].Name != "a <b>" || data.Job[2].Memory != "2gb" {
		t.Errorf("the XML has %+v", data)
	}
	long := strings.Repeat("x", 200)
	s.must("qalter -A " + long + " 4")
	s.prints("qstat -f 4 | awk 'length > 78' | wc -l; qstat -f 4 | tr -d '\\n\\t' | grep -c "+long, "0\n1")

	// Nextflow, for Torque and for PBS Pro
	states := ` | grep -E '(Job Id:|job_state =)' | xargs`
	s.prints("qstat -f -1 old"+states, "Job Id: 4.covey job_state = H")
	s.matches(`qstat -f $(qstat -B | grep -E -v '(^Server|^---)' | awk '{print "@"$1}')`+states, `^Job Id: 1.covey job_state = C Job Id: 2\[\].covey job_state = R `)
	// Toil
	s.fails("pbsnodes --version", 0, "Version: 6.")
	s.matches("qstat -f 1", `\n    exit_status = 1\n`)
	// batchtools
	s.prints("qselect -u $(id -un) -s QW", "2[3].covey\n3.covey")
	s.prints("qselect -u $(id -un) -s EHRT", "2[1].covey\n2[2].covey\n4.covey")
	s.prints("qselect -l walltime.gt.9:00,mem.le.2048mb; qselect -p .ge.1 -q long -h u; qselect -N done", "3.covey\n4.covey\n1.covey")
}

func TestChanges(t *testing.T) {
	t.Parallel()
	s := busySite(t)
	s.prints("qhold 3.covey; qalter -N new -p -3 -q long -l walltime=1:00:00,mem=1gb -j oe -o both 3", "")
	s.shows("3", "job_state", "H", "Job_Name", "new", "Priority", "-3", "queue", "long", "Resource_List.walltime", "01:00:00", "Resource_List.nodes", "1:ppn=4")
	if job := s.Nodes[0].Job("3"); job.Memory != 1<<30 || job.CPUs != 4 || job.Output != s.Dir+"/both" || job.Error != job.Output {
		t.Errorf("the altered job is %+v", job)
	}
	s.must("qalter -h n 3")
	s.shows("3", "job_state", "Q")
	s.fails("qalter -l nodes=1:ppn=2 3", 1, "ppn")
	s.fails("qalter -W depend=afterok:1 3", 2, "fixed when a job is submitted")
	s.fails("qhold '2[3]'", 1, "whole")
	s.fails("qdel 1", 170, "invalid state for job - COMPLETE 1.covey")

	s.fails("qdel 99 '2[1].covey' && exit 0; qdel -t 3 '2[]' 98", 153, "Unknown Job Id Error 99.covey")
	s.awaitState("2[1]", "C")
	s.awaitState("2[3]", "C")
	s.prints("qselect -s R; qselect -s C | xargs", "2[2].covey\n1.covey 2[1].covey 2[3].covey")
	s.must("qdel all")
	s.Eventually("all jobs to end", func() bool { return s.must("qstat -c") == "" })
}

func BenchmarkQstatOf10000Jobs(b *testing.B) {
	s := newSite(b, 1)
	var submitting sync.WaitGroup
	for range 50 {
		submitting.Go(func() {
			for range 200 {
				if _, err := s.Nodes[0].Client().Submit(context.Background(), &api.Submission{Command: []string{"true"}, Hold: true}); err != nil {
					b.Error(err)
				}
			}
		})
	}
	submitting.Wait()
	for _, line := range []string{"qstat", "qstat -a", "qstat -f -1", "qselect -s H"} {
		b.Run(line, func(b *testing.B) {
			for b.Loop() {
				s.must(line + " > /dev/null")
			}
		})
	}
}
