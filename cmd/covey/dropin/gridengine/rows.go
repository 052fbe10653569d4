package gridengine

import (
	"bufio"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// states is a set of those that qstat -s tells apart.
type states uint8

const (
	pending states = 1 << iota
	running
	finished
	heldByUser
	heldByJob
	heldByTime
	anyHold = heldByUser | heldByJob | heldByTime
)

func parseStates(text string) (set states, err error) {
	for rest := text; rest != "" || text == ""; {
		known := false
		for _, each := range []struct {
			word string
			set  states
		}{
			{"hu", heldByUser}, {"ho", 0}, {"hs", 0}, {"hd", heldByJob}, {"hj", heldByJob}, {"ha", heldByTime},
			{"h", anyHold}, {"a", pending | running}, {"p", pending}, {"r", running}, {"s", 0}, {"z", finished},
		} {
			if rest, known = strings.CutPrefix(rest, each.word); known {
				set |= each.set
				break
			}
		}
		if !known {
			return 0, fmt.Errorf("it takes letters of p, r, s, z, hu, ho, hs, hd, hj, ha, h and a, not %.40q", text)
		}
	}
	return set, nil
}

// row is a line of qstat: a running task, or the pending tasks of a job that are in one state.
type row struct {
	job    *api.Activity
	state  string
	is     states
	since  int64
	slots  int64
	tasks  string
	layout []api.Share
	// node is where it is shown, and role is MASTER or SLAVE if each slot has a row.
	node, role string
}

// rowsOf returns the running tasks and the pending ones. With eachTask, those are not grouped.
func rowsOf(jobs []api.Activity, wanted states, eachTask bool) (started, waiting []row) {
	waiting = make([]row, 0, len(jobs))
	for i := range jobs {
		job := &jobs[i]
		var holds states
		if job.Held {
			holds |= heldByUser
		}
		for _, task := range job.Running {
			if wanted&(running|holds) != 0 {
				started = append(started, runningRow(job, task))
			}
		}
		if job.Early {
			holds |= heldByTime
		}
		for _, group := range [...]row{{tasks: job.Parked, state: "E"}, {tasks: job.Ready}, {tasks: job.Dependent, is: heldByJob}} {
			if group.is |= pending | holds; group.tasks == "" || group.is&wanted == 0 {
				continue
			}
			if group.is&(heldByUser|heldByJob) != 0 {
				group.state += "hqw"
			} else {
				group.state += "qw"
			}
			group.job, group.since, group.slots = job, job.Submitted, max(job.Slots, 1)
			waiting = group.appendTo(waiting, eachTask)
		}
	}
	return started, waiting
}

func (r row) appendTo(rows []row, eachTask bool) []row {
	if !r.job.Array {
		r.tasks = ""
		return append(rows, r)
	} else if !eachTask {
		r.tasks = formatTasks(r.tasks)
		return append(rows, r)
	}
	for _, span := range rangesOf(r.tasks) {
		for task := span.First; task <= span.Last; task += span.Step {
			r.tasks = strconv.Itoa(int(task))
			rows = append(rows, r)
		}
	}
	return rows
}

func runningRow(job *api.Activity, task api.RunningTask) row {
	r := row{job: job, state: "r", is: running, since: task.Started, layout: task.Layout, node: task.Layout[0].Node}
	if job.Held {
		r.state = "hr"
	}
	if task.Stopping {
		r.state = "d" + r.state
	}
	if job.Array {
		r.tasks = strconv.Itoa(int(task.Task))
	}
	r.slots = r.granted()
	return r
}

// byNode gives a task a row for each of its nodes or, with eachSlot, one for its master and each slot of a parallel job.
func byNode(rows []row, eachSlot bool) (all []row) {
	for _, r := range rows {
		if eachSlot {
			r.role, r.slots = "MASTER", 1
			if all = append(all, r); r.job.Slots == 0 {
				continue
			}
		}
		for _, share := range r.layout {
			if r.node = share.Node; !eachSlot {
				r.slots = share.Slots
				all = append(all, r)
				continue
			}
			r.role = "SLAVE"
			for range share.Slots {
				all = append(all, r)
			}
		}
	}
	return all
}

func (r *row) instance() string {
	if r.node == "" {
		return ""
	}
	return shownQueue(r.job.Queue) + "@" + r.node
}

// priority says only whether it runs, since covey has no such number.
func (r *row) priority() string {
	if r.is&running != 0 {
		return "0.50000"
	}
	return "0.00000"
}

func (r *row) id() string { return strconv.FormatUint(uint64(r.job.ID), 10) }

// columns writes rows. It uses no fmt, since there may be very many.
type columns struct {
	out *bufio.Writer
	// indent comes before each row, and queueWidth is zero to leave that column out.
	indent     string
	queueWidth int
	roles      bool
	// stamp is the text of the time at, which many rows share.
	at    int64
	stamp string
	last  model.JobID
}

const blanks = "                                                                                "

// left writes text and a blank in a column, which cuts it short.
func (c *columns) left(text string, width int) {
	length := utf8.RuneCountInString(text)
	if length > width {
		text, length = string([]rune(text)[:width]), width
	}
	c.write(text, blanks[:width-length+1])
}

func (c *columns) right(text string, width int) { c.write(blanks[:max(0, width-len(text))], text, " ") }

func (c *columns) write(texts ...string) {
	for _, text := range texts {
		_, _ = c.out.WriteString(text) // Flush reports it
	}
}

func (c *columns) header() {
	header := "job-ID  prior   name       user         state submit/start at     " + "queue" + blanks[:c.queueWidth-4] + map[bool]string{false: "slots", true: "master"}[c.roles] + " ja-task-ID "
	c.write(c.indent, header, "\n", c.indent, strings.Repeat("-", len(header)-1), "\n")
}

func (c *columns) row(r *row) {
	if c.write(c.indent); r.role == "SLAVE" && r.job.ID == c.last {
		c.write(blanks[:66])
	} else {
		if r.since != c.at {
			c.at, c.stamp = r.since, time.Unix(r.since, 0).Format("01/02/2006 15:04:05 ")
		}
		c.right(r.id(), 7)
		c.write(r.priority(), " ")
		c.left(word(r.job.Name), 10)
		c.left(word(r.job.User), 12)
		c.left(r.state, 5)
		c.write(c.stamp)
	}
	if c.last = r.job.ID; c.queueWidth > 0 {
		c.left(r.instance(), c.queueWidth)
	}
	if c.roles {
		c.left(r.role, 6)
	} else {
		c.right(strconv.FormatInt(r.slots, 10), 5)
	}
	if r.tasks == "" {
		c.write("       \n")
	} else {
		c.write(r.tasks, "\n")
	}
}

// word keeps a name from another command one column, and harmless to a terminal.
func word(name string) string {
	for i := range len(name) {
		if name[i] <= ' ' || name[i] > '~' {
			return strings.Join(strings.Fields(cli.Printable(name)), "_")
		}
	}
	return name
}
