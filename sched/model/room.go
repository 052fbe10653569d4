package model

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
)

// SlotDevice is the key under which a container's Devices name its fixed slot.
const SlotDevice = "slot"

type device struct{ resource, name string }

// Room is what is free on one node. It goes negative if a node comes back
// smaller than what it runs.
type Room struct {
	CPU    Milli
	Memory Bytes
	offer  *Offer
	// taken counts what is booked of each device, and under the empty name of each resource.
	taken map[device]Milli
}

// NewRoom returns the room on an empty node. The offer must not change while the room is used.
func NewRoom(offer *Offer) *Room {
	return &Room{CPU: offer.Capacity.CPU, Memory: offer.Capacity.Memory, offer: offer}
}

// Clone returns a copy for trying bookings out.
func (r *Room) Clone() *Room {
	clone := *r
	clone.taken = maps.Clone(r.taken)
	return &clone
}

// Fit says whether shape fits, and on which devices.
func (r *Room) Fit(shape Resources) (Devices, bool) {
	if shape.CPU > r.CPU || shape.Memory > max(r.Memory, 0) {
		return nil, false
	}
	var chosen Devices
	if len(r.offer.Slots) > 0 {
		slot := r.pickSlot(shape)
		if slot == "" {
			return nil, false
		}
		chosen = Devices{SlotDevice: {slot}}
	}
	if len(shape.Named) == 0 {
		return chosen, true
	}
	for resource, amount := range shape.Named {
		if amount > r.Free(resource) {
			return nil, false
		}
		if r.offer.Devices[resource] == nil {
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

// Free returns what is left of a named resource.
func (r *Room) Free(resource string) Milli {
	return r.offer.Capacity.Named[resource] - r.taken[device{resource: resource}]
}

func (r *Room) pickSlot(shape Resources) string {
	for i, slot := range r.offer.Slots {
		if name := strconv.Itoa(i + 1); shape.CPU <= slot.CPU && shape.Memory <= slot.Memory && r.taken[device{SlotDevice, name}] == 0 {
			return name
		}
	}
	return ""
}

// pickDevices prefers the fullest devices, which keeps others whole.
func (r *Room) pickDevices(resource string, amount Milli) []string {
	if amount > Whole && amount%Whole != 0 {
		return nil
	}
	taken := func(name string) Milli { return r.taken[device{resource, name}] }
	usable := slices.DeleteFunc(slices.Clone(r.offer.Devices[resource]), func(name string) bool {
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
	if len(shape.Named) == 0 && len(devices) == 0 {
		return
	}
	if r.taken == nil {
		r.taken = map[device]Milli{}
	}
	if len(r.offer.Slots) > 0 {
		for _, slot := range devices[SlotDevice] {
			r.taken[device{SlotDevice, slot}] += sign
		}
	}
	for resource, amount := range shape.Named {
		r.taken[device{resource: resource}] += sign * amount
		for _, name := range devices[resource] {
			r.taken[device{resource, name}] += sign * min(amount, Whole)
		}
	}
}
