package kernel

import (
	"slices"
	"unsafe"

	"vqtc/core/tensor"
)

// The tensors of a product, as indices of a loop's strides.
const (
	Left = iota
	Right
	Out
)

// Role says which operands have a label that is not summed.
type Role int

// The roles. A dense layout nests them in this order.
const (
	Batch  Role = iota // both
	Row                // the left one
	Column             // the right one
)

// Loop is a label that is not summed, with its byte stride in each tensor that has it.
type Loop struct {
	Role   Role
	Extent int
	Stride [3]int
	// leaves marks a loop that stands for the leaves of a longer sum.
	leaves bool
}

// Depth gives an operand's byte offsets by k, counted from the start of the product's range.
type Depth interface {
	Fill(first int, offsets []int)
}

// Operand is one factor, with any strides.
type Operand struct {
	Data      unsafe.Pointer
	DType     tensor.DType
	Conjugate bool
	// K gives the offsets by k, the product's range starting at its index Origin.
	K      tensor.Axes
	Origin int
	// Depth, if not nil, gives the offsets instead.
	Depth Depth
	// ArrayBytes is the size of an array of which the operand is a part, and that is read part by part.
	ArrayBytes int
}

// Symmetry is how a product of one array with itself follows from its upper triangle.
type Symmetry int

// The symmetries.
const (
	General   Symmetry = iota
	Symmetric          // out[j,i] = out[i,j]
	Hermitian          // out[j,i] = conj(out[i,j])
)

// Product is what one range of k contributes to sum over k of left*right. No extent is zero.
//
// A conjugated operand must be the only one and both must be complex: in the other cases it is the
// result that is conjugated, by its Scale.
type Product struct {
	Operands [2]Operand
	Loops    []Loop
	// K is the range's place in the whole sum. Under pairwise summation it covers whole leaves, or,
	// with a real left operand, a part of one: its chains then go on from the target, or from the
	// stack's only entry.
	K         tensor.Span
	Summation tensor.Summation
	// Symmetry pairs the row loops with the column loops, in their order.
	Symmetry Symmetry
}

// DType is the type of the sums.
func (p *Product) DType() tensor.DType { return min(p.Operands[Left].DType, p.Operands[Right].DType) }

func (p *Product) hasBatch() bool {
	return slices.ContainsFunc(p.Loops, func(l Loop) bool { return l.Role == Batch && l.Extent > 1 })
}

func (p *Product) hasLeaves() bool { return len(p.Loops) > 0 && p.Loops[len(p.Loops)-1].leaves }

// FirstNonFinite finds the first k, counted from the start of the range and below a limit, at which
// an operand has a value that is not finite. It returns the limit if there is none.
func (p *Product) FirstNonFinite(side, limit int) int {
	o := &p.Operands[side]
	var free tensor.Axes
	for _, loop := range p.Loops {
		if loop.Role != [...]Role{Column, Row}[side] {
			free = free.With(loop.Extent, loop.Stride[side])
		}
	}
	free = free.With(o.DType.Lanes(), 8)
	var row [1]int
	for k := range limit {
		o.fill(k, row[:])
		for position := range free.Len() {
			if !Finite(*(*float64)(unsafe.Add(o.Data, row[0]+free.Offset(position)))) {
				return k
			}
		}
	}
	return limit
}

func (o *Operand) fill(first int, offsets []int) {
	if o.Depth != nil {
		o.Depth.Fill(first, offsets)
	} else {
		o.K.Fill(o.Origin+first, offsets)
	}
}

// step is the bytes from one k to the next, within the innermost run of them.
func (o *Operand) step() (bytes, run int) {
	if o.Depth != nil || len(o.K) == 0 {
		return 0, 1
	}
	inner := o.K[len(o.K)-1]
	return inner.Stride, inner.Extent
}

// alike reports whether two operands have the same offsets by k.
func (o *Operand) alike(other *Operand) bool {
	return o.DType == other.DType && o.Origin == other.Origin && o.Depth == nil && other.Depth == nil && slices.Equal(o.K, other.K)
}

// dense reports whether the operand is contiguous along all of k.
func (o *Operand) dense() bool {
	step, _ := o.step()
	return o.even() && step == o.DType.Bytes()
}

// even reports whether the step holds for every k.
func (o *Operand) even() bool { return o.Depth == nil && len(o.K) <= 1 }
