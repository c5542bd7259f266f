package kernel

import (
	"math"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// blocking cuts a product's loops into boxes, each of which one thread sums over all its leaves.
type blocking struct {
	*arrangement
	depth, stripWidth int
	// chunkDepth is how much of k the nest takes at a time, and height that of a thread's own stack.
	chunkDepth, height int
	// leastRun is the elements for which the columns are contiguous in whatever may be used in place.
	leastRun  int
	symmetric bool
	// ranges keeps each block a range of rows by a range of columns, as a shared triangle needs.
	ranges bool
	// size is a block's extent along each loop.
	size  [MaxLoops]int
	count int
}

// limits bound one block.
type limits struct {
	rows, strips int // rows count values
	// The stack and the stages share the scratch memory. Within that, the caches bound one entry of the
	// stack, and the stages.
	scratchBytes, sumBytes, stageBytes int
}

// cut shrinks the blocks until they fit and the threads get even shares. Each step cuts the loop
// that adds the least memory traffic.
func (b *blocking) cut(most limits, threads int) {
	for i, loop := range b.loops {
		b.size[i] = loop.Extent
	}
	for b.count = 1; ; b.count = b.blocks() {
		rows, _ := b.shape()
		var roles [Column + 1]bool
		excess, evenly := func() float64 { return float64(b.elements(true)) }, false
		switch {
		case rows > most.rows:
			roles[Row] = true
		case b.strips() > most.strips:
			roles[Column] = true
		case b.fullness(&most) > 1:
			roles, excess = [...]bool{true, true, true}, func() float64 { return b.fullness(&most) }
		case b.uneven(threads):
			roles, evenly = [...]bool{true, true, true}, true
		default:
			return
		}
		if !b.cutCheapest(roles, excess, evenly) {
			return
		}
	}
}

func (b *blocking) uneven(threads int) bool {
	if b.symmetric && threads > 1 { // the blocks on the diagonal are half the work of the others
		return b.count < 8*threads
	}
	// Where the blocks are many, a thread that claims small ones at an edge takes more of them.
	return 20*b.count < 19*ints.RoundUp(b.count, threads) || b.count < 4*threads && b.imbalance(threads) > 1.15 && threads > 1
}

// imbalance bounds the busiest thread's work, over the mean.
func (b *blocking) imbalance(threads int) float64 {
	return float64(ints.RoundUp(b.count, threads)) * float64(b.elements(true)) / float64(volume(b.loops))
}

func (b *blocking) blocks() int {
	count := 1
	for i, loop := range b.loops {
		count *= ints.CeilDiv(loop.Extent, b.size[i])
	}
	return count
}

// shape is the values of a block's rows and of its columns.
func (b *blocking) shape() (rows, columns int) {
	sides := [...]int{1, b.operands[Left].DType.Lanes(), b.dtype.Lanes()}
	for i, loop := range b.loops {
		sides[loop.Role] *= b.size[i]
	}
	return sides[Row], sides[Column]
}

// fullness is a block's memory over its limit.
func (b *blocking) fullness(most *limits) float64 {
	stack, stages := float64(b.stackBytes()), float64(b.stageBytes())
	return max((stack+stages)/float64(most.scratchBytes), stack/float64(max(b.height, 1))/float64(most.sumBytes), stages/float64(most.stageBytes))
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
			var storage [MaxLoops]Loop
			loops := append(storage[:0], b.loops...)
			for i := range loops {
				loops[i].Extent = b.size[i]
			}
			_, bytes := b.layStage(side, loops, b.chunkDepth)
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

// strips bounds the strips of a block's columns.
func (b *blocking) strips() int {
	_, values := b.shape()
	run := b.dtype.Lanes()
	for i := len(b.loops) - 1; i >= 0 && b.loops[i].Role == Column && run*b.loops[i].Extent/b.dtype.Lanes() <= b.leastRun; i-- {
		if run *= b.size[i]; b.size[i] < b.loops[i].Extent {
			break
		}
	}
	return values / run * ints.CeilDiv(run, b.stripWidth)
}

// cutCheapest cuts one loop of the given roles, for the least traffic by the fall of some figure.
func (b *blocking) cutCheapest(roles [Column + 1]bool, excess func() float64, evenly bool) bool {
	before, best, least := b.size, b.size, math.Inf(1)
	traffic, was := b.traffic(), excess()
	for i, loop := range b.loops {
		if !roles[loop.Role] || before[i] == 1 {
			continue
		}
		roles[loop.Role] = !b.ranges
		b.size[i] = b.smaller(i, evenly)
		if pairs := len(b.byRole(Row)); b.symmetric && loop.Role == Row {
			b.size[i+pairs] = b.size[i]
		} else if b.symmetric && loop.Role == Column {
			b.size[i-pairs] = b.size[i]
		}
		// Outer loops win ties, which keeps a block in one piece of memory.
		if now := excess(); now < was {
			if cost := (b.traffic() - traffic) / math.Log(was/now); cost < least {
				best, least = b.size, cost
			}
		}
		b.size = before
	}
	b.size = best
	return best != before
}

// smaller is the next size for a loop that gives more blocks, in whole tiles if it can. To cut evenly,
// it stays close to the exact size.
func (b *blocking) smaller(i int, evenly bool) int {
	extent := b.loops[i].Extent
	pieces := ints.CeilDiv(extent, b.size[i])
	size := min(ints.CeilDiv(extent, pieces+max(1, pieces/2)), b.size[i]-1)
	for _, unit := range [...]int{stripValues, maxLanes} {
		if rounded := ints.RoundUp(size, unit); ints.CeilDiv(extent, rounded) > pieces && 8*rounded <= 9*size+8*maxLanes*ints.Bit(!evenly) {
			return rounded
		}
	}
	if size > maxLanes && !evenly {
		return size / maxLanes * maxLanes
	}
	return size
}

// traffic estimates the cost of all blocks in bytes: each tensor as often as it is visited, dearer
// where its contiguous runs are short, and the lanes that tiles leave empty.
func (b *blocking) traffic() float64 {
	// Each run costs as much as this many more bytes. Reading wants streams, while writing only wants
	// whole lines.
	runPenaltyBytes := [...]float64{Left: 512, Right: 512, Out: 128}
	if b.ragged {
		runPenaltyBytes[Out] = 1024
	}
	const partialLineBytes, blockPenaltyBytes, stagedWeight = 1024, 4096, 2
	blocks := float64(b.blocks())
	sides := [...]float64{1, 1, 1}
	for i, loop := range b.loops {
		sides[loop.Role] *= float64(loop.Extent) / float64(ints.CeilDiv(loop.Extent, b.size[i]))
	}
	k := float64(b.depth)
	elements := [...]float64{Left: sides[Row] * k, Right: sides[Column] * k, Out: sides[Row] * sides[Column]}
	if b.lanewise {
		elements[Left] = elements[Right]
	} else if b.dots {
		elements[Right] = elements[Left]
	}
	total := 0.0
	for of, count := range elements {
		run := b.runBytes(of)
		// A line that blocks share is fetched by each of them, and cannot be streamed.
		shared := partialLineBytes * ints.Bit(run < lineBytes)
		if of != Out && b.stages[of] {
			count *= stagedWeight
		}
		total += count * float64(b.dtype.Bytes()) * (1 + (runPenaltyBytes[of]+float64(shared))/float64(run))
	}
	rows, columns := b.shape()
	padded := float64(ints.RoundUp(rows, maxLanes/2)) / float64(rows) * float64(ints.RoundUp(columns, maxLanes)) / float64(columns)
	total += elements[Out] * k * padded / 2
	return blocks * (sides[Batch]*total + blockPenaltyBytes)
}

// runBytes is how far a tensor is contiguous within a block and a leaf.
func (b *blocking) runBytes(of int) int {
	bytes := b.dtype.Bytes()
	var summed tensor.Axes
	if of != Out {
		bytes, summed = b.operands[of].DType.Bytes(), b.operands[of].K
	}
	for grew := true; grew; {
		grew = false
		for i, loop := range b.loops {
			if ints.Abs(loop.Stride[of]) == bytes {
				if bytes *= b.size[i]; b.size[i] < loop.Extent {
					return bytes
				}
				grew = true
			}
		}
		for _, axis := range summed {
			if ints.Abs(axis.Stride) == bytes && axis.Extent > 1 {
				bytes, grew = bytes*axis.Extent, true
			}
		}
	}
	return bytes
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
		pieces := ints.CeilDiv(b.loops[i].Extent, b.size[i])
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
			pieces := ints.CeilDiv(extent, b.size[i])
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
