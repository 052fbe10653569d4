package kit

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

// Site is the cluster with the names that its settings give. It asks for each thing once, and only when that is needed.
type Site struct {
	Context  context.Context
	Client   *client.Client
	Settings func() (api.Settings, error)
	Nodes    func() ([]api.Node, error)
}

func newSite(ctx context.Context, c *client.Client) *Site {
	return &Site{
		Context: ctx, Client: c,
		Settings: sync.OnceValues(func() (api.Settings, error) { return c.Settings(ctx) }),
		Nodes:    sync.OnceValues(func() ([]api.Node, error) { return c.Nodes(ctx) }),
	}
}

// Unknown is a name that neither the cluster nor its settings have.
type Unknown struct{ Kind, Name string }

func (u Unknown) Error() string {
	return fmt.Sprintf("unknown %s %.80q; an admin can map or ignore it under `qsub: %ss:` in the settings", u.Kind, u.Name, u.Kind)
}

func lookUp(names map[string]string, name string) (string, bool) {
	for given, meaning := range names {
		if strings.EqualFold(given, name) {
			return meaning, true
		}
	}
	return "", false
}

// stockQueues are those of a fresh installation of the other schedulers.
var stockQueues = []string{model.DefaultQueue, "all.q", "batch", "workq"}

// Queue returns the cluster's queue for a site's name, which is empty for the default one.
func (s *Site) Queue(name string) (string, error) {
	settings, err := s.Settings()
	if err != nil {
		return "", err
	}
	if queue, mapped := lookUp(settings.Qsub.Queues, name); mapped {
		return unlessIgnored(queue), nil
	}
	if name = strings.ToLower(name); hasQueue(*settings.Queues, name) {
		return name, nil
	}
	if slices.Contains(stockQueues, name) {
		return "", nil
	}
	return "", Unknown{"queue", name}
}

// Project returns the queue that stands for a project, which is empty if the project is ignored.
func (s *Site) Project(name string) (string, error) {
	settings, err := s.Settings()
	if err != nil {
		return "", err
	}
	if queue, mapped := lookUp(settings.Qsub.Projects, name); mapped {
		return unlessIgnored(queue), nil
	}
	if hasQueue(*settings.Queues, strings.ToLower(name)) {
		return strings.ToLower(name), nil
	}
	return "", Unknown{"project", name}
}

func unlessIgnored(meaning string) string {
	if strings.EqualFold(meaning, api.Ignore) {
		return ""
	}
	return strings.ToLower(meaning)
}

func hasQueue(queues map[string]api.Queue, name string) bool {
	for own, queue := range queues {
		if own == name || hasQueue(queue.Queues, name) {
			return true
		}
	}
	return false
}

// Resource is what a site's name for one stands for. With no field set it is to be ignored.
type Resource struct {
	Memory bool
	// Counted is a named resource, and Label a key among the nodes' labels.
	Counted, Label string
}

// Resource looks a name up in the settings, and else among the cluster's named resources and labels.
func (s *Site) Resource(name string) (Resource, error) {
	settings, err := s.Settings()
	if err != nil {
		return Resource{}, err
	}
	if meaning, mapped := lookUp(settings.Qsub.Resources, name); mapped {
		if label, isLabel := strings.CutPrefix(meaning, api.LabelPrefix); isLabel {
			return Resource{Label: label}, nil
		} else if strings.EqualFold(meaning, "memory") {
			return Resource{Memory: true}, nil
		}
		return Resource{Counted: unlessIgnored(meaning)}, nil
	}
	lower := strings.ToLower(name)
	if _, has := (*settings.Resources)[lower]; has {
		return Resource{Counted: lower}, nil
	}
	nodes, err := s.Nodes()
	for _, node := range nodes {
		if _, has := node.Resources[lower]; has {
			return Resource{Counted: lower}, nil
		}
		for label := range node.Labels {
			if strings.EqualFold(label, name) {
				return Resource{Label: label}, nil
			}
		}
	}
	if err == nil {
		err = Unknown{"resource", name}
	}
	return Resource{}, err
}

// Require adds an expression to those that a job's nodes must meet.
func Require(job *api.Submission, expression string) {
	if job.Require != "" {
		job.Require += " && "
	}
	job.Require += "(" + expression + ")"
}

// untrue are the values with which a label counts as absent.
var untrue = []string{"", "false", "no", "0"}

// Properties returns, in order, the labels of a node that a job can ask for by their names alone.
func Properties(node api.Node) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(node.Labels)), func(label string) bool {
		return slices.Contains(untrue, strings.ToLower(node.Labels[label]))
	})
}

// TakesJobs reports whether a queue has none below it.
func TakesJobs(queues []api.QueueStatus, name string) bool {
	return !slices.ContainsFunc(queues, func(below api.QueueStatus) bool { return below.Parent == name })
}

// HasLabel returns an expression for the nodes whose label has that value. An empty one stands for any but false, no and 0.
func HasLabel(key, value string) string {
	label := "labels[" + strconv.Quote(key) + "]"
	if value == "" {
		return "lower(" + label + `) not in ["` + strings.Join(untrue, `", "`) + `"]`
	}
	return label + " == " + strconv.Quote(value)
}

// IsAmong returns an expression for the nodes that one of the shell patterns names, with or without their domain.
func (s *Site) IsAmong(patterns ...string) (string, error) {
	nodes, err := s.Nodes()
	var names []string
	for _, node := range nodes {
		if slices.ContainsFunc(patterns, func(pattern string) bool { return NamesNode(pattern, node.Name) }) {
			names = append(names, strconv.Quote(node.Name))
		}
	}
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("there is no node %.80q", strings.Join(patterns, ", "))
	}
	return "name in [" + strings.Join(names, ", ") + "]", err
}

// NamesNode reports whether a shell pattern names a node. One of the two may leave the domain out.
func NamesNode(pattern, node string) bool {
	matches := func(pattern, name string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(name)) // a malformed one names none
		return matched
	}
	short := func(name string) string { return strings.SplitN(name, ".", 2)[0] }
	return matches(pattern, node) || matches(pattern, short(node)) || node == short(node) && matches(short(pattern), node)
}

// stockEnvironments are parallel environments that hold until the settings have one of the name.
var stockEnvironments = map[string]api.Environment{"smp": {Spread: "one-node"}, "mpi": {Spread: "fill-up"}, "make": {Spread: "round-robin"}}

// Environments returns the parallel environments, with the stock ones.
func (s *Site) Environments() (map[string]api.Environment, error) {
	settings, err := s.Settings()
	if err != nil {
		return nil, err
	}
	all := maps.Clone(stockEnvironments)
	maps.Copy(all, *settings.Environments)
	return all, nil
}

// UseEnvironment gives a job the terms of one of those.
func (s *Site) UseEnvironment(job *api.Submission, name string) error {
	settings, err := s.Settings()
	if err != nil {
		return err
	}
	if _, own := (*settings.Environments)[name]; own {
		job.PE = name
	} else {
		job.Spread = stockEnvironments[name].Spread
	}
	return nil
}
