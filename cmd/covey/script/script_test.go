package script_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/script"
)

const clean = "#!/bin/sh\n#COVEY --name 'two words' --cpus 2\necho hi\n"

func TestScriptsAsPeopleSaveThem(t *testing.T) {
	for name, text := range map[string]string{
		"clean": clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"byte-order mark": "\uFEFF" + clean, "blank first lines": "\n \n" + clean,
	} {
		got, err := script.Read(strings.NewReader(text))
		if err != nil || string(got.Text) != clean || len(got.Directives) != 1 || fmt.Sprintf("%q", got.Directives[0].Words) != `["--name" "two words" "--cpus" "2"]` {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestWhatCountsAsADirective(t *testing.T) {
	for text, want := range map[string]string{
		"#covey --cpus 2":                                                          "[{1 [--cpus 2]}]",
		"\t#COVEY\t--cpus 2  # it's a comment":                                     "[{1 [--cpus 2]}]",
		"#COVEY --name a#b --env 'A=x #y'":                                         "[{1 [--name a#b --env A=x #y]}]",
		"set -e\n\n#COVEY --cpus 2":                                                "[{3 [--cpus 2]}]",
		"echo $((1<<x))\n#COVEY --cpus 2":                                          "[{2 [--cpus 2]}]",
		"cat <<'END'\n#COVEY --cpus 9\n#PBS -l x\nEND":                             "[] []",
		"##COVEY --cpus 2\n# COVEY --cpus 2\n#covey is fast\n#$ is a sign\n#-----": "[] []",
		"#!/bin/sh\n#SBATCH --mem=4G":                                              "{2 #SBATCH Slurm 0 0 0}",
		"#$ -cwd":                                                                  "Grid Engine",
		"#PBS -l nodes=2":                                                          "Torque",
		"#COVEY --name 'open":                                                      "line 1: unterminated",
		"\x7fELF\x02\x01\x00":                                                      "not a script",
		"\xff\xfe#\x00":                                                            "UTF-16",
		" \n":                                                                      "empty",
		strings.Repeat("#\n", 600_000):                                             "limit of 1M",
	} {
		read, err := script.Read(strings.NewReader(text))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(read.Directives, read.Foreign, read.Fault)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%.60q: got %s, want %s", text, got, want)
		}
	}
}

func TestCarriageReturnsThatAreDataStay(t *testing.T) {
	for saved, want := range map[string]string{
		"cat <<E\na,b\r\nE\necho\r\n": "cat <<E\na,b\r\nE\necho\n", "cat <<E\r\na,b\r\nE\r\n": "cat <<E\na,b\nE\n",
		"#!/bin/sh\nexit\n\x00\r\n": "#!/bin/sh\nexit\n\x00\r\n",
	} {
		if got, err := script.Read(strings.NewReader(saved)); err != nil || string(got.Text) != want {
			t.Errorf("%q: got %+v, %v", saved, got, err)
		}
	}
}
