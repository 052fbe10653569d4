package gridengine

import (
	"strings"

	"github.com/covey-sched/covey/sched/model"
)

var (
	namesLanguage = model.Pattern(`[/ ](python|perl|ruby|Rscript|julia|node)[\d.]*( |$)`)
	namesBash     = model.Pattern(`[/ ]bash( |$)`)
	namesCsh      = model.Pattern(`[/ ]t?csh( |$)`)
	// inert is comments, and quoted text such as a program for awk.
	inert = model.Pattern(`(?m)^\s*#.*|'[^']*'`)
	// needsBash errs towards bash, which the script has asked for.
	needsBash = model.Pattern(`(?m)\[\[ |<<<|&>|\|&|[<>]\(|[^$]\(\(|\$\[|^\s*\w+\+=|\w=\(|\w\[\w+\]=| == |pipefail|\{\w+\.\.\w+|[^$]\{[^\s{}]*,[^\s{}]*\}|` +
		`\$\{(!|#?\w+([\[/^,]|:[\d $]))|\$\{?(RANDOM|SECONDS|PIPESTATUS|BASH_SOURCE)|` +
		`(^|[\s;&|(])(declare|typeset|shopt|source|mapfile|readarray|pushd|let|function|echo -e|read -a)\s`)
	needsCsh = model.Pattern(`(?m)^\s*(setenv|foreach|endif|source|set\s+\w+\s*=)`)
)

// neededInterpreter returns that of the #! line if the queue's shell could not run the script, and else nil: the line is then ignored,
// as in Grid Engine. Tools such as Nextflow write bash without -S, since /bin/sh is bash at many sites.
func neededInterpreter(script []byte) []string {
	named := model.InterpreterOf(script)
	line := strings.Join(named, " ")
	if line == queueShell {
		return nil
	}
	commands := inert().ReplaceAll(script, nil)
	if namesBash().MatchString(line) && needsBash().Match(commands) || namesCsh().MatchString(line) && needsCsh().Match(commands) || namesLanguage().MatchString(line) {
		return named
	}
	return nil
}
