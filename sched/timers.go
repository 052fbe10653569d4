package sched

import (
	"container/heap"

	"github.com/covey-sched/covey/sched/model"
)

// heaped is embedded in what a minHeap holds.
type heaped struct {
	// key orders the heap, and place is one more than the position in it, or zero.
	key   model.Time
	place int
}

func (h *heaped) inHeap() *heaped { return h }

type heapEntry[T any] struct {
	key  model.Time
	item T
}

// minHeap has the item with the least key first.
type minHeap[T interface{ inHeap() *heaped }] []heapEntry[T]

func (h minHeap[T]) Len() int           { return len(h) }
func (h minHeap[T]) Less(i, j int) bool { return h[i].key < h[j].key }
func (h minHeap[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].item.inHeap().place, h[j].item.inHeap().place = i+1, j+1
}

// Push and Pop only resize, which spares boxing each entry.
func (h *minHeap[T]) Push(any) {}

func (h *minHeap[T]) Pop() any {
	last := len(*h) - 1
	(*h)[last].item.inHeap().place = 0
	(*h)[last] = heapEntry[T]{}
	*h = (*h)[:last]
	return nil
}

// put adds an item, or moves it.
func (h *minHeap[T]) put(item T, key model.Time) {
	at := item.inHeap()
	if at.place == 0 {
		*h = append(*h, heapEntry[T]{item: item})
		at.place = len(*h)
	} else if at.key == key {
		return
	}
	at.key, (*h)[at.place-1].key = key, key
	heap.Fix(h, at.place-1)
}

func (h *minHeap[T]) drop(item T) {
	if place := item.inHeap().place; place != 0 {
		heap.Remove(h, place-1)
	}
}

// timer is something to decide later.
type timer struct {
	heaped
	ring func()
}

func (s *Scheduler) setTimer(t *timer, at model.Time, ring func()) {
	t.ring = ring
	s.timers.put(t, at)
}

func (s *Scheduler) ringTimers() {
	for len(s.timers) > 0 && s.timers[0].key <= s.now {
		t := s.timers[0].item
		s.timers.drop(t)
		t.ring()
	}
}

// NextTimer returns when Place should be called even if nothing happens, or zero.
func (s *Scheduler) NextTimer() model.Time {
	if len(s.timers) == 0 {
		return 0
	}
	return s.timers[0].key
}
