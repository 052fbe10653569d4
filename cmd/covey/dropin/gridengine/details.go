package gridengine

import (
	"bufio"
	"cmp"
	"fmt"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

const rule = "=============================================================="

// detail is an unfinished job for qstat -j.
type detail struct {
	api.Job
	activity api.Activity
	request  request
	owner    owner
}

// owner is a job's as this machine knows it. The fields of an unknown one are empty.
type owner struct{ uid, gid, group, home string }

func ownerOf(name string) (o owner) {
	if account, err := user.Lookup(name); err == nil {
		o = owner{account.Uid, account.Gid, account.Gid, account.HomeDir}
	}
	if group, err := user.LookupGroupId(o.gid); err == nil {
		o.group = group.Name
	}
	return o
}

// slotsOf returns those that a job's latest task was given, or else the least that it takes.
func slotsOf(job *api.Job) int64 {
	slots := (&row{layout: job.Layout}).granted()
	if slots == 0 && job.Parallel != nil {
		slots, _, _ = parseSlots(job.Parallel.Slots)
	}
	return max(slots, 1)
}

func (l *listing) writeDetails(call *kit.Call, out *bufio.Writer) error {
	finder, words := newFinder(call, l.users), l.jobs
	if len(words) == 0 {
		words = []string{"*"}
	}
	var all []detail
	for _, word := range words {
		jobs, err := finder.find(word)
		if err != nil {
			return err
		}
		for _, brief := range jobs {
			job, err := call.Client.Job(call.Context, brief.ID)
			if err != nil && !kit.IsUnknownJob(err) {
				return err
			} else if err == nil && !job.State.Ended() {
				all = append(all, detail{job, brief, requestOf(&job), ownerOf(job.User)})
			}
		}
	}
	switch {
	case l.xml && len(all) == 0:
		d := &document{out: out, open: []string{"", ""}}
		fmt.Fprint(out, "<?xml version='1.0'?>\n<unknown_jobs >\n")
		for _, word := range l.jobs {
			d.leaf("ST_name", word)
		}
		fmt.Fprintln(out, "</unknown_jobs>")
	case len(all) == 0 && len(l.jobs) > 0:
		return kit.Fail(1, "Following jobs do not exist: \n%s", strings.Join(l.jobs, ", "))
	case l.xml:
		d := newDocument(out, "detailed_job_info", "qstat/detailed_job_info")
		d.start("djob_info")
		for _, each := range all {
			each.writeXML(d)
		}
		d.end()
		d.end()
	default:
		for _, each := range all {
			each.write(out)
		}
	}
	return nil
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

func joined[T any](items []T) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(items), "[]"), " ", ",")
}

func (p pairs) inFull() pairs {
	all := slices.Clone(p)
	for i := range all {
		all[i] = pair{fullName(all[i].name), cmp.Or(all[i].value, "true")}
	}
	return all
}

