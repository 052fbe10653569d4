package api

import (
	"path"
	"slices"
	"strings"

	"github.com/covey-sched/covey/sched/model"
)

// codeOptions has, for programs that run text as code, the letters of the options that take it.
var codeOptions = map[string]string{
	"sh": "c", "bash": "c", "dash": "c", "ash": "c", "zsh": "c", "ksh": "c", "mksh": "c", "csh": "c", "tcsh": "c", "fish": "c",
	"su": "c", "runuser": "c", "flock": "c", "python": "c", "perl": "eE", "ruby": "e", "node": "ep", "Rscript": "e",
}

// checkMarks refuses a {} that would make a line part of a program, wherever in the command that is started.
func checkMarks(command []string) error {
	if !slices.ContainsFunc(command, hasMark) {
		return nil
	}
	for i, word := range command {
		name := path.Base(word)
		if slices.ContainsFunc(codeIn(strings.TrimRight(name, "0123456789."), command[i+1:]), hasMark) {
			return model.Errorf(model.Invalid, `{} is inside the code that %s runs, where a line would not stay text; use the variable instead, as in sh -c 'gzip "$COVEY_LINE"'`, name)
		}
	}
	return nil
}

func hasMark(word string) bool { return strings.Contains(word, model.LineMark) }

func isOption(word string) bool { return strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+") }

var scriptName = model.Pattern(`\.(\w?sh|bash|py|pl|rb|js|R)$`)

// codeIn returns the arguments that a program takes as code.
func codeIn(program string, arguments []string) (code []string) {
	switch program {
	case "ssh": // which joins them for a shell
		return arguments
	case "awk", "gawk", "mawk":
		return awkProgram(arguments)
	}
	letters, isWrapper := codeOptions[program], slices.Contains([]string{"su", "runuser", "flock"}, program)
	for i, expected, previous := 0, false, ""; letters != "" && i < len(arguments); i, previous = i+1, arguments[i] {
		switch word := arguments[i]; {
		case isOption(word):
			name, _, _ := strings.Cut(word, "=")
			if expected = expected || name == "--command" || name == "--eval" || !strings.HasPrefix(word, "--") && strings.ContainsAny(word, letters); expected {
				code = append(code, word) // the code may be glued to it
			}
		case expected && strings.HasSuffix(program, "sh") && strings.HasSuffix(strings.ToLower(previous), "o"): // as in -o pipefail
		case expected:
			if code, expected = append(code, word), false; letters == "c" { // the others take several pieces
				return code
			}
		case !isWrapper && (!isOption(previous) || previous == "-m" || scriptName().MatchString(word)): // and so no option's value
			return code
		}
	}
	return code
}

func awkProgram(arguments []string) []string {
	for i := 0; i < len(arguments) && !strings.HasPrefix(arguments[i], "-f"); i++ {
		if arguments[i] == "-v" || arguments[i] == "-F" {
			i++
		} else if !isOption(arguments[i]) {
			return arguments[i : i+1]
		}
	}
	return nil
}
