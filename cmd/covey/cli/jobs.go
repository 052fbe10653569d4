package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

// recentJobs is how many finished jobs a person is shown unasked. A program gets all.
const recentJobs = 20

func jobsCommand() *cobra.Command {
	command := &cobra.Command{Use: "jobs", Short: "List your jobs, or as an admin everybody's", GroupID: JobGroup, Args: Arguments(0, 0)}
	var query api.JobQuery
	command.Flags().StringVar(&query.State, "state", "", "only jobs in this `state`, or active, or ended")
	command.Flags().StringVar(&query.User, "user", "", "only this `user`'s jobs")
	command.Flags().StringVar(&query.Name, "name", "", "only jobs with this `name`")
	command.Flags().IntVar(&query.Limit, "limit", 0, "only this `number` of the newest")
	all := command.Flags().BoolP("all", "a", false, "on a terminal, list all finished jobs and not just the latest")
	command.RunE = connected(func(command *cobra.Command, c *client.Client, _ []string) error {
		list := c.Jobs
		if query.State = strings.ToLower(query.State); !*all && query.State == "" && query.Limit == 0 && !wantsJSON(command) && IsTerminal(os.Stdout) {
			list = func(ctx context.Context, query api.JobQuery) ([]api.Job, error) { return currentJobs(ctx, c, query) }
		}
		jobs, err := list(command.Context(), query)
		if err != nil {
			return err
		}
		slices.Reverse(jobs)
		return Report(command, jobs, func(row func(...any)) {
			row("ID", "NAME", "USER", "QUEUE", "STATE", "DONE", "TIME", "REASON")
			for _, job := range jobs {
				row(job.ID, job.Name, job.User, job.Queue, job.State, fmt.Sprint(job.Tasks.Ended(), "/", job.Tasks.Total), formatElapsed(job.Started, job.Ended), job.Reason)
			}
		})
	})
	return Reports(command)
}

// currentJobs returns the unfinished jobs and the latest finished ones, newest first.
func currentJobs(ctx context.Context, c *client.Client, query api.JobQuery) ([]api.Job, error) {
	query.State = api.Active
	active, err := c.Jobs(ctx, query)
	if err != nil {
		return nil, err
	}
	query.State, query.Limit = api.Ended, recentJobs+1
	ended, err := c.Jobs(ctx, query)
	if len(ended) > recentJobs {
		ended = ended[:recentJobs]
		Sayf("older finished jobs are left out; --all lists them")
	}
	jobs := slices.Concat(ended, active)
	slices.SortStableFunc(jobs, func(a, b api.Job) int { return cmp.Compare(b.ID, a.ID) })
	return slices.CompactFunc(jobs, func(a, b api.Job) bool { return a.ID == b.ID }), err
}

func showCommand() *cobra.Command {
	command := &cobra.Command{Use: "show ID[.TASK]", Short: "Describe a job or a task", GroupID: JobGroup, Args: Arguments(1, 1)}
	listTasks := command.Flags().Bool("tasks", false, "list the job's tasks")
	command.RunE = connected(func(command *cobra.Command, c *client.Client, args []string) error {
		target, err := parseTarget(args[0])
		if err != nil {
			return err
		}
		if target.Tasks == "" && !*listTasks {
			job, err := c.Job(command.Context(), target.Job)
			if err != nil {
				return err
			}
			return Report(command, job, func(row func(...any)) { describeJob(fieldsTo(row), &job) })
		}
		tasks, err := c.Tasks(command.Context(), target, false)
		switch {
		case err != nil:
			return err
		case isOneTask(target) && !*listTasks:
			return Report(command, tasks[0], func(row func(...any)) { describeTask(fieldsTo(row), &tasks[0]) })
		}
		return Report(command, tasks, func(row func(...any)) {
			row("TASK", "STATE", "NODE", "ATTEMPTS", "TIME", "CPU", "MEMORY", "REASON")
			for _, task := range tasks {
				row(task.Task, task.State, cmp.Or(task.Node, "-"), task.Attempts, formatElapsed(task.Started, task.Ended), formatSeconds(task.CPUTime), task.PeakMemory, task.Reason)
			}
		})
	})
	return Reports(command)
}

// fieldsTo returns a function that adds a labelled row unless its value is empty.
func fieldsTo(row func(...any)) func(string, any) {
	return func(label string, value any) {
		if code, ok := value.(*int); ok && code != nil {
			row(label+":", *code)
		} else if !reflect.ValueOf(value).IsZero() {
			row(label+":", value)
		}
	}
}

