package api

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/covey-sched/covey/sched/model"
)

// array returns Array, with all the lines as its tasks if it names none.
func (s *Submission) array() string {
	if len(s.EachLine) > 0 && (s.Array == "" || s.Array[0] == '%') {
		return fmt.Sprint("1-", len(s.EachLine), s.Array)
	}
	return s.Array
}

// addLines returns the text that is to be stored for EachLine.
func (s *Submission) addLines(spec *model.Spec) (text []byte, err error) {
	count := model.Task(len(s.EachLine))
	switch spec.Lines = s.Lines; {
	case s.EachLine == nil && s.Lines == "":
		return nil, nil
	case s.EachLine != nil && s.Lines != "":
		return nil, model.Errorf(model.Invalid, "each_line and lines exclude each other")
	case spec.Array == nil:
		return nil, model.Errorf(model.Invalid, "there are no lines to run, or no array that numbers them")
	case count > model.MaxLines:
		return nil, model.Errorf(model.TooLarge, "there are %d lines; the limit is %d", count, model.MaxLines)
	case spec.Array[0].First < 1 || spec.Array[len(spec.Array)-1].Last > cmp.Or(count, model.MaxLines):
		return nil, model.Errorf(model.Invalid, "the array must choose among the lines, which are 1-%d", cmp.Or(count, model.MaxLines))
	case s.Lines != "":
		err = s.Lines.Check()
	}
	for i, line := range s.EachLine {
		if checkString("", line, model.MaxLine) != nil || strings.Contains(line, "\n") {
			what := fmt.Sprint("line ", i+1)
			return nil, cmp.Or(checkString(what, line, model.MaxLine), model.Errorf(model.Invalid, "%s has a line break in it", what))
		}
		text = append(append(text, line...), '\n')
	}
	return text, cmp.Or(err, checkMarks(s.Command))
}

// codeFlags has, for programs that run text as code, the letters of the options that take it.
var codeFlags = map[string]string{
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
		if code := codeIn(command[i+1:], strings.TrimRight(name, "0123456789.")); hasMark(code) {
			return model.Errorf(model.Invalid, `{} is inside the code that %s runs, where a line would not stay text; use the variable instead, as in sh -c 'gzip "$COVEY_LINE"'`, name)
		}
	}
	return nil
}

func hasMark(word string) bool { return strings.Contains(word, model.LineMark) }

// codeIn returns the argument that a program takes as code, if any. An interpreter's options end at its script; those of a wrapper do not.
func codeIn(arguments []string, program string) string {
	letters, isWrapper, takesCode := codeFlags[program], slices.Contains([]string{"su", "runuser", "flock"}, program), false
	for i := 0; letters != "" && i < len(arguments); i++ {
		word := arguments[i]
		isOption := strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+")
		name, _, _ := strings.Cut(word, "=")
		if isOption && (name == "--command" || name == "--eval" || !strings.HasPrefix(word, "--") && strings.ContainsAny(word, letters)) {
			takesCode = true
		}
		switch {
		case takesCode && (!isOption || hasMark(word)):
			return word
		case isOption && strings.HasSuffix(program, "sh") && strings.ContainsAny(word[len(word)-1:], "oO"), program == "python" && (word == "-W" || word == "-X"):
			i++ // the option's value, as in -o pipefail
		case !isOption && !isWrapper:
			return ""
		}
	}
	return ""
}
