package sched

import (
	"cmp"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// victimsOn returns few and young runs without which p fits on h, once those that are stopping have gone.
func (s *Scheduler) victimsOn(h *host, p *part, allowed func(*run) bool) (victims []*run, enough bool) {
	room := h.room.Clone()
	var candidates []*run
	for i := range h.runs {
		if r := &h.runs[i]; r.stopping {
			s.releaseIn(room, r)
		} else if r.class.preemptible {
			candidates = append(candidates, r)
		}
	}
	slices.SortFunc(candidates, func(a, b *run) int { return cmp.Compare(b.id, a.id) })
	// While they are chosen the victims count as gone from their queues, since that decides who else may be taken.
	choose := func(r *run, sign int64) {
		r.user.addShift(r.class.size, -sign)
		if sign > 0 {
			s.releaseIn(room, r)
		} else {
			room.Book(r.class.shape, s.devicesOf(r))
		}
	}
	for enough = p.fitsIn(room); !enough; {
		var pick *run
		var most float64
		for _, r := range candidates {
			if !allowed(r) {
				continue
			}
			gain := p.gainFrom(r, room)
			choose(r, 1)
			enough = p.fitsIn(room)
			choose(r, -1)
			if enough || pick == nil || gain > most {
				pick, most = r, gain
			}
			if enough {
				break
			}
		}
		if pick == nil {
			break
		}
		choose(pick, 1)
		victims, candidates = append(victims, pick), without(candidates, pick)
	}
	needed := victims[:0:0]
	for _, r := range victims {
		if choose(r, -1); enough && !p.fitsIn(room) {
			s.releaseIn(room, r)
			needed = append(needed, r)
		}
	}
	return needed, enough
}

// gainFrom sums, over the resources of which room has too little for p, the part of the lack that r would make good.
func (p *part) gainFrom(r *run, room *model.Room) (gain float64) {
	add := func(lack, freed int64) {
		if lack > 0 {
			gain += float64(min(lack, freed)) / float64(lack)
		}
	}
	add(int64(p.need.cpu-room.CPU), int64(r.class.shape.CPU))
	add(int64(p.need.memory-room.Memory), int64(r.class.shape.Memory))
	if p.sharesNamed(r.class) {
		gain++
	}
	return gain
}
