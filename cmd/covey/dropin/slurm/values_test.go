package slurm

import (
	"fmt"
	"strings"
	"testing"
)

func TestLinesAsSlurmReadsThem(t *testing.T) {
	for line, want := range map[string]string{
		"-t 30": "time=30m", "-t 30:15": "time=30m15s", "-t 48:00:00": "time=2d", "-t 1-12": "time=1d12h", "-t 0-0:05": "time=5m",
		"-t 1-2:3:4": "time=1d2h3m4s", "-t 0": "time= ", "-t UNLIMITED": "time= ", "-t 1:2:3:4": "not a time", "-t 2h": "not a time", "-t 1:2-3": "not a time",
		"-n 4 -c 2 --mem-per-cpu=1":     "slots=4 spread= ranks=0 cpus=2 memory=2097152B",
		"-n 4 --mem=1":                  "slots=1 spread=1 ranks=4 cpus=4 memory=1048576B",
		"-N 2-4":                        "slots=2 spread=1 ranks=1 cpus=1",
		"-n 8 --ntasks-per-node=4 -c 3": "slots=2 spread=1 ranks=4 cpus=12",
		"-N 1 -n 1 -c 8":                "slots= spread= ranks=0 cpus=8",
		"-N 1 -n 8 --ntasks-per-node=4": "do not go evenly",
		"--mem=0":                       "not supported", "-n 0": "not a positive", "--mem": "needs VALUE", "--hold=1": "takes no value",
		"-J two words": "not an option", "--nonsense": "unknown option", "-d singleton": "not supported", "-b soon": "not like",
	} {
		r := newRequest(nil)
		err := r.readLine(options(), line)
		if err == nil {
			err = r.layOut()
		}
		got := fmt.Sprint(err)
		if job := r.job; err == nil {
			got = fmt.Sprintf("time=%s slots=%s spread=%s ranks=%d cpus=%v memory=%s", job.Time, job.Slots, job.Spread, job.Ranks, *job.CPUs, job.Memory)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestListsOfNodes(t *testing.T) {
	for list, want := range map[string]string{
		"a,b": "[a b]", "a,n[08-10,7]x,b": "[a n08x n09x n10x n7x b]", "n[1-2": "[]", "n[2-1]": "[]", "n[1-999999]": "[]",
	} {
		if got, err := expandNames(list); fmt.Sprint(got) != want || (err != nil) != (want == "[]") {
			t.Errorf("%s: got %v, %v; want %s", list, got, err, want)
		}
	}
}
