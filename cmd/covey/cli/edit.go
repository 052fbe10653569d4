package cli

import (
	"cmp"
	"context"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

func holdCommand() *cobra.Command {
	command := &cobra.Command{Use: "hold [ID...]", Short: "Keep jobs from starting more tasks"}
	return selecting(command, func(ctx context.Context, c *client.Client, targets []api.Target) ([]api.Job, error) {
		jobs, err := c.Hold(ctx, targets...)
		for _, job := range jobs {
			if job.Tasks.Running > 0 {
				Sayf("job %d is held, but for the %s that it is running", job.ID, Count(job.Tasks.Running, "task"))
			}
		}
		return jobs, cmp.Or(err, checkUnfinished(jobs))
	})
}

func releaseCommand() *cobra.Command {
	command := &cobra.Command{Use: "release [ID...]", Short: "Let held jobs run"}
	return selecting(command, func(ctx context.Context, c *client.Client, targets []api.Target) ([]api.Job, error) {
		return c.Release(ctx, targets...)
	})
}

func checkUnfinished(jobs []api.Job) error {
	if at := slices.IndexFunc(jobs, func(job api.Job) bool { return job.State.Ended() }); at >= 0 {
		return model.Errorf(model.Conflict, "job %d has ended (%s), so nothing of it was changed", jobs[at].ID, jobs[at].State)
	}
	return nil
}

// fixedFlags are the job flags that cannot be edited.
var fixedFlags = []string{
	"image", "mount", "array", "env", "export", "hold", "restart", "app", "spread", "pe", "master-cpus", "master-alone",
	"each-line", "input", "after-ok", "after-fail", "after-any", "after-each", "after-each-any", "after-start",
}

func editCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "edit [ID...] FLAGS", Short: "Change the flags of unfinished jobs",
		Long: "Change the flags of unfinished jobs. The value `none` takes a size, time, path, expression or list away, and so do --preemptible=false and --resource NAME=0.\n" +
			"A job's size and queue can change, and --preemptible can go, only while none of its tasks runs.",
		Example: "  covey edit 42 --priority 10\n  covey edit 42 43 --queue long --time 2d --require none",
	}
	f := newJobFlags()
	command.Flags().SortFlags = false
	command.Flags().AddFlagSet(f.set)
	f.set.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = slices.Contains(fixedFlags, flag.Name)
		if flag.Usage, _, _ = strings.Cut(flag.Usage, " (default"); flag.Name == "cpus" {
			flag.DefValue = ""
		}
	})
	return selecting(command, func(ctx context.Context, c *client.Client, targets []api.Target) ([]api.Job, error) {
		changes, err := f.changes(c.IsRemote())
		if err != nil {
			return nil, err
		}
		jobs, err := c.Edit(ctx, changes, targets...)
		return jobs, cmp.Or(err, checkUnfinished(jobs))
	})
}

// changed returns a flag's value if it was given, with the word none as the empty one.
func changed[T any](f *jobFlags, flag string, value T) *T {
	if !f.set.Lookup(flag).Changed {
		return nil
	}
	if strings.EqualFold(strings.Trim(f.set.Lookup(flag).Value.String(), "[]"), "none") {
		return new(T)
	}
	return &value
}

func (f *jobFlags) changes(remote bool) (changes api.Changes, err error) {
	for _, flag := range fixedFlags {
		if f.set.Lookup(flag).Changed {
			return changes, Usagef("--%s cannot be edited; see `covey edit --help`", flag)
		}
	}
	cpus, err := model.ParseMilli(f.cpus)
	resources, resourceErr := parseResources(f.resources, true)
	if err := cmp.Or(model.In("--cpus", err), resourceErr, f.expandHome(remote)); err != nil {
		return changes, err
	}
	changes = api.Changes{
		Name: changed(f, "name", f.Name), Queue: changed(f, "queue", f.Queue), Priority: changed(f, "priority", f.Priority),
		CPUs: changed(f, "cpus", cpus.Float()), Memory: changed(f, "memory", f.Memory), Time: changed(f, "time", f.Time),
		Workdir: changed(f, "workdir", f.Workdir), Output: changed(f, "output", f.Output), Error: changed(f, "error", f.Error),
		Require: changed(f, "require", f.requirement()), Rank: changed(f, "rank", f.Rank),
		PreferNodes: changed(f, "prefer-node", f.PreferNodes), PreferRacks: changed(f, "prefer-rack", f.PreferRacks),
		Preemptible: changed(f, "preemptible", f.Preemptible), NoRequeue: changed(f, "no-requeue", f.NoRequeue),
		Slots: changed(f, "slots", f.Slots), MasterMemory: changed(f, "master-memory", f.MasterMemory), MasterRequire: changed(f, "master-require", f.MasterRequire),
		Retries: changed(f, "retries", f.Retries), WaitForNodes: changed(f, "wait-for-nodes", f.WaitForNodes),
	}
	for _, list := range []*[]string{changes.PreferNodes, changes.PreferRacks} {
		if list != nil && *list == nil {
			*list = []string{} // JSON's null would leave it as it is
		}
	}
	if len(resources) > 0 {
		changes.Resources = resources
	}
	switch {
	case f.scratch && changes.Workdir != nil:
		return changes, Usagef("--scratch and --workdir exclude each other")
	case f.scratch:
		changes.Workdir = new("")
	case changes.Workdir != nil && *changes.Workdir != "" && !remote:
		*changes.Workdir, err = filepath.Abs(*changes.Workdir)
	case reflect.ValueOf(changes).IsZero():
		return changes, Usagef("there is nothing to change; give job flags, such as --priority 10")
	}
	return changes, err
}
