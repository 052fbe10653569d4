package torque

import (
	"cmp"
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

const (
	eachOnItsOwn = "1"
	together     = "one-node"
	anywhere     = "fill-up"
)

// shape is what a resource list means.
type shape struct {
	call   *kit.Call
	list   map[string]string
	chunks []*chunk
	// spread is empty unless the list asks for nodes, processors or chunks, which makes the job a parallel one.
	spread                string
	exclusive, softMemory bool
	time, cpuTime         string
	threads               string
}

// applyResources gives a job its size, place and limits.
func applyResources(c *kit.Call, list map[string]string, exclusive bool, job *api.Submission) (*shape, error) {
	s := &shape{call: c, list: list, exclusive: exclusive}
	if err := s.readLayout(); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(list)) {
		if err := s.set(name, list[name]); err != nil {
			return nil, fmt.Errorf("-l %.40s: %w", name, err)
		}
	}
	if job.Time = s.time; s.cpuTime != "" || s.softMemory {
		job.Manner = &api.Manner{CPUTime: s.cpuTime, SoftMemory: s.softMemory}
	}
	return s, s.layOut(job)
}

func (s *shape) readLayout() (err error) {
	names := slices.DeleteFunc([]string{"nodes", "select", "procs"}, func(name string) bool { _, has := s.list[name]; return !has })
	if len(names) > 1 {
		return fmt.Errorf("-l %s and -l %s cannot be combined", names[0], names[1])
	}
	switch name := strings.Join(names, ""); name {
	case "nodes":
		s.spread, err = eachOnItsOwn, s.readChunks(s.list[name])
	case "select":
		s.spread, err = anywhere, s.readChunks(s.list[name])
	case "procs":
		s.spread, err = anywhere, s.readChunks("1")
		s.chunks[0].count, err = number(s.list[name], 1, model.MaxGangSlots)
	default:
		err = s.readChunks("1")
	}
	return model.In("-l "+strings.Join(names, ""), err)
}

func (s *shape) slots() (count int64) {
	for _, c := range s.chunks {
		count += c.count
	}
	return count
}

// set takes a resource that is asked for the job as a whole.
func (s *shape) set(name, value string) (err error) {
	switch name {
	case "nodes", "select", "procs":
	case "walltime":
		s.time, err = parseTime(value)
	case "cput":
		s.cpuTime, err = parseTime(value)
	case "place":
		return s.setPlace(value)
	case "naccesspolicy":
		if value = strings.ToLower(value); value != "singlejob" && value != "shared" {
			return fmt.Errorf("%.40q is not supported; use singlejob or shared", value)
		}
		s.exclusive = s.exclusive || value == "singlejob"
	case "mem", "pmem", "vmem", "pvmem":
		return s.setMemory(name, value)
	default:
		for _, c := range s.chunks {
			err = cmp.Or(err, s.setInEach(c, name, value))
		}
	}
	return err
}

func (s *shape) setInEach(c *chunk, name, value string) (err error) {
	switch name {
	case "ncpus":
		total, err := number(value, 1, model.MaxGangSlots)
		c.cpus = max(c.cpus, shareOf(total, s.slots()))
		return err
	case "ppn", "mpiprocs", "host", "vnode":
		if name == "ppn" || name == "mpiprocs" {
			s.spread = cmp.Or(s.spread, eachOnItsOwn)
		}
		err = s.setInChunk(c, name, value)
		c.ranks = max(c.ranks, 1)
	case "feature":
		for property := range strings.SplitSeq(value, ":") {
			err = cmp.Or(err, s.addProperty(c, property))
		}
	case "gres", "software":
		for each := range strings.SplitSeq(value, "%") {
			name, amount, _ := strings.Cut(strings.Replace(each, "+", ":", 1), ":")
			err = cmp.Or(err, s.addSiteResource(c, name, amount, s.slots()))
		}
	default:
		return s.addSiteResource(c, name, value, s.slots())
	}
	return err
}

