package device

import (
	"math/bits"

	"vqtc/core/budget"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

const (
	// LeastBytes is the cap with which any product runs.
	LeastBytes = 2 << 20
	// LeastScratch has room for one small tile's stack over the most leaves that a sum can have.
	LeastScratch = 320 << 10
	mostScratch  = 256 << 20
	sideBytes    = 512 << 10
	// A staging slot is large enough to repay waking the threads that fill it.
	leastStaging, mostStaging = 32 << 10, 16 << 20
	// leastBoxBytes has room for the finest cut of any product.
	leastBoxBytes = 64 << 10
	tileSide      = 128

	ringSlots    = 3
	blockSlots   = 2
	maxPoolSlots = 160
	alignment    = 256
)

func aligned(bytes int) int { return ints.RoundUp(bytes, alignment) }

// The items of a census, by their place in it. The pinned ones come first.
const (
	itemSide = iota
	itemStaging
	itemScratch
	itemBoxes
	itemHeld
	items
)

// Need describes the largest product of a run.
type Need struct {
	kernel.Shape
	DTypes    [2]tensor.DType
	Summation tensor.Summation
	// Copies says that there is no right operand, and Mirrored that it is the left one.
	Copies, Mirrored bool
	// Staged says of each tensor that some of it is in the host's memory.
	Staged [3]bool
	// Scattered says of an operand on the device that it may be worth gathering first.
	Scattered [2]bool
	// Scalar says of an operand that it has one element.
	Scalar [2]bool
}

func (n *Need) problem() problem {
	p := problem{depth: n.Depth, staged: n.Staged, scalar: [3]bool{n.Scalar[0], n.Scalar[1]}, gathered: [3]bool{n.Scattered[0], n.Scattered[1]}, copies: n.Copies, mirrored: n.Mirrored, compensated: n.Summation == tensor.Compensated}
	p.dtypes = [...]tensor.DType{n.DTypes[0], n.DTypes[1], min(n.DTypes[0], n.DTypes[1])}
	for role, extent := range [...]int{n.Batch, n.Rows / p.dtypes[kernel.Left].Lanes(), n.Columns / p.dtypes[kernel.Out].Lanes()} {
		p.loops = append(p.loops, kernel.Loop{Role: kernel.Role(role), Extent: max(extent, 1), Stride: [3]int{1, 1, 1}})
	}
	return p
}

// census lists all that some runs in turn hold on the device and in pinned memory, beside what the
// call has there anyway. The limit must leave at least LeastBytes above that.
func census(needs []Need, limit, held int) budget.Census {
	c := make(budget.Census, items)
	c[itemHeld] = budget.Item{Name: "results and copies on the device", Storage: budget.Declared, Count: 1, Bytes: held}
	c[itemSide] = budget.Item{Name: "pinned slot for messages", Count: 1, Bytes: sideBytes}
	c[itemStaging] = budget.Item{Name: "pinned staging", Count: 2 * ringSlots}
	c[itemScratch] = budget.Item{Name: "partial sums on the device", Count: 1}
	c[itemBoxes] = budget.Item{Name: "operands and sums on the device", Count: 1}
	room := limit - c.Total()
	for _, n := range needs {
		c[itemScratch].Bytes, c[itemStaging].Bytes = max(c[itemScratch].Bytes, n.scratchBytes(room/4)), max(c[itemStaging].Bytes, n.stagingBytes(room/32))
	}
	room = (limit - c.Total()) / alignment * alignment
	for _, n := range needs {
		c[itemBoxes].Bytes = max(c[itemBoxes].Bytes, n.boxBytes(room))
	}
	return c
}

// scratchBytes is for whole tiles of sums: a stack of them, or one for each run of leaves.
func (n *Need) scratchBytes(most int) int {
	leaves := tensor.Leaves(n.Depth)
	if leaves <= 1 || n.Summation == tensor.Compensated {
		return 0
	}
	wanted := 16 * float64(n.Batch) * float64(n.Rows+tileSide) * float64(n.Columns+tileSide) * float64(leaves)
	return aligned(max(int(min(wanted, mostScratch, float64(most))), LeastScratch))
}

// stagingBytes is a power of two, so that calls of like size share an allocation.
func (n *Need) stagingBytes(most int) (bytes int) {
	p := n.problem()
	for of, staged := range n.Staged {
		if staged && n.Depth > 0 {
			bytes = max(bytes, 1<<(bits.Len(uint(min(p.bytes(of), mostStaging, float64(most))))-1), leastStaging)
		}
	}
	return bytes
}

// boxBytes leaves a margin, since the real loops halve less evenly than their product does.
func (n *Need) boxBytes(most int) int {
	if n.Depth == 0 || n.Staged == [3]bool{} && n.Scattered == [2]bool{} && n.Depth <= MaxDepth {
		return 0
	}
	p := n.problem()
	best := p.choose(most).bytes
	return min(aligned(best+best/8+leastBoxBytes), most)
}
