package torque

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

func (e entry) attributes() (a attributes) {
	job, ran := e.job, e.outcome()
	tag := func(name string) string { return job.Tags[tagPrefix+name] }
	a.add("Job_Name", e.name())
	a.add("Job_Owner", job.User+"@"+cmp.Or(tag("submit_host"), server))
	if e.running != nil || e.state == 'C' && !ran.Started.IsZero() {
		a.add("resources_used.cput", clock(ran.CPUTime))
		a.add("resources_used.mem", kilobytes(ran.PeakMemory))
		a.add("resources_used.walltime", clock(e.elapsed()))
	}
	a.add("job_state", string(e.state))
	a.add("queue", job.Queue)
	a.add("server", server)
	a.add("Account_Name", tag("Account_Name"))
	a.add("ctime", job.Submitted)
	a.add("depend", dependencies(job.Order))
	a.add("Error_Path", e.path(job.Error))
	a.add("exec_host", e.execHost())
	a.add("Execution_Time", job.Begin)
	a.add("Hold_Types", map[bool]string{true: "u", false: "n"}[e.activity.Held])
	a.add("Join_Path", cmp.Or(tag("Join_Path"), "n"))
	a.add("Keep_Files", cmp.Or(tag("Keep_Files"), "n"))
	a.add("Output_Path", e.path(job.Output))
	a.add("Priority", job.Priority)
	a.add("qtime", job.Submitted)
	a.add("Rerunable", map[bool]string{true: "False", false: "True"}[job.NoRequeue])
	resources := shownResources(job)
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		a.add(resourcePrefix+name, resources[name])
	}
	if dir := tag("init_work_dir"); dir != "" {
		a.add("Variable_List", "PBS_O_HOST="+tag("submit_host")+",PBS_O_WORKDIR="+dir)
	}
	a.add("euser", job.User)
	a.add("comment", ran.Reason)
	if e.state == 'C' && ran.ExitCode != nil {
		a.add("exit_status", exitStatus(ran))
	}
	if e.task != nil {
		a.add("job_array_id", e.task.Task)
	} else {
		a.add("job_array_request", job.Array)
	}
	a.add("start_time", ran.Started)
	a.add("comp_time", ran.Ended)
	for _, name := range []string{"submit_host", "init_work_dir", "node_exclusive", "notes"} {
		a.add(name, tag(name))
	}
	return a
}

// resourcesOf returns the list that a job was submitted with.
func resourcesOf(job *api.Job) map[string]string {
	list := map[string]string{}
	for tag, value := range job.Tags {
		if name, is := strings.CutPrefix(tag, tagPrefix+resourcePrefix); is {
			list[name] = value
		}
	}
	return list
}

func shownResources(job *api.Job) map[string]string {
	list := resourcesOf(job)
	nodes, cpus, memory := sizeOf(job)
	if list["nodect"], list["walltime"] = fmt.Sprint(nodes), ""; job.TimeLimit > 0 {
		list["walltime"] = clock(job.TimeLimit)
	}
	if list["nodes"]+list["procs"] == "" {
		list["ncpus"] = fmt.Sprint(cpus)
	}
	if list["mem"]+list["pmem"] == "" && memory > 0 {
		list["mem"] = kilobytes(memory)
	}
	return list
}

// sizeOf returns the least that a task of the job takes in all.
func sizeOf(job *api.Job) (slots int64, cpus float64, memory model.Bytes) {
	if job.Parallel == nil {
		return 1, job.CPUs, job.Memory
	}
	least, _, _ := strings.Cut(job.Parallel.Slots, "-")
	slots, _ = strconv.ParseInt(least, 10, 64)
	master, _ := model.ParseBytes(job.Parallel.MasterMemory) // zero unless it has its own
	return slots, float64(slots-1)*job.CPUs + *cmp.Or(job.Parallel.MasterCPUs, &job.CPUs), model.Bytes(slots-1)*job.Memory + cmp.Or(master, job.Memory)
}

func dependencies(order api.Order) string {
	var kinds []string
	for i, ids := range [][]model.JobID{order.AfterStart, order.AfterOK, order.AfterFail, order.AfterAny} {
		if kind := []string{"after", "afterok", "afternotok", "afterany"}[i]; len(ids) > 0 {
			for _, id := range ids {
				kind += ":" + jobID(id, false)
			}
			kinds = append(kinds, kind)
		}
	}
	return strings.Join(kinds, ",")
}

func (e entry) path(pattern string) string {
	if pattern == "" {
		return ""
	}
	fields := []string{"{{", "{", "{job}", fmt.Sprint(e.job.ID), "{name}", strings.ReplaceAll(e.job.Name, "/", "_"), "-{task}", "", ".{task}", ""}
	if e.task != nil {
		fields = append(fields[:6], "{task}", fmt.Sprint(e.task.Task))
	}
	return cmp.Or(e.job.Tags[tagPrefix+"submit_host"], server) + ":" + strings.NewReplacer(fields...).Replace(pattern)
}

// execHost numbers the job's processors on each node from zero.
func (e entry) execHost() string {
	hosts, seen := e.hosts(), map[string]int{}
	for i, node := range hosts {
		hosts[i] = fmt.Sprint(node, "/", seen[node])
		seen[node]++
	}
	return strings.Join(hosts, "+")
}

// hosts returns the lines of the job's PBS_NODEFILE, if they are still known.
func (e entry) hosts() (hosts []string) {
	var layout []api.Share
	switch {
	case e.running != nil:
		layout = e.running.Layout
	case e.state != 'C':
	case e.job.Parallel != nil && !e.activity.Array:
		layout = e.job.Layout
	case e.job.Parallel == nil && e.task != nil && e.task.Node != "":
		return []string{e.task.Node}
	case e.job.Parallel == nil && !e.activity.Array && len(e.job.Nodes) == 1:
		return slices.Clone(e.job.Nodes)
	}
	terms := cmp.Or(e.job.Parallel, &api.Parallel{})
	for i, share := range layout {
		lines := share.Slots * max(terms.Ranks, 1)
		if i == 0 && lines > 0 && terms.MasterRanks > 0 {
			lines += terms.MasterRanks - max(terms.Ranks, 1)
		}
		hosts = append(hosts, slices.Repeat([]string{share.Node}, int(lines))...)
	}
	return hosts
}

// exitStatus has Torque's negative numbers for what the system did to a job, and adds 256 to a signal.
func exitStatus(ran api.Task) int {
	reason := ran.Reason
	if strings.HasPrefix(reason, "task ") { // of an array
		_, reason, _ = strings.Cut(reason, ": ")
	}
	was := func(cause model.Cause) bool { return strings.HasPrefix(reason, cause.String()) }
	switch code := *ran.ExitCode; {
	case ran.State == model.Succeeded, was(model.CauseExit):
		return code
	case ran.State == model.Cancelled:
		return 256 + 15
	case was(model.CauseSignal):
		return 256 + code - 128
	case was(model.CauseOutOfMemory):
		return -10
	case was(model.CauseTimeLimit) && strings.HasSuffix(reason, "CPU time"):
		return -12
	case was(model.CauseTimeLimit):
		return -11
	}
	return -1
}
