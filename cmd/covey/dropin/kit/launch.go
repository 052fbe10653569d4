package kit

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

var bourneShells = []string{"sh", "bash", "dash", "ash", "ksh", "mksh", "zsh"}

// LoginShell returns a command that reads the user's profile as shell does at a login, and then runs the script whose path and
// arguments follow: by way of interpreter, or without one in that shell. dirs go before the PATH that the profile has set.
func LoginShell(shell string, interpreter []string, dirs ...string) []string {
	if !slices.Contains(bourneShells, path.Base(shell)) { // which would not understand the line below
		if len(interpreter) == 0 {
			interpreter = []string{shell}
		}
		shell = "/bin/sh"
	}
	run := `. "$0"`
	if len(interpreter) > 0 {
		run = "exec " + shellquote.Join(interpreter...) + ` "$0" "$@"`
	}
	first := strings.Join(slices.DeleteFunc(dirs, func(dir string) bool { return dir == "" }), ":")
	return []string{shell, "-l", "-c", "export PATH=" + shellquote.Join(first) + `:"$PATH"; ` + run}
}

var variable = model.Pattern(`\$(\w+|\{\w+\})`)

// Pattern turns a path with variables such as $JOB_ID or ${USER} into one for api.Submission.Output. fields has each variable's
// replacement, such as {job} or an api.Literal. Other variables stay as they are written.
func Pattern(text string, fields map[string]string) string {
	if !strings.Contains(text, "$") {
		return api.Literal(text)
	}
	var pattern strings.Builder
	done := 0
	for _, at := range variable().FindAllStringIndex(text, -1) {
		if field, known := fields[strings.Trim(text[at[0]:at[1]], "${}")]; known {
			pattern.WriteString(api.Literal(text[done:at[0]]) + field)
			done = at[1]
		}
	}
	return pattern.String() + api.Literal(text[done:])
}

// IsFolder reports whether an output path names a folder, as far as can be seen from here.
func IsFolder(path string) bool {
	info, err := os.Stat(path)
	return strings.HasSuffix(path, "/") || err == nil && info.IsDir()
}
