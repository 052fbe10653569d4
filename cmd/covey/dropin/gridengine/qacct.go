package gridengine

import (
	"bufio"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// inquiry is what qacct is asked for.
type inquiry struct {
	eachRun     bool
	job         string
	tasks       model.TaskSet
	from, until time.Time
	days        int
	// by has, for each heading that is asked for, the value that a run must have, or nothing for any.
	by map[string]string
}

// heading is something by which runs are chosen and summed up.
type heading struct {
	option, title string
	of            func(*run) string
}

func headings() []heading {
	return []heading{
		{"-h", "HOST", func(r *run) string { return r.Node }},
		{"-q", "CLUSTER QUEUE", func(r *run) string { return shownQueue(r.job.Queue) }},
		{"-g", "GROUP", func(r *run) string { return ownerOf(r.job.User).group }},
		{"-o", "OWNER", func(r *run) string { return r.job.User }},
		{"-P", "PROJECT", func(r *run) string { return r.tag(tagProject) }},
		{"-A", "ACCOUNT", func(r *run) string { return cmp.Or(r.job.Tags[tagAccount], defaultAccount) }},
		{"-pe", "PE", func(r *run) string { return r.tag(tagEnvironment) }},
		{"-slots", "SLOTS", func(r *run) string { return fmt.Sprint(slotsOf(r.job)) }},
	}
}

func qacct(call *kit.Call) error {
	at := func(field func(*inquiry) *time.Time) setter[inquiry] {
		return func(q *inquiry, w []string) (err error) {
			*field(q), err = kit.ParseDateTime(w[0], time.Now(), false)
			return err
		}
	}
	table, optional := kit.Table[inquiry]{
		{Name: "-j", Values: "[JOB]", About: "each run of the jobs with this id, name or pattern", Set: does(func(q *inquiry, w []string) { q.eachRun, q.job = true, w[0] })},
		{Name: "-t", Values: "TASKS", About: "only these tasks", Set: func(q *inquiry, w []string) (err error) { q.tasks, err = parseTasks(w[0]); return err }},
		{Name: "-b", Values: "[[CC]YY]MMDDhhmm", About: "started from then", Set: at(func(q *inquiry) *time.Time { return &q.from })},
		{Name: "-e", Values: "[[CC]YY]MMDDhhmm", About: "started until then", Set: at(func(q *inquiry) *time.Time { return &q.until })},
		{Name: "-d", Values: "DAYS", About: "started within so many days", Set: number(1, 36500, func(q *inquiry) *int { return &q.days })},
		{Name: "-f", Values: "FILE", Refused: "covey keeps its history in the cluster"},
	}, []string{"-j"}
	for _, h := range headings() {
		optional = append(optional, h.option)
		table = append(table, kit.Option[inquiry]{
			Name: h.option, Values: "[NAME]", About: "sum up by " + strings.ToLower(h.title) + ", or take only this one", Set: does(func(q *inquiry, w []string) { q.by[h.title] = w[0] }),
		})
	}
	q := inquiry{by: map[string]string{}}
	if _, err := parse(call, table, &q, "", optional...); err != nil {
		return err
	}
	if q.days > 0 && q.from.IsZero() {
		q.from = cmp.Or(q.until, time.Now()).AddDate(0, 0, -q.days)
	} else if q.days > 0 && q.until.IsZero() {
		q.until = q.from.AddDate(0, 0, q.days)
	}
	runs, err := q.runs(call)
	if _, isID := kit.ParseJobID(q.job); err == nil && len(runs) == 0 && q.job != "" {
		return kit.Fail(1, "error: job %s %s not found", map[bool]string{true: "id", false: "name"}[isID], q.job)
	} else if err != nil {
		return err
	}
	return buffered(func(out *bufio.Writer) error {
		if !q.eachRun {
			q.writeSums(out, runs)
			return nil
		}
		for _, each := range runs {
			each.write(out)
		}
		return nil
	})
}

func (q *inquiry) jobs(call *kit.Call) (jobs []api.Job, err error) {
	if target, isID := kit.ParseJobID(q.job); isID {
		job, err := call.Client.Job(call.Context, target.Job)
		if kit.IsUnknownJob(err) {
			return nil, nil
		} else if err == nil && target.Tasks != "" {
			q.tasks, err = parseTasks(target.Tasks)
		}
		return []api.Job{job}, err
	}
	var query api.JobQuery
	if !isPattern(q.job) {
		query.Name = q.job
	}
	jobs, err = call.Client.Jobs(call.Context, query)
	slices.Reverse(jobs)
	return slices.DeleteFunc(jobs, func(job api.Job) bool { return q.job != "" && !glob(q.job, job.Name) }), err
}

func (q *inquiry) runs(call *kit.Call) (all []*run, err error) {
	jobs, err := q.jobs(call)
	if err != nil {
		return nil, err
	}
	for i := range jobs {
		runs, err := runsOf(call, &jobs[i])
		if err != nil && !kit.IsUnknownJob(err) {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(runs, func(r *run) bool { return !q.wants(r) })...)
	}
	return all, nil
}

func (q *inquiry) wants(r *run) bool {
	return (q.tasks == nil || q.tasks.Has(r.Task.Task)) && !r.Started.Before(q.from) && (q.until.IsZero() || !r.Started.After(q.until)) &&
		!slices.ContainsFunc(headings(), func(h heading) bool { return q.by[h.title] != "" && !glob(q.by[h.title], h.of(r)) })
}

func (q *inquiry) writeSums(out *bufio.Writer, runs []*run) {
	type sum struct{ wall, cpu float64 }
	sums, titles, shown := map[string]sum{}, "", slices.DeleteFunc(headings(), func(h heading) bool { _, asked := q.by[h.title]; return !asked })
	keys := make([]string, len(runs))
	for _, h := range shown {
		width := len(h.title)
		for _, r := range runs {
			width = max(width, len(h.of(r)))
		}
		titles += fmt.Sprintf("%-*s ", width, h.title)
		for i, r := range runs {
			keys[i] += fmt.Sprintf("%-*s ", width, cli.Printable(h.of(r)))
		}
	}
	for i, r := range runs {
		sums[keys[i]] = sum{sums[keys[i]].wall + r.wallclock(), sums[keys[i]].cpu + r.CPUTime}
	}
	if len(shown) == 0 {
		fmt.Fprintln(out, "Total System Usage")
		sums[""] = cmp.Or(sums[""]) // a row even if there are no runs
	}
	titles += fmt.Sprintf("%13s %13s %13s %13s %18s %18s %18s", "WALLCLOCK", "UTIME", "STIME", "CPU", "MEMORY", "IO", "IOW")
	fmt.Fprintf(out, "%s\n%s\n", titles, strings.Repeat("=", len(titles)))
	for _, key := range slices.Sorted(maps.Keys(sums)) {
		fmt.Fprintf(out, "%s%13.0f %13.3f %13.3f %13.3f %18.3f %18.3f %18.3f\n", key, sums[key].wall, sums[key].cpu, 0.0, sums[key].cpu, 0.0, 0.0, 0.0)
	}
}
