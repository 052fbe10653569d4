package model

import (
	"maps"
	"slices"
	"strings"
)

// Resources is what a node offers or a container books. Named is never changed in place.
type Resources struct {
	CPU    Milli
	Memory Bytes
	Named  map[string]Milli
}

// String is exact and canonical, so it also serves as the key of a shape.
func (r Resources) String() string {
	parts := []string{"cpus=" + r.CPU.String()}
	if r.Memory > 0 {
		parts = append(parts, "memory="+r.Memory.Exact())
	}
	for _, name := range slices.Sorted(maps.Keys(r.Named)) {
		parts = append(parts, name+"="+r.Named[name].String())
	}
	return strings.Join(parts, " ")
}

// Floats returns named amounts in whole units, or nil for none.
func Floats(named map[string]Milli) map[string]float64 {
	if len(named) == 0 {
		return nil
	}
	floats := make(map[string]float64, len(named))
	for name, amount := range named {
		floats[name] = amount.Float()
	}
	return floats
}

// Devices lists device names by resource. A container takes either a fraction
// of one device or a number of whole ones.
type Devices map[string][]string
