package torque

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/sched/model"
)

// selection is the options of qselect.
type selection struct {
	listing
	destination string
	tests       []func(entry) bool
}

// addsTest makes the Set of an option that adds a test. One that looks at more than a name or a state needs the details.
func addsTest(detailed bool, build func(value string) (func(entry) bool, error)) func(*selection, []string) error {
	return func(s *selection, values []string) error {
		test, err := build(values[0])
		s.tests, s.detailed = append(s.tests, test), s.detailed || detailed
		return err
	}
}

func selectOptions() kit.Table[selection] {
	return kit.Table[selection]{
		{Name: "-a", Values: "[.OP.]TIME", About: "by the earliest start; OP is eq, ne, lt, le, gt or ge", Set: addsTest(true, hasBegin)},
		{Name: "-A", Values: "ACCOUNT", About: "by account", Set: addsTest(true, func(account string) (func(entry) bool, error) {
			return func(e entry) bool { return e.job.Tags[tagPrefix+"Account_Name"] == account }, nil
		})},
		{Name: "-c", Values: "INTERVAL", Refused: noCheckpoints},
		{Name: "-e", About: "only queues that run jobs, which all do", Set: kit.Accepted[selection]},
		{Name: "-h", Values: "u|n", About: "held jobs, or the others", Set: addsTest(false, func(kinds string) (func(entry) bool, error) {
			return func(e entry) bool { return e.activity.Held == (kinds != "n") }, checkHold(strings.Replace(kinds, "n", "u", 1))
		})},
		{Name: "-l", Values: "NAME.OP.VALUE,...", About: "by resources", Set: addsTest(true, hasResources)},
		{Name: "-N", Values: "NAME", About: "by name", Set: addsTest(false, func(name string) (func(entry) bool, error) {
			return func(e entry) bool { return e.activity.Name == name }, nil
		})},
		{Name: "-p", Values: "[.OP.]PRIORITY", About: "by priority", Set: addsTest(true, hasPriority)},
		{Name: "-q", Values: "QUEUE", About: "by queue", Set: text(func(s *selection) *string { return &s.destination })},
		{Name: "-r", Values: "y|n", About: "by whether they may be run again", Set: addsTest(true, func(value string) (func(entry) bool, error) {
			again, err := truth(value)
			return func(e entry) bool { return e.job.NoRequeue != again }, err
		})},
		{Name: "-s", Values: "STATES", About: "by state: any of CEHQRTW", Set: addsTest(false, hasState)},
		{Name: "-u", Values: "USER,...", About: "by owner", Set: text(func(s *selection) *string { return &s.users })},
	}
}

func qselect(c *kit.Call) error {
	s := selection{byTask: true}
	operands, err := parse(c, selectOptions(), "[OPTION...]", &s)
	if err != nil {
		return err
	} else if len(operands) > 0 {
		return wrongCall(c, errors.New("it takes only options"))
	}
	entries, err := s.inQueue(c, s.destination)
	out := bufio.NewWriter(os.Stdout)
	for _, e := range entries {
		if !slices.ContainsFunc(s.tests, func(test func(entry) bool) bool { return !test(e) }) {
			fmt.Fprintln(out, e.id())
		}
	}
	return cmp.Or(err, out.Flush())
}

func hasState(states string) (func(entry) bool, error) {
	if states == "" || strings.Trim(states, "BCEFHQRSTW") != "" {
		return nil, fmt.Errorf("%.40q is not made of the states C, E, H, Q, R, T and W", states)
	}
	return func(e entry) bool { return strings.IndexByte(states, e.state) >= 0 }, nil
}

// relation reads the .op. before a value, and returns whether it holds of the result of a comparison.
func relation(text string) (holds func(order int) bool, value string) {
	for op, orders := range map[string][]int{".ne.": {-1, 1}, ".lt.": {-1}, ".le.": {-1, 0}, ".gt.": {1}, ".ge.": {0, 1}} {
		if value, found := strings.CutPrefix(text, op); found {
			return func(order int) bool { return slices.Contains(orders, order) }, value
		}
	}
	return func(order int) bool { return order == 0 }, strings.TrimPrefix(strings.TrimPrefix(text, ".eq."), "=")
}

func hasBegin(text string) (func(entry) bool, error) {
	holds, value := relation(text)
	at, err := kit.ParseDateTime(value, time.Now(), false)
	return func(e entry) bool { return !e.job.Begin.IsZero() && holds(e.job.Begin.Compare(at)) }, err
}

func hasPriority(text string) (func(entry) bool, error) {
	holds, value := relation(text)
	priority, err := number(value, -1024, 1023)
	return func(e entry) bool { return holds(cmp.Compare(int64(e.job.Priority), priority)) }, err
}

func hasResources(list string) (func(entry) bool, error) {
	var tests []func(map[string]string) bool
	for item := range strings.SplitSeq(list, ",") {
		at := strings.IndexAny(item, ".=")
		if at < 1 {
			return nil, fmt.Errorf("%.40q is not like walltime.gt.1:00:00", item)
		}
		holds, value := relation(item[at:])
		tests = append(tests, func(has map[string]string) bool { return has[item[:at]] != "" && holds(compare(has[item[:at]], value)) })
	}
	return func(e entry) bool {
		has := shownResources(e.job)
		return !slices.ContainsFunc(tests, func(test func(map[string]string) bool) bool { return !test(has) })
	}, nil
}

// compare takes two values for times or sizes, of which numbers are both, and else for text.
func compare(a, b string) int {
	amount := func(text string) (int64, bool) {
		if span, err := parseTime(text); err == nil {
			length, _ := model.ParseDuration(span) // zero for none
			return int64(length.Seconds()), true
		}
		size, err := parseSize(text)
		return int64(size), err == nil
	}
	first, firstIs := amount(a)
	if second, secondIs := amount(b); firstIs && secondIs {
		return cmp.Compare(first, second)
	}
	return strings.Compare(a, b)
}
