package torque

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/sched/model"
)

// tally counts the jobs of a queue, or of the server, by their states.
type tally struct {
	name  string
	total int
	in    map[byte]int
}

func count(name string, entries []entry, includes func(entry) bool) tally {
	t := tally{name: name, in: map[byte]int{}}
	for _, e := range entries {
		if includes(e) {
			t.total++
			t.in[e.state]++
		}
	}
	return t
}

func (t tally) attributes(rest ...attribute) attributes {
	states := fmt.Sprintf("Transit:0 Queued:%d Held:%d Waiting:%d Running:%d Exiting:%d Complete:%d", t.in['Q'], t.in['H'], t.in['W'], t.in['R'], t.in['E'], t.in['C'])
	return append(attributes{{"total_jobs", t.total}, {"state_count", states}}, rest...)
}

func (t tally) columns() []any {
	return []any{t.in['Q'], t.in['R'], t.in['H'], t.in['W'], 0, t.in['E']}
}

// showQueues is qstat -Q, -q and -B.
func (v view) showQueues(c *kit.Call, out io.Writer, operands []string) error {
	entries, err := listing{}.all(c)
	if err != nil {
		return err
	}
	if v.server {
		v.writeServer(out, count(server, entries, func(entry) bool { return true }))
		return nil
	}
	names, err := queueNames(c, operands)
	if err != nil {
		return err
	}
	var tallies []tally
	for _, name := range names {
		tallies = append(tallies, count(name, entries, func(e entry) bool { return e.activity.Queue == name }))
	}
	if v.queueLimits {
		writeLimits(out, tallies)
	} else {
		v.writeQueues(out, tallies)
	}
	return nil
}

// queueNames returns the queues that operands stand for, or else all that take jobs.
func queueNames(c *kit.Call, operands []string) (names []string, err error) {
	faults := complaints{call: c}
	for _, operand := range operands {
		if !strings.HasPrefix(operand, "@") {
			name, err := queueOf(c, operand)
			names = append(names, cmp.Or(name, model.DefaultQueue))
			faults.add(operand, err)
		}
	}
	if names != nil {
		return names, faults.err()
	}
	queues, err := c.Client.Queues(c.Context)
	for _, queue := range queues {
		if kit.TakesJobs(queues, queue.Name) {
			names = append(names, queue.Name)
		}
	}
	slices.Sort(names)
	return names, err
}

func (v view) writeServer(out io.Writer, t tally) {
	if v.full {
		writeAttributes(out, "Server: "+server, t.attributes(attribute{"server_state", "Active"}, attribute{"scheduling", "True"},
			attribute{"default_queue", model.DefaultQueue}, attribute{"pbs_version", version}, attribute{"keep_completed", keepCompleted.Seconds()}), !v.oneLine)
		return
	}
	const row = "%-16v %5v %5v %5v %5v %5v %5v %5v %5v %5v %-10v\n"
	fmt.Fprintf(out, row, "Server", "Max", "Tot", "Que", "Run", "Hld", "Wat", "Trn", "Ext", "Com", "Status")
	fmt.Fprintf(out, row, "----------------", "---", "---", "---", "---", "---", "---", "---", "---", "---", "----------")
	fmt.Fprintf(out, row, slices.Concat([]any{server, 0, t.total}, t.columns(), []any{t.in['C'], "Active"})...)
}

func (v view) writeQueues(out io.Writer, tallies []tally) {
	const row = "%-16v %5v %5v %5v %5v %5v %5v %5v %5v %5v %5v %-1v %5v\n"
	if !v.full {
		fmt.Fprintf(out, row, "Queue", "Max", "Tot", "Ena", "Str", "Que", "Run", "Hld", "Wat", "Trn", "Ext", "T", "Cpt")
		fmt.Fprintf(out, row, "----------------", "---", "----", "--", "--", "---", "---", "---", "---", "---", "---", "-", "---")
	}
	for _, t := range tallies {
		if v.full {
			writeAttributes(out, "Queue: "+t.name, t.attributes(attribute{"queue_type", "Execution"}, attribute{"enabled", "True"}, attribute{"started", "True"}), !v.oneLine)
		} else {
			fmt.Fprintf(out, row, slices.Concat([]any{t.name, 0, t.total, "yes", "yes"}, t.columns(), []any{"E", t.in['C']})...)
		}
	}
}

func writeLimits(out io.Writer, tallies []tally) {
	fmt.Fprint(out, "\nserver: ", server, "\n\n",
		"Queue            Memory CPU Time Walltime Node  Run Que Lm  State\n",
		"---------------- ------ -------- -------- ----  --- --- --  -----\n")
	var allRunning, allWaiting int
	for _, t := range tallies {
		running, waiting := t.in['R']+t.in['E'], t.in['Q']+t.in['H']+t.in['W']
		allRunning, allWaiting = allRunning+running, allWaiting+waiting
		fmt.Fprintf(out, "%-16s   --      --       --      --  %3d %3d --   E R\n", t.name, running, waiting)
	}
	fmt.Fprintf(out, "%52s %5s\n%52d %5d\n", "-----", "-----", allRunning, allWaiting)
}
