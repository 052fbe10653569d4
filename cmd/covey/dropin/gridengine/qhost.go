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

// survey is what qhost is asked for.
type survey struct {
	hosts, users, resourceNames         []string
	wanted                              pairs
	resources, jobs, queues, xml, plain bool
	// rows are by node, and queueNames those that each node has.
	rows       map[string][]row
	queueNames []string
}

func qhost(call *kit.Call) error {
	var s survey
	if _, err := parse(call, kit.Table[survey]{
		{Name: "-F", Values: "[NAME,...]", About: "show resources", Set: does(func(s *survey, w []string) { s.resources, s.resourceNames = true, splitList(w[0]) })},
		{Name: "-h", Values: "HOST,...", About: "only these", Set: list(func(s *survey) *[]string { return &s.hosts })},
		{Name: "-j", About: "show jobs", Set: kit.Flag(func(s *survey) *bool { return &s.jobs })},
		{Name: "-l", Values: "NAME=VALUE,...", About: "only hosts that have these", Set: does(func(s *survey, w []string) { s.wanted.add(w[0]) })},
		{Name: "-ncb", About: "leave out sockets, cores and threads", Set: kit.Flag(func(s *survey) *bool { return &s.plain })},
		{Name: "-q", About: "show queues", Set: kit.Flag(func(s *survey) *bool { return &s.queues })},
		usersOption(func(s *survey) *[]string { return &s.users }),
		{Name: "-xml", About: "write XML", Set: kit.Flag(func(s *survey) *bool { return &s.xml })},
	}, &s, "", "-F"); err != nil {
		return err
	}
	hosts, err := s.find(call)
	if err != nil {
		return err
	}
	return buffered(func(out *bufio.Writer) error {
		if s.xml {
			s.writeXML(out, hosts)
		} else {
			s.write(out, hosts)
		}
		return nil
	})
}

// find returns the hosts, after the one that stands for the whole cluster and has no values.
func (s *survey) find(call *kit.Call) (hosts []host, err error) {
	nodes, err := call.Nodes()
	if err != nil {
		return nil, err
	}
	for _, name := range s.hosts {
		if name != "global" && !slices.ContainsFunc(nodes, func(node api.Node) bool { return isHost(name, node) }) {
			return nil, kit.Fail(1, "error: can't resolve hostname %.80q", name)
		}
	}
	hosts = []host{{api.Node{Name: "global"}}}
	for _, node := range nodes {
		if offers, err := (host{node}).offers(call, s.wanted); err != nil {
			return nil, err
		} else if offers && isHost(cmp.Or(strings.Join(s.hosts, "|"), "*"), node) {
			hosts = append(hosts, host{node})
		}
	}
	if s.queues {
		if s.queueNames, err = ownQueues(call); err != nil {
			return nil, err
		}
	}
	if s.rows = map[string][]row{}; s.jobs || s.users != nil {
		jobs, err := activity(call, splitList(cmp.Or(strings.Join(s.users, ","), "*")))
		started, _ := rowsOf(jobs, running, false)
		for _, r := range byNode(started, true) {
			s.rows[r.node] = append(s.rows[r.node], r)
		}
		return hosts, err
	}
	return hosts, nil
}

