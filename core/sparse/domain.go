// Package sparse contracts tensors that are made of blocks: block-sparse, selected and ragged ones,
// and dense ones beside them.
//
// Every tensor stands for the dense one that is zero outside its blocks. A step of an einsum cuts
// each label into cells, so that a block falls into pieces that meet the other tensors' pieces whole.
// One rank sums a cell of the output over all of k, from pieces that it fetches as it goes.
package sparse

import (
	"fmt"
	"hash/crc32"
	"slices"
	"sort"
	"unsafe"

	"vqtc/core/fault"
)

// AxisKind says which coordinates the blocks have along an axis. The numbers are the C header's.
type AxisKind int

// The kinds of axis.
const (
	Tiled     AxisKind = iota // consecutive tiles, each block having one
	Selected                  // one list of coordinates, which all blocks have
	Dependent                 // a length or a list for each tile of the parent axis
)

// Axis describes one axis of a tensor.
type Axis struct {
	Kind AxisKind
	// Sizes has the length of each tile or list.
	Sizes []int
	// Coordinates has the lists one after another, each in the order of the blocks' elements. If it
	// is nil, each list counts up from 0.
	Coordinates []int
	// Parent is the tiled axis on which a dependent one depends.
	Parent int
	// Extent is that of the dense axis. Zero stands for the least that holds all coordinates.
	Extent int
}

// MaxElements bounds the dense shape, so that any index into it fits in an int.
const MaxElements = 1 << 60

// Domain is a checked Axis. It never changes, so tensors share it.
type Domain struct {
	Axis
	starts  []int   // of the tiles, then the extent
	lists   []track // unless tiled
	longest int     // tile or list
}

func newDomain(a Axis) (*Domain, error) {
	d, total := &Domain{Axis: a}, 0
	d.Sizes, d.Coordinates = slices.Clone(a.Sizes), slices.Clone(a.Coordinates)
	for _, size := range a.Sizes {
		if size < 0 || size > MaxElements-total {
			return nil, fault.New(fault.Argument, "has the size %d, but sizes must be at least 0 and add up to at most 2^60", size)
		}
		total, d.longest = total+size, max(d.longest, size)
	}
	least := d.longest
	switch {
	case a.Kind < Tiled || a.Kind > Dependent:
		return nil, fault.New(fault.Argument, "is of kind %d, which is not tiled, selected or dependent", a.Kind)
	case a.Kind == Tiled && (a.Coordinates != nil || a.Extent != 0 && a.Extent != total):
		return nil, fault.New(fault.Argument, "is tiled, so it takes no coordinates, and its extent is the sum of its sizes")
	case a.Kind == Tiled:
		return tiling(startsOf(a.Sizes)), nil
	case a.Kind == Selected && len(a.Sizes) != 1:
		return nil, fault.New(fault.Argument, "is selected, so it has one list, not %d", len(a.Sizes))
	case a.Coordinates != nil && len(a.Coordinates) != total:
		return nil, fault.New(fault.Argument, "has %d coordinates, but its sizes add up to %d", len(a.Coordinates), total)
	case len(a.Coordinates) > 0:
		if slices.Min(a.Coordinates) < 0 || slices.Max(a.Coordinates) >= MaxElements {
			return nil, fault.New(fault.Argument, "has coordinates from %d to %d, but they must be from 0 to 2^60", slices.Min(a.Coordinates), slices.Max(a.Coordinates))
		}
		least = slices.Max(a.Coordinates) + 1
	}
	if a.Extent == 0 {
		d.Extent = least
	} else if a.Extent < least || a.Extent > MaxElements {
		return nil, fault.New(fault.Argument, "has the extent %d, but needs one from %d to 2^60", a.Extent, least)
	}
	if a.Kind == Selected {
		d.Parent = 0
	}
	d.starts, d.lists = []int{0, d.Extent}, make([]track, len(d.Sizes))
	for i, rest := 0, d.Coordinates; i < len(d.lists); i++ {
		if d.lists[i].count = d.Sizes[i]; len(rest) > 0 {
			d.lists[i], rest = listed(rest[:d.Sizes[i]]), rest[d.Sizes[i]:]
		}
		for j, sorted := 1, d.lists[i].coordinates; j < len(sorted); j++ {
			if sorted[j] == sorted[j-1] {
				return nil, fault.New(fault.Argument, "has the coordinate %d twice in list %d", sorted[j], i)
			}
		}
	}
	return d, nil
}

