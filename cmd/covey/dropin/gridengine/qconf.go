package gridengine

import (
	"bufio"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
)

// site is the cluster as qconf shows it.
type site struct {
	*kit.Call
	out          *bufio.Writer
	settings     api.Settings
	nodes        []api.Node
	environments map[string]api.Environment
}

func siteOptions() kit.Table[site] {
	names := func(what string, of func(*site) ([]string, error)) setter[site] {
		return func(s *site, _ []string) error {
			names, err := of(s)
			if err == nil && len(names) == 0 {
				return kit.Fail(1, "no %s defined", what)
			}
			for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
				fmt.Fprintln(s.out, cli.Printable(name))
			}
			return err
		}
	}
	hosts := names("host", func(s *site) ([]string, error) { return s.hostsIn("*"), nil })
	return kit.Table[site]{
		{Name: "-sc", About: "the resources that -l knows", Set: does((*site).showResources)},
		{Name: "-sconf", Values: "[global]", About: "how jobs are started", Set: does((*site).showConfiguration)},
		{Name: "-se", Values: "HOST", About: "a node", Set: (*site).showHost},
		{Name: "-sel", About: "the nodes", Set: hosts},
		{Name: "-sh", About: "the nodes, on each of which an admin may work", Set: hosts},
		{Name: "-shgrp", Values: "@GROUP", About: "the nodes of a rack, or with a label", Set: (*site).showGroup},
		{Name: "-shgrp_resolved", Values: "@GROUP", About: "the same on one line", Set: does(func(s *site, w []string) { fmt.Fprintln(s.out, strings.Join(s.hostsIn(w[0]), " ")) })},
		{Name: "-shgrpl", About: "the racks and labels", Set: names("host group list", (*site).groups)},
		{Name: "-sp", Values: "NAME", About: "a parallel environment", Set: (*site).showEnvironment},
		{Name: "-spl", About: "the parallel environments", Set: names("parallel environment", func(s *site) ([]string, error) { return slices.Collect(maps.Keys(s.environments)), nil })},
		{Name: "-sprjl", About: "the projects that the settings map", Set: names("project list", func(s *site) ([]string, error) { return slices.Collect(maps.Keys(s.settings.Qsub.Projects)), nil })},
		{Name: "-sq", Values: "QUEUE,...", About: "queues", Set: (*site).showQueues},
		{Name: "-sql", About: "the queues", Set: names("queue", func(s *site) ([]string, error) { return siteQueues(s.Call) })},
		{Name: "-ss", About: "the nodes, from each of which jobs may be submitted", Set: hosts},
		{Name: "-ssconf", About: "the scheduler's settings", Set: does((*site).showScheduler)},
	}
}

func qconf(call *kit.Call) error {
	table := siteOptions()
	for _, arg := range call.Args {
		if len(arg) > 1 && arg[0] == '-' && strings.ContainsAny(arg[1:2], "aAcdDkmMprRt") {
			return fmt.Errorf("%.40s is not supported: qconf only shows; `covey config` prints the settings, and `covey apply FILE` changes them", arg)
		}
	}
	options, operands, err := table.Words(withEmptyValues(call.Args, "-sconf"))
	if err == nil && (len(operands) > 0 || len(options) == 0) {
		err = fmt.Errorf("it takes options that show something, not %.80q", strings.Join(operands, " "))
	}
	if err != nil {
		return usage(call, table, "options", 1, err)
	}
	return buffered(func(out *bufio.Writer) (err error) {
		s := site{Call: call, out: out}
		var settingsErr, nodesErr error
		s.settings, settingsErr = call.Settings()
		s.nodes, nodesErr = call.Nodes()
		if s.environments, err = call.Environments(); cmp.Or(settingsErr, nodesErr, err) != nil {
			return cmp.Or(settingsErr, nodesErr, err)
		}
		return kit.Apply(call, &s, options)
	})
}

func (s *site) hostsIn(expression string) (names []string) {
	for _, node := range s.nodes {
		if isHost(expression, node) {
			names = append(names, node.Name)
		}
	}
	return names
}

func (s *site) groups() (names []string, _ error) {
	for _, node := range s.nodes {
		for _, group := range groupsOf(node) {
			names = append(names, "@"+group)
		}
	}
	return names, nil
}

// show writes a line for each of keys, which are words like key=value in which + is a blank. known replaces their values.
func (s *site) show(width int, keys string, known map[string]string) {
	for each := range strings.FieldsSeq(keys) {
		key, value, _ := strings.Cut(each, "=")
		fmt.Fprintf(s.out, "%-*s%s\n", width, key, cli.Printable(cmp.Or(known[key], strings.ReplaceAll(value, "+", " "), "NONE")))
	}
}

