package tensor

import (
	"slices"
	"sort"
)

// Owners says how the rows of a row contraction are placed. The numbers are the C header's.
type Owners int

// The row placements.
const (
	Cyclic  Owners = 0
	Block   Owners = 1
	Counted Owners = 2
)

// Span is the half-open range [First, End).
type Span struct{ First, End int }

// Len is the number of indices in the span.
func (s Span) Len() int { return s.End - s.First }

// Split divides the indices of one axis among parts, each of which stores its own in order.
type Split struct {
	Extent, Parts int
	cycle         int   // block size when blocks are dealt round the parts; 0 for slabs
	starts        []int // first index of each slab, then Extent; nil for even slabs
	unit          int   // even slabs are cut at multiples of it
	largest       int   // of uneven slabs
}

// EvenSplit gives consecutive slabs whose sizes differ by at most one, the larger ones first.
func EvenSplit(extent, parts int) Split { return RoundSplit(extent, parts, 1) }

// RoundSplit gives slabs that are as even as whole units allow.
func RoundSplit(extent, parts, unit int) Split {
	return Split{Extent: extent, Parts: parts, unit: unit}
}

// CyclicSplit deals blocks of that many indices round the parts.
func CyclicSplit(extent, parts, block int) Split {
	return Split{Extent: extent, Parts: parts, cycle: min(block, max(extent, 1)), unit: 1}
}

// SlabSplit gives consecutive slabs of the given sizes.
func SlabSplit(sizes []int) Split {
	starts := make([]int, len(sizes)+1)
	for part, size := range sizes {
		starts[part+1] = starts[part] + size
	}
	even := EvenSplit(starts[len(sizes)], len(sizes))
	for part, start := range starts {
		if start != even.Start(part) {
			return Split{Extent: even.Extent, Parts: even.Parts, starts: starts, largest: slices.Max(sizes)}
		}
	}
	return even
}

// Dealt reports whether the parts interleave.
func (s *Split) Dealt() bool { return s.cycle > 0 && s.Parts > 1 }

// Start is the first index of a slab. Past the last part it is Extent.
func (s *Split) Start(part int) int {
	switch {
	case part >= s.Parts:
		return s.Extent
	case s.starts != nil:
		return s.starts[part]
	}
	units := (s.Extent + s.unit - 1) / s.unit
	return min((part*(units/s.Parts)+min(part, units%s.Parts))*s.unit, s.Extent)
}

// Before counts the part's indices below index.
func (s *Split) Before(part, index int) int {
	if part >= s.Parts {
		return 0
	}
	if s.Dealt() {
		round := s.cycle * s.Parts
		return index/round*s.cycle + min(max(index%round-part*s.cycle, 0), s.cycle)
	}
	return max(min(index, s.Start(part+1))-s.Start(part), 0)
}

// Count is the number of indices that the part holds.
func (s *Split) Count(part int) int { return s.Before(part, s.Extent) }

// Local gives the positions, in the part's own storage, of its indices within the span.
func (s *Split) Local(part int, within Span) Span {
	return Span{s.Before(part, within.First), s.Before(part, within.End)}
}

// Index is the index that the part stores at a position.
func (s *Split) Index(part, position int) int {
	if s.Dealt() {
		return (position/s.cycle*s.Parts+part)*s.cycle + position%s.cycle
	}
	return s.Start(part) + position
}

// Owner is the part that holds the index.
func (s *Split) Owner(index int) int {
	if s.Dealt() {
		return index / s.cycle % s.Parts
	}
	return sort.Search(s.Parts-1, func(part int) bool { return s.Start(part+1) > index })
}

// Holders yields each part that holds an index of the span, in the order of their first ones.
func (s *Split) Holders(within Span) func(yield func(part int) bool) {
	return func(yield func(part int) bool) {
		for index, seen := within.First, 0; index < within.End && seen < s.Parts; seen++ {
			part := s.Owner(index)
			if !yield(part) {
				return
			}
			if s.Dealt() {
				index += s.cycle - index%s.cycle
			} else {
				index = s.Start(part + 1)
			}
		}
	}
}

// Largest is the most indices that a part holds.
func (s *Split) Largest() int { return max(s.Count(0), s.largest) }

// Cycle is the size of the blocks that are dealt, or zero for slabs.
func (s *Split) Cycle() int {
	if s.Dealt() {
		return s.cycle
	}
	return 0
}

// Same reports whether two splits were made alike.
func (s *Split) Same(other *Split) bool {
	return s.Extent == other.Extent && s.Parts == other.Parts && s.cycle == other.cycle && s.unit == other.unit &&
		len(s.starts) == len(other.starts) && (s.starts == nil || &s.starts[0] == &other.starts[0] || slices.Equal(s.starts, other.starts))
}