func (d *detail) write(out *bufio.Writer) {
	say := func(key, value string) {
		if value != "" {
			fmt.Fprintf(out, "%-27s %s\n", key+":", cli.Printable(value))
		}
	}
	r, flag := &d.request, map[bool]string{true: "y"}
	fmt.Fprintln(out, rule)
	for _, each := range []pair{
		{"job_number", fmt.Sprint(d.ID)}, {"exec_file", fmt.Sprint("job_scripts/", d.ID)}, {"submission_time", formatTime(d.Submitted, "")}, {"owner", d.User},
		{"uid", d.owner.uid}, {"group", d.owner.group}, {"gid", d.owner.gid}, {"sge_o_home", d.owner.home}, {"sge_o_log_name", d.User},
		{"sge_o_workdir", d.Tags[tagFolder]}, {"sge_o_host", d.Tags[tagHost]}, {"execution_time", formatTime(d.Begin, "")},
		{"account", cmp.Or(r.account, defaultAccount)}, {"cwd", r.workdir}, {"stderr_path_list", prefixed("NONE:NONE:", r.errors)}, {"merge", flag[r.merge]},
		{"hard resource_list", r.hard.resources.inFull().String()}, {"soft resource_list", r.soft.resources.inFull().String()},
		{"notify", strings.ToUpper(fmt.Sprint(r.notify))}, {"job_name", d.Name}, {"stdout_path_list", prefixed("NONE:NONE:", r.output)},
		{"priority", map[bool]string{true: fmt.Sprint(d.Priority)}[d.Priority != 0]}, {"jobshare", "0"},
		{"hard_queue_list", strings.Join(r.hard.queues, ",")}, {"soft_queue_list", strings.Join(r.soft.queues, ",")}, {"restart", flag[r.rerun]},
		{"shell_list", prefixed("NONE:", r.shell)}, {"job_args", strings.Join(d.Command[min(1, len(d.Command)):], ",")}, {"script_file", strings.Join(d.Command[:min(1, len(d.Command))], "")},
	} {
		say(each.name, each.value)
	}
	if r.environment != "" {
		fmt.Fprintln(out, cli.Printable("parallel environment:  "+r.environment+" range: "+r.slots))
	}
	say("jid_predecessor_list (req)", strings.Join(r.after, ","))
	if d.activity.Dependent != "" {
		say("jid_predecessor_list", joined(d.AfterAny))
		say("ja_ad_predecessor_list", joined(d.AfterEachAny))
	}
	say("project", r.project)
	if r.array != nil {
		say("job-array tasks", r.array.String())
		say("maximum concurrency", strings.TrimPrefix(fmt.Sprint(r.atOnce), "0"))
	}
	say("context", r.context.String())
	say("binding", "NONE")
	say("job_type", "NONE")
	for _, span := range rangesOf(d.activity.Parked) {
		say(fmt.Sprintf("error reason %10d", span.First), d.Reason)
	}
	say("scheduling info", d.schedulingInfo())
}

func (d *detail) schedulingInfo() string {
	if d.activity.Parked != "" {
		return "Job is in error state"
	}
	return d.Reason
}

func formatTime(at time.Time, never string) string {
	if at.IsZero() {
		return never
	}
	return at.Local().Format(time.ANSIC)
}

func (d *detail) writeXML(x *document) {
	r := &d.request
	x.start("element")
	x.leaves("JB_job_number", d.ID, "JB_ar", 0, "JB_exec_file", fmt.Sprint("job_scripts/", d.ID), "JB_submission_time", d.Submitted.Unix(), "JB_owner", d.User,
		"JB_uid", d.owner.uid, "JB_group", d.owner.group, "JB_gid", d.owner.gid, "JB_account", cmp.Or(r.account, defaultAccount), "JB_merge_stderr", r.merge,
		"JB_notify", r.notify, "JB_job_name", d.Name, "JB_jobshare", 0, "JB_priority", d.Priority+1024)
	for _, each := range []pair{{"JB_project", r.project}, {"JB_cwd", r.workdir}, {"JB_pe", r.environment}, {"JB_script_file", strings.Join(d.Command[:min(1, len(d.Command))], "")}} {
		if each.value != "" {
			x.leaf(each.name, each.value)
		}
	}
	for _, each := range []pair{{"JB_stdout_path_list", r.output}, {"JB_stderr_path_list", r.errors}, {"JB_shell_list", r.shell}} {
		if each.value != "" {
			x.start(each.name)
			x.element("path_list", "PN_path", each.value)
			x.end()
		}
	}
	for i, resources := range []pairs{r.hard.resources, r.soft.resources} {
		if len(resources) > 0 {
			x.start([]string{"JB_hard_resource_list", "JB_soft_resource_list"}[i])
			for _, p := range resources.inFull() {
				x.element("qstat_l_requests", "CE_name", p.name, "CE_stringval", p.value)
			}
			x.end()
		}
	}
	tasks := cmp.Or(r.array, new(taskRange(model.OneTask(1)[0])))
	x.start("JB_ja_structure")
	x.element("task_id_range", "RN_min", tasks.First, "RN_max", tasks.Last, "RN_step", tasks.Step)
	if x.end(); len(d.activity.Running) > 0 {
		const statusRunning = 128
		x.start("JB_ja_tasks")
		for _, task := range d.activity.Running {
			x.element("ulong_sublist", "JAT_status", statusRunning, "JAT_task_number", task.Task)
		}
		x.end()
	}
	x.end()
}
