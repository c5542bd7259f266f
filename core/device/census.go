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
}

func (n *Need) problem() problem {
	p := problem{depth: n.Depth, staged: n.Staged, copies: n.Copies, mirrored: n.Mirrored, compensated: n.Summation == tensor.Compensated}
	p.dtypes = [...]tensor.DType{n.DTypes[0], n.DTypes[1], min(n.DTypes[0], n.DTypes[1])}
	for role, extent := range [...]int{n.Batch, n.Rows / p.dtypes[kernel.Left].Lanes(), n.Columns / p.dtypes[kernel.Out].Lanes()} {
		p.loops = append(p.loops, kernel.Loop{Role: kernel.Role(role), Extent: max(extent, 1), Stride: [3]int{1, 1, 1}})
	}
	return p
}

// Census lists all that a run holds on the device and in pinned memory, beside what the call has
// there anyway. The limit must leave at least LeastBytes above that.
func (n *Need) Census(limit, held int) budget.Census {
	c := make(budget.Census, items)
	c[itemHeld] = budget.Item{Name: "results and copies on the device", Storage: budget.Declared, Count: 1, Bytes: held}
	c[itemSide] = budget.Item{Name: "pinned slot for messages", Count: 1, Bytes: sideBytes}
	if n.Depth == 0 {
		return c
	}
	p, room := n.problem(), limit-c.Total()
	if leaves := tensor.Leaves(n.Depth); leaves > 1 && !p.compensated {
		// Whole tiles of sums, on a stack or one for each run of leaves.
		wanted := 16 * float64(n.Batch) * float64(n.Rows+128) * float64(n.Columns+128) * float64(leaves)
		c[itemScratch] = budget.Item{Name: "partial sums on the device", Count: 1, Bytes: aligned(max(int(min(wanted, mostScratch, float64(room/4))), LeastScratch))}
	}
	if p.staged == [3]bool{} {
		return c
	}
	largest := max(p.bytes(kernel.Left), p.bytes(kernel.Right), p.bytes(kernel.Out))
	slot := int(min(max(largest, leastStaging), mostStaging, float64(room/32)))
	c[itemStaging] = budget.Item{Name: "pinned staging", Count: 2 * ringSlots, Bytes: max(1<<(bits.Len(uint(slot))-1), leastStaging)}
	room = (limit - c.Total()) / alignment * alignment
	// The real loops halve less evenly than their product does.
	best := p.choose(room).bytes
	c[itemBoxes] = budget.Item{Name: "operands and sums on the device", Count: 1, Bytes: min(aligned(best+best/8+2*leastStaging), room)}
	return c
}
