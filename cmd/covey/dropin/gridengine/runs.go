package gridengine

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// run is the last attempt of a task, as a record of qacct.
type run struct {
	api.Task
	job *api.Job
}

func (r *run) tag(name string) string { return cmp.Or(r.job.Tags[name], "NONE") }

func (r *run) wallclock() float64 {
	if r.Started.IsZero() || r.Ended.IsZero() {
		return 0
	}
	return r.Ended.Sub(r.Started).Seconds()
}

// runsOf leaves out the tasks that run or wait, and those that were deleted before they started.
func runsOf(call *kit.Call, job *api.Job) (runs []*run, err error) {
	tasks := []api.Task{kit.AsTask(job)}
	if len(job.Layout) > 0 {
		tasks[0].Node = job.Layout[0].Node
	} else if len(job.Nodes) > 0 {
		tasks[0].Node = job.Nodes[0]
	}
	switch {
	case job.Array != "" && job.Tasks.Ended() > 0:
		tasks, err = call.Client.Tasks(call.Context, api.Target{Job: job.ID}, false)
	case job.Array != "":
		return nil, nil
	case job.State == model.Pending && !job.Started.IsZero():
		if active, err := call.Client.Activity(call.Context, api.ActivityQuery{Job: job.ID}); len(active) == 1 && active[0].Parked != "" {
			return []*run{{tasks[0], job}}, err
		}
	}
	for _, task := range tasks {
		if task.State.Ended() && task.ExitCode != nil && (task.State != model.Cancelled || !task.Started.IsZero()) {
			runs = append(runs, &run{task, job})
		}
	}
	slices.SortStableFunc(runs, func(a, b *run) int { return a.Ended.Compare(b.Ended) })
	return runs, err
}

// outcome returns the fields failed, with its words, and exit_status.
func (r *run) outcome() (failed int, why string, status int) {
	const killed = 128 + int(syscall.SIGKILL)
	switch {
	case r.ExitCode == nil && strings.Contains(r.Reason, fmt.Sprint(model.CauseExit, " ", codeHold)):
		return 30, "application error returned", codeHold
	case r.ExitCode == nil:
		return 26, "opening input/output file", 0
	case r.State == model.Cancelled:
		return 100, "assumedly after job", killed
	case r.State == model.Succeeded || hasCause(r.Reason, model.CauseExit, model.CauseNotFound):
		return 0, "", *r.ExitCode
	case hasCause(r.Reason, model.CauseTimeLimit, model.CauseOutOfMemory):
		return 37, "qmaster enforced h_rt, h_cpu, or h_vmem limit", killed
	case hasCause(r.Reason, model.CausePassedOver):
		return 28, "changing into working directory", *r.ExitCode
	}
	return 100, "assumedly after job", *r.ExitCode
}

func (r *run) write(out *bufio.Writer) {
	padded := func(key string, value any) { fmt.Fprintf(out, "%-12s %-20s\n", key, cli.Printable(fmt.Sprint(value))) }
	plain := func(key string, value any) { fmt.Fprintf(out, "%-12s %v\n", key, value) }
	fmt.Fprintln(out, rule)
	for _, each := range []pair{
		{"qname", shownQueue(r.job.Queue)}, {"hostname", cmp.Or(r.Node, "UNKNOWN")}, {"group", cmp.Or(ownerOf(r.job.User).group, "UNKNOWN")}, {"owner", r.job.User},
		{"project", r.tag(tagProject)}, {"department", "defaultdepartment"}, {"jobname", r.job.Name}, {"jobnumber", fmt.Sprint(r.job.ID)},
	} {
		padded(each.name, each.value)
	}
	if r.job.Array == "" {
		plain("taskid", "undefined")
	} else {
		padded("taskid", r.Task.Task)
	}
	padded("account", cmp.Or(r.job.Tags[tagAccount], defaultAccount))
	padded("priority", r.job.Priority)
	padded("qsub_time", formatTime(r.job.Submitted, "-/-"))
	padded("start_time", formatTime(r.Started, "-/-"))
	padded("end_time", formatTime(r.Ended, "-/-"))
	padded("granted_pe", r.tag(tagEnvironment))
	padded("slots", slotsOf(r.job))
	failed, why, status := r.outcome()
	plain("failed", fmt.Sprintf("%-3d %1s", failed, prefixed(": ", why)))
	if name := signalOf(status).String(); signalOf(status) != 0 {
		plain("exit_status", fmt.Sprintf("%-20d (%s%s)", status, strings.ToUpper(name[:1]), name[1:]))
	} else {
		padded("exit_status", status)
	}
	cpu, peak := fmt.Sprintf("%.3fs", r.CPUTime), formatMemory(r.PeakMemory, 3)+"B"
	// What covey does not measure is zero, as it is for Grid Engine where the system does not.
	plain("ru_wallclock", fmt.Sprintf("%.0fs", r.wallclock()))
	plain("ru_utime", cpu)
	plain("ru_stime", "0.000s")
	plain("ru_maxrss", peak)
	for _, key := range []string{"ixrss", "ismrss", "idrss", "isrss"} {
		plain("ru_"+key, "0.000B")
	}
	for key := range strings.FieldsSeq("minflt majflt nswap inblock oublock msgsnd msgrcv nsignals nvcsw nivcsw") {
		padded("ru_"+key, 0)
	}
	for _, each := range []pair{
		{"cpu", cpu}, {"mem", "0.000Bs"}, {"io", "0.000B"}, {"iow", "0.000s"}, {"maxvmem", peak}, {"arid", "undefined"}, {"ar_sub_time", "undefined"},
		{"category", cli.Printable(cmp.Or(prefixed("-l ", r.job.Tags[tagHard]), "NONE"))},
	} {
		plain(each.name, each.value)
	}
}
