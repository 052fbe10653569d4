package gridengine

import (
	"strings"

	"github.com/covey-sched/covey/sched/model"
)

var (
	namesLanguage = model.Pattern(`[/ ](python|perl|ruby|Rscript|julia|node)[\d.]*( |$)`)
	namesBash     = model.Pattern(`[/ ]bash( |$)`)
	// needsBash finds, outside comments, what only bash has and a POSIX shell fails on.
	needsBash = model.Pattern(`(?m)^(?:[^#\n]*[\s;&|(])?(?:\[\[ |<<<|(?:declare|shopt|source|mapfile) |function +\w|\w+\+?=\(|set -\w*o pipefail)`)
)

// neededInterpreter returns that of the #! line if the queue's shell could not run the script, and else nil: the line is then ignored,
// as in Grid Engine. Tools such as Nextflow write bash without -S, since /bin/sh is bash at many sites.
func neededInterpreter(script []byte) []string {
	named := model.InterpreterOf(script)
	if line := strings.Join(named, " "); namesLanguage().MatchString(line) || namesBash().MatchString(line) && needsBash().Match(script) {
		return named
	}
	return nil
}
