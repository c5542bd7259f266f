package kernel

import (
	"math"
	"math/bits"
	"slices"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// The loop nest sees one leaf of one position of the batch at a time. Where that is too little, a job
// goes in pieces: a piece is a block over one subtree of k, and is a product of its own.
//
// An operand whose cache lines run along the batch or along an outer summed label is first copied
// out for the whole piece. And where the output has too few values to fill a vector, the piece's
// leaves become a batch.

// piecing is a job's plan for its pieces.
type piecing struct {
	pieceLeaves  int // the most, or zero if the job has no pieces
	acrossLeaves bool
}

// arrangeWhole arranges the job, and decides whether it goes in pieces.
func (j *job) arrangeWhole() {
	p, leaves := j.product, tensor.Leaves(j.product.K.Len())
	j.piecing = piecing{}
	possible := j.workspace.PieceBytes > 0 && (j.sums == nil || p.K.First%tensor.Leaf == 0) && p.Operands[Left].Depth == nil && p.Operands[Right].Depth == nil &&
		(p.Summation == tensor.Pairwise || j.sums == nil && leaves == 1) && len(p.Loops) < MaxLoops
	var cycles float64
	if j.sums == nil {
		cycles = j.choose(j.set, p, j.target, j.workspace.PieceBytes*ints.Bit(possible))
	} else {
		cycles = j.arrangePartial(possible)
	}
	if j.stages != [2]bool{} {
		j.pieceLeaves = 1
	}
	if possible && leaves >= maxLanes/2 && j.cyclesAcrossLeaves(p) < cycles {
		general := *p
		general.Symmetry = General
		j.arrange(j.set, &general, nil, choice{})
		j.piecing, j.stages = piecing{1, true}, [2]bool{!p.Operands[Left].even(), !p.Operands[Right].even()}
	}
	for side, staged := range j.stages {
		if staged {
			j.pieceLeaves = max(j.pieceLeaves, min(j.operands[side].leavesForLines(), mostLeavesAcross))
		}
	}
	// A piece must have room for a few elements of each operand.
	for j.pieceLeaves > 1 && lineBytes*min(j.pieceLeaves*tensor.Leaf, p.K.Len()) > operandBytes(j.workspace.PieceBytes) {
		j.pieceLeaves /= 2
	}
}

// arrangePartial keeps the order of the partial sums, unless pieces, which are free of it, gain much.
func (j *job) arrangePartial(mayHavePieces bool) (cycles float64) {
	p := j.product
	keep := func() {
		j.arrange(j.set, p, nil, choice{})
		j.direct = true
	}
	keep()
	cycles = j.cycles(j.set, p.K.Len(), 0)
	plain := len(j.byRole(Batch)) == 0 && p.Operands[Left].even() && p.Operands[Right].even()
	if !mayHavePieces || plain || p.Symmetry != General {
		return cycles
	}
	if free := j.choose(j.set, p, &Target{DType: j.dtype, Alpha: 1}, j.workspace.PieceBytes); 1.3*free < cycles {
		j.direct, j.pieceLeaves = true, 1
		return free
	}
	keep()
	return cycles
}

// mostLeavesAcross is how many leaves' sums always fit the room for a piece's.
const mostLeavesAcross = leastPieceBytes / 8 / (8 * maxLanes)

// leavesForLines is how many leaves it takes to use the whole of the operand's cache lines.
func (o *Operand) leavesForLines() int {
	depth, inner := 1, 1
	for _, axis := range slices.Backward(o.K) {
		if stride := ints.Abs(axis.Stride); stride > 0 && stride < lineBytes {
			depth = inner * min(axis.Extent, 2*lineBytes/stride)
		}
		inner *= axis.Extent
	}
	return 1 << bits.Len(uint(tensor.Leaves(depth)-1))
}

// An eighth of the memory for pieces has the stack, and another a piece's sums.
func (j *job) pieceStackBytes() int { return j.workspace.PieceBytes / 8 / lineBytes * lineBytes }

// operandBytes is the rest, less what aligning the operands takes.
func operandBytes(pieceBytes int) int { return pieceBytes/4*3 - 2*lineBytes }

// whole reports whether each piece is a block over all of k, and can go straight to the target.
func (j *job) whole() bool {
	return j.sums == nil && !j.acrossLeaves && !j.byLeaves && j.pieceLeaves*tensor.Leaf >= j.product.K.Len()
}

// piecesWeight makes the limit on the operands one on the stack, which has a sixth of their room.
const piecesWeight = 7

func (j *job) pieceLimits() limits {
	most := limits{rows: math.MaxInt, strips: math.MaxInt, bytes: operandBytes(j.workspace.PieceBytes), batched: true}
	for side, staged := range j.stages {
		most.weights[side] = ints.Bit(staged) * min(j.pieceLeaves*tensor.Leaf, j.product.K.Len()) * j.operands[side].DType.Bytes()
	}
	if !j.whole() {
		most.weights[Out] = piecesWeight * (j.ownHeight() + 1) * j.dtype.Bytes()
	}
	return most
}

// deepenPieces gives the pieces as many leaves as there is room for.
func (j *job) deepenPieces() {
	if j.pieceLeaves == 0 {
		return
	}
	elements := j.elements(true)
	for j.pieceLeaves < tensor.Leaves(j.product.K.Len()) {
		staged := 0
		for side, o := range j.operands {
			staged += ints.Bit(j.stages[side]) * elements[side] * min(2*j.pieceLeaves*tensor.Leaf, j.product.K.Len()) * o.DType.Bytes()
		}
		if staged > operandBytes(j.workspace.PieceBytes) || j.acrossLeaves && 2*j.pieceLeaves*elements[Out]*j.dtype.Bytes() > j.pieceStackBytes() {
			return
		}
		j.pieceLeaves *= 2
	}
}