func (s *site) showGroup(words []string) error {
	hosts := s.hostsIn(words[0])
	if !strings.HasPrefix(words[0], "@") || hosts == nil {
		return kit.Fail(1, "Host group %.80q does not exist", words[0])
	}
	fmt.Fprintf(s.out, "group_name %s\nhostlist %s\n", cli.Printable(words[0]), strings.Join(hosts, " "))
	return nil
}

func (s *site) showHost(words []string) error {
	at := slices.IndexFunc(s.nodes, func(node api.Node) bool { return kit.NamesNode(words[0], node.Name) })
	if at < 0 {
		return kit.Fail(1, "%.80s is not an execution host", words[0])
	}
	h, values := host{s.nodes[at]}, map[bool]pairs{}
	for _, resource := range h.resources(nil) {
		values[resource.source == "hl"] = append(values[resource.source == "hl"], pair{resource.name, resource.value})
	}
	s.show(22, "hostname load_scaling complex_values load_values processors user_lists xuser_lists projects xprojects usage_scaling report_variables",
		map[string]string{"hostname": h.Name, "complex_values": values[false].String(), "load_values": values[true].String(), "processors": fmt.Sprint(h.total())})
	return nil
}

func (s *site) showEnvironment(words []string) error {
	e, known := s.environments[strings.ToLower(words[0])]
	if !known {
		return kit.Fail(1, "%.80s is not a parallel environment", words[0])
	}
	rules := map[string]string{"": "$fill_up", "fill-up": "$fill_up", "one-node": "$pe_slots", "round-robin": "$round_robin"}
	s.show(19, "pe_name slots user_lists xuser_lists start_proc_args stop_proc_args allocation_rule control_slaves=TRUE job_is_first_task urgency_slots=min accounting_summary=TRUE qsort_args",
		map[string]string{
			"pe_name": words[0], "slots": fmt.Sprint(*cmp.Or(e.Slots, new(int64(9999999)))), "user_lists": strings.Join(*cmp.Or(e.Users, new([]string)), " "),
			"xuser_lists": strings.Join(e.Exclude, " "), "start_proc_args": e.Start, "stop_proc_args": e.Stop, "allocation_rule": cmp.Or(rules[e.Spread], e.Spread),
			"job_is_first_task": strings.ToUpper(fmt.Sprint(*cmp.Or(e.MasterIsSlot, new(true)))),
		})
	return nil
}

const queueKeys = `qname hostlist seq_no=0 load_thresholds suspend_thresholds nsuspend=1 suspend_interval=00:05:00 priority=0 min_cpu_interval=00:05:00
	processors=UNDEFINED qtype=BATCH+INTERACTIVE ckpt_list pe_list rerun=FALSE slots tmpdir=/tmp shell prolog epilog shell_start_mode=posix_compliant
	starter_method suspend_method resume_method terminate_method notify owner_list user_lists xuser_lists subordinate_list complex_values
	projects xprojects calendar initial_state=default`

func (s *site) showQueues(words []string) error {
	names, err := siteQueues(s.Call)
	queues, queuesErr := s.Client.Queues(s.Context)
	if err := cmp.Or(err, queuesErr); err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return !slices.ContainsFunc(splitList(words[0]), func(entry string) bool { return isMatch(strings.Split(entry, "@")[0], name) })
	})
	if len(names) == 0 {
		return kit.Fail(1, "No cluster queue or queue instance matches the phrase %.80q", words[0])
	}
	keys := queueKeys
	for limit := range strings.FieldsSeq("rt cpu fsize data stack core rss vmem") {
		keys += fmt.Sprintf(" s_%s=%s h_%[1]s=%[2]s", limit, unlimited)
	}
	for _, name := range names {
		meaning, _ := s.Queue(name) // it is one of those that it knows
		known := map[string]string{
			"qname": name, "hostlist": strings.Join(s.hostsIn("*"), " "), "pe_list": strings.Join(slices.Sorted(maps.Keys(s.environments)), " "),
			"slots": s.slots(), "shell": queueShell, "notify": clock(*s.settings.Grace, "%02d:%02d:%02d"),
		}
		if at := slices.IndexFunc(queues, func(q api.QueueStatus) bool { return shownQueue(q.Name) == shownQueue(meaning) }); at >= 0 {
			known["user_lists"], known["load_thresholds"] = strings.Join(*cmp.Or(queues[at].Users, new([]string)), " "), loadValues(queues[at].Thresholds)
		}
		s.show(22, keys, known)
	}
	return nil
}

// slots gives those of the first node, and those of each that differs.
func (s *site) slots() (text string) {
	for i, node := range s.nodes {
		if slots := (host{node}).total(); i == 0 {
			text = fmt.Sprint(slots)
		} else if slots != (host{s.nodes[0]}).total() {
			text += fmt.Sprintf(",[%s=%d]", node.Name, slots)
		}
	}
	return text
}
