package torque

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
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
		s.spread, s.chunks = anywhere, []*chunk{newChunk()}
		s.chunks[0].count, err = number(s.list[name], 1, model.MaxGangSlots)
	default:
		s.chunks = []*chunk{newChunk()}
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
	case "ppn", "mpiprocs", "gpus", "ngpus", "host", "vnode":
		if name == "ppn" || name == "mpiprocs" {
			s.spread = cmp.Or(s.spread, eachOnItsOwn)
		}
		return s.setInChunk(c, name, value)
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
		share, soft := shareOf(size, s.slots()), s.slots() > 1 // as one node may well use more than its share
		if name[0] == 'p' {
			share, soft = min(size, model.PiB/model.Bytes(c.cpus))*model.Bytes(c.cpus), false
		}
		if share > c.memory {
			c.memory, s.softMemory = share, soft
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
