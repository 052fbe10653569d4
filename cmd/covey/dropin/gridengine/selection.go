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

// tasksMark joins a job and its -t in one word. No argument can have it.
const tasksMark = "\x00"

// read takes the arguments, in which -t belongs to the job before it.
func (s *selection) read(call *kit.Call, more ...kit.Option[selection]) (err error) {
	var args []string
	for i := 0; i < len(call.Args); i++ {
		if last := len(args) - 1; call.Args[i] == "-t" && last >= 0 && i+1 < len(call.Args) {
			args[last] += tasksMark + strings.ReplaceAll(call.Args[i+1], ",", ";")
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
		name, tasks, _ := strings.Cut(word, tasksMark)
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
			own, _ := ownName(call) // it only adorns the complaint
			fmt.Fprintln(out, cli.Printable(s.absence(strings.Replace(word, tasksMark, ".", 1), own, isID)))
		}
	}
	return all, nil
}

func (s *selection) absence(word, own string, isID bool) string {
	if isID {
		return fmt.Sprintf("denied: job %q does not exist", word)
	} else if len(s.words) == 0 {
		return "There is no job registered for the following users: " + strings.Join(s.users, ",")
	}
	return fmt.Sprintf("The job %s of user(s) %s does not exist", word, cmp.Or(strings.Join(s.users, ","), own))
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
