package api

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/covey-sched/covey/sched/model"
)

// Policy is the settings that the scheduler follows. A list or a map that is given replaces the old one whole.
type Policy struct {
	Order           *string                 `json:"order,omitempty"            yaml:"order"`
	HalfLife        *string                 `json:"half_life,omitempty"        yaml:"half_life"`
	MaxReserved     *string                 `json:"max_reserved,omitempty"     yaml:"max_reserved"`
	Placement       *string                 `json:"placement,omitempty"        yaml:"placement"`
	NodeOrder       *[]string               `json:"node_order,omitempty"       yaml:"node_order,flow"`
	LocalityWait    *string                 `json:"locality_wait,omitempty"    yaml:"locality_wait"`
	KeepScarce      *bool                   `json:"keep_scarce,omitempty"      yaml:"keep_scarce"`
	Resources       *map[string]float64     `json:"resources,omitempty"        yaml:"resources"`
	LoadAdjustments *map[string]float64     `json:"load_adjustments,omitempty" yaml:"load_adjustments"`
	LoadDecay       *string                 `json:"load_decay,omitempty"       yaml:"load_decay"`
	MasterShare     *string                 `json:"master_share,omitempty"     yaml:"master_share"`
	MasterRestarts  *int64                  `json:"master_restarts,omitempty"  yaml:"master_restarts"`
	LaunchTimeout   *string                 `json:"launch_timeout,omitempty"   yaml:"launch_timeout"`
	Environments    *map[string]Environment `json:"environments,omitempty" yaml:"environments"`
	Queues          *map[string]Queue       `json:"queues,omitempty"           yaml:"queues"`
}

func policyOf(p *model.Policy) Policy {
	resources, adjustments := map[string]float64{}, map[string]float64{}
	maps.Copy(resources, model.Floats(p.Resources))
	maps.Copy(adjustments, p.LoadAdjustments)
	return Policy{
		Order: new(string(p.Order)), HalfLife: new(model.FormatDuration(p.HalfLife)), MaxReserved: new(model.FormatShare(p.MaxReserved)),
		Placement: new(string(p.Placement)), NodeOrder: new(append([]string{}, p.NodeOrder...)),
		LocalityWait: new(model.FormatDuration(p.LocalityWait)), KeepScarce: &p.KeepScarce, Resources: &resources,
		LoadAdjustments: &adjustments, LoadDecay: new(model.FormatDuration(p.LoadDecay)), Queues: new(queuesBelow("", p.Queues)),
		Environments: new(environmentsOf(p.Environments)),
		MasterShare:  new(model.FormatShare(p.MasterShare)), MasterRestarts: new(int64(p.MasterRestarts)), LaunchTimeout: new(model.FormatDuration(p.LaunchTimeout)),
	}
}

func (p *Policy) applyTo(settings *model.Settings) error {
	if reflect.ValueOf(*p).IsZero() {
		return nil
	}
	const year = 365 * 24 * time.Hour
	next := *settings.Scheduling()
	next.KeepScarce = *cmp.Or(p.KeepScarce, &next.KeepScarce)
	settings.Policy = &next
	err := cmp.Or(
		setChoice("order", p.Order, &next.Order, model.OrderFair, model.OrderArrival),
		setDuration("half_life", p.HalfLife, &next.HalfLife, time.Second, year),
		set("max_reserved", p.MaxReserved, model.ParseShare, model.FormatShare, &next.MaxReserved, 0, 1),
		setChoice("placement", p.Placement, &next.Placement, model.PlacePack, model.PlaceLeastLoad, model.PlaceInOrder),
		set("locality_wait", p.LocalityWait, ParseWait, model.FormatDuration, &next.LocalityWait, 0, 24*time.Hour),
		setDuration("load_decay", p.LoadDecay, &next.LoadDecay, time.Second, 24*time.Hour),
		set("master_share", p.MasterShare, model.ParseShare, model.FormatShare, &next.MasterShare, 0, 1),
		setCount("master_restarts", p.MasterRestarts, &next.MasterRestarts, 0, 1000),
		setDuration("launch_timeout", p.LaunchTimeout, &next.LaunchTimeout, time.Second, 24*time.Hour),
		setWhole("node_order", p.NodeOrder, &next.NodeOrder, checkNodeOrder),
		setWhole("resources", p.Resources, &next.Resources, parseResources),
		setWhole("load_adjustments", p.LoadAdjustments, &next.LoadAdjustments, parseAdjustments),
		setWhole("environments", p.Environments, &next.Environments, parseEnvironments),
		setWhole("queues", p.Queues, &next.Queues, flattenQueues),
	)
	if err == nil && next.Placement == model.PlaceInOrder && len(next.NodeOrder) == 0 {
		return model.Errorf(model.Invalid, "placement: %s needs node_order, a list of the nodes' names", next.Placement)
	}
	return err
}

// ParseWait reads a time that may be zero.
func ParseWait(text string) (time.Duration, error) {
	if text == "0" || strings.EqualFold(text, "0s") {
		return 0, nil
	}
	return model.ParseDuration(text)
}

func setChoice[Choice ~string](key string, given *string, into *Choice, choices ...Choice) error {
	if given == nil {
		return nil
	}
	var names []string
	for _, choice := range choices {
		if names = append(names, string(choice)); strings.EqualFold(strings.NewReplacer("_", "-", " ", "-").Replace(*given), string(choice)) {
			*into = choice
			return nil
		}
	}
	return model.Errorf(model.Invalid, "%s: %.40q is not one of %s%s", key, *given, strings.Join(names, ", "), model.Suggest(*given, names))
}

func setWhole[Given, Value any](key string, given *Given, into *Value, parse func(Given) (Value, error)) (err error) {
	if given != nil {
		*into, err = parse(*given)
	}
	return model.In(key, err)
}

func checkNodeOrder(names []string) ([]string, error) {
	sorted := slices.Sorted(slices.Values(names))
	for i, name := range sorted {
		if i > 0 && sorted[i-1] == name {
			return nil, model.Errorf(model.Invalid, "%.80q is listed twice", name)
		}
	}
	return append([]string(nil), names...), nil
}

func parseResources(given map[string]float64) (resources map[string]model.Milli, err error) {
	if len(given) > model.MaxNamed {
		return nil, model.Errorf(model.TooLarge, "there may be at most %d", model.MaxNamed)
	}
	for spelled, count := range given {
		name, err := model.ResourceName(spelled)
		if _, twice := resources[name]; twice {
			err = model.Errorf(model.Invalid, "%q is given twice", name)
		}
		if resources == nil {
			resources = map[string]model.Milli{}
		}
		if resources[name] = 0; err == nil && count != 0 {
			resources[name], err = model.MilliOf(count)
		}
		if err != nil {
			return nil, model.In(fmt.Sprintf("%.80s", spelled), err)
		}
	}
	return resources, nil
}

func parseAdjustments(given map[string]float64) (model.Readings, error) {
	if _, found := given[model.LoadPerCPU]; found {
		return nil, model.Errorf(model.Invalid, "%s follows %s; adjust that", model.LoadPerCPU, model.Load)
	}
	return parseReadings(given)
}

func parseReadings(given map[string]float64) (model.Readings, error) {
	if len(given) > model.MaxNamed {
		return nil, model.Errorf(model.TooLarge, "there may be at most %d", model.MaxNamed)
	}
	for name, value := range given {
		if err := model.CheckIdentifier("the sensor", name); err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			return nil, cmp.Or(err, model.Errorf(model.Invalid, "%s must be a number", name))
		}
	}
	if len(given) == 0 {
		return nil, nil
	}
	return given, nil
}
