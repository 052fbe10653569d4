package gridengine

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// The types of attribute, as qconf -sc names them.
const (
	memoryType = "MEMORY"
	timeType   = "TIME"
)

// attribute is a resource that Grid Engine has built in. With nodes it chooses nodes by that; else it is a limit or an amount.
type attribute struct {
	name, shortcut, kind, nodes string
}

var attributes = sync.OnceValue(func() []attribute {
	all := []attribute{
		{"arch", "a", "STRING", ""}, {"hostname", "h", "HOST", ""}, {"qname", "q", "STRING", ""}, {"slots", "s", "INT", ""},
		{"mem_free", "mf", memoryType, ""}, {"virtual_free", "vf", memoryType, ""},
		{"mem_total", "mt", memoryType, "memory >= "}, {"virtual_total", "vt", memoryType, "memory >= "},
		{"num_proc", "p", "INT", "cpus == "}, {"m_core", "core", "INT", "cpus >= "}, {"m_thread", "thread", "INT", "cpus >= "},
	}
	for _, limit := range []string{"rt", "cpu", "core", "data", "fsize", "rss", "stack", "vmem"} {
		kind := memoryType
		if limit == "rt" || limit == "cpu" {
			kind = timeType
		}
		all = append(all, attribute{"h_" + limit, "h_" + limit, kind, ""}, attribute{"s_" + limit, "s_" + limit, kind, ""})
	}
	return all
})

func findAttribute(name string) (attribute, bool) {
	at := slices.IndexFunc(attributes(), func(a attribute) bool { return a.name == name || a.shortcut == name })
	return attributes()[max(at, 0)], at >= 0
}

func fullName(name string) string {
	if found, builtIn := findAttribute(name); builtIn {
		return found.name
	}
	return name
}

var ownArchitecture = architecture(runtime.GOARCH)

func architecture(goName string) string { return "lx-" + goName }

// needs is a list of resources in the cluster's terms.
type needs struct {
	// amounts has the built-in limits in bytes or seconds, with zero for no limit. A site's own name for memory is siteMemory.
	amounts    map[string]int64
	counted    map[string]float64
	conditions []string
	queues     []string
}

const siteMemory = "memory"

func readNeeds(call *kit.Call, w wishes) (needs, error) {
	n := needs{amounts: map[string]int64{}, counted: map[string]float64{}, queues: w.queues}
	for _, each := range w.resources {
		var err error
		if known, builtIn := findAttribute(each.name); builtIn {
			err = n.addBuiltIn(call, known, each.value)
		} else {
			err = n.addOwn(call, each.name, each.value)
		}
		if err != nil {
			return n, err
		}
	}
	return n, nil
}

func (n *needs) addBuiltIn(call *kit.Call, a attribute, value string) error {
	var amount int64
	var ok bool
	switch {
	case a.name == "slots":
		return errors.New(`"job" denied: use parallel environments instead of requesting slots explicitly`)
	case a.name == "qname":
		n.queues = append(n.queues, value)
		return nil
	case a.name == "hostname":
		return n.addNodes(call, "host "+value, func(node api.Node) bool { return isHost(value, node) })
	case a.name == "arch":
		return n.addNodes(call, "architecture "+value, func(node api.Node) bool {
			return isMatch(value, architecture(node.Arch)) || isMatch(value, "lx26-"+node.Arch) || isMatch(value, "lx24-"+node.Arch)
		})
	case a.kind == timeType:
		amount, ok = parseSeconds(value)
	case a.kind == memoryType:
		var size model.Bytes
		size, ok = parseMemory(value)
		amount, value = int64(size), fmt.Sprint(int64(size+model.KiB-1)/int64(model.KiB), "K")
	default:
		_, ok = parseDecimal(value)
	}
	if !ok {
		return fmt.Errorf("attribute %q is not a %s value", a.name, strings.ToLower(a.kind))
	}
	if a.nodes != "" {
		n.conditions = append(n.conditions, a.nodes+value)
	} else {
		n.amounts[a.name] = amount
	}
	return nil
}

// addOwn takes a name of the site's.
func (n *needs) addOwn(call *kit.Call, name, value string) error {
	resource, err := call.Resource(name)
	truth, isTruth := map[string]bool{"": true, "true": true, "1": true, "false": false, "0": false}[strings.ToLower(value)]
	switch {
	case err != nil:
		return err
	case resource.Memory:
		return n.addBuiltIn(call, attribute{name: siteMemory, kind: memoryType}, value)
	case resource.Label != "" && isTruth:
		n.conditions = append(n.conditions, map[bool]string{false: "not "}[truth]+"("+kit.HasLabel(resource.Label, "")+")")
	case resource.Label != "" && isPattern(value):
		return n.addNodes(call, name+" "+value, func(node api.Node) bool {
			label, has := node.Labels[resource.Label]
			return has && isMatch(value, label)
		})
	case resource.Label != "":
		n.conditions = append(n.conditions, kit.HasLabel(resource.Label, value))
	case resource.Counted != "":
		count, isCount := parseDecimal(value)
		if size, isSize := parseMemory(value); isTruth {
			count = map[bool]float64{true: 1}[truth]
		} else if !isCount && isSize {
			count = math.Ceil(1000*float64(size)/float64(model.GiB)) / 1000
		} else if !isCount {
			return fmt.Errorf("attribute %q is not a number or a size", name)
		}
		if count > 0 {
			n.counted[resource.Counted] = count
		}
	}
	return nil
}

func (n *needs) addNodes(call *kit.Call, what string, wanted func(api.Node) bool) error {
	condition, err := nodesThat(call, what, wanted)
	n.conditions = append(n.conditions, condition)
	return err
}

// nodesThat returns an expression that names the present nodes that are wanted.
func nodesThat(call *kit.Call, what string, wanted func(api.Node) bool) (string, error) {
	nodes, err := call.Nodes()
	var in, out []string
	for _, node := range nodes {
		if wanted(node) {
			in = append(in, strconv.Quote(node.Name))
		} else {
			out = append(out, strconv.Quote(node.Name))
		}
	}
	if err == nil && in == nil {
		err = fmt.Errorf("no node has the %.120s", what)
	}
	if len(out) < len(in) { // an expression has a limit on its length
		return "name not in [" + strings.Join(out, ",") + "]", err
	}
	return "name in [" + strings.Join(in, ",") + "]", err
}

// isHost evaluates an expression of names and @groups. A group is a rack, or the nodes with a label of its name.
func isHost(expression string, node api.Node) bool {
	return satisfies(expression, func(pattern string) bool {
		if group, isGroup := strings.CutPrefix(pattern, "@"); isGroup {
			return slices.ContainsFunc(groupsOf(node), func(name string) bool { return isMatch(group, name) })
		}
		return kit.NamesNode(pattern, node.Name)
	})
}

func groupsOf(node api.Node) []string {
	groups := append([]string{"allhosts", node.Rack}, kit.Properties(node)...)
	return slices.DeleteFunc(groups, func(name string) bool { return name == "" })
}
