package torque

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/cmd/covey/script"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// listVariable names the variables that came with a job, which pbsdsh passes on.
const listVariable = "PBS_O_VARIABLES"

// inherited returns the variables of -V and -v.
func (r *request) inherited() map[string]string {
	variables := map[string]string{}
	if r.exportAll {
		variables = cli.OwnVariables()
		maps.DeleteFunc(variables, func(name, _ string) bool { return slices.Contains([]string{"HOME", "USER", "LOGNAME"}, name) })
	}
	maps.Copy(variables, r.job.Env)
	return variables
}

// identity returns the templates of the variables that say which job this is, and where it came from.
func (d draft) identity(job *api.Submission) map[string]string {
	given, _, _ := strings.Cut(d.destination, "@")
	queue := api.Literal(cmp.Or(given, job.Queue, model.DefaultQueue))
	variables := map[string]string{
		"PBS_JOBID": "{job}." + server, "PBS_JOBNAME": "{name}", "PBS_QUEUE": queue, "PBS_O_QUEUE": queue,
		"PBS_SERVER": server, "PBS_O_SERVER": server, "PBS_VERSION": "TORQUE-" + version,
		"PBS_O_WORKDIR": api.Literal(d.workDir), "PBS_O_HOST": api.Literal(d.from.host),
	}
	if job.Array != "" || job.EachLine != nil {
		maps.Copy(variables, map[string]string{
			"PBS_JOBID": "{job}[{task}]." + server, "PBS_ARRAY_ID": "{job}[]." + server, "PBS_ARRAYID": "{task}", "PBS_ARRAY_INDEX": "{task}",
		})
		if !d.subjobs {
			variables["PBS_JOBNAME"] += "-{task}"
		}
	}
	return variables
}

// addVariables gives a job, whose terms are settled, those that Torque and PBS Pro set.
func (d draft) addVariables(job *api.Submission) error {
	job.Manner = cmp.Or(job.Manner, &api.Manner{})
	variables := d.identity(job)
	maps.Copy(variables, map[string]string{
		"PBS_ENVIRONMENT": "PBS_BATCH", "PBS_NP": "{slots}", "PBS_NUM_NODES": "{nodes}", "PBS_NUM_PPN": fmt.Sprint(d.chunks[0].ranks),
		"PBS_NODENUM": "0", "PBS_VNODENUM": "0", "PBS_TASKNUM": "1",
	})
	if d.interactive {
		variables["PBS_ENVIRONMENT"] = "PBS_INTERACTIVE"
	}
	if limit, err := model.ParseDuration(job.Time); err == nil {
		variables["PBS_WALLTIME"] = fmt.Sprint(int64(limit.Seconds()))
	}
	if d.resources["select"]+d.resources["ncpus"] != "" {
		variables["NCPUS"] = cmp.Or(d.threads, fmt.Sprint(d.chunks[0].cpus))
		if _, own := d.job.Env["OMP_NUM_THREADS"]; !own && d.resources["select"] != "" {
			variables["OMP_NUM_THREADS"] = cmp.Or(d.threads, fmt.Sprint(max(d.chunks[0].cpus/d.chunks[0].ranks, 1)))
		}
	}
	job.Manner.Variables = variables
	job.Manner.HostFiles = append(job.Manner.HostFiles, api.HostFile{Variable: "PBS_NODEFILE", Line: "{node}", PerSlot: true})

	environment := map[string]string{}
	for name, value := range job.Env {
		if _, named := d.job.Env[name]; named || !isOfSubmittingJob(name) {
			environment[name] = value
		}
	}
	environment[listVariable] = strings.Join(slices.Sorted(maps.Keys(environment)), " ")
	for _, name := range []string{"HOME", "LANG", "LOGNAME", "MAIL", "PATH", "SHELL", "TZ"} {
		if value, has := os.LookupEnv(name); has {
			environment["PBS_O_"+name] = value
		}
	}
	if d.initDir != "" {
		environment["PBS_O_INITDIR"] = job.Workdir
	}
	job.Env = environment
	return nil
}

// isOfSubmittingJob reports whether a variable would pass one job's terms off as those of a job that it submits.
func isOfSubmittingJob(name string) bool {
	return strings.HasPrefix(name, "PBS_ARRAY") || strings.HasPrefix(name, "PBS_O_") || name == "PBS_WALLTIME"
}

// interpreter returns that of the script's #! line, if it has one. Torque sees none after a blank line, so -S may be relied on.
func (r *request) interpreter(s *script.Script) []string {
	if !strings.HasPrefix(string(s.Text), "#!") || s.FirstLine > 1 && r.shell != "" {
		return nil
	}
	return model.InterpreterOf(s.Text)
}

// loginShell returns the command that runs a job's script. A PATH that was passed on goes before that of the profile.
func loginShell(job *api.Submission, interpreter []string) ([]string, error) {
	links, err := kit.LinkDir()
	if err != nil {
		return nil, err
	}
	program, err := os.Executable()
	return kit.LoginShell(job.Env["SHELL"], interpreter, slices.Compact([]string{job.Env["PATH"], links, filepath.Dir(program)})...), err
}
