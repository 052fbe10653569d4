package sched

import (
	"iter"
	"math/bits"
)

// bitset is a set of small numbers, such as the slots of classes.
type bitset []uint64

func (b bitset) word(i int) uint64 {
	if i < len(b) {
		return b[i]
	}
	return 0
}

func (b bitset) has(n int) bool { return b.word(n>>6)&(1<<(n&63)) != 0 }

func (b *bitset) grow(words int) {
	for len(*b) < words {
		*b = append(*b, 0)
	}
}

func (b *bitset) add(n int) {
	b.grow(n>>6 + 1)
	(*b)[n>>6] |= 1 << (n & 63)
}

func (b bitset) remove(n int) {
	if n>>6 < len(b) {
		b[n>>6] &^= 1 << (n & 63)
	}
}

func (b *bitset) copyOf(other bitset) { *b = append((*b)[:0], other...) }

func (b *bitset) addAll(other bitset) {
	b.grow(len(other))
	for i, word := range other {
		(*b)[i] |= word
	}
}

func (b bitset) removeAll(other bitset) {
	for i := range b {
		b[i] &^= other.word(i)
	}
}

func (b bitset) keepOnly(other bitset) {
	for i := range b {
		b[i] &= other.word(i)
	}
}

func (b bitset) meets(other bitset) bool {
	for i := range min(len(b), len(other)) {
		if b[i]&other[i] != 0 {
			return true
		}
	}
	return false
}

func (b bitset) isEmpty() bool { return !b.meets(b) }

// all yields the members in order. The one just yielded may be removed.
func (b bitset) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range b {
			for ; word != 0; word &= word - 1 {
				if !yield(i<<6 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}
