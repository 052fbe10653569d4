package torque

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// layOut makes a slot of each chunk. The first is the master, and the only one that may differ from the others.
func (s *shape) layOut(job *api.Submission) error {
	s.joinOnHosts()
	first, others := s.chunks[0], s.chunks
	if first.count == 1 && len(others) > 1 {
		others = others[1:]
	}
	rest := others[0]
	if !maps.Equal(first.counted, rest.counted) || slices.ContainsFunc(others, func(c *chunk) bool { return !c.isLike(rest) }) {
		return errors.New("parts joined by + must be alike, but for a first node or chunk, which may have its own processors, memory and properties")
	}
	if job.CPUs, job.Memory = new(float64(rest.cpus)), memoryOf(rest); len(rest.counted) > 0 {
		job.Resources = rest.counted
	}
	if s.spread != "" {
		job.Parallel = api.Parallel{Slots: fmt.Sprint(s.slots()), Spread: s.spread, Ranks: rest.ranks}
	}
	if first == rest {
		job.Require = requirement(others...)
	} else {
		job.MasterRequire, job.OthersRequire = requirement(first), requirement(others...)
		job.MasterCPUs, job.MasterMemory, job.MasterRanks = new(float64(first.cpus)), memoryOf(first), first.ranks
	}
	if s.exclusive {
		return s.takeWholeNodes(job, max(first.cpus, rest.cpus))
	}
	return nil
}

// joinOnHosts makes one chunk of all that name the same node, and keeps chunks that name different ones apart.
func (s *shape) joinOnHosts() {
	var joined []*chunk
	for _, c := range s.chunks {
		at := slices.IndexFunc(joined, func(other *chunk) bool { return other.host == c.host })
		if c.host == "" {
			joined = append(joined, c)
			continue
		} else if at < 0 {
			at, joined = len(joined), append(joined, &chunk{count: 1, counted: map[string]float64{}, host: c.host})
		}
		sum := joined[at]
		sum.cpus, sum.ranks, sum.needs = sum.cpus+c.count*c.cpus, sum.ranks+c.count*c.ranks, append(sum.needs, c.needs...)
		sum.memory += min(c.memory, model.PiB/model.Bytes(c.count)) * model.Bytes(c.count)
		for name, amount := range c.counted {
			sum.counted[name] += float64(c.count) * amount
		}
	}
	if s.chunks = joined; len(joined) > 1 && joined[1].host != "" {
		s.spread = eachOnItsOwn
	}
}

// requirement returns an expression for the nodes of chunks that are alike.
func requirement(chunks ...*chunk) string {
	needs := slices.Clone(chunks[0].needs)
	if chunks[0].host != "" {
		var hosts []string
		for _, c := range chunks {
			hosts = append(hosts, strconv.Quote(c.host))
		}
		needs = append(needs, "name in ["+strings.Join(hosts, ", ")+"]")
	}
	return strings.Join(needs, " && ")
}

func memoryOf(c *chunk) string {
	if c.memory == 0 {
		return ""
	}
	return max(c.memory, model.MinMemory).Exact()
}

// takeWholeNodes books every CPU of the job's nodes. A booking has one size, so they are of the commonest size that is enough.
func (s *shape) takeWholeNodes(job *api.Submission, least int64) error {
	sharing := int64(1) // slots on each node
	if s.spread == together {
		sharing = s.slots()
	}
	nodes, err := s.call.Nodes()
	counts, size := map[float64]int{}, 0.0
	for _, node := range nodes {
		if node.CPUs < float64(least*sharing) || s.chunks[0].host != "" && node.Name != s.chunks[0].host {
			continue
		}
		if counts[node.CPUs]++; counts[node.CPUs] > counts[size] {
			size = node.CPUs
		}
	}
	if size == 0 { // the job is then refused for its size
		return err
	}
	if s.spread == anywhere {
		for sharing = int64(size) / least; s.slots()%sharing != 0; {
			sharing--
		}
		job.Spread = fmt.Sprint(sharing)
	}
	job.CPUs, job.MasterCPUs = new((model.Milli(size*float64(model.Whole)) / model.Milli(sharing)).Float()), nil
	kit.Require(job, fmt.Sprint("cpus == ", size))
	return nil
}
