package ledger

import (
	"iter"
	"maps"
	"slices"
)

const pageSize = 64

// Table holds values by ids that are handed out in order. Neighbours share a page, so
// with a million entries it touches less cold memory than a map would.
type Table[K ~uint64, V any] struct {
	pages map[K]*page[V]
	count int
}

type page[V any] struct {
	count  int
	values [pageSize]*V
}

// Get returns the value with that id, or nil.
func (t *Table[K, V]) Get(id K) *V {
	if p := t.pages[id/pageSize]; p != nil {
		return p.values[id%pageSize]
	}
	return nil
}

// Len returns the number of values.
func (t *Table[K, V]) Len() int { return t.count }

// All yields the values by id. They may be removed meanwhile.
func (t *Table[K, V]) All() iter.Seq[*V] {
	return func(yield func(*V) bool) {
		for _, number := range slices.Sorted(maps.Keys(t.pages)) {
			for p, i := t.pages[number], 0; p != nil && i < pageSize; i++ {
				if p.values[i] != nil && !yield(p.values[i]) {
					return
				}
			}
		}
	}
}

// add is for an id that is not in the table.
func (t *Table[K, V]) add(id K, value *V) {
	p := t.pages[id/pageSize]
	if p == nil {
		p = &page[V]{}
		put(&t.pages, id/pageSize, p)
	}
	p.values[id%pageSize] = value
	p.count++
	t.count++
}

// remove is for an id that is in the table.
func (t *Table[K, V]) remove(id K) {
	p := t.pages[id/pageSize]
	p.values[id%pageSize] = nil
	t.count--
	if p.count--; p.count == 0 {
		delete(t.pages, id/pageSize)
	}
}
