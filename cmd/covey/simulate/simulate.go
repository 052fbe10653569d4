// Package simulate is the command that replays a workload log through the scheduler.
package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/yamlfile"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
	"github.com/covey-sched/covey/sched/sim"
)

type flags struct {
	sim.Options
	config, schedule string
	queues           []string
}

// Command returns `covey simulate`.
func Command() *cobra.Command {
	command := &cobra.Command{
		Use: "simulate TRACE", Short: "Replay a workload log through the scheduler", GroupID: cli.ClusterGroup, Args: cli.Arguments(1, 1),
		Long: "Replay a log in the Standard Workload Format, plain or gzipped, through the real scheduler on a virtual clock.\n" +
			"It needs no cluster. A processor of the log is one CPU, in one flat pool unless --node-cpus splits it.",
		Example: "  covey simulate log.swf.gz\n  covey config | covey simulate --config - log.swf.gz",
	}
	var f flags
	set := command.Flags()
	set.SortFlags = false
	set.StringVar(&f.config, "config", "", "a `file` of settings as for covey apply, or - for standard input (default: those of a new cluster)")
	set.Int64Var(&f.CPUs, "cpus", 0, "the `number` of CPUs in the cluster (default: the log's MaxProcs)")
	set.Int64Var(&f.NodeCPUs, "node-cpus", 0, "split the cluster into nodes with this `number` of CPUs; a wider job takes several at once")
	set.StringArrayVar(&f.queues, "queue", nil, "send the jobs of one of the log's queues to one of the settings', as `NUMBER=NAME`; may be repeated")
	set.BoolVar(&f.HideLimits, "no-time", false, "submit the jobs without the times that they asked for")
	set.StringVar(&f.schedule, "schedule", "", "write each job's submit, start and end to a CSV `file`")
	command.RunE = func(command *cobra.Command, args []string) error {
		outcome, err := f.replay(command, args[0])
		if err == nil && f.schedule != "" {
			err = writeSchedule(f.schedule, args[0], outcome)
		}
		if err != nil {
			return err
		}
		report := outcome.Report()
		return cli.Report(command, report, func(row func(...any)) { describe(row, &report) })
	}
	return cli.Reports(command)
}

func (f *flags) replay(command *cobra.Command, path string) (*sim.Outcome, error) {
	if f.schedule == "-" {
		return nil, cli.Usagef("--schedule takes a file, since the figures go to standard output")
	}
	if path == "-" && f.config == "-" {
		return nil, cli.Usagef("the log and --config cannot both come from standard input")
	}
	if f.CPUs < 1 && command.Flags().Changed("cpus") || f.NodeCPUs < 1 && command.Flags().Changed("node-cpus") {
		return nil, cli.Usagef("--cpus and --node-cpus must be at least 1")
	}
	if err := cmp.Or(f.readSettings(), f.readQueues()); err != nil {
		return nil, err
	}
	log, err := readLog(path)
	if err != nil {
		return nil, err
	}
	if len(log.Jobs) == 0 {
		return nil, cli.Usagef("%s holds no jobs", path)
	}
	if f.CPUs = cmp.Or(f.CPUs, log.CPUs); f.CPUs == 0 {
		return nil, cli.Usagef("%s has no `; MaxProcs:` line, so the size of the cluster is not known; give --cpus", path)
	}
	for number := range f.Queues {
		if !slices.ContainsFunc(log.Jobs, func(job sim.Job) bool { return job.Queue == number }) {
			return nil, cli.Usagef("--queue: no job of %s is in queue %d", path, number)
		}
	}
	outcome, err := sim.Replay(log, f.Options)
	if err == nil && len(outcome.Jobs) == 0 {
		return nil, cli.Usagef("every job of %s was skipped: %s", path, strings.Join(slices.Sorted(maps.Keys(outcome.Skipped)), "; "))
	}
	return outcome, err
}

func (f *flags) readSettings() (err error) {
	var change api.Settings
	if f.config != "" {
		if err := yamlfile.Read(f.config, &change); err != nil {
			return err
		}
	}
	f.Settings, err = change.ApplyTo(model.DefaultSettings())
	return err
}

func (f *flags) readQueues() error {
	pairs, err := cli.Pairs("queue", f.queues)
	f.Queues = map[int64]string{}
	for given, name := range pairs {
		number, err := strconv.ParseInt(given, 10, 64)
		if err != nil {
			return cli.Usagef("--queue takes the number of a queue in the log before the =, not %.40q", given)
		}
		f.Queues[number] = strings.ToLower(name)
	}
	return err
}

func readLog(path string) (log *sim.Log, err error) {
	source := os.Stdin
	if path != "-" {
		if source, err = os.Open(path); err != nil {
			return nil, cli.Usagef("%v", err)
		}
		defer source.Close()
	}
	log, err = sim.ReadLog(source)
	return log, model.In(path, err)
}

func writeSchedule(path, logPath string, outcome *sim.Outcome) error {
	log, logErr := os.Stat(logPath)
	if existing, err := os.Stat(path); err == nil && logErr == nil && os.SameFile(log, existing) {
		return cli.Usagef("--schedule names the log itself; choose another file")
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(outcome.WriteSchedule(file), file.Close())
}

func describe(row func(...any), report *sim.Report) {
	span := func(seconds float64) string {
		return model.FormatDuration(time.Duration(seconds * float64(time.Second)).Round(time.Second))
	}
	row("Jobs:", fmt.Sprintf("%d on %s, over %s", report.Jobs, cli.Count(report.CPUs, "CPU"), span(report.Makespan)))
	for _, reason := range slices.Sorted(maps.Keys(report.SkippedFor)) {
		row("Skipped:", fmt.Sprintf("%d: %s", report.SkippedFor[reason], reason))
	}
	row("Mean wait:", span(report.MeanWait))
	row("99th percentile:", span(report.P99Wait))
	row("Longest wait:", span(report.MaxWait))
	row("Wide jobs' mean wait:", span(report.WideMeanWait))
	row("Mean bounded slowdown:", fmt.Sprintf("%.2f", report.MeanBoundedSlowdown))
	row("Utilization:", fmt.Sprintf("%.1f%%", 100*report.Utilization))
}