func describeJob(field func(string, any), job *api.Job) {
	field("Job", job.ID)
	field("Name", job.Name)
	field("User", job.User)
	field("Queue", job.Queue)
	field("State", job.State)
	field("Reason", job.Reason)
	field("Exit code", job.ExitCode)
	field("Command", shellquote.Join(job.Command...))
	field("Image", job.Image)
	field("Image digest", job.ImageDigest)
	field("Mounts", strings.Join(job.Mounts, ", "))
	if tasks := job.Tasks; job.Array != "" || job.App != nil {
		field("Array", job.Array)
		field("Tasks", fmt.Sprintf("%d: %d pending, %d running, %d succeeded, %d failed, %d cancelled",
			tasks.Total, tasks.Pending, tasks.Running, tasks.Succeeded, tasks.Failed, tasks.Cancelled))
	}
	if job.App != nil {
		describeApp(field, job.App)
	}
	for on, jobs := range job.Lists() {
		field("After"+strings.TrimPrefix(model.Condition(on).String(), "after"), strings.Trim(fmt.Sprint(*jobs), "[]"))
	}
	field("Each line", job.EachLine)
	field("Inputs", shellquote.Join(job.Inputs...))
	field("Folder", cmp.Or(job.Workdir, fmt.Sprintf("scratch; `covey fetch %d` brings back what it writes", job.ID)))
	field("Files", describeFiles(job))
	field("Output", job.Output)
	field("Error", job.Error)
	if job.App == nil || !job.App.External {
		field("CPUs", job.CPUs)
	}
	field("Memory", job.Memory)
	if job.Parallel != nil {
		describeParallel(field, job)
	}
	field("Resources", formatPairs(job.Resources))
	if job.TimeLimit > 0 {
		field("Time limit", formatSeconds(job.TimeLimit))
	}
	field("Priority", job.Priority)
	field("Preemptible", job.Preemptible)
	field("Restart", job.Restart)
	field("Retries", job.Retries)
	field("Retries used", job.RetriesUsed)
	field("Requires", job.Require)
	field("Ranks by", job.Rank)
	field("Prefers nodes", strings.Join(job.PreferNodes, ", "))
	field("Prefers racks", strings.Join(job.PreferRacks, ", "))
	field("Nodes", strings.Join(job.Nodes, ", "))
	field("Passed over", job.PassedOver)
	field("Requeues", job.Requeues)
	field("Preemptions", job.Preemptions)
	field("Submitted", formatTime(job.Submitted))
	describeRun(field, job.Started, job.Ended, job.CPUTime, job.PeakMemory)
}

func describeParallel(field func(string, any), job *api.Job) {
	var shares []string
	for _, share := range job.Layout {
		shares = append(shares, fmt.Sprint(share.Node, "=", share.Slots))
	}
	terms := job.Parallel
	field("Slots", terms.Slots)
	field("Spread", terms.Spread)
	field("Environment", terms.PE)
	field("Master's CPUs", *cmp.Or(terms.MasterCPUs, new(0.0)))
	field("Master's memory", terms.MasterMemory)
	field("Master requires", terms.MasterRequire)
	field("Others require", terms.OthersRequire)
	field("Master alone", terms.MasterAlone)
	field("Slots by node", strings.Join(shares, ","))
}

func describeApp(field func(string, any), app *api.App) {
	master := "task 1"
	if app.External {
		master = "outside the cluster"
	}
	field("Master", master)
	field("Asks by node", formatPairs(app.Outstanding.Nodes))
	field("Asks by rack", formatPairs(app.Outstanding.Racks))
	field("Asks for *", app.Outstanding.Any)
}

func describeTask(field func(string, any), task *api.Task) {
	field("Task", fmt.Sprint(task.Job, ".", task.Task))
	field("State", task.State)
	field("Reason", task.Reason)
	field("Exit code", task.ExitCode)
	field("Node", task.Node)
	field("Attempts", task.Attempts)
	field("Files", task.Scratch)
	describeRun(field, task.Started, task.Ended, task.CPUTime, task.PeakMemory)
}

func describeRun(field func(string, any), started, ended time.Time, cpuTime float64, peak model.Bytes) {
	field("Started", formatTime(started))
	field("Ended", formatTime(ended))
	if cpuTime > 0 {
		field("CPU time", formatSeconds(cpuTime))
	}
	field("Peak memory", peak)
}

func formatPairs[N int64 | float64](resources map[string]N) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		parts = append(parts, fmt.Sprint(name, "=", resources[name]))
	}
	return strings.Join(parts, ",")
}
