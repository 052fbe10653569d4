package keeper

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// job is a wire.Job with what its containers share worked out once.
type job struct {
	*wire.Job
	environment []string
	path        string
	// timeLimit can change while containers run, and replaces that of the Spec.
	timeLimit *atomic.Int64
}

// perContainer are the variables that container.environment sets, besides COVEY_RESOURCE_*.
var perContainer = []string{"COVEY_TASK", "COVEY_LINE", "COVEY_ATTEMPT", "COVEY_CPUS", "COVEY_MEMORY", "COVEY_NODE_ADDR", "COVEY_TOKEN", "TMPDIR", "PWD", model.VisibleGPUs, model.GPUOrder}

func newJob(sent *wire.Job) *job {
	variables := map[string]string{"PATH": defaultPath, "HOME": sent.Account.Home, "USER": sent.Account.Name, "LOGNAME": sent.Account.Name}
	for entry := range strings.SplitSeq(string(sent.Environment), "\x00") {
		if name, value, ok := strings.Cut(entry, "="); ok && !slices.Contains(perContainer, name) {
			variables[name] = value
		}
	}
	maps.DeleteFunc(variables, func(name, _ string) bool { return setsVariable(sent.Spec.How(), name) })
	maps.Copy(variables, map[string]string{
		"COVEY_JOB": strconv.FormatUint(uint64(sent.ID), 10), "COVEY_NODE": sent.Node, "COVEY_RACK": sent.Rack,
		"COVEY_SOCKET": sent.Socket, "COVEY_DIR": filepath.Dir(sent.Socket),
	})
	// Last on the path, so that `covey` works inside the job and hides nothing.
	if dir := filepath.Dir(sent.Program); !slices.Contains(filepath.SplitList(variables["PATH"]), dir) {
		variables["PATH"] += string(os.PathListSeparator) + dir
	}
	j := &job{Job: sent, path: variables["PATH"], timeLimit: new(atomic.Int64)}
	j.timeLimit.Store(int64(sent.Spec.TimeLimit))
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		j.environment = append(j.environment, name+"="+variables[name])
	}
	return j
}

// launching returns the job as it is for a container that its master launches.
func (j *job) launching(launch *wire.Launch) *job {
	sent := *j.Job
	sent.Spec.Command, sent.Script = launch.Command, launch.Script
	if len(launch.Environment) == 0 {
		return &job{Job: &sent, environment: j.environment, path: j.path, timeLimit: j.timeLimit}
	}
	sent.Environment = slices.Concat(sent.Environment, launch.Environment)
	launched := newJob(&sent)
	launched.timeLimit = j.timeLimit
	return launched
}

func (k *keeper) setTimeLimits(limits map[model.JobID]time.Duration) {
	set := func(j *job) {
		if limit, changes := limits[j.ID]; changes {
			j.timeLimit.Store(int64(limit))
		}
	}
	for _, c := range k.running {
		set(c.job)
	}
	for _, g := range k.grants {
		set(g.job)
	}
}

func (c *container) environment(workdir string) []string {
	environment := append(slices.Clip(c.job.environment),
		"COVEY_TASK="+strconv.FormatInt(int64(c.Task), 10), "COVEY_ATTEMPT="+strconv.FormatUint(uint64(c.Attempt), 10),
		"COVEY_CPUS="+c.CPU.String(), "COVEY_TOKEN="+c.Token, "TMPDIR="+c.tmpDir, "PWD="+workdir)
	if c.Memory > 0 {
		environment = append(environment, "COVEY_MEMORY="+strconv.FormatInt(int64(c.Memory), 10))
	}
	if c.job.Spec.Manner != nil {
		environment = append(environment, c.mannerVariables(workdir)...)
	}
	if c.job.Spec.Lines != "" {
		environment = append(environment, "COVEY_LINE="+c.line)
	}
	if c.Gang != nil {
		environment = append(environment, "COVEY_NODE_ADDR="+c.Gang.Address)
	}
	for resource, names := range c.Devices {
		variable := strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(resource))
		environment = append(environment, "COVEY_RESOURCE_"+variable+"="+strings.Join(names, ","))
	}
	return appendGPUs(environment, c.Devices)
}

// inFolder does not clean the path, which would change the meaning of ".." after a symbolic link.
func inFolder(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}
