package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// request is what the lines have said so far. Zero is what they have not.
type request struct {
	call *kit.Call
	job  api.Submission

	output, errors, input, export, comment, account string
	appends                                         bool

	tasks, nodes, tasksPerNode, cpusPerTask int64
	memoryPerNode, memoryPerCPU             model.Bytes
	perTask, perNode, perJob                map[string]int64

	// warning is for warnBefore the time limit.
	warning    *api.Warning
	warnBefore time.Duration
}

func newRequest(call *kit.Call) *request {
	return &request{call: call, perTask: map[string]int64{}, perNode: map[string]int64{}, perJob: map[string]int64{}}
}

// layOut gives the job a slot for each node if the lines say anything of nodes, and else one for each of Slurm's tasks.
func (r *request) layOut() error {
	tasks := cmp.Or(r.tasks, cmp.Or(r.nodes, 1)*cmp.Or(r.tasksPerNode, 1))
	nodes := r.nodes
	if r.tasksPerNode > 0 {
		nodes = max(nodes, (tasks+r.tasksPerNode-1)/r.tasksPerNode)
	} else if r.memoryPerNode > 0 || len(r.perNode)+len(r.perJob) > 0 {
		nodes = max(nodes, 1)
	}
	slots := min(cmp.Or(nodes, tasks), tasks)
	if tasks%slots != 0 || r.nodes > 0 && slots > r.nodes {
		return fmt.Errorf("%d tasks do not go evenly onto %d nodes; change --ntasks, --ntasks-per-node or --nodes", tasks, cmp.Or(r.nodes, slots))
	}
	ranks := tasks / slots
	cpus := ranks * cmp.Or(r.cpusPerTask, 1)
	if r.job.CPUs = new(float64(cpus)); tasks > 1 {
		r.job.Slots = strconv.FormatInt(slots, 10)
	}
	if tasks > 1 && nodes > 0 {
		r.job.Spread, r.job.Ranks = "1", ranks
	}
	if memory := float64(r.memoryPerNode) + float64(r.memoryPerCPU)*float64(cpus); memory > 0 {
		r.job.Memory = strconv.FormatFloat(memory, 'f', 0, 64) + "B"
	}
	r.job.Resources = map[string]float64{}
	for name, count := range r.perTask {
		r.job.Resources[name] = float64(count * ranks)
	}
	for name, count := range r.perNode {
		r.job.Resources[name] = float64(count)
	}
	for name, count := range r.perJob {
		if count%slots != 0 {
			return fmt.Errorf("%d of %s do not go evenly onto %d nodes", count, name, slots)
		}
		r.job.Resources[name] = float64(count / slots)
	}
	return nil
}

// finish does what depends on the job's final form, which covey's own flags may have changed.
func (r *request) finish(job *api.Submission) error {
	job.Manner = &api.Manner{Variables: map[string]string{}, Overwrite: !r.appends && r.output+r.errors != ""}
	for _, inherited := range []map[string]string{job.Env, job.InheritedEnv} { // those of a job that submits this one
		maps.DeleteFunc(inherited, func(name, _ string) bool { return strings.HasPrefix(name, "SLURM_") })
	}
	if r.comment != "" {
		job.Tags = map[string]string{"comment": r.comment}
	}
	// As in Slurm, each task of an array has an id of its own: scripts name folders after it, and remove them.
	fields := map[byte]string{'j': "{job}", 'A': "{job}", 'a': "4294967294", 'x': "{name}", 'N': "{node}", 'n': "0", 't': "0", 's': "batch", '%': "%"}
	if job.Array != "" || job.EachLine != nil {
		fields['j'], fields['a'] = "{job}_{task}", "{task}"
	}
	fields['J'], fields['u'] = fields['j'], api.Literal(userName())
	output, outputErr := pattern(r.output, fields)
	errorOutput, errorErr := pattern(cmp.Or(r.errors, r.output), fields)
	input, inputErr := pattern(r.input, fields)
	job.Output, job.Error, job.Manner.StdinFile = cmp.Or(job.Output, output), cmp.Or(job.Error, errorOutput), input
	maps.Copy(job.Manner.Variables, r.variables(job, fields['j']))
	if err := cmp.Or(outputErr, errorErr, inputErr, r.addWarning(job)); err != nil {
		return model.Errorf(model.Invalid, "%v", err)
	}
	return nil
}

func (r *request) addWarning(job *api.Submission) error {
	if r.warning == nil || job.Time == "" {
		return nil
	}
	limit, err := model.ParseDuration(job.Time)
	r.warning.After, job.Manner.Warning = model.FormatDuration(max(limit-r.warnBefore, time.Second)), r.warning
	r.warning.FirstOnly = r.warning.FirstOnly && job.Slots == ""
	return err
}

// pattern turns a path with fields such as %j into one of covey's.
func pattern(path string, fields map[byte]string) (string, error) {
	var text strings.Builder
	for {
		before, rest, found := strings.Cut(path, "%")
		if text.WriteString(api.Literal(before)); !found {
			return text.String(), nil
		}
		if rest == "" || fields[rest[0]] == "" {
			return "", errors.New("a path has a field that covey does not fill in; it knows %A %a %J %j %N %n %s %t %u %x and %%, without a width")
		}
		text.WriteString(fields[rest[0]])
		path = rest[1:]
	}
}
