package torque

import (
	"fmt"
	"strings"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/script"
)

func TestEvidence(t *testing.T) {
	for line, want := range map[string][2]string{
		"qsub":                              {"", "-"},
		"qsub -N -d -l mem=1g job":          {"", "job"},
		"qsub -lnodes=2 job":                {"-l nodes=2", "job"},
		"qsub job -l mem=1g,walltime=5":     {"-l mem=1g,walltime=5", "job"},
		"qsub job -d x -k":                  {"", "job"},
		"qsub -pe smp 4 -dl 01011200 job":   {"", "job"},
		"qsub -cwd -j oe":                   {"-j oe", "-"},
		"qsub -b y other -l nodes=1":        {"", "other"},
		"qsub -cwd job -l nodes=1":          {"", "job"},
		"qselect -u me -s QW":               {"-u"},
		"qselect -q all.q":                  {},
		"qsub -I":                           {"-I", ""},
		"qsub -V -- program -W":             {"", ""},
		"qstat -u me -s rs -f -xml -q long": {},
		"qstat -j 7":                        {},
		"qstat -f 7":                        {"7"},
		"qstat -an":                         {"-an"},
		"qstat -q":                          {"-q"},
		"qdel 7 7.3 name":                   {},
		"qdel 7.head.example.org":           {"7.head.example.org"},
		"qhold 7[]":                         {"7[]"},
		"qalter -W notes=x 7":               {"-W notes=x"},
	} {
		words := strings.Fields(line)
		if word, path := evidence(words[0], words[1:]); [2]string{word, path} != want {
			t.Errorf("%s gives %q and %q, want %q", line, word, path, want)
		}
	}
}

func TestHasDirectives(t *testing.T) {
	for text, want := range map[string]bool{
		"#!/bin/sh\n\n# note\n\t#PBS -N a\n": true,
		": start\n#PBS-Na\n":                 true,
		"#PBS\u00a0-N a\n":                   true,
		"true\n#PBS -N a\n":                  false,
		"##PBS -N a\n# PBS -N a\n":           false,
		"#PBS is gone\n#PBS_O_HOST -x\n":     false,
	} {
		read, err := script.Read(strings.NewReader(text))
		if err != nil || Dialect().HasDirectives(read) != want {
			t.Errorf("%q: want %v, error %v", text, want, err)
		}
	}
}

func TestSlipsInADirective(t *testing.T) {
	for text, want := range map[string]string{
		`-l nodes=1, walltime=5`: `"walltime=5" belongs to no option`, `–l nodes=2`: "typographic dash", `-v A="x,y",B=1`: "map[A:x,y B:1]",
	} {
		r := newRequest(nil)
		if got := fmt.Sprint(r.readDirective(line{1, text}), r.job.Env); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
