package gridengine

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// least returns the lowest of the named limits that are set.
func (n *needs) least(names ...string) (amount int64) {
	for _, name := range names {
		if limit := n.amounts[name]; limit > 0 {
			amount = min(limit, cmp.Or(amount, limit))
		}
	}
	return amount
}

// notifyTime is how long a job runs on after s_rt.
const notifyTime = 60

// limit gives a job of so many slots its memory and times.
func (n *needs) limit(job *api.Submission, fewest, most int64) {
	memory := n.least("h_vmem", "h_data", siteMemory)
	if memory == 0 { // Linux does not enforce a limit on resident memory, and slots do not multiply it
		memory = cmp.Or(n.least("h_rss", "s_rss")/fewest, max(n.amounts["mem_free"], n.amounts["virtual_free"]), n.least("s_vmem", "s_data"))
		job.Manner.SoftMemory = memory > 0
	}
	if memory > 0 {
		job.Memory = max(model.Bytes(memory), model.MinMemory).Exact()
	}
	seconds := n.amounts["h_rt"]
	if soft := n.amounts["s_rt"]; soft > 0 && soft < cmp.Or(seconds, math.MaxInt64) {
		job.Manner.Warning, seconds = &api.Warning{After: fmt.Sprint(soft, "s"), Signal: "USR1"}, cmp.Or(seconds, soft+notifyTime)
	}
	if seconds > 0 {
		job.Time = fmt.Sprint(seconds, "s")
	}
	if cpu := n.amounts["h_cpu"]; cpu > 0 {
		job.Manner.CPUTime = fmt.Sprint(min(cpu*most, math.MaxInt32), "s")
	}
}

// ulimits returns shell commands that set the limits of each process.
func (n *needs) ulimits() (commands []string) {
	for _, limit := range []struct {
		name, flag string
		unit       int64
	}{{"stack", "s", 1024}, {"fsize", "f", 512}, {"core", "c", 512}, {"cpu", "t", 1}} {
		for _, kind := range []struct{ prefix, flag string }{{"h_", ""}, {"s_", "-S "}} {
			name := kind.prefix + limit.name
			if amount, set := n.amounts[name]; set && name != "h_cpu" {
				value := strconv.FormatInt((amount+limit.unit-1)/limit.unit, 10)
				if amount == 0 && limit.name != "core" {
					value = "unlimited"
				}
				commands = append(commands, "ulimit "+kind.flag+"-"+limit.flag+" "+value)
			}
		}
	}
	return commands
}
