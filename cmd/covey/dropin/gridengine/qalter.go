package gridengine

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
)

// alterable has what qalter calls the thing that an option changes, or nothing if it says nothing of that.
var alterable = []pair{
	{"-A", "account"}, {"-cwd", "working directory"}, {"-wd", "working directory"}, {"-e", "stderr path list"}, {"-j", "output merge behaviour"},
	{"-l", "hard resource list"}, {"-N", "job name"}, {"-o", "stdout path list"}, {"-p", "priority"}, {"-P", "project"}, {"-pe", "slot range"},
	{"-q", "hard queue list"}, {"-r", "restart behaviour"}, {"-ac", "context"}, {"-dc", "context"}, {"-sc", "context"},
	{"-hard", ""}, {"-soft", ""}, {"-R", ""},
}

// alterOptions are those of qsub, but for the two that go to holds and to the selection.
func alterOptions(s *selection, holds *string) kit.Table[request] {
	table := slices.Clone(submitOptions())
	for i, option := range table {
		switch {
		case option.Name == "-h":
			table[i] = kit.Option[request]{Name: "-h", Values: "u|U", About: "hold the job, or release it", Set: text(func(*request) *string { return holds })}
		case option.Name == "-u":
			table[i] = usersOption(func(*request) *[]string { return &s.users })
		case option.Set != nil && !slices.ContainsFunc(alterable, func(p pair) bool { return p.name == option.Name }):
			table[i].Set, table[i].Refused = nil, "it is fixed when the job is submitted"
		}
	}
	return table
}

func qalter(call *kit.Call) error {
	var s selection
	var holds string
	var options []kit.Given[request]
	table := alterOptions(&s, &holds)
	for args := call.Args; len(args) > 0; {
		more, rest, err := splitOptions(table, args)
		if err != nil {
			return usage(call, table, "[options] JOB...", 1, err)
		}
		if options, args = append(options, more...), rest; len(args) > 0 {
			s.words, args = append(s.words, args[0]), args[1:]
		}
	}
	given := newRequest()
	if err := kit.Apply(call, &given, options); err != nil {
		return err
	}
	release := holds != "" && strings.Trim(holds, "UOSn") == ""
	if len(options) == 0 {
		return errors.New("there is nothing to change; -help lists the options")
	} else if !release && strings.Trim(holds, "uos") != "" {
		return fmt.Errorf("-h takes u, o or s to hold, and U, O, S or n to release, not %.40q", holds)
	}
	return buffered(func(out *bufio.Writer) error {
		all, err := s.find(call, out)
		for _, each := range all {
			if each.tasks != nil {
				return errors.New("a job is altered whole, so name it without tasks")
			} else if err := alter(call, out, each, &given, options); err != nil {
				return err
			}
		}
		if err == nil && holds != "" { // last, so that a job does not start unchanged
			err = setHold(call, out, all, !release)
		}
		return cmp.Or(err, s.outcome(1))
	})
}

func alter(call *kit.Call, out *bufio.Writer, which chosen, given *request, options []kit.Given[request]) error {
	var said []string
	for _, each := range alterable {
		if each.value != "" && slices.ContainsFunc(options, func(o kit.Given[request]) bool { return o.Name == each.name }) {
			said = append(said, fmt.Sprintf("modified %s of job %d\n", each.value, which.ID))
		}
	}
	if said == nil {
		return nil
	}
	job, err := call.Client.Job(call.Context, which.ID)
	if err != nil {
		return err
	}
	before, after := requestOf(&job), requestOf(&job)
	after.hard.makeWayFor(given.hard)
	after.soft.makeWayFor(given.soft)
	if err := kit.Apply(call, &after, options); err != nil {
		return err
	}
	changes, err := changesFor(call, &job, &before, &after)
	if err != nil {
		return fmt.Errorf("job %d: %w", job.ID, err)
	}
	jobs, err := call.Client.Edit(call.Context, changes, api.Target{Job: job.ID})
	if err != nil {
		return err
	} else if jobs[0].State.Ended() {
		return fmt.Errorf("job %d has ended", job.ID)
	}
	_, err = out.WriteString(strings.Join(slices.Compact(said), ""))
	return err
}

// makeWayFor has the resources that qalter is given replace the old ones, where qsub would add to them.
func (w *wishes) makeWayFor(given wishes) {
	if given.resources != nil {
		w.resources = nil
	}
}

// altered returns nil if the value stays.
func altered[T comparable](before, after T) *T {
	if before == after {
		return nil
	}
	return &after
}

// changesFor has only what differs between the two requests, so that the rest stays as `covey edit` or `covey submit` has set it.
func changesFor(call *kit.Call, job *api.Job, before, after *request) (api.Changes, error) {
	old, next := &api.Submission{Manner: &api.Manner{}}, &api.Submission{Manner: &api.Manner{}, Workdir: job.Workdir}
	oldPlace, _ := before.place(call, old) // a name that is gone must not keep it from being replaced
	nextPlace, err := after.place(call, next)
	o, originErr := originOf(call)
	if err := cmp.Or(err, originErr); err != nil {
		return api.Changes{}, err
	}
	switch {
	case !strings.EqualFold(oldPlace.environment, nextPlace.environment):
		return api.Changes{}, errors.New("its parallel environment is fixed when it is submitted; -pe can change only the slots")
	case !slices.Equal(oldPlace.ulimits, nextPlace.ulimits) || old.Manner.CPUTime != next.Manner.CPUTime || !reflect.DeepEqual(old.Manner.Warning, next.Manner.Warning):
		return api.Changes{}, errors.New("s_rt and the limits on CPU time, stack, file and core size are fixed when it is submitted; -l must repeat them as they are")
	case next.Memory != "" && next.Manner.SoftMemory != (job.Tags[tagSoftMemory] != ""):
		return api.Changes{}, errors.New("whether its memory is a limit, as h_vmem, or only booked, as mem_free, is fixed when it is submitted")
	}
	changes := api.Changes{
		Name: altered(before.name, after.name), Priority: altered(job.Priority, int32(after.priority)), NoRequeue: altered(job.NoRequeue, !after.rerun),
		Memory: altered(old.Memory, next.Memory), Time: altered(old.Time, next.Time), Slots: altered(old.Slots, next.Slots),
		Require: altered(old.Require, next.Require), Rank: altered(old.Rank, next.Rank), Resources: map[string]float64{}, Tags: after.tags(),
	}
	if old.Queue != next.Queue || !slices.Equal(before.hard.queues, after.hard.queues) {
		changes.Queue = &next.Queue
	}
	for name := range old.Resources {
		changes.Resources[name] = 0
	}
	if maps.Copy(changes.Resources, next.Resources); changes.Name != nil {
		err = checkName(after.name)
	}
	if err == nil && after.workdir != before.workdir {
		next.Workdir, err = o.folder(after.workdir)
		changes.Workdir = &next.Workdir
	}
	if err == nil && (after.output != before.output || after.errors != before.errors || after.merge != before.merge) {
		next.Output, next.Error = job.Output, job.Error
		err = after.streams(o, next, job.Tags[tagFolder] != "")
		changes.Output, changes.Error = &next.Output, &next.Error
	}
	return changes, err
}
