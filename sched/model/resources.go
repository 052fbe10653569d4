package model

import (
	"cmp"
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

// Devices lists device names by resource. A container takes either a fraction
// of one device or a number of whole ones.
type Devices map[string][]string

type device struct{ resource, name string }

// Room is what is free on one node. It goes negative if a node comes back
// smaller than what it runs.
type Room struct {
	CPU     Milli
	Memory  Bytes
	named   map[string]Milli
	devices Devices
	taken   map[device]Milli
}

// NewRoom returns the room on an empty node.
func NewRoom(offer *Offer) *Room {
	room := &Room{
		CPU: offer.Capacity.CPU, Memory: offer.Capacity.Memory,
		named: map[string]Milli{}, devices: offer.Devices, taken: map[device]Milli{},
	}
	maps.Copy(room.named, offer.Capacity.Named)
	return room
}

// Clone returns a copy for trying bookings out.
func (r *Room) Clone() *Room {
	clone := *r
	clone.named, clone.taken = maps.Clone(r.named), maps.Clone(r.taken)
	return &clone
}

// Fit says whether shape fits, and on which devices.
func (r *Room) Fit(shape Resources) (Devices, bool) {
	if shape.CPU > r.CPU || shape.Memory > max(r.Memory, 0) {
		return nil, false
	}
	var chosen Devices
	for resource, amount := range shape.Named {
		if amount > r.named[resource] {
			return nil, false
		}
		if r.devices[resource] == nil {
			continue
		}
		names := r.pickDevices(resource, amount)
		if names == nil {
			return nil, false
		}
		if chosen == nil {
			chosen = Devices{}
		}
		chosen[resource] = names
	}
	return chosen, true
}

// pickDevices prefers the fullest devices, which keeps others whole.
func (r *Room) pickDevices(resource string, amount Milli) []string {
	if amount > Whole && amount%Whole != 0 {
		return nil
	}
	taken := func(name string) Milli { return r.taken[device{resource, name}] }
	usable := slices.DeleteFunc(slices.Clone(r.devices[resource]), func(name string) bool {
		return taken(name)+min(amount, Whole) > Whole
	})
	if int64(len(usable)) < amount.Ceil() {
		return nil
	}
	slices.SortStableFunc(usable, func(a, b string) int { return cmp.Compare(taken(b), taken(a)) })
	return usable[:amount.Ceil()]
}

// Book takes shape out of the room.
func (r *Room) Book(shape Resources, devices Devices) { r.adjust(shape, devices, 1) }

// Release undoes Book.
func (r *Room) Release(shape Resources, devices Devices) { r.adjust(shape, devices, -1) }

func (r *Room) adjust(shape Resources, devices Devices, sign Milli) {
	r.CPU -= sign * shape.CPU
	r.Memory -= Bytes(sign) * shape.Memory
	for resource, amount := range shape.Named {
		r.named[resource] -= sign * amount
		for _, name := range devices[resource] {
			r.taken[device{resource, name}] += sign * min(amount, Whole)
		}
	}
}
