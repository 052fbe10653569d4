package gridengine

import (
	"bufio"
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// host is a node as Grid Engine would show it.
type host struct{ api.Node }

// instance is a queue on a node. Every queue has every node, and they share its slots.
type instance struct {
	host
	queue string
}

func (i instance) name() string { return i.queue + "@" + i.Name }

func (h host) total() int    { return int(h.CPUs) }
func (h host) used() int     { return min(h.total(), int(math.Ceil(h.UsedCPUs))) }
func (h host) slots() string { return fmt.Sprintf("0/%d/%d", h.used(), h.total()) }

func (h host) state() string {
	return map[string]string{api.Draining: "d", api.Drained: "d", "unhealthy": "E", api.Unreachable: "au", "lost": "au"}[h.State]
}

func (h host) load(unknown string) string {
	if load, known := h.Readings["load"]; known && h.state() != "au" {
		return fmt.Sprintf("%.2f", load)
	}
	return unknown
}

// reading is a resource of a node. Its source is hl for a load value, hc for what is consumed and hf for what is fixed.
type reading struct{ source, name, value string }

// resources returns those that are named, or all.
func (h host) resources(names []string) []reading {
	free := formatMemory(h.Memory-h.UsedMemory, 3)
	all := []reading{
		{"hl", "arch", architecture(h.Arch)}, {"hl", "num_proc", fmt.Sprint(h.total())}, {"hl", "load_avg", h.load("-NA-")}, {"hl", "mem_total", formatMemory(h.Memory, 3)},
		{"hc", "mem_free", free}, {"hc", "virtual_free", free}, {"hc", "h_vmem", free}, {"hc", "slots", fmt.Sprint(h.total() - h.used())}, {"hf", "hostname", h.Name},
	}
	for _, name := range slices.Sorted(maps.Keys(h.Resources)) {
		all = append(all, reading{"hf", name, fmt.Sprint(h.Resources[name])})
	}
	for _, name := range slices.Sorted(maps.Keys(h.Labels)) {
		all = append(all, reading{"hf", name, h.Labels[name]})
	}
	return slices.DeleteFunc(all, func(r reading) bool {
		return len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return fullName(name) == r.name })
	})
}

func formatMemory(size model.Bytes, decimals int) string {
	value, unit := float64(size), ""
	for i := 0; value >= 1024 && i < len("KMGT"); i++ {
		value, unit = value/1024, "KMGT"[i:i+1]
	}
	return fmt.Sprintf("%.*f%s", decimals, value, unit)
}

// offers reports whether a node has what a list of -l asks for.
func (h host) offers(call *kit.Call, wanted pairs) (bool, error) {
	for _, p := range wanted {
		name := fullName(p.name)
		if _, builtIn := findAttribute(name); !builtIn {
			meaning, err := call.Resource(name)
			if err != nil {
				return false, err
			}
			if name = cmp.Or(meaning.Counted, meaning.Label); meaning.Memory {
				name = "mem_free"
			}
		}
		has := h.resources([]string{name})
		_, isLabel := h.Labels[name]
		asked, isAmount := parseMemory(p.value)
		switch known, builtIn := findAttribute(name); {
		case name == "" || builtIn && len(has) == 0 && known.kind != "INT": // ignored, or a limit that any node allows
		case name == "hostname":
			if !isHost(p.value, h.Node) {
				return false, nil
			}
		case len(has) == 0:
			return false, nil
		case isAmount && !isLabel:
			if there, _ := parseMemory(has[0].value); there < asked {
				return false, nil
			}
		case p.value != "" && !isMatch(p.value, has[0].value):
			return false, nil
		}
	}
	return true, nil
}

// filter chooses among the instances.
type filter struct {
	queues, environments, users []string
	resources                   pairs
	states                      string
}

func filterOptions[T any](of func(*T) *filter) kit.Table[T] {
	return kit.Table[T]{
		{Name: "-l", Values: "NAME=VALUE,...", About: "only nodes that have these", Set: does(func(t *T, w []string) { of(t).resources.add(w[0]) })},
		{Name: "-pe", Values: "NAME,...", About: "only queues with such a parallel environment, which all or none are", Set: list(func(t *T) *[]string { return &of(t).environments })},
		{Name: "-q", Values: "QUEUE[@HOST],...", About: "only these queues", Set: list(func(t *T) *[]string { return &of(t).queues })},
		{Name: "-qs", Values: "STATES", About: "only nodes in one of the states d, E and u", Set: text(func(t *T) *string { return &of(t).states })},
		{Name: "-U", Values: "USER,...", About: "only queues that these may use", Set: list(func(t *T) *[]string { return &of(t).users })},
	}
}

