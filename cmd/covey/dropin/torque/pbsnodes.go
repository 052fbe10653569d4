package torque

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// nodeView is the options of pbsnodes.
type nodeView struct{ list, notes, xml, offline, clear bool }

func nodeOptions() kit.Table[nodeView] {
	return kit.Table[nodeView]{
		{Name: "-a", About: "show all nodes", Set: kit.Accepted[nodeView]},
		{Name: "-A", Values: "NOTE", NoEffect: "nodes have no notes"},
		{Name: "-c", About: "resume nodes", Set: kit.Flag(func(v *nodeView) *bool { return &v.clear })},
		{Name: "-d", Refused: "`covey nodes` says what is wrong with a node"},
		{Name: "-l", About: "list those that are down or offline, or else all, up, active or of a state", Set: kit.Flag(func(v *nodeView) *bool { return &v.list })},
		{Name: "-m", Values: "STATE", Refused: "covey does not manage power"},
		{Name: "-n", About: "with -l, say why", Set: kit.Flag(func(v *nodeView) *bool { return &v.notes })},
		{Name: "-N", Values: "NOTE", NoEffect: "nodes have no notes"},
		{Name: "-o", About: "drain nodes", Set: kit.Flag(func(v *nodeView) *bool { return &v.offline })},
		{Name: "-p", Refused: "`covey remove` takes a node out of the cluster"},
		{Name: "-q", About: "accepted", Set: kit.Accepted[nodeView]},
		{Name: "-r", About: "resume nodes", Set: kit.Flag(func(v *nodeView) *bool { return &v.clear })},
		{Name: "-s", Values: "SERVER", About: "any name stands for this cluster", Set: kit.Accepted[nodeView]},
		{Name: "-x", About: "show them as XML", Set: kit.Flag(func(v *nodeView) *bool { return &v.xml })},
	}
}

func pbsnodes(c *kit.Call) error {
	var v nodeView
	operands, err := parse(c, nodeOptions(), "[OPTION...] [NODE | :PROPERTY]...", &v)
	if err != nil {
		return err
	}
	states := []string{"down", "offline"}
	if v.list && len(operands) > 0 {
		if named := statesNamed(operands[0]); named != nil {
			states, operands = named, operands[1:]
		}
	}
	nodes, err := chooseNodes(c, operands)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	switch {
	case (v.offline || v.clear) && len(operands) == 0:
		return wrongCall(c, errors.New("name at least one node"))
	case v.offline || v.clear:
		return v.change(c, nodes)
	case v.list:
		for _, node := range nodes {
			if state := nodeState(node); slices.Contains(states, state) {
				fmt.Fprintln(out, strings.TrimSpace(fmt.Sprintf("%-20s %-26s %s", node.Name, state, map[bool]string{true: cli.Printable(node.Reason)}[v.notes])))
			}
		}
	default:
		err = v.writeNodes(c, out, nodes)
	}
	return cmp.Or(err, out.Flush())
}

func statesNamed(word string) []string {
	return map[string][]string{
		"all": {"free", "job-exclusive", "down", "offline"}, "up": {"free", "job-exclusive"}, "active": {"job-exclusive"}, "busy": {"job-exclusive"},
		"free": {"free"}, "job-exclusive": {"job-exclusive"}, "down": {"down"}, "offline": {"offline"}, "unknown": {},
	}[word]
}

func chooseNodes(c *kit.Call, operands []string) (chosen []api.Node, err error) {
	nodes, err := c.Nodes()
	if err != nil || len(operands) == 0 {
		return nodes, err
	}
	for _, operand := range operands {
		matches := slices.DeleteFunc(slices.Clone(nodes), func(node api.Node) bool {
			if property, is := strings.CutPrefix(operand, ":"); is {
				return !strings.EqualFold(property, "all") && !slices.Contains(kit.Properties(node), property)
			}
			return !kit.NamesNode(operand, node.Name)
		})
		if chosen = append(chosen, matches...); len(matches) == 0 {
			return nil, fmt.Errorf("no node has the name or property %.80q", operand)
		}
	}
	return chosen, nil
}

func (v nodeView) change(c *kit.Call, nodes []api.Node) error {
	faults := complaints{call: c}
	for _, node := range nodes {
		var err error
		if v.offline {
			_, err = c.Client.Drain(c.Context, node.Name, api.Drain{})
		} else {
			_, err = c.Client.Resume(c.Context, node.Name)
		}
		faults.add(node.Name, err)
	}
	return faults.err()
}

func nodeState(node api.Node) string {
	switch {
	case node.State == api.Draining || node.State == api.Drained:
		return "offline"
	case node.State != model.NodeReady.String():
		return "down"
	case node.UsedCPUs >= node.CPUs:
		return "job-exclusive"
	}
	return "free"
}

func (v nodeView) writeNodes(c *kit.Call, out io.Writer, nodes []api.Node) error {
	entries, err := listing{unfinished: true, detailed: true}.all(c)
	if err != nil {
		return err
	}
	jobs := map[string][]string{}
	for _, e := range entries {
		for _, running := range e.activity.Running {
			if e.run(&running); e.activity.Array {
				e.task = &api.Task{Task: running.Task}
			}
			for _, host := range e.hosts() {
				jobs[host] = append(jobs[host], fmt.Sprint(len(jobs[host]), "/", e.id()))
			}
		}
	}
	if v.xml {
		fmt.Fprint(out, `<?xml version="1.0"?>`+"\n<Data>")
		defer fmt.Fprintln(out, "</Data>")
	}
	for _, node := range nodes {
		all := nodeAttributes(node, jobs[node.Name])
		if v.xml {
			writeElement(out, "Node", append(attributes{{"name", node.Name}}, all...))
			continue
		}
		fmt.Fprintln(out, node.Name)
		for _, a := range all {
			fmt.Fprintln(out, cli.Printable(fmt.Sprint("     ", a.name, " = ", a.value)))
		}
		fmt.Fprintln(out)
	}
	return nil
}

func nodeAttributes(node api.Node, jobs []string) (a attributes) {
	a.add("state", nodeState(node))
	a.add("np", int64(node.CPUs))
	a.add("properties", strings.Join(kit.Properties(node), ","))
	a.add("ntype", "cluster")
	a.add("jobs", strings.Join(jobs, ","))
	a.add("status", fmt.Sprintf("opsys=linux,arch=%s,ncpus=%d,physmem=%s,totmem=%[3]s,availmem=%s,loadave=%.2f",
		node.Arch, int64(node.CPUs), kilobytes(node.Memory), kilobytes(max(node.Memory-node.UsedMemory, 0)), node.Readings["load"]))
	a.add("note", node.Reason)
	if gpus := node.Resources[model.GPU]; gpus > 0 {
		a.add("gpus", gpus)
	}
	return a
}
