package gridengine

import "testing"

func TestWhatAPlainShellCannotRun(t *testing.T) {
	for body, needs := range map[string]bool{
		"set -eu -o pipefail": true, "n=${#x}; source env": true, "x[0]=a": true, "for i in {1..3}; do :; done": true, "[ $x == a ]": true,
		"cp a.{c,h} b": true, "echo ${x//a/b}": true, "echo ${x:1:2}": true, "prog &>log": true, "diff <(a) b": true, "((i++))": true,
		"# source [[ a ]]": false, `echo "${BASH_VERSION:-none} $((1 + 2)) ${x%.c} ${#x}"`: false, "awk '$1 == 2 {s+=$2} END { print s }' f 2>&1": false,
	} {
		if got := neededInterpreter([]byte("#!/bin/bash\n"+body+"\n")) != nil; got != needs {
			t.Errorf("%s needs bash: got %v", body, got)
		}
	}
	if neededInterpreter([]byte("#!/bin/csh\nset x=1\n")) == nil || neededInterpreter([]byte("#!/bin/csh\nexport x=1\n")) != nil {
		t.Error("csh is for the scripts that are written in it, and only those")
	}
}
