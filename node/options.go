package node

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/covey-sched/covey/agent/confine"
	"github.com/covey-sched/covey/sched/model"
)

// Options are a node's flags, and the keys of its --config file. A node remembers
// them, so an empty one means "as last time"; Auto brings the default back.
type Options struct {
	Name      string            `json:"name,omitempty"      yaml:"name"`
	Rack      string            `json:"rack,omitempty"      yaml:"rack"`
	Listen    string            `json:"listen,omitempty"    yaml:"listen"`
	Advertise string            `json:"advertise,omitempty" yaml:"advertise"`
	CPUs      string            `json:"cpus,omitempty"      yaml:"cpus"`
	Memory    string            `json:"memory,omitempty"    yaml:"memory"`
	Labels    map[string]string `json:"labels,omitempty"    yaml:"labels"`
	Resources map[string]string `json:"resources,omitempty" yaml:"resources"`
	Policy    *Policy           `json:"policy,omitempty"    yaml:"-"`
}

func (o Options) policy() *Policy { return cmp.Or(o.Policy, &Policy{}) }

// Auto as an option's value forgets the remembered one.
const Auto = "auto"

const defaultRack = "default"

// Over returns base with those options that o gives. A label or resource with no value is dropped.
func (o Options) Over(base Options) Options {
	for into, given := range map[*string]string{
		&base.Name: o.Name, &base.Rack: o.Rack, &base.Listen: o.Listen, &base.Advertise: o.Advertise, &base.CPUs: o.CPUs, &base.Memory: o.Memory,
	} {
		*into = cmp.Or(given, *into)
	}
	labels, resources := map[string]string{}, map[string]string{}
	for _, from := range []Options{base, o} {
		maps.Copy(labels, from.Labels)
		for name, amount := range from.Resources {
			resources[strings.ToLower(name)] = amount
		}
	}
	base.Labels, base.Resources = labels, resources
	base.Policy = cmp.Or(o.Policy, base.Policy)
	return base
}

// settled is o without its requests to forget.
func (o Options) settled() Options {
	o = o.Over(Options{})
	for _, value := range []*string{&o.Rack, &o.Listen, &o.Advertise, &o.CPUs, &o.Memory} {
		if *value == Auto {
			*value = ""
		}
	}
	maps.DeleteFunc(o.Labels, func(_, value string) bool { return value == "" })
	maps.DeleteFunc(o.Resources, func(_, amount string) bool { return amount == "" || amount == Auto })
	return o
}

// Check finds what is wrong with the options by themselves.
func (o Options) Check() error {
	_, err := o.settled().offer()
	return err
}

// offer describes the node, but for its address and the GPUs that are detected.
func (o Options) offer() (model.Offer, error) {
	host, _ := os.Hostname()
	offer := model.Offer{
		Name: cmp.Or(o.Name, strings.Split(host, ".")[0]), Rack: cmp.Or(o.Rack, defaultRack),
		Release: model.Release(), Arch: runtime.GOARCH, Format: model.Format,
	}
	var err error
	if offer.Capacity, err = confine.Capacity(); err == nil && o.CPUs != "" {
		if offer.Capacity.CPU, err = model.ParseMilli(o.CPUs); err != nil {
			err = fmt.Errorf("cpus: %w", err)
		}
	}
	if err == nil && o.Memory != "" {
		if offer.Capacity.Memory, err = model.ParseBytes(o.Memory); err == nil && offer.Capacity.Memory < model.MinMemory {
			err = model.Errorf(model.Invalid, "a node needs at least %s of memory to offer", model.MinMemory)
		}
	}
	if len(o.Labels)+len(o.Resources) > model.MaxNamed {
		err = model.Errorf(model.TooLarge, "a node may have at most %d labels and resources", model.MaxNamed)
	}
	for key, value := range o.Labels {
		err = cmp.Or(err, model.CheckIdentifier("the label", key), model.CheckText("the label "+key, value))
		offer.Labels = o.Labels
	}
	for name, amount := range o.Resources {
		err = cmp.Or(err, addResource(&offer, name, amount))
	}
	if err == nil {
		err = o.policy().addTo(&offer)
	}
	return offer, cmp.Or(err, model.CheckIdentifier("the node name", offer.Name), model.CheckIdentifier("the rack", offer.Rack))
}

// addResource takes a count, or a list of device names.
func addResource(offer *model.Offer, given, amount string) error {
	name, err := model.ResourceName(given)
	if err != nil {
		return err
	}
	var devices []string
	switch {
	case strings.Contains(amount, ","):
		devices = splitDevices(amount)
	case name != model.GPU:
		count, err := model.ParseMilli(amount)
		if err != nil {
			return fmt.Errorf("resource %s: %w; devices are listed with commas, as in \"a,b\" or \"a,\"", name, err)
		}
		addCount(offer, name, count)
		return nil
	case meansNoGPUs(amount):
		return nil
	default:
		devices, err = numberGPUs(amount)
	}
	addDevices(offer, name, devices)
	return cmp.Or(err, checkDevices(name, devices))
}

func splitDevices(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}

func checkDevices(name string, devices []string) error {
	if len(devices) == 0 || len(devices) > model.MaxNamed {
		return model.Errorf(model.Invalid, "resource %s must list 1 to %d devices", name, model.MaxNamed)
	}
	for i, device := range devices {
		if err := model.CheckIdentifier("the device", device); err != nil {
			return err
		}
		if slices.Contains(devices[:i], device) {
			return model.Errorf(model.Invalid, "resource %s lists the device %s twice", name, device)
		}
	}
	return nil
}

func addCount(offer *model.Offer, name string, count model.Milli) {
	if offer.Capacity.Named == nil {
		offer.Capacity.Named = map[string]model.Milli{}
	}
	offer.Capacity.Named[name] = count
}

func addDevices(offer *model.Offer, name string, devices []string) {
	if offer.Devices == nil {
		offer.Devices = model.Devices{}
	}
	offer.Devices[name] = devices
	addCount(offer, name, model.Milli(len(devices))*model.Whole)
}