// ownQueues are the cluster's that take jobs.
func ownQueues(call *kit.Call) (names []string, err error) {
	settings, err := call.Settings()
	if err != nil {
		return nil, err
	}
	for _, name := range leaves(*settings.Queues) {
		names = append(names, shownQueue(name))
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// value is a column of qhost, with its name in XML.
type value struct{ title, name, format, text string }

// values has a dash for what covey does not know. The memory in use is that which is booked.
func (s *survey) values(h host) []value {
	all := []value{
		{"ARCH", "arch_string", "%-12s", architecture(h.Arch)}, {"NCPU", "num_proc", "%4s", fmt.Sprint(h.total())},
		{"NSOC", "m_socket", "%4s", "-"}, {"NCOR", "m_core", "%4s", "-"}, {"NTHR", "m_thread", "%4s", "-"}, {"LOAD", "load_avg", "%5s", h.load("-")},
		{"MEMTOT", "mem_total", "%7s", formatMemory(h.Memory, 1)}, {"MEMUSE", "mem_used", "%7s", formatMemory(h.UsedMemory, 1)},
		{"SWAPTO", "swap_total", "%7s", "-"}, {"SWAPUS", "swap_used", "%7s", "-"},
	}
	for i := range all {
		if h.State == "" {
			all[i].text = "-"
		}
	}
	if s.plain {
		return slices.Delete(all, 2, 5)
	}
	return all
}

func (s *survey) write(out *bufio.Writer, hosts []host) {
	header := fmt.Sprintf("%-23s", "HOSTNAME")
	for _, v := range s.values(host{}) {
		header += " " + fmt.Sprintf(v.format, v.title)
	}
	fmt.Fprintf(out, "%s\n%s\n", header, strings.Repeat("-", len(header)))
	for i, h := range hosts {
		fmt.Fprintf(out, "%-23s", h.Name)
		for _, v := range s.values(h) {
			fmt.Fprintf(out, " "+v.format, v.text)
		}
		if fmt.Fprintln(out); i == 0 {
			continue
		}
		if lead := "    Host Resource(s):   "; s.resources {
			for _, resource := range h.resources(s.resourceNames) {
				fmt.Fprintf(out, "%s   %s:%s=%s\n", lead, resource.source, resource.name, cli.Printable(resource.value))
				lead = ""
			}
		}
		for _, queue := range s.queueNames {
			fmt.Fprintf(out, "   %-20s BIP   %-13s %s\n", queue, h.slots(), h.state())
		}
		table := &columns{out: out, indent: "   ", queueWidth: 10, roles: true}
		for i := range s.rows[h.Name] {
			if i == 0 {
				table.header()
			}
			table.row(&s.rows[h.Name][i])
		}
	}
}

func (s *survey) writeXML(out *bufio.Writer, hosts []host) {
	fmt.Fprintf(out, "<?xml version='1.0'?>\n<qhost xmlns:xsd=\"%sqhost/qhost.xsd\">\n", schemas)
	group := func(kind, key, name string, values ...pair) {
		fmt.Fprintf(out, " <%s name='%s'>\n", kind, name)
		for _, v := range values {
			fmt.Fprintf(out, "   <%svalue %s='%s' name='%s'>%s</%[1]svalue>\n", kind, key, name, v.name, escaped(v.value))
		}
		fmt.Fprintf(out, " </%s>\n", kind)
	}
	for i, h := range hosts {
		fmt.Fprintf(out, " <host name='%s'>\n", h.Name)
		for _, v := range s.values(h) {
			fmt.Fprintf(out, "   <hostvalue name='%s'>%s</hostvalue>\n", v.name, v.text)
		}
		if i > 0 && s.resources {
			for _, resource := range h.resources(s.resourceNames) {
				fmt.Fprintf(out, "   <resourcevalue name='%s' dominance='%s'>%s</resourcevalue>\n", resource.name, resource.source, escaped(resource.value))
			}
		}
		for _, queue := range s.queueNames[:min(i, 1)*len(s.queueNames)] {
			group("queue", "qname", queue, pair{"qtype_string", "BIP"}, pair{"slots_used", fmt.Sprint(h.used())}, pair{"slots", fmt.Sprint(h.total())},
				pair{"slots_resv", "0"}, pair{"state_string", h.state()})
		}
		for _, r := range s.rows[h.Name] {
			group("job", "jobid", r.id(), pair{"priority", r.priority()}, pair{"qinstance_name", r.instance()}, pair{"job_name", r.job.Name}, pair{"job_owner", r.job.User},
				pair{"job_state", r.state}, pair{"start_time", fmt.Sprint(r.since)}, pair{"pe_master", r.role}, pair{"taskid", r.tasks})
		}
		fmt.Fprintln(out, " </host>")
	}
	fmt.Fprintln(out, "</qhost>")
}
