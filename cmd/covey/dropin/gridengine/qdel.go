package gridengine

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// selection is the jobs that qdel, qhold, qrls or qalter is to act on.
type selection struct {
	users, words []string
	// missed says that a word has named no job, which does not keep the command from the others.
	missed bool
}

// chosen is a job, or if tasks is set some of its unfinished ones.
type chosen struct {
	api.Activity
	tasks model.TaskSet
}

func usersOption[T any](field func(*T) *[]string) kit.Option[T] {
	return kit.Option[T]{Name: "-u", Values: "USER,...", About: "the jobs of these users; only an admin sees those of others", Set: list(field)}
}

// read takes the arguments, in which -t belongs to the job before it.
func (s *selection) read(call *kit.Call, more ...kit.Option[selection]) (err error) {
	var args []string
	for i := 0; i < len(call.Args); i++ {
		if last := len(args) - 1; call.Args[i] == "-t" && last >= 0 && i+1 < len(call.Args) {
			args[last] += " " + strings.ReplaceAll(call.Args[i+1], ",", ";")
			i++
		} else {
			args = append(args, call.Args[i])
		}
	}
	call.Args = args
	s.words, err = parse(call, append(more, usersOption(func(s *selection) *[]string { return &s.users })), s, "[JOB[.TASKS] [-t TASKS]]...")
	return err
}

// find says on out which words name no job.
func (s *selection) find(call *kit.Call, out *bufio.Writer) (all []chosen, err error) {
	words := strings.FieldsFunc(strings.Join(s.words, ","), func(r rune) bool { return r == ',' })
	if len(words) == 0 && len(s.users) == 0 {
		return nil, errors.New("name the jobs by id or name, or their users with -u")
	} else if len(words) == 0 {
		words = []string{"*"}
	}
	finder := newFinder(call, s.users)
	for _, word := range words {
		name, tasks, _ := strings.Cut(word, " ")
		target, isID := kit.ParseJobID(name)
		if isID && target.Tasks != "" {
			tasks = target.Tasks
		}
		jobs, err := finder.find(name)
		if model.CodeOf(err) == model.Forbidden {
			s.missed = true
			fmt.Fprintln(out, "denied:", err)
			continue
		} else if err != nil {
			return nil, err
		}
		found := len(all)
		for _, job := range jobs {
			each := chosen{Activity: job}
			if tasks != "" {
				if each.tasks, err = unfinishedAmong(job, strings.ReplaceAll(tasks, ";", ",")); err != nil {
					return nil, err
				}
			}
			if (tasks == "" || each.tasks != nil) && (len(s.users) == 0 || !isID || isAmong(s.users, job.User)) {
				all = append(all, each)
			}
		}
		if len(all) == found {
			s.missed = true
			fmt.Fprintln(out, cli.Printable(s.absence(word, isID)))
		}
	}
	return all, nil
}

func (s *selection) absence(word string, isID bool) string {
	if isID {
		return fmt.Sprintf("denied: job %q does not exist", strings.Replace(word, " ", ".", 1))
	} else if len(s.words) == 0 {
		return "There is no job registered for the following users: " + strings.Join(s.users, ",")
	}
	return fmt.Sprintf("The job %s of user(s) %s does not exist", word, strings.Join(append(s.users, "$user")[:max(1, len(s.users))], ","))
}

func (s *selection) outcome(code int) error {
	if s.missed {
		return kit.Fail(code, "")
	}
	return nil
}

func pendingOf(job api.Activity) (tasks model.TaskSet) {
	for _, list := range []string{job.Ready, job.Dependent, job.Parked} {
		tasks = append(tasks, rangesOf(list)...)
	}
	return tasks
}

// rangesOf reads a list of the server's, which may have more ranges than a user may give.
func rangesOf(list string) (tasks model.TaskSet) {
	for _, part := range splitList(list) {
		one, _ := model.ParseTasks(part)
		tasks = append(tasks, one...)
	}
	return tasks
}

