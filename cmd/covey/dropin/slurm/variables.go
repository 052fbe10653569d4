package slurm

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

func userName() string {
	return cmp.Or(os.Getenv("USER"), os.Getenv("LOGNAME"), fmt.Sprint(os.Getuid()))
}

// variables returns the templates of those that a batch script has.
func (r *request) variables(job *api.Submission, id string) map[string]string {
	dir, _ := os.Getwd()
	host, _ := os.Hostname()
	cpus := math.Ceil(*job.CPUs)
	all := map[string]string{
		"SLURM_JOB_ID": id, "SLURM_JOBID": id, "SLURM_JOB_NAME": "{name}", "SLURMD_NODENAME": "{node}", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0",
		"SLURM_SUBMIT_DIR": api.Literal(dir), "SLURM_SUBMIT_HOST": api.Literal(host), "SLURM_JOB_PARTITION": api.Literal(cmp.Or(job.Queue, model.DefaultQueue)),
		"SLURM_NTASKS": "{slots}", "SLURM_NPROCS": "{slots}", "SLURM_JOB_NUM_NODES": "{nodes}", "SLURM_NNODES": "{nodes}",
		"SLURM_CPUS_PER_TASK": fmt.Sprint(math.Ceil(cpus / float64(max(job.Ranks, 1)))),
	}
	set := func(name string, value any, given bool) {
		if given {
			all[name] = api.Literal(fmt.Sprint(value))
		}
	}
	slotIsNode := job.Slots == "" || job.Spread == "1"
	set("SLURM_CPUS_ON_NODE", cpus, slotIsNode)
	set("SLURM_JOB_CPUS_PER_NODE", cpus, job.Slots == "" || job.Slots == "1")
	set("SLURM_NTASKS_PER_NODE", max(job.Ranks, 1), r.tasksPerNode > 0 && slotIsNode)
	set("SLURM_GPUS_ON_NODE", job.Resources[model.GPU], job.Resources[model.GPU] > 0 && slotIsNode)
	set("SLURM_JOB_ACCOUNT", r.account, r.account != "")
	if memory, err := model.ParseBytes(job.Memory); err == nil {
		set("SLURM_MEM_PER_CPU", int64(memory/model.MiB)/int64(cpus), r.memoryPerCPU > 0)
		set("SLURM_MEM_PER_NODE", int64(memory/model.MiB), r.memoryPerCPU == 0 && slotIsNode)
	}
	if job.Slots == "" || job.Slots == "1" {
		all["SLURM_JOB_NODELIST"] = "{node}"
	}
	if job.Slots == "" { // Open MPI would look for srun. A parallel job has settings of its own.
		all["OMPI_MCA_plm"], all["OMPI_MCA_ras"] = "^slurm", "^slurm"
	}
	maps.Copy(all, arrayVariables(job))
	return all
}

func arrayVariables(job *api.Submission) map[string]string {
	tasks, _, err := model.ParseArray(job.Array)
	if err != nil && job.EachLine != nil {
		tasks, _, err = model.ParseArray(fmt.Sprint("1-", len(job.EachLine)))
	}
	if err != nil { // it is no array, or will be refused
		return nil
	}
	return map[string]string{
		"SLURM_ARRAY_JOB_ID": "{job}", "SLURM_ARRAY_TASK_ID": "{task}", "SLURM_ARRAY_TASK_COUNT": fmt.Sprint(tasks.Count()),
		"SLURM_ARRAY_TASK_MIN": fmt.Sprint(tasks[0].First), "SLURM_ARRAY_TASK_MAX": fmt.Sprint(tasks[len(tasks)-1].Last), "SLURM_ARRAY_TASK_STEP": fmt.Sprint(max(tasks[0].Step, 1)),
	}
}
