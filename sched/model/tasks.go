package model

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// Task is an index within a job. A job that is no array has the one task 1.
type Task int64

// Range is First, First+Step, ... Last. Last is always a member.
type Range struct{ First, Last, Step Task }

// AllTasks spans every possible index.
var AllTasks = Range{First: 0, Last: MaxTaskIndex, Step: 1}

// within returns the members of r from first to last.
func (r Range) within(first, last Task) (Range, bool) {
	if first > r.First {
		r.First += (first - r.First + r.Step - 1) / r.Step * r.Step
	}
	if last < r.First || r.Last < r.First {
		return Range{}, false
	}
	r.Last = r.First + (min(last, r.Last)-r.First)/r.Step*r.Step
	return r, true
}

// TaskSet is a sorted list of ranges whose spans do not overlap.
type TaskSet []Range

// OneTask returns the set of just task.
func OneTask(task Task) TaskSet { return TaskSet{{task, task, 1}} }

// Count returns the number of tasks.
func (s TaskSet) Count() (count int64) {
	for _, r := range s {
		count += int64((r.Last-r.First)/r.Step) + 1
	}
	return count
}

// reaching returns the position of the first range that ends at or after task.
func (s TaskSet) reaching(task Task) int {
	return sort.Search(len(s), func(i int) bool { return s[i].Last >= task })
}

// Has reports whether task is a member.
func (s TaskSet) Has(task Task) bool {
	i := s.reaching(task)
	return i < len(s) && s[i].First <= task && (task-s[i].First)%s[i].Step == 0
}

// Within returns the members from first to last.
func (s TaskSet) Within(first, last Task) (members TaskSet) {
	for i := s.reaching(first); i < len(s) && s[i].First <= last; i++ {
		if inside, ok := s[i].within(first, last); ok {
			members = append(members, inside)
		}
	}
	return members
}

// Cut removes the members from first to last and returns them.
func (s *TaskSet) Cut(first, last Task) (removed TaskSet) {
	removed = s.Within(first, last)
	from := s.reaching(first)
	to := from
	var kept TaskSet
	for ; to < len(*s) && (*s)[to].First <= last; to++ {
		r := (*s)[to]
		if before, ok := r.within(0, first-1); ok {
			kept = append(kept, before)
		}
		if after, ok := r.within(last+1, MaxTaskIndex); ok {
			kept = append(kept, after)
		}
	}
	*s = slices.Replace(*s, from, to, kept...)
	return removed
}

// Take removes one member.
func (s *TaskSet) Take(task Task) {
	if r := &(*s)[0]; r.First == task && r.Last != task {
		r.First += r.Step
	} else if r.First == task {
		*s = (*s)[1:]
	} else {
		s.Cut(task, task)
	}
}

// Restore puts back ranges that Cut removed from this set, or from one set.
func (s *TaskSet) Restore(ranges TaskSet) {
	for _, r := range ranges {
		*s = slices.Insert(*s, s.reaching(r.First), r)
	}
}

// Include is Restore for ranges that were cut from all. It joins neighbours, so that tasks which come one by one take little room.
func (s *TaskSet) Include(ranges, all TaskSet) {
	for _, r := range ranges {
		home, from := all[all.reaching(r.First)], s.reaching(r.First)
		to, set := from, *s
		if r.Step = home.Step; from > 0 && r.First > home.First && set[from-1].Last == r.First-r.Step {
			from, r.First = from-1, set[from-1].First
		}
		if to < len(set) && r.Last < home.Last && set[to].First == r.Last+r.Step {
			to, r.Last = to+1, set[to].Last
		}
		*s = slices.Replace(set, from, to, r)
	}
}

// Inside returns the members that lie within any of the ranges, whatever the steps of those.
func (s TaskSet) Inside(ranges TaskSet) (members TaskSet) {
	for _, r := range ranges {
		members = append(members, s.Within(r.First, r.Last)...)
	}
	return members
}