func startsOf(sizes []int) []int {
	starts := make([]int, len(sizes)+1)
	for i, size := range sizes {
		starts[i+1] = starts[i] + size
	}
	return starts
}

func tiling(starts []int) *Domain {
	d := &Domain{Axis: Axis{Sizes: make([]int, len(starts)-1), Extent: starts[len(starts)-1]}, starts: starts}
	for i := range d.Sizes {
		d.Sizes[i] = starts[i+1] - starts[i]
		d.longest = max(d.longest, d.Sizes[i])
	}
	return d
}

func (a *Allowance) tiling(starts []int) *Domain {
	a.charge(1, bytesOf(starts))
	return tiling(starts)
}

func digestOf(digest uint32, numbers []int) uint32 {
	return crc32.Update(digest, crc32.IEEETable, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(numbers))), bytesOf(numbers)))
}

// under is the same dependent domain with another axis as its parent, whose tiles are parts of the
// old parent's.
func (d *Domain) under(allowance *Allowance, axis int, parent, old *Domain) *Domain {
	if moved := *d; slices.Equal(parent.starts, old.starts) {
		moved.Parent = axis
		return &moved
	}
	allowance.charge(1, bytesOf(d.Sizes))
	a, offsets := Axis{Kind: Dependent, Parent: axis, Extent: d.Extent}, startsOf(d.Sizes)
	for _, start := range parent.starts[:parent.Tiles()] {
		list := min(old.tileOf(start), len(d.Sizes)-1)
		if a.Sizes = appended(allowance, a.Sizes, d.Sizes[list]); d.Coordinates != nil {
			a.Coordinates = appended(allowance, a.Coordinates, d.Coordinates[offsets[list]:offsets[list+1]]...)
		}
	}
	allowance.charge(1, bytesOf(a.Sizes)+len(a.Sizes)*int(unsafe.Sizeof(track{}))+3*bytesOf(a.Coordinates)) // as given, sorted, and their places
	refined, _ := newDomain(a)                                                                              // its lists have been checked
	return refined
}

// Tiles is the number of values that a block's key can have along the axis.
func (d *Domain) Tiles() int { return len(d.starts) - 1 }

// tileOf is the tile that has a coordinate.
func (d *Domain) tileOf(coordinate int) int { return intervalOf(d.starts, coordinate) }

func intervalOf(starts []int, coordinate int) int { return sort.SearchInts(starts, coordinate+1) - 1 }

// reach is the coordinates that the block with those tiles has along one axis.
func (d *Domain) reach(axis int, tiles []int) track {
	switch d.Kind {
	case Selected:
		return d.lists[0]
	case Dependent:
		return d.lists[tiles[d.Parent]]
	}
	return track{first: d.starts[tiles[axis]], count: d.Sizes[tiles[axis]]}
}

// length is the size of that reach.
func (d *Domain) length(axis int, tiles *tileArray) int {
	if d.Kind == Dependent {
		axis = d.Parent
	}
	return d.Sizes[tiles[axis]]
}

func (d *Domain) same(other *Domain) bool {
	return d == other || d.Kind == other.Kind && d.Extent == other.Extent &&
		slices.Equal(d.Sizes, other.Sizes) && slices.Equal(d.Coordinates, other.Coordinates)
}

func (d *Domain) String() string {
	kind := [...]string{"%d tiles", "%d list", "%d lists under axis " + fmt.Sprint(d.Parent)}[d.Kind]
	return fmt.Sprintf(kind+" in %d (checksum %08x)", len(d.Sizes), d.Extent, digestOf(digestOf(0, d.Sizes), d.Coordinates))
}
