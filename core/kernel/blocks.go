package kernel

import (
	"vqtc/core/ints"
)

// blocking cuts an arrangement's loops into boxes, each of which one thread sums over all its leaves.
type blocking struct {
	arrangement
	cutting
	set       *Set
	caches    cacheSizes
	workspace Workspace
	// height is that of a thread's own stack.
	depth, height int
	// leastRun is the elements for which the columns are contiguous in whatever may be used in place.
	leastRun  int
	symmetric bool
	// shared says that neighbouring blocks go to different threads.
	shared bool
	// ranges keeps each block a range of rows by a range of columns, as a shared triangle needs.
	ranges bool
	// far says which operands are unlikely to be in a cache. From one, the processor's own prefetching
	// is faster.
	far [2]bool
	*planning
}

// cutting is a block's extent along each loop, and how much of k the nest takes at a time.
type cutting struct {
	size       [MaxLoops]int
	chunkDepth int
}

// planning is what is needed only while a plan is made.
type planning struct {
	footprints [3]footprint
	storage    [MaxLoops]Loop
	estimates  int // made so far
}

// boxed returns a block's loops.
func (b *blocking) boxed() []Loop {
	box := append(b.planning.storage[:0], b.loops...)
	for i := range box {
		box[i].Extent = b.size[i]
	}
	return box
}

func (b *blocking) blocks() int {
	count := 1
	for i := range b.loops {
		count *= b.piecesOf(i)
	}
	return count
}

// piecesOf counts the blocks along a loop.
func (b *blocking) piecesOf(i int) int { return ints.CeilDiv(b.loops[i].Extent, b.size[i]) }

// shape is the values of a block's rows and of its columns.
func (b *blocking) shape() (rows, columns int) {
	sides := [...]int{1, b.operands[Left].DType.Lanes(), b.dtype.Lanes()}
	for i, loop := range b.loops {
		sides[loop.Role] *= b.size[i]
	}
	return sides[Row], sides[Column]
}

// batched reports whether the stack has a whole block. Sums that go straight to the output otherwise
// need room for only one position of the batch.
func (b *blocking) batched() bool { return !b.direct || b.chunkDepth < b.depth }

func (b *blocking) stackBytes() int {
	return b.height * ints.RoundUp(b.elements(b.batched())*b.dtype.Bytes(), lineBytes)
}

func (b *blocking) stageBytes() (total int) {
	for side, staged := range b.stages {
		if staged {
			_, bytes := b.layStage(side, b.boxed(), b.chunkDepth)
			total += bytes
		}
	}
	return total
}

// elements counts a block's sums.
func (b *blocking) elements(batched bool) int {
	count := 1
	for i, loop := range b.loops {
		if batched || loop.Role != Batch {
			count *= b.size[i]
		}
	}
	return count
}

// mostStrips bounds the strips of a block's columns.
func (b *blocking) mostStrips() int {
	rows, values := b.shape()
	run := b.dtype.Lanes()
	for i := len(b.loops) - 1; i >= 0 && b.loops[i].Role == Column && run*b.loops[i].Extent/b.dtype.Lanes() <= b.leastRun; i-- {
		if run *= b.size[i]; b.size[i] < b.loops[i].Extent {
			break
		}
	}
	vectors, columns := min(b.family.vectors, 2), b.byRole(Column)
	if rows <= b.set.flat.rows && b.family == &b.set.outer && len(columns) == 1 && b.inPlace(Right, columns, rows) {
		vectors = b.set.flat.vectors
	}
	return values / run * ints.CeilDiv(run, vectors*b.set.lanes)
}

// block is one box of the loops.
type block struct {
	loops   []Loop
	storage [MaxLoops]Loop
	starts  [MaxLoops]int
	offsets [3]int
	// Under symmetry, a block lies below, on or above the diagonal, and its mirror image at mirror.
	side, mirror int
}

// offsetsOf finds where a block starts in each tensor.
func (b *blocking) offsetsOf(number int) (offsets [3]int) {
	for i := len(b.loops) - 1; i >= 0 && number > 0; i-- {
		pieces := b.piecesOf(i)
		for of, stride := range b.loops[i].Stride {
			offsets[of] += number % pieces * b.size[i] * stride
		}
		number /= pieces
	}
	return offsets
}

// locate fills in a block by its number, and reports whether its extents differ from the last one's.
// It leaves the strides of its loops alone.
func (b *blocking) locate(number int, into *block) (reshaped bool) {
	into.loops, into.offsets, into.side = into.storage[:len(b.loops)], b.offsetsOf(number), 0
	starts := &into.starts
	for i := len(b.loops) - 1; i >= 0; i-- {
		extent := b.loops[i].Extent
		if starts[i] = 0; number > 0 {
			pieces := b.piecesOf(i)
			starts[i], number = number%pieces*b.size[i], number/pieces
		}
		extent = min(b.size[i], extent-starts[i])
		reshaped, into.loops[i].Extent = reshaped || extent != into.loops[i].Extent, extent
	}
	into.mirror = into.offsets[Out]
	for pairs, i := len(b.byRole(Row)), len(b.loops)-1; b.symmetric && i >= len(b.loops)-pairs; i-- {
		row, column := i-pairs, i
		if starts[column] != starts[row] {
			into.side = starts[column] - starts[row]
		}
		into.mirror += (starts[column] - starts[row]) * (b.loops[row].Stride[Out] - b.loops[column].Stride[Out])
	}
	return reshaped
}