// setMemory books the larger of what is asked for the job and for its processes. Virtual memory stands in where neither is.
func (s *shape) setMemory(name, value string) error {
	size, err := parseSize(value)
	if strings.Contains(name, "v") && s.list["mem"]+s.list["pmem"] != "" {
		s.call.NoEffect(name, "beside a limit on memory there is none on virtual memory")
		return err
	}
	for _, c := range s.chunks {
		if name[0] == 'p' {
			c.memory = max(c.memory, min(size, model.PiB/model.Bytes(c.cpus))*model.Bytes(c.cpus))
		} else if share := shareOf(size, s.slots()); share > c.memory {
			c.memory, s.softMemory = share, s.slots() > 1 // as one node may well use more than its share
		}
	}
	return err
}

func (s *shape) setPlace(value string) error {
	for word := range strings.SplitSeq(strings.ToLower(value), ":") {
		switch word {
		case "free", "shared":
		case "pack":
			if s.spread != "" {
				s.spread = together
			}
		case "scatter", "vscatter":
			s.spread = eachOnItsOwn
		case "excl", "exclhost":
			s.exclusive = true
		default:
			return fmt.Errorf("%.40q is not supported; use free, pack, scatter, shared or excl", word)
		}
	}
	return nil
}

// layOut makes a slot of each chunk. The first is the master, and the only one that may differ from the others.
func (s *shape) layOut(job *api.Submission) error {
	s.joinOnHosts()
	first, rest := s.chunks[0], s.chunks[len(s.chunks)-1]
	var hosts []string
	for i, c := range s.chunks {
		isMaster := i == 0 && c.count == 1
		if !isMaster && (!c.hasSizeOf(rest) || (c.host == "") != (rest.host == "") || len(c.needs) > len(rest.needs)) ||
			!maps.Equal(c.counted, rest.counted) || c.ranks != rest.ranks ||
			slices.ContainsFunc(rest.needs, func(need string) bool { return !slices.Contains(c.needs, need) }) || rest.host != "" && c.host == "" {
			return errors.New("parts joined by + must be alike, but for a first node, which may have its own processors and memory, and further properties")
		}
		if c.host != "" {
			hosts = append(hosts, strconv.Quote(c.host))
		}
	}
	if job.CPUs, job.Memory = new(float64(rest.cpus)), memoryOf(rest); len(rest.counted) > 0 {
		job.Resources = rest.counted
	}
	for _, need := range rest.needs {
		kit.Require(job, need)
	}
	if rest.host != "" {
		kit.Require(job, "name in ["+strings.Join(hosts, ", ")+"]")
	}
	if s.spread != "" {
		job.Parallel = api.Parallel{Slots: fmt.Sprint(s.slots()), Spread: s.spread, Ranks: rest.ranks}
	}
	if first != rest {
		s.describeMaster(job, first, rest)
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

func (s *shape) describeMaster(job *api.Submission, first, rest *chunk) {
	if first.cpus != rest.cpus {
		job.MasterCPUs = new(float64(first.cpus))
	}
	if first.memory != rest.memory {
		job.MasterMemory = memoryOf(first)
	}
	needs := slices.Clone(first.needs)
	if first.host != "" {
		needs = append(needs, "name == "+strconv.Quote(first.host))
	}
	job.MasterRequire = strings.Join(needs, " && ")
}

func memoryOf(c *chunk) string {
	if c.memory == 0 {
		return ""
	}
	return max(c.memory, model.MinMemory).Exact()
}

// takeWholeNodes books every CPU of the job's nodes. A booking has one size, so they are of the commonest size that is enough.
func (s *shape) takeWholeNodes(job *api.Submission, least int64) error {
	sharing := int64(1)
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
	if size > 0 { // or else the job is refused for its size
		job.CPUs, job.MasterCPUs = new((model.Milli(size*float64(model.Whole)) / model.Milli(sharing)).Float()), nil
		kit.Require(job, fmt.Sprint("cpus == ", size))
	}
	return err
}
