package sparse

import (
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"vqtc/core/ints"
)

// sortingRoom spares the collector, whose cycles would otherwise be much of planning.
var sortingRoom = sync.Pool{New: func() any { return new([]int) }}

// sortBy is a stable radix sort on keys that are not negative, so that planning takes linear time.
// The items must have no pointers.
func sortBy[T any](a *Allowance, items []T, key func(*T) int) {
	all, last, sorted := 0, 0, true
	for i := range items {
		this := key(&items[i])
		all, last, sorted = all|this, this, sorted && last <= this
	}
	if sorted {
		return
	}
	width, widest := bits.Len(uint(all)), min(max(bits.Len(uint(len(items)))-1, 4), 13)
	passes := (width + widest - 1) / widest
	digit := (width + passes - 1) / passes
	words := 2<<digit + ints.CeilDiv(bytesOf(items), 8)
	a.raise(&a.sorting, 8*words)
	room := sortingRoom.Get().(*[]int)
	defer sortingRoom.Put(room)
	if len(*room) < words {
		*room = make([]int, words)
	}
	from, to := items, unsafe.Slice((*T)(unsafe.Pointer(&(*room)[2<<digit])), len(items))
	// Each pass counts the next one's digits.
	places, counts, mask := (*room)[:1<<digit], (*room)[1<<digit:2<<digit], 1<<digit-1
	clear(counts)
	for i := range from {
		counts[key(&from[i])&mask]++
	}
	for shift := 0; shift < width; shift += digit {
		for i, start := 0, 0; i < len(counts); i++ {
			places[i], start, counts[i] = start, start+counts[i], 0
		}
		for i := range from {
			digits := key(&from[i]) >> shift
			to[places[digits&mask]] = from[i]
			places[digits&mask]++
			counts[digits>>digit&mask]++
		}
		from, to = to, from
	}
	if passes%2 == 1 {
		copy(items, from)
	}
}

// runsOf yields the stretches of items that have one key.
func runsOf[T any](items []T, key func(*T) int) func(yield func(int, []T) bool) {
	return func(yield func(int, []T) bool) {
		for first, end := 0, 0; first < len(items); first = end {
			this := key(&items[first])
			for end++; end < len(items) && key(&items[end]) == this; {
				end++
			}
			if !yield(this, items[first:end]) {
				return
			}
		}
	}
}

// ascending is distinct numbers in order.
type ascending []int

// find gives a number's place, or -1. It looks first where that would be if they were evenly spaced.
func (a ascending) find(number int) int {
	if last := len(a) - 1; last > 0 && number >= a[0] && number <= a[last] {
		guess := int(float64(number-a[0])/float64(a[last]-a[0])*float64(last) + 0.5)
		if a[guess] == number {
			return guess
		}
	}
	if place, found := slices.BinarySearch(a, number); found {
		return place
	}
	return -1
}

// groups is items in the order of their keys.
type groups[T any] struct {
	items  []T
	keys   ascending
	starts []int32 // of each key's items, then their number
}

// grouped sorts items and finds those of each key.
func grouped[T any](a *Allowance, items []T, key func(*T) int) groups[T] {
	sortBy(a, items, key)
	count := 0
	for range runsOf(items, key) {
		count++
	}
	g := groups[T]{items, roomFor[int](a, count), table[int32](a, count+1)[:1]}
	for this, run := range runsOf(items, key) {
		g.starts = append(g.starts, g.starts[len(g.keys)]+int32(len(run)))
		g.keys = append(g.keys, this)
	}
	return g
}

func (g *groups[T]) at(place int) []T { return g.items[g.starts[place]:g.starts[place+1]] }

func (g *groups[T]) of(key int) []T {
	if place := g.keys.find(key); place >= 0 {
		return g.at(place)
	}
	return nil
}

// interleave is the place of a point on the Z curve, along which near points stay near at every scale.
func interleave(x, y int) (place int) {
	for bit := 0; x|y != 0; bit, x, y = bit+2, x>>1, y>>1 {
		place |= (x&1<<1 | y&1) << bit
	}
	return place
}
