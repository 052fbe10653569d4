package sched

import "slices"

// move replaces an entry of a sorted list, and shifts only those that it passes.
func move[T any](list []T, old, next T, compare func(T, T) int) {
	from, _ := slices.BinarySearchFunc(list, old, compare)
	to, _ := slices.BinarySearchFunc(list, next, compare)
	if to > from {
		to--
		copy(list[from:to], list[from+1:])
	} else {
		copy(list[to+1:], list[to:from])
	}
	list[to] = next
}

func insert[T any](list []T, entry T, compare func(T, T) int) []T {
	at, _ := slices.BinarySearchFunc(list, entry, compare)
	return slices.Insert(list, at, entry)
}

func remove[T any](list []T, entry T, compare func(T, T) int) []T {
	at, _ := slices.BinarySearchFunc(list, entry, compare)
	if at == 0 && len(list) > 1 { // long lists are served from the front
		clear(list[:1])
		return list[1:]
	}
	return slices.Delete(list, at, at+1)
}

func without[T comparable](list []T, item T) []T {
	at := slices.Index(list, item)
	return slices.Delete(list, at, at+1)
}
