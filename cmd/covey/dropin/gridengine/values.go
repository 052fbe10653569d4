package gridengine

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/covey-sched/covey/sched/model"
)

const unlimited = "INFINITY"

func parseYes(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "y", "yes":
		return true, nil
	case "n", "no":
		return false, nil
	}
	return false, fmt.Errorf("it takes y or n, not %.40q", text)
}

func parseDecimal(text string) (float64, bool) {
	value, err := strconv.ParseFloat(text, 64)
	return value, err == nil && strings.Trim(text, "0123456789.eE+") == ""
}

// parseMemory reads bytes, in which K, M, G and T count by 1024, and k, m, g and t by 1000. It returns zero for no limit.
func parseMemory(text string) (model.Bytes, bool) {
	if text == "" || strings.EqualFold(text, unlimited) {
		return 0, text != ""
	}
	scale := 1.0
	if at := strings.IndexByte("kmgtKMGT", text[len(text)-1]); at >= 0 {
		text, scale = text[:len(text)-1], math.Pow([]float64{1000, 1024}[at/4], float64(at%4+1))
	}
	value, ok := parseDecimal(text)
	return model.Bytes(value * scale), ok && value*scale <= float64(model.PiB)
}

// parseSeconds reads a number of them or h:m:s, where an empty part is zero. It returns zero for no limit.
func parseSeconds(text string) (int64, bool) {
	parts := strings.Split(text, ":")
	if text == "" || strings.EqualFold(text, unlimited) || len(parts) != 1 && len(parts) != 3 {
		return 0, strings.EqualFold(text, unlimited)
	}
	var seconds float64
	for _, part := range parts {
		value, ok := parseDecimal(cmp.Or(part, "0"))
		if seconds = 60*seconds + value; !ok || seconds > math.MaxInt32 {
			return 0, false
		}
	}
	return int64(math.Ceil(seconds)), true
}

// parseTasks reads ranges such as 7, 1-10:3 or 1:10, and lists of those.
func parseTasks(text string) (model.TaskSet, error) {
	parts := strings.Split(text, ",")
	for i, part := range parts {
		if !strings.Contains(part, "-") {
			part = strings.Replace(part, ":", "-", 1)
		}
		var first, last int
		if count, _ := fmt.Sscanf(part, "%d-%d", &first, &last); count == 2 && last < first {
			part = fmt.Sprint(last, "-", first) + part[strings.Index(part+":", ":"):]
		}
		parts[i] = part
	}
	return model.ParseTasks(strings.Join(parts, ","))
}

// parseArray also takes a list that one range with a step can stand for. Last is as written, and so need not be a task.
func parseArray(text string) (model.Range, error) {
	set, err := parseTasks(text)
	if err != nil {
		return model.Range{}, err
	}
	whole := model.Range{First: set[0].First, Last: set[len(set)-1].Last, Step: set[0].Step}
	if len(set) > 1 {
		whole.Step = max(1, (whole.Last-whole.First)/model.Task(set.Count()-1))
	}
	if all := (model.TaskSet{whole}); !all.Covers(set) || all.Count() != set.Count() {
		return whole, fmt.Errorf("it allows only one range, not %.40q", text)
	}
	var first, last model.Task
	if count, _ := fmt.Sscanf(text, "%d-%d", &first, &last); count == 2 {
		whole.Last = max(whole.Last, last)
	}
	return whole, nil
}

// formatTasks gives each range its step, as in 3,5-9:1.
func formatTasks(tasks string) string {
	if !strings.Contains(tasks, "-") {
		return tasks
	}
	parts := strings.Split(tasks, ",")
	for i, part := range parts {
		var first, last, step int
		count, _ := fmt.Sscanf(part, "%d-%d:%d", &first, &last, &step)
		if count >= 2 && last-first == max(step, 1) {
			parts[i] = fmt.Sprint(first, ",", last)
		} else if count == 2 {
			parts[i] += ":1"
		}
	}
	return strings.Join(parts, ",")
}

// parseSlots reads 4, 2-8, -8 or 2-. Without an end, it is at most the cluster's limit.
func parseSlots(text string) (least, most int64, err error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	least, fromErr := strconv.ParseInt(cmp.Or(from, "1"), 10, 64)
	most, toErr := strconv.ParseInt(cmp.Or(to, strconv.Itoa(model.MaxGangSlots)), 10, 64)
	if fromErr != nil || toErr != nil || from+to == "" || least < 1 || most < least {
		return 0, 0, fmt.Errorf("the slots are a number or a range such as 2-8, not %.40q", text)
	}
	return least, min(most, max(least, model.MaxGangSlots)), nil
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}

func isPattern(text string) bool { return strings.ContainsAny(text, "*?[|&!(") }

// glob matches a shell pattern. A name may itself have the signs of one.
func glob(pattern, name string) bool {
	matched, _ := path.Match(pattern, name) // a malformed one matches nothing
	return matched || pattern == name
}

// satisfies evaluates an expression of patterns joined by |, & and !, with parentheses.
func satisfies(expression string, matches func(pattern string) bool) bool {
	holds := func(part string) bool { return satisfies(part, matches) }
	expression = strings.TrimSpace(expression)
	if parts := splitOutside(expression, '|'); len(parts) > 1 {
		return slices.ContainsFunc(parts, holds)
	} else if parts := splitOutside(expression, '&'); len(parts) > 1 {
		return !slices.ContainsFunc(parts, func(part string) bool { return !holds(part) })
	} else if rest, negated := strings.CutPrefix(expression, "!"); negated {
		return !holds(rest)
	} else if strings.HasPrefix(expression, "(") && strings.HasSuffix(expression, ")") {
		return holds(expression[1 : len(expression)-1])
	}
	return matches(expression)
}

func isMatch(expression, name string) bool {
	return satisfies(expression, func(pattern string) bool { return glob(strings.ToLower(pattern), strings.ToLower(name)) })
}

// splitOutside cuts at each sign that is not in parentheses.
func splitOutside(text string, sign byte) (parts []string) {
	depth, from := 0, 0
	for i := range len(text) {
		switch {
		case text[i] == '(':
			depth++
		case text[i] == ')':
			depth--
		case text[i] == sign && depth == 0:
			parts, from = append(parts, text[from:i]), i+1
		}
	}
	return append(parts, text[from:])
}

// pairs are a list such as a=1,b, in its order.
type pairs []pair

type pair struct{ name, value string }

// add puts those of a list last, in place of any with their names.
func (p *pairs) add(list string) {
	for _, item := range splitList(list) {
		name, value, _ := strings.Cut(item, "=")
		p.remove(name)
		*p = append(*p, pair{name, value})
	}
}

func (p *pairs) remove(name string) {
	*p = slices.DeleteFunc(*p, func(old pair) bool { return fullName(old.name) == fullName(name) })
}

func pairsOf(list string) (p pairs) {
	p.add(list)
	return p
}

func (p pairs) String() string {
	items := make([]string, len(p))
	for i, each := range p {
		items[i] = strings.TrimSuffix(each.name+"="+each.value, "=")
	}
	return strings.Join(items, ",")
}
