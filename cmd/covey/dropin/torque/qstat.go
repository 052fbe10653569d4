package torque

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/sched/model"
)

// view is what the options of qstat ask for.
type view struct {
	listing
	full, xml, oneLine          bool
	wide, nodes, comments       bool
	idle, active                bool
	queues, queueLimits, server bool
}

func statusOptions() kit.Table[view] {
	return kit.Table[view]{
		{Name: "-a", About: "show what jobs asked for", Set: kit.Flag(func(v *view) *bool { return &v.wide })},
		{Name: "-B", About: "show the server", Set: kit.Flag(func(v *view) *bool { return &v.server })},
		{Name: "-c", About: "leave finished jobs out", Set: kit.Flag(func(v *view) *bool { return &v.unfinished })},
		{Name: "-e", About: "only queues that run jobs, which all do", Set: kit.Accepted[view]},
		{Name: "-f", About: "show everything", Set: kit.Flag(func(v *view) *bool { return &v.full })},
		{Name: "-F", Values: "FORMAT", Refused: "-x gives XML, and `covey jobs --json` gives JSON"},
		{Name: "-G", NoEffect: "sizes are shown as they were asked for"},
		{Name: "-i", About: "as -a, for jobs that wait", Set: kit.Flag(func(v *view) *bool { return &v.idle })},
		{Name: "-l", About: "do not fold lines", Set: kit.Flag(func(v *view) *bool { return &v.oneLine })},
		{Name: "-M", NoEffect: "sizes are shown as they were asked for"},
		{Name: "-n", About: "as -a, with each job's nodes", Set: kit.Flag(func(v *view) *bool { return &v.nodes })},
		{Name: "-q", About: "show the queues' limits", Set: kit.Flag(func(v *view) *bool { return &v.queueLimits })},
		{Name: "-Q", About: "show the queues", Set: kit.Flag(func(v *view) *bool { return &v.queues })},
		{Name: "-r", About: "as -a, for jobs that run", Set: kit.Flag(func(v *view) *bool { return &v.active })},
		{Name: "-R", Refused: "covey reserves no disk space"},
		{Name: "-s", About: "as -a, with why each job waits or failed", Set: kit.Flag(func(v *view) *bool { return &v.comments })},
		{Name: "-t", About: "show each task of an array", Set: kit.Flag(func(v *view) *bool { return &v.byTask })},
		{Name: "-u", Values: "USER,...", About: "as -a, for these users", Set: text(func(v *view) *string { return &v.users })},
		{Name: "-w", About: "do not fold lines", Set: kit.Flag(func(v *view) *bool { return &v.oneLine })},
		{Name: "-x", About: "show everything as XML", Set: kit.Flag(func(v *view) *bool { return &v.xml })},
		{Name: "-1", About: "do not fold lines", Set: kit.Flag(func(v *view) *bool { return &v.oneLine })},
	}
}

func qstat(c *kit.Call) error {
	var v view
	operands, err := parse(c, statusOptions(), "[OPTION...] [JOB | QUEUE]...", &v)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	if v.queues || v.queueLimits || v.server {
		return cmp.Or(v.showQueues(c, out, operands), out.Flush())
	}
	v.wide = v.wide || v.nodes || v.comments || v.idle || v.active || v.users != ""
	v.detailed = v.wide || v.full || v.xml
	if len(operands) == 0 {
		operands = []string{""}
	}
	var entries []entry
	faults := complaints{call: c}
	for _, operand := range operands {
		found, err := v.find(c, operand)
		entries = append(entries, found...)
		faults.add(operand, err)
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		return v.idle != v.active && (e.state == 'C' || v.active != (e.state == 'R' || e.state == 'E'))
	})
	switch {
	case len(entries) == 0:
	case v.xml:
		writeXML(out, entries)
	case v.full:
		for _, e := range entries {
			writeAttributes(out, "Job Id: "+e.id(), e.attributes(), !v.oneLine)
		}
	case v.wide:
		v.writeWide(out, entries)
	default:
		writePlain(out, entries)
	}
	return cmp.Or(out.Flush(), faults.err())
}

// find returns the jobs that an id or a destination stands for.
func (l listing) find(c *kit.Call, operand string) ([]entry, error) {
	if operand != "" && operand[0] >= '0' && operand[0] <= '9' {
		target, err := parseID(operand)
		if err == nil {
			return l.one(c, target)
		} else if _, unknown := queueOf(c, operand); unknown != nil {
			return nil, err
		}
	}
	return l.inQueue(c, operand)
}

// inQueue returns all jobs if the destination names none.
func (l listing) inQueue(c *kit.Call, destination string) ([]entry, error) {
	queue, err := queueOf(c, destination)
	if err != nil {
		return nil, err
	}
	entries, err := l.all(c)
	if destination != "" && destination[0] != '@' {
		entries = slices.DeleteFunc(entries, func(e entry) bool { return e.activity.Queue != cmp.Or(queue, model.DefaultQueue) })
	}
	return entries, err
}

// word keeps users' text from shifting the columns of those who split lines at spaces.
func word(text string) string { return strings.ReplaceAll(cli.Printable(text), " ", "_") }

func writePlain(out io.Writer, entries []entry) {
	fmt.Fprint(out, "Job ID                    Name             User            Time Use S Queue\n",
		"------------------------- ---------------- --------------- -------- - -----\n")
	for _, e := range entries {
		name, used := word(e.name()), "0"
		if letters := []rune(name); len(letters) > 16 {
			name = "..." + string(letters[len(letters)-13:])
		}
		if ran := e.outcome(); e.running != nil || e.state == 'C' && !ran.Started.IsZero() {
			used = clock(ran.CPUTime)
		}
		fmt.Fprintf(out, "%-25s %-16s %-15.15s %8s %c %-15s\n", e.id(), name, word(e.activity.User), used, e.state, e.activity.Queue)
	}
}

func (v view) writeWide(out io.Writer, entries []entry) {
	fmt.Fprint(out, "\n", server, ": \n",
		"                                                                                  Req'd       Req'd       Elap\n",
		"Job ID                  Username    Queue    Jobname          SessID  NDS   TSK   Memory      Time    S   Time\n",
		"----------------------- ----------- -------- ---------------- ------ ----- ------ --------- --------- - ---------\n")
	const blank = "-- "
	for _, e := range entries {
		memory, limit, elapsed := blank, blank, blank
		nodes, cpus, size := sizeOf(e.job)
		if size > 0 {
			memory = cmp.Or(word(e.job.Tags[tagPrefix+resourcePrefix+"mem"]), strings.ToLower(size.String())+"b")
		}
		if e.job.TimeLimit > 0 {
			limit = clock(e.job.TimeLimit)
		}
		if e.running != nil {
			elapsed = clock(e.elapsed())
		}
		fmt.Fprintf(out, "%-23s %-11.11s %-8.8s %-16.16s %6s %5d %6g %9.9s %9s %c %9s",
			e.id(), word(e.job.User), e.job.Queue, word(e.name()), blank, nodes, cpus, memory, limit, e.state, elapsed)
		separator := map[bool]string{true: "   ", false: "\n   "}[v.oneLine]
		if v.nodes {
			fmt.Fprint(out, separator, cmp.Or(e.execHost(), blank))
		}
		if v.comments {
			fmt.Fprint(out, separator, cmp.Or(cli.Printable(e.outcome().Reason), blank))
		}
		fmt.Fprintln(out)
	}
}
