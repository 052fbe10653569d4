package api

import (
	"cmp"
	"fmt"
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
