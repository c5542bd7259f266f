package kernel

import (
	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// PatchShape bounds the patches that a Patcher sums. A patch is a small matrix of the output, to
// which only some of the k contribute.
type PatchShape struct {
	// DTypes are the operands'. If the left one is complex, so is the right one.
	DTypes    [2]tensor.DType
	Conjugate [2]bool
	Summation tensor.Summation
	// Rows and Columns count elements, and K is the length of the whole sum.
	Rows, Columns, K int
	// Lanewise patches have one row, and a left value for each column, as wide as the right one.
	Lanewise bool
	// Scattered patches take their terms from Scatter.
	Scattered bool
}

// elementBytes is the size of an operand's element, as the kernels read it.
func (s *PatchShape) elementBytes(side int) int {
	if s.Lanewise {
		side = Right
	}
	return s.DTypes[side].Bytes()
}

// packedPitch is an odd number of lines, which keeps the rows out of each other's cache sets.
func packedPitch(bytes int) int { return (bytes+lineBytes-1)&-lineBytes | lineBytes }

// The parts of a Patcher's memory, after those in which the two operands are packed.
const (
	partStack = iota + 2
	partChains
	partGathered
	partZeros
	partRows
	patchParts
)

// chainedRowBytes is the width of a patch up to which it is faster to keep a leaf's chains in memory
// from one run of k to the next than to pack the runs together.
const chainedRowBytes = 1024

func (s *PatchShape) sumBytes() int { return s.Rows * packedPitch(s.Columns*s.elementBytes(Right)) }

// levels is the height of the tree.
func (s *PatchShape) levels() int { return meeting(max(tensor.Leaves(s.K), 1)-1, 0) }

func (s *PatchShape) parts() (bytes [patchParts]int) {
	widths := [2]int{s.Rows, s.Columns}
	if s.Lanewise {
		widths[Left] = s.Columns
	}
	for side, width := range widths {
		bytes[side] = min(s.K, tensor.Leaf) * packedPitch(width*s.elementBytes(side))
	}
	if bytes[partStack] = 2 * s.sumBytes(); s.Summation == tensor.Pairwise {
		bytes[partStack] = (s.levels() + ints.Bit(s.Scattered)) * s.sumBytes()
	}
	if rowBytes := s.Columns * s.elementBytes(Right); s.K > 1 && s.Summation == tensor.Pairwise {
		if !s.Lanewise {
			rowBytes = min(rowBytes, chainedRowBytes)
		}
		bytes[partChains] = s.DTypes[Left].Lanes() * s.Rows * packedPitch(rowBytes)
	}
	if s.Scattered {
		bytes[partChains], bytes[partGathered] = 2*s.sumBytes(), 2*s.sumBytes()
		bytes[partZeros], bytes[partRows] = packedPitch(s.Columns*s.elementBytes(Right)), ints.RoundUp(8*s.Rows*s.rowWords(), lineBytes)
	}
	return bytes
}

// Bytes is the size of a Patcher's memory.
func (s *PatchShape) Bytes() (total int) {
	for _, bytes := range s.parts() {
		total += bytes
	}
	return total
}
