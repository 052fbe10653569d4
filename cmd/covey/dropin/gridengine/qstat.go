package gridengine

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
)

// listing is what qstat is asked for.
type listing struct {
	filter
	users, jobs, resourceNames       []string
	states                           states
	details, full, resources, noIdle bool
	summary, eachTask, eachSlot      bool
	requests, xml                    bool
	// known has the jobs in full, for requests.
	known map[string]*api.Job
}

func listingOptions() kit.Table[listing] {
	const noNumbers = "covey has no tickets or urgencies; `covey queues` and `covey why` show shares and order"
	return append(filterOptions(func(l *listing) *filter { return &l.filter }), kit.Table[listing]{
		usersOption(func(l *listing) *[]string { return &l.users }),
		{Name: "-explain", Values: "a|c|A|E", About: "as -f, which says why a node takes no jobs", Set: kit.Flag(func(l *listing) *bool { return &l.full })},
		{Name: "-ext", NoEffect: noNumbers},
		{Name: "-f", About: "group by queue and node", Set: kit.Flag(func(l *listing) *bool { return &l.full })},
		{Name: "-F", Values: "[NAME,...]", About: "as -f, with each node's resources", Set: does(func(l *listing, w []string) { l.full, l.resources, l.resourceNames = true, true, splitList(w[0]) })},
		{Name: "-g", Values: "c|d|t", About: "sum up by queue, or give each task or each slot a row", Set: (*listing).setGrouping},
		{Name: "-j", Values: "[JOB,...]", About: "all about these jobs", Set: does(func(l *listing, w []string) { l.details, l.jobs = true, append(l.jobs, splitList(w[0])...) })},
		{Name: "-ncb", About: "accepted", Set: kit.Accepted[listing]},
		{Name: "-ne", About: "with -f, leave out nodes that run none of the jobs", Set: kit.Flag(func(l *listing) *bool { return &l.noIdle })},
		{Name: "-pri", NoEffect: noNumbers},
		{Name: "-r", About: "add what each job asks for", Set: kit.Flag(func(l *listing) *bool { return &l.requests })},
		{Name: "-s", Values: "STATES", About: "of p, r, z, h, hu, hj and ha", Set: func(l *listing, w []string) (err error) { l.states, err = parseStates(w[0]); return err }},
		{Name: "-t", About: "as -g t", Set: kit.Flag(func(l *listing) *bool { return &l.eachSlot })},
		{Name: "-urg", NoEffect: noNumbers},
		{Name: "-xml", About: "write XML", Set: kit.Flag(func(l *listing) *bool { return &l.xml })},
	}...)
}

func (l *listing) setGrouping(words []string) error {
	if letters := words[0]; letters == "" || strings.Trim(letters, "cdt") != "" {
		return fmt.Errorf("it takes c, d or t, not %.40q", letters)
	}
	l.summary, l.eachTask = l.summary || strings.Contains(words[0], "c"), l.eachTask || strings.Contains(words[0], "d")
	l.eachSlot = l.eachSlot || strings.Contains(words[0], "t")
	return nil
}

func qstat(call *kit.Call) error {
	l := listing{states: pending | running}
	if _, err := parse(call, listingOptions(), &l, "", "-j", "-F"); err != nil {
		return err
	}
	return buffered(func(out *bufio.Writer) (err error) {
		if l.details {
			return l.writeDetails(call, out)
		}
		var instances []instance
		if l.full || l.summary || l.isFiltered() {
			if instances, err = l.instances(call); err != nil {
				return err
			}
		}
		if l.summary {
			return l.writeSummary(call, out, instances)
		}
		started, waiting, err := l.rows(call, instances)
		switch {
		case err != nil:
			return err
		case l.xml:
			l.writeXML(out, instances, started, waiting)
		case l.full:
			l.writeFull(out, instances, started, waiting)
		case len(started)+len(waiting) > 0:
			table := &columns{out: out, queueWidth: 30, roles: l.eachSlot}
			table.header()
			l.writeRows(table, started)
			l.writeRows(table, waiting)
		}
		return nil
	})
}

func (l *listing) rows(call *kit.Call, instances []instance) (started, waiting []row, err error) {
	jobs, err := activity(call, l.users)
	if err != nil {
		return nil, nil, err
	}
	if started, waiting = rowsOf(jobs, l.states, l.eachTask); l.full || l.eachSlot {
		started = byNode(started, l.eachSlot)
	}
	if l.requests || l.states&finished != 0 {
		more, err := l.fetchInFull(call)
		if waiting = append(waiting, more...); err != nil {
			return nil, nil, err
		}
	}
	if l.isFiltered() {
		selected := map[string]bool{}
		for _, each := range instances {
			selected[each.name()], selected[each.queue] = true, true
		}
		isOut := func(r row) bool { return !selected[cmp.Or(r.instance(), shownQueue(r.job.Queue))] }
		started, waiting = slices.DeleteFunc(started, isOut), slices.DeleteFunc(waiting, isOut)
	}
	return started, waiting, nil
}

