package gridengine

import (
	"fmt"
	"strings"
	"testing"
)

func TestValues(t *testing.T) {
	orNothing := func(value any, ok bool) string { return map[bool]string{true: fmt.Sprint(value)}[ok] }
	for name, kind := range map[string]struct {
		read  func(string) string
		cases string
	}{
		"memory":  {func(s string) string { return orNothing(parseMemory(s)) }, "1K=1K 1k=1000B .5G=512M 1T=1T 2048=2K INFINITY=0B 4GB= G= -1G= NaN= 9999T= ="},
		"seconds": {func(s string) string { return orNothing(parseSeconds(s)) }, "90=90 240:0:0=864000 :30:=1800 0:90:0=5400 1.5=2 infinity=0 30:00= 1:0:0:0= 1h= 1e99= ="},
		"array": {func(s string) string {
			tasks, err := parseArray(s)
			return orNothing(taskRange(tasks), err == nil)
		}, "5=5-5:1 1:22=1-22:1 1-4:2=1-4:2 3-1=1-3:1 1,3,5=1-5:2 1-2,3=1-3:1 1,2,7= 1-4%2= 2-= 1-5:0= ="},
		"slots": {func(s string) string {
			least, most, err := parseSlots(s)
			return orNothing(fmt.Sprint(least, "/", most), err == nil)
		}, "4=4/4 -8=1/8 2-=2/100000 2-9999999=2/100000 0= 4-2= -= 1,2= ="},
		"tasks": {formatTasks, "3=3 1-2=1,2 1-3:2=1,3 1,5-9=1,5-9:1 5-9:2=5-9:2"},
		"match": {func(s string) string { return fmt.Sprint(isMatch(s, "Node12")) }, "node1?=true a|node*=true node*&!*2=false !(a|b)=true (a|n*)&(*2|b)=true [=false (=false"},
	} {
		for each := range strings.FieldsSeq(kind.cases) {
			if given, want, _ := strings.Cut(each, "="); kind.read(given) != want {
				t.Errorf("%s %q: got %q, want %q", name, given, kind.read(given), want)
			}
		}
	}
}

func TestEvidence(t *testing.T) {
	for call, want := range map[string]string{
		"qsub -N a job.sh -cwd": "|job.sh", "qsub -N -cwd": "|-", "qsub -V -cwd job.sh": "-cwd|job.sh", "qsub -j y job.sh": "-j y|job.sh", "qsub -j n -t 1-3 -b 5": "|-",
		"qsub -b y ls": "-b y|", "qsub -l vf=1G": "-l vf=1G|-", "qsub -l arch=linux,mem=1gb": "|-", "qsub -k oe job.sh": "|", "qsub -binding env linear:1 job.sh": "-binding env|job.sh",
		"qstat -f -u me": "|", "qstat -s": "|", "qstat -u me -s rs": "-s|", "qstat -u *": "-u|", "qstat -j 7": "-j|", "qdel 7": "|", "qdel -u me": "-u|", "qselect -u me": "|",
	} {
		words := strings.Fields(call)
		if word, script := evidence(words[0], words[1:]); word+"|"+script != want {
			t.Errorf("%s: got %s|%s, want %s", call, word, script, want)
		}
	}
}