// unfinishedAmong returns spans, with no steps, that have just the job's unfinished tasks of a list.
func unfinishedAmong(job api.Activity, list string) (spans model.TaskSet, err error) {
	wanted, err := parseTasks(list)
	unfinished := pendingOf(job)
	for _, running := range job.Running {
		unfinished = append(unfinished, model.OneTask(running.Task)...)
	}
	for _, want := range wanted {
		for _, have := range unfinished {
			for _, both := range (model.TaskSet{have}).Within(want.First, want.Last) {
				if want.Step == 1 && have.Step == 1 {
					spans = append(spans, both)
					continue
				}
				for task := both.First; task <= both.Last; task += both.Step {
					if (task-want.First)%want.Step == 0 {
						spans = append(spans, model.OneTask(task)...)
					}
				}
			}
		}
	}
	slices.SortFunc(spans, func(a, b model.Range) int { return int(a.First - b.First) })
	return spans, err
}

func targetsOf(all []chosen) (targets []api.Target) {
	for _, each := range all {
		if each.tasks == nil {
			targets = append(targets, api.Target{Job: each.ID})
		}
		for spans := range slices.Chunk(each.tasks, model.MaxArrayRanges-1) {
			targets = append(targets, api.Target{Job: each.ID, Tasks: spans.String()})
		}
	}
	return targets
}

func qdel(call *kit.Call) error {
	var s selection
	if err := s.read(call, kit.Option[selection]{Name: "-f", About: "accepted: a job on a lost node ends when its lease does", Set: nothing[selection]}); err != nil {
		return err
	}
	return buffered(func(out *bufio.Writer) error {
		all, err := s.find(call, out)
		if err != nil {
			return err
		}
		if _, err := call.Client.Cancel(call.Context, targetsOf(all)...); err != nil {
			return err
		}
		user, err := ownName(call)
		for _, each := range all {
			for _, deed := range each.deletions() {
				fmt.Fprintln(out, user, deed)
			}
		}
		return cmp.Or(err, s.outcome(1))
	})
}

// deletions tells what has been done to a job.
func (c chosen) deletions() (deeds []string) {
	pending := slices.Clone(c.tasks)
	for _, running := range c.Running {
		if !c.Array {
			return []string{fmt.Sprintf("has registered the job %d for deletion", c.ID)}
		} else if c.tasks == nil || len(pending.Cut(running.Task, running.Task)) > 0 {
			deeds = append(deeds, fmt.Sprintf("has registered the job-array task %d.%d for deletion", c.ID, running.Task))
		}
	}
	switch {
	case c.tasks == nil && len(pendingOf(c.Activity)) > 0 || !c.Array:
		return append(deeds, fmt.Sprintf("has deleted job %d", c.ID))
	case pending.Count() == 1:
		return append(deeds, fmt.Sprintf("has deleted job-array task %d.%s", c.ID, pending))
	case pending.Count() > 1:
		return append(deeds, fmt.Sprintf("has deleted job-array tasks %s of job %d", formatTasks(pending.String()), c.ID))
	}
	return deeds
}

// codeNoSuchHold is what qhold and qrls exit with for a job that is not there.
const codeNoSuchHold = 3

func qhold(call *kit.Call) error { return changeHold(call, true) }
func qrls(call *kit.Call) error  { return changeHold(call, false) }

func changeHold(call *kit.Call, hold bool) error {
	var s selection
	kinds := kit.Option[selection]{Name: "-h", Values: "u|o|s", About: "accepted: a job has one hold, which is an admin's if one has set it", Set: func(_ *selection, w []string) error {
		if w[0] == "" || strings.Trim(w[0], "uos") != "" {
			return fmt.Errorf("it takes u, o or s, not %.40q", w[0])
		}
		return nil
	}}
	if err := s.read(call, kinds); err != nil {
		return err
	}
	return buffered(func(out *bufio.Writer) error {
		all, err := s.find(call, out)
		if err == nil {
			err = setHold(call, out, all, hold)
		}
		return cmp.Or(err, s.outcome(codeNoSuchHold))
	})
}

func setHold(call *kit.Call, out *bufio.Writer, all []chosen, hold bool) error {
	change := call.Client.Release
	if hold {
		change = call.Client.Hold
	}
	if _, err := change(call.Context, targetsOf(all)...); err != nil {
		return err
	}
	for _, each := range all {
		fmt.Fprintf(out, "modified hold of job %d\n", each.ID)
	}
	return nil
}