// Covers reports whether every member of other is one of s.
func (s TaskSet) Covers(other TaskSet) bool {
	var covered int64
	for _, r := range s {
		for _, piece := range other.Within(r.First, r.Last) {
			if (piece.First-r.First)%r.Step != 0 || piece.First != piece.Last && piece.Step%r.Step != 0 {
				return false
			}
			covered += TaskSet{piece}.Count()
		}
	}
	return covered == other.Count()
}

func (s TaskSet) String() string {
	parts := make([]string, len(s))
	for i, r := range s {
		switch {
		case r.First == r.Last:
			parts[i] = fmt.Sprint(r.First)
		case r.Step == 1:
			parts[i] = fmt.Sprintf("%d-%d", r.First, r.Last)
		default:
			parts[i] = fmt.Sprintf("%d-%d:%d", r.First, r.Last, r.Step)
		}
	}
	return strings.Join(parts, ",")
}

// ParseTasks reads a list such as 1,5-9,20-100:10.
func ParseTasks(text string) (TaskSet, error) {
	if strings.Count(text, ",") >= MaxArrayRanges {
		return nil, Errorf(TooLarge, "a list of tasks may have at most %d ranges", MaxArrayRanges)
	}
	var set TaskSet
	for part := range strings.SplitSeq(text, ",") {
		r, err := parseRange(part)
		if err != nil {
			return nil, err
		}
		set = append(set, r)
	}
	slices.SortFunc(set, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	for i := 1; i < len(set); i++ {
		if set[i].First <= set[i-1].Last {
			return nil, Errorf(Invalid, "task ranges %s and %s overlap", set[i-1:i], set[i:i+1])
		}
	}
	return set, nil
}

func parseRange(text string) (Range, error) {
	span, step, stepped := strings.Cut(text, ":")
	first, last, ranged := strings.Cut(span, "-")
	if !ranged {
		last = first
	}
	if !stepped {
		step = "1"
	}
	var numbers [3]Task
	for i, field := range []string{first, last, step} {
		number, err := strconv.ParseUint(strings.TrimSpace(field), 10, 31)
		if err != nil || stepped && !ranged {
			return Range{}, Errorf(Invalid, "%.40q is not a task range; write it like 7, 1-100 or 1-100:2, with numbers up to %d",
				text, MaxTaskIndex)
		}
		numbers[i] = Task(number)
	}
	r := Range{numbers[0], numbers[1], numbers[2]}
	if r.Step == 0 {
		return Range{}, Errorf(Invalid, "task range %q has a step of zero", text)
	}
	r, ok := r.within(r.First, r.Last)
	if !ok {
		return Range{}, Errorf(Invalid, "task range %q ends before it starts", text)
	}
	return r, nil
}

// ParseArray reads tasks with an optional limit on how many run at once: 1-1000:2%50.
func ParseArray(text string) (tasks TaskSet, atOnce int64, err error) {
	list, limit, limited := strings.Cut(text, "%")
	if limited {
		if atOnce, err = strconv.ParseInt(strings.TrimSpace(limit), 10, 32); err != nil || atOnce < 1 {
			return nil, 0, Errorf(Invalid, "%.40q after %% must be a positive number of tasks to run at once", limit)
		}
	}
	if tasks, err = ParseTasks(list); err != nil {
		return nil, 0, err
	}
	if count := tasks.Count(); count > MaxArrayTasks {
		return nil, 0, Errorf(TooLarge, "the array has %d tasks; the limit is %d", count, MaxArrayTasks)
	}
	return tasks, atOnce, nil
}

// ParseSpans reads tasks of an existing job, where a range means all that the job has in it.
func ParseSpans(text string) (TaskSet, error) {
	if strings.Contains(text, ":") {
		return nil, Errorf(Invalid, "%.40q has a step; name tasks like 7, 1-100 or 3,7-9", text)
	}
	return ParseTasks(text)
}
