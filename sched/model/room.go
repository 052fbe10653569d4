package model

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
)

// SlotDevice is the key under which a container's Devices name its fixed slot.
const SlotDevice = "slot"

// Room is what is free on one node. It goes negative if a node comes back
// smaller than what it runs.
type Room struct {
	CPU    Milli
	Memory Bytes
	// layout is nil on a node with no named resources or slots. Otherwise it says what each of free stands for.
	layout *layout
	free   []Milli
}

type layout struct {
	// stocks are followed in Room.free by their devices, and the slots come first of all.
	stocks []stock
	slots  []Resources
}

type stock struct {
	name    string
	at      int
	devices []string
}

// NewRoom returns the room on an empty node.
func NewRoom(offer *Offer) *Room {
	room := &Room{CPU: offer.Capacity.CPU, Memory: offer.Capacity.Memory}
	if len(offer.Slots)+len(offer.Capacity.Named) == 0 {
		return room
	}
	room.layout, room.free = &layout{slots: offer.Slots}, slices.Repeat([]Milli{Whole}, len(offer.Slots))
	for _, name := range slices.Sorted(maps.Keys(offer.Capacity.Named)) {
		devices := offer.Devices[name]
		room.layout.stocks = append(room.layout.stocks, stock{name: name, at: len(room.free), devices: devices})
		room.free = append(append(room.free, offer.Capacity.Named[name]), slices.Repeat([]Milli{Whole}, len(devices))...)
	}
	return room
}

// Clone returns a copy for trying bookings out.
func (r *Room) Clone() *Room {
	clone := *r
	clone.free = slices.Clone(r.free)
	return &clone
}

func (r *Room) stock(name string) *stock {
	for i := 0; r.layout != nil && i < len(r.layout.stocks); i++ {
		if r.layout.stocks[i].name == name {
			return &r.layout.stocks[i]
		}
	}
	return nil
}

func (r *Room) freeDevices(s *stock) []Milli { return r.free[s.at+1:][:len(s.devices)] }

// Free returns what is left of a named resource.
func (r *Room) Free(resource string) Milli {
	if s := r.stock(resource); s != nil {
		return r.free[s.at]
	}
	return 0
}

// FreeDevices returns what is left of each device of a resource, in the order of the offer. It is for reading.
func (r *Room) FreeDevices(resource string) []Milli {
	if s := r.stock(resource); s != nil {
		return r.freeDevices(s)
	}
	return nil
}

// MostOfDevices returns the most that one container could get of any resource that has devices.
func (r *Room) MostOfDevices() (most Milli) {
	for i := 0; r.layout != nil && i < len(r.layout.stocks); i++ {
		var whole Milli
		for _, free := range r.freeDevices(&r.layout.stocks[i]) {
			whole += free / Whole * Whole
			most = max(most, free, whole)
		}
	}
	return most
}

// Fits says whether shape fits.
func (r *Room) Fits(shape Resources) bool {
	if shape.CPU > r.CPU || shape.Memory > max(r.Memory, 0) {
		return false
	}
	if r.layout == nil {
		return len(shape.Named) == 0
	}
	if len(r.layout.slots) > 0 && r.pickSlot(shape) < 0 {
		return false
	}
	for name, amount := range shape.Named {
		s := r.stock(name)
		if s == nil || amount > r.free[s.at] {
			return false
		}
		var usable int64
		for _, free := range r.freeDevices(s) {
			if free >= min(amount, Whole) {
				usable++
			}
		}
		if s.devices != nil && (usable < amount.Ceil() || amount > Whole && amount%Whole != 0) {
			return false
		}
	}
	return true
}

func (r *Room) pickSlot(shape Resources) int {
	for i, slot := range r.layout.slots {
		if shape.CPU <= slot.CPU && shape.Memory <= slot.Memory && r.free[i] > 0 {
			return i
		}
	}
	return -1
}

// Pick returns the devices for a shape that fits. It prefers the fullest, which keeps others whole.
func (r *Room) Pick(shape Resources) Devices {
	if r.layout == nil || len(r.layout.slots)+len(shape.Named) == 0 {
		return nil
	}
	chosen := Devices{}
	if len(r.layout.slots) > 0 {
		chosen[SlotDevice] = []string{strconv.Itoa(r.pickSlot(shape) + 1)}
	}
	for name, amount := range shape.Named {
		s := r.stock(name)
		var usable []int
		free := r.freeDevices(s)
		for i := range free {
			if free[i] >= min(amount, Whole) {
				usable = append(usable, i)
			}
		}
		slices.SortStableFunc(usable, func(a, b int) int { return cmp.Compare(free[a], free[b]) })
		for _, i := range usable[:min(int(amount.Ceil()), len(usable))] {
			chosen[name] = append(chosen[name], s.devices[i])
		}
	}
	if len(chosen) == 0 {
		return nil
	}
	return chosen
}

// Book takes shape out of the room.
func (r *Room) Book(shape Resources, devices Devices) { r.adjust(shape, devices, -1) }

// Release undoes Book.
func (r *Room) Release(shape Resources, devices Devices) { r.adjust(shape, devices, 1) }

// adjust leaves out what the node no longer offers.
func (r *Room) adjust(shape Resources, devices Devices, sign Milli) {
	r.CPU += sign * shape.CPU
	r.Memory += Bytes(sign) * shape.Memory
	if r.layout == nil {
		return
	}
	if slot := devices[SlotDevice]; len(slot) > 0 {
		if number, _ := strconv.Atoi(slot[0]); number >= 1 && number <= len(r.layout.slots) {
			r.free[number-1] += sign * Whole
		}
	}
	for name, amount := range shape.Named {
		if s := r.stock(name); s != nil {
			r.free[s.at] += sign * amount
			for _, device := range devices[name] {
				if i := slices.Index(s.devices, device); i >= 0 {
					r.freeDevices(s)[i] += sign * min(amount, Whole)
				}
			}
		}
	}
}
