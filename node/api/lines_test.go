package api_test

import (
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"

	"github.com/covey-sched/covey/node/api"
)

func TestALineNeverBecomesCode(t *testing.T) {
	for command, refused := range map[string]bool{
		`sh -c 'gzip {}'`: true, `/bin/bash -euo pipefail -c 'gzip {}'`: true, `bash -c -e 'x {}'`: true, `bash -lc {}`: true,
		`env A=1 nice bash -o pipefail -c -- 'x {}'`: true, `python3.15 -c 'open("{}")'`: true, `perl -ne 'print "{}"'`: true,
		`su ann --command='x {}'`: true, `flock lock -c 'x {}'`: true, `bash -co pipefail 'x {}'`: true,
		`perl -I lib -e 'print "{}"'`: true, `perl -e 1 -e 'print "{}"'`: true, `bash --rcfile /dev/null -c 'x {}'`: true,
		`awk -v a=1 'BEGIN { print "{}" }'`: true, `python3 -W ignore -c 'x("{}")'`: true, `ssh host gzip {}`: true,

		`awk -v name={} '{ print name }' {}`: false, `awk -f program {}`: false, `perl -ne print {}`: false, `python3 -u train.py -c {}`: false,
		`gzip -c {}`: false, `sh -c 'gzip "$1"' sh {}`: false, `sh script.sh {}`: false, `wc -c {}`: false,
		`python3 train.py -c {}`: false, `bash run.sh -c {}`: false, `python3 -m tool -c {}`: false,
	} {
		words, _ := shellquote.Split(command)
		_, err := (&api.Submission{Command: words, EachLine: []string{"a"}}).Draft()
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), `"$COVEY_LINE"`) {
			t.Errorf("%s: got %v", command, err)
		}
	}
}
