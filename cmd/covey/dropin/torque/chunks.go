package torque

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/sched/model"
)

// chunk is one part of nodes= or select=: so many pieces of a job, each of which lies on one node and becomes a slot.
type chunk struct {
	count, cpus int64
	// ranks is the lines that each has in PBS_NODEFILE.
	ranks   int64
	memory  model.Bytes
	counted map[string]float64
	host    string
	// needs are expressions that its nodes must meet.
	needs []string
}

func newChunk() *chunk { return &chunk{count: 1, cpus: 1, ranks: 1, counted: map[string]float64{}} }

// isLike leaves aside their counts, and which nodes they name.
func (c *chunk) isLike(other *chunk) bool {
	return c.cpus == other.cpus && c.ranks == other.ranks && c.memory == other.memory && maps.Equal(c.counted, other.counted) &&
		(c.host == "") == (other.host == "") && slices.Equal(slices.Sorted(slices.Values(c.needs)), slices.Sorted(slices.Values(other.needs)))
}

// readChunks reads a list such as 2:ppn=4:fast+node7, or 2:ncpus=4:mem=1gb.
func (s *shape) readChunks(list string) error {
	list, mode, _ := strings.Cut(list, "#")
	if s.exclusive = s.exclusive || mode == "excl"; mode != "" && mode != "excl" && mode != "shared" {
		return fmt.Errorf("#%.40s is not supported", mode)
	}
	for part := range strings.SplitSeq(list, "+") {
		c := newChunk()
		for i, term := range strings.Split(part, ":") {
			name, value, hasValue := strings.Cut(term, "=")
			var err error
			switch {
			case name == "":
				err = errors.New("a part of it is empty")
			case hasValue:
				err = model.In(name, s.setInChunk(c, strings.ToLower(name), value))
			case i == 0 && strings.Trim(name, "-0123456789") == "":
				c.count, err = number(name, 1, model.MaxGangSlots)
			default:
				err = s.addProperty(c, name)
			}
			if err != nil {
				return err
			}
		}
		if len(s.chunks) == model.MaxSlots {
			return fmt.Errorf("it has more than %d parts", model.MaxSlots)
		}
		s.chunks = append(s.chunks, c)
	}
	return nil
}

func (s *shape) setInChunk(c *chunk, name, value string) (err error) {
	switch name {
	case "ppn":
		c.cpus, err = number(value, 1, model.MaxSlots)
		c.ranks = c.cpus
	case "ncpus":
		c.cpus, err = number(value, 1, model.MaxGangSlots)
	case "mpiprocs":
		c.ranks, err = number(value, 0, model.MaxSlots)
		c.ranks = max(c.ranks, 1)
	case "ompthreads":
		if _, err = number(value, 1, model.MaxGangSlots); len(s.chunks) == 0 {
			s.threads = value
		}
	case "mem":
		c.memory, err = parseSize(value)
	case "vmem":
		size, err := parseSize(value)
		c.memory = cmp.Or(c.memory, size)
		return err
	case "host", "vnode":
		c.host, err = s.nodeNamed(value)
		if c.host == "" && err == nil {
			err = fmt.Errorf("there is no node %.80q", value)
		}
	default:
		return s.addSiteResource(c, name, value, 1)
	}
	return err
}

// nodeNamed returns nothing if there is none.
func (s *shape) nodeNamed(name string) (found string, err error) {
	nodes, err := s.call.Nodes()
	for _, node := range nodes {
		if node.Name == name || found == "" && !strings.ContainsAny(name, "*?[") && kit.NamesNode(name, node.Name) {
			found = node.Name
		}
	}
	return found, err
}

// addProperty also takes a node's name, and the modes of a GPU.
func (s *shape) addProperty(c *chunk, name string) error {
	if slices.Contains([]string{"default", "shared", "exclusive", "exclusive_process", "exclusive_thread", "reseterr"}, name) && len(c.counted) > 0 {
		s.call.NoEffect(name, "a job has its GPUs to itself, in the mode that they are in")
		return nil
	}
	if host, err := s.nodeNamed(name); host != "" || err != nil {
		c.host = host
		return err
	}
	err := s.addSiteResource(c, name, "", 1)
	if _, unknown := errors.AsType[kit.Unknown](err); unknown {
		return fmt.Errorf("no node has the name or property %.80q: %w", name, err)
	}
	return err
}

// addSiteResource gives a chunk one of so many shares of something that the site has named.
func (s *shape) addSiteResource(c *chunk, name, value string, shares int64) error {
	resource, err := s.call.Resource(name)
	if _, unknown := errors.AsType[kit.Unknown](err); unknown && (name == "gpus" || name == "ngpus") {
		resource, err = kit.Resource{Counted: model.GPU}, nil
	}
	switch yes, notTruth := truth(value); {
	case err != nil:
	case resource.Memory:
		var size model.Bytes
		size, err = parseSize(value)
		c.memory = max(c.memory, shareOf(size, shares))
	case resource.Counted != "":
		var amount model.Milli
		if amount, err = parseAmount(value); amount > 0 {
			c.counted[resource.Counted] = shareOf(amount, shares).Float()
		}
	case resource.Label == "":
	case notTruth != nil || value == "0" || value == "1":
		c.needs = append(c.needs, kit.HasLabel(resource.Label, value))
	case yes:
		c.needs = append(c.needs, kit.HasLabel(resource.Label, ""))
	default:
		c.needs = append(c.needs, "!("+kit.HasLabel(resource.Label, "")+")")
	}
	return err
}

// parseAmount reads a number, or a size as its bytes. No value means one.
func parseAmount(value string) (model.Milli, error) {
	if value == "" {
		return model.Whole, nil
	}
	if size, err := parseSize(value); err == nil && strings.Trim(value, "0123456789.") != "" {
		return model.MilliOf(float64(size))
	}
	return model.ParseMilli(value)
}

func shareOf[T ~int64](total T, shares int64) T { return (total + T(shares) - 1) / T(shares) }