// fetchInFull fills known, and returns rows for the latest finished jobs if those are wanted.
func (l *listing) fetchInFull(call *kit.Call) (rows []row, err error) {
	const finishedShown = 100
	l.known = map[string]*api.Job{}
	own, err := ownName(call)
	if len(l.users) > 0 {
		own = ""
	}
	for _, query := range []api.JobQuery{{State: api.Active, User: own}, {State: api.Ended, User: own, Limit: finishedShown}} {
		if err != nil || query.State == api.Active && !l.requests || query.State == api.Ended && l.states&finished == 0 {
			continue
		}
		var jobs []api.Job
		jobs, err = call.Client.Jobs(call.Context, query)
		for _, job := range slices.Backward(jobs) {
			if l.known[fmt.Sprint(job.ID)] = &job; job.State.Ended() && (own != "" || isAmong(l.users, job.User)) {
				brief := &api.Activity{ID: job.ID, Name: job.Name, User: job.User, Queue: job.Queue}
				rows = append(rows, row{job: brief, state: "z", is: finished, since: job.Submitted.Unix(), slots: slotsOf(&job)})
			}
		}
	}
	return rows, err
}

func (l *listing) writeRows(table *columns, rows []row) {
	for i := range rows {
		if table.row(&rows[i]); l.requests && rows[i].role != "SLAVE" && l.known[rows[i].id()] != nil {
			writeRequests(table.out, &rows[i], l.known[rows[i].id()])
		}
	}
}

func writeRequests(out *bufio.Writer, shown *row, job *api.Job) {
	r := requestOf(job)
	say := func(always bool, key, value string) {
		if always || strings.TrimSpace(value) != "" {
			fmt.Fprintf(out, "       %-17s %s\n", key+":", value)
		}
	}
	each := func(resources pairs, suffix string) string {
		var lines []string
		for _, p := range resources {
			lines = append(lines, cli.Printable(fullName(p.name)+"="+cmp.Or(p.value, "true"))+suffix)
		}
		return strings.Join(lines, "\n"+blanks[:25])
	}
	say(true, "Full jobname", cli.Printable(job.Name))
	say(false, "Master Queue", shown.instance())
	if say(false, "Requested PE", cli.Printable(r.environment+" "+r.slots)); r.environment != "" && shown.is&running != 0 {
		say(true, "Granted PE", cli.Printable(fmt.Sprint(r.environment, " ", shown.granted())))
	}
	say(true, "Hard Resources", each(r.hard.resources, " (0.000000)"))
	say(true, "Soft Resources", each(r.soft.resources, ""))
	say(false, "Hard requested queues", cli.Printable(strings.Join(r.hard.queues, ", ")))
	say(false, "Soft requested queues", cli.Printable(strings.Join(r.soft.queues, ", ")))
	say(false, "Predecessor Jobs (request)", cli.Printable(strings.Join(r.after, ", ")))
	say(true, "Binding", "NONE")
}

// granted counts the slots on all nodes.
func (r *row) granted() (slots int64) {
	for _, share := range r.layout {
		slots += share.Slots
	}
	return slots
}

func byInstance(rows []row) map[string][]row {
	groups := map[string][]row{}
	for _, r := range rows {
		groups[r.instance()] = append(groups[r.instance()], r)
	}
	return groups
}

func (l *listing) writeFull(out *bufio.Writer, instances []instance, started, waiting []row) {
	table, groups := &columns{out: out, roles: l.eachSlot}, byInstance(started)
	heading := "queuename                      qtype resv/used/tot. load_avg arch          states\n"
	for _, each := range instances {
		if l.noIdle && groups[each.name()] == nil {
			continue
		}
		fmt.Fprintf(out, "%s%s\n%-30.30s BIP   %-14s %-8s %-13s %s\n", heading, strings.Repeat("-", 81), each.name(), each.slots(), each.load("-NA-"), architecture(each.Arch), each.state())
		if heading, table.last = "", 0; each.Reason != "" {
			fmt.Fprintf(out, "\t%s\n", cli.Printable(each.Reason))
		}
		if l.resources {
			for _, resource := range each.resources(l.resourceNames) {
				fmt.Fprintf(out, "\t%s:%s=%s\n", resource.source, resource.name, cli.Printable(resource.value))
			}
		}
		l.writeRows(table, groups[each.name()])
	}
	if rule := strings.Repeat("#", 76); len(waiting) > 0 {
		fmt.Fprintf(out, "\n%s\n%s\n%[1]s\n", rule, strings.Repeat(" - PENDING JOBS", 5))
		l.writeRows(table, waiting)
	}
}