func (f *filter) isFiltered() bool {
	return len(f.queues)+len(f.environments)+len(f.users)+len(f.resources)+len(f.states) > 0
}

// instances fails without a word if the filter leaves none, as Grid Engine does.
func (f *filter) instances(call *kit.Call) (all []instance, err error) {
	nodes, err := call.Nodes()
	environments, settingsErr := call.Environments()
	queues, queuesErr := call.Client.Queues(call.Context)
	if err := cmp.Or(err, settingsErr, queuesErr); err != nil {
		return nil, err
	}
	hasEnvironment := len(f.environments) == 0 || slices.ContainsFunc(slices.Collect(maps.Keys(environments)), func(name string) bool { return isAmong(f.environments, name) })
	for _, queue := range queues {
		if !hasEnvironment || !kit.TakesJobs(queues, queue.Name) || !f.admits(queues, queue.Name) {
			continue
		}
		for _, node := range nodes {
			each := instance{host{node}, shownQueue(queue.Name)}
			offers, err := each.offers(call, f.resources)
			if err != nil {
				return nil, err
			}
			if offers && f.names(call, each) && (f.states == "" || strings.ContainsAny(each.state(), f.states)) {
				all = append(all, each)
			}
		}
	}
	if len(all) == 0 && f.states == "" {
		return nil, kit.Fail(1, "")
	}
	return all, nil
}

// admits reports whether a queue, and each above it, lets one of the users in.
func (f *filter) admits(queues []api.QueueStatus, name string) bool {
	at := slices.IndexFunc(queues, func(q api.QueueStatus) bool { return q.Name == name })
	if at < 0 || len(f.users) == 0 {
		return true
	}
	listed := queues[at].Users
	return (listed == nil || slices.ContainsFunc(*listed, func(user string) bool { return isAmong(f.users, user) })) && f.admits(queues, queues[at].Parent)
}

func (f *filter) names(call *kit.Call, i instance) bool {
	return len(f.queues) == 0 || slices.ContainsFunc(f.queues, func(entry string) bool {
		queue, hosts, _ := strings.Cut(entry, "@")
		meaning, err := call.Queue(queue)
		return (isMatch(cmp.Or(queue, "*"), i.queue) || err == nil && shownQueue(meaning) == i.queue) && isHost(cmp.Or(hosts, "*"), i.Node)
	})
}

func qselect(call *kit.Call) error {
	var f filter
	if _, err := parse(call, filterOptions(func(f *filter) *filter { return f }), &f, ""); err != nil {
		return err
	}
	return buffered(func(out *bufio.Writer) error {
		all, err := f.instances(call)
		for _, each := range all {
			fmt.Fprintln(out, each.name())
		}
		if err == nil && len(all) == 0 {
			return kit.Fail(1, "")
		}
		return err
	})
}

// sums is a queue in all.
type sums struct {
	queue                        string
	load                         float64
	used, available, total, down int
}

func (l *listing) writeSummary(call *kit.Call, out *bufio.Writer, instances []instance) error {
	queues, err := call.Client.Queues(call.Context)
	var all []sums
	for _, queue := range queues {
		s := sums{queue: shownQueue(queue.Name), used: int(math.Ceil(queue.Used["cpus"]))}
		for _, each := range instances {
			if each.queue != s.queue {
				continue
			}
			if s.total, s.load = s.total+each.total(), s.load+each.Readings["load"]; each.state() == "" {
				s.available += each.total() - each.used()
			} else {
				s.down += each.total()
			}
		}
		if s.load /= float64(max(s.total, 1)); s.total > 0 {
			all = append(all, s)
		}
	}
	if l.xml {
		writeSummaryXML(out, all)
		return err
	}
	fmt.Fprintf(out, "CLUSTER QUEUE                   CQLOAD   USED    RES  AVAIL  TOTAL aoACDS  cdsuE  \n%s\n", strings.Repeat("-", 80))
	for _, s := range all {
		fmt.Fprintf(out, "%-30.30s %7.2f %6d %6d %6d %6d %6d %6d \n", s.queue, s.load, s.used, 0, s.available, s.total, 0, s.down)
	}
	return err
}
