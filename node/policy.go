package node

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/agent/hook"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/node/pull"
	"github.com/covey-sched/covey/sched/match"
	"github.com/covey-sched/covey/sched/model"
)

// Policy is the terms on which a node's owner lends it. Only a --config file sets it, and then whole.
type Policy struct {
	Accept string `json:"accept,omitempty" yaml:"accept"`
	Rank   string `json:"rank,omitempty"   yaml:"rank"`
	Slots  []Slot `json:"slots,omitempty"  yaml:"slots"`
	// Sensors are shell commands that each print one number.
	Sensors        map[string]string  `json:"sensors,omitempty"         yaml:"sensors"`
	SensorInterval string             `json:"sensor_interval,omitempty" yaml:"sensor_interval"`
	Thresholds     map[string]float64 `json:"thresholds,omitempty"      yaml:"thresholds"`

	Sources []pull.Source `json:"sources,omitempty" yaml:"sources"`
	// Prepare and Cleanup are shell commands that run around each container, each for at most HookTimeout.
	Prepare     string `json:"prepare,omitempty"      yaml:"prepare"`
	Cleanup     string `json:"cleanup,omitempty"      yaml:"cleanup"`
	HookTimeout string `json:"hook_timeout,omitempty" yaml:"hook_timeout"`
}

// Slot is Count fixed slots, or one. Without Memory, each has its CPUs' part of the node's.
type Slot struct {
	Count  *int64 `json:"count,omitempty"  yaml:"count"`
	CPUs   string `json:"cpus"             yaml:"cpus"`
	Memory string `json:"memory,omitempty" yaml:"memory"`
}

func (p *Policy) interval() (time.Duration, error) {
	return hook.ParseInterval("sensor_interval", cmp.Or(p.SensorInterval, "5s"))
}

func (p *Policy) hookTimeout() (time.Duration, error) {
	return hook.ParseInterval("hook_timeout", cmp.Or(p.HookTimeout, "1m"))
}

// hooks returns nil if there are none.
func (p *Policy) hooks() *wire.Hooks {
	if p.Prepare == "" && p.Cleanup == "" {
		return nil
	}
	timeout, _ := p.hookTimeout() // checked with the offer
	return &wire.Hooks{Prepare: p.Prepare, Cleanup: p.Cleanup, Env: hook.Environment(new(account.Own())), Timeout: timeout}
}

// serveSources pulls work until ctx ends, and returns how to wait for what is under way then.
func (n *node) serveSources(ctx context.Context) (wait func()) {
	return pull.Start(ctx, pull.Config{
		Sources: n.options.policy().Sources, Dir: n.folder.Join("fetched"), Self: n.id, Offer: &n.offer, Cluster: n.server, Logger: n.config.Logger,
	})
}

// addTo checks the policy against an offer's capacity, and puts it in.
func (p *Policy) addTo(offer *model.Offer) error {
	offer.Accept, offer.Rank = strings.TrimSpace(p.Accept), strings.TrimSpace(p.Rank)
	offer.Sensors, offer.Thresholds = slices.Sorted(maps.Keys(p.Sensors)), p.Thresholds
	_, err := p.interval()
	_, timeoutErr := p.hookTimeout()
	if len(p.Sensors) > model.MaxNamed {
		return model.Errorf(model.TooLarge, "a node may have at most %d sensors", model.MaxNamed)
	}
	for _, name := range offer.Sensors {
		if err = cmp.Or(err, model.CheckIdentifier("the sensor", name)); name == model.LoadPerCPU {
			return model.Errorf(model.Invalid, "sensors: %s is worked out from %s, and cannot be set", name, model.Load)
		}
	}
	known := append([]string{model.Load, model.LoadPerCPU}, offer.Sensors...)
	for name, threshold := range p.Thresholds {
		if !slices.Contains(known, name) {
			return model.Errorf(model.Invalid, "thresholds: the node has no sensor %.80q%s", name, model.Suggest(name, known))
		}
		if math.IsNaN(threshold) || math.IsInf(threshold, 0) {
			return model.Errorf(model.Invalid, "thresholds: %s must be a number", name)
		}
	}
	return cmp.Or(err, timeoutErr, pull.Check(p.Sources), match.CheckOwner(offer.Accept, offer.Rank), model.In("slots", p.addSlots(offer)))
}

func (p *Policy) addSlots(offer *model.Offer) (err error) {
	capacity := offer.Capacity
	var total model.Resources
	for _, given := range p.Slots {
		var slot model.Resources
		if slot.CPU, err = model.ParseMilli(given.CPUs); err != nil {
			return model.In("cpus", err)
		}
		slot.Memory = model.Bytes(float64(capacity.Memory)*min(float64(slot.CPU)/float64(capacity.CPU), 1)) / model.MiB * model.MiB
		if given.Memory != "" {
			if slot.Memory, err = model.ParseBytes(given.Memory); err != nil {
				return err
			}
		}
		count := *cmp.Or(given.Count, new(int64(1)))
		if count < 1 || count > int64(model.MaxSlots-len(offer.Slots)) {
			return model.Errorf(model.Invalid, "a count must be at least 1, and a node may have at most %d slots", model.MaxSlots)
		}
		offer.Slots = append(offer.Slots, slices.Repeat([]model.Resources{slot}, int(count))...)
		total.CPU, total.Memory = total.CPU+model.Milli(count)*slot.CPU, total.Memory+model.Bytes(count)*slot.Memory
	}
	if total.CPU > capacity.CPU || total.Memory > capacity.Memory {
		return model.Errorf(model.Invalid, "they add up to %s CPUs and %s of memory, and the node has %s and %s", total.CPU, total.Memory, capacity.CPU, capacity.Memory)
	}
	if _, clash := capacity.Named[model.SlotDevice]; clash && len(p.Slots) > 0 {
		return model.Errorf(model.Invalid, "a node with slots cannot have a resource named %q", model.SlotDevice)
	}
	slices.SortStableFunc(offer.Slots, func(a, b model.Resources) int {
		return cmp.Or(cmp.Compare(a.CPU, b.CPU), cmp.Compare(a.Memory, b.Memory))
	})
	return nil
}
