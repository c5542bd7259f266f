package kernel

import (
	"slices"
	"unsafe"

	"vqtc/core/tensor"
)

// Depth gives an operand's byte offsets by k, counted from the start of the product.
type Depth interface {
	Fill(first int, offsets []int)
}

// Operand is a matrix with any strides. Its value at depth k and position i lies at
// Data + depth offset k + Free.Offset(i). Positions count float64 values, two to a complex element.
type Operand struct {
	Data unsafe.Pointer
	Free tensor.Axes
	// Step is the bytes from one k to the next. It counts only where Depth is nil.
	Step      int
	Depth     Depth
	Conjugate bool
}

// Product is the part of sum over k of Left[k,i]*Right[k,j] that one range of k contributes.
type Product struct {
	Left, Right Operand
	// K is the range's place in the whole sum. Under pairwise summation it covers whole leaves.
	K tensor.Span
}

// Sums holds the partial sums of one block of the output, each of them row-major and contiguous.
type Sums struct {
	Rows, Columns int
	DType         tensor.DType
	Summation     tensor.Summation
	// Stack is, under pairwise summation, the subtrees of the run of leaves that began at Start,
	// the leftmost first. Under compensated summation it is the sum and the correction.
	Stack [][]float64
	Tree  tensor.Tree
	Start int
}

// Values is the number of float64 values in one partial sum.
func (s *Sums) Values() int { return s.Rows * s.Columns * s.DType.Lanes() }

// push says what happens to the stack when the subtree over some leaves joins it: it is added to
// the entries from the top down to into, which keeps the result. There may be none.
func (s *Sums) push(leaves tensor.Span) (into, top int) {
	return s.Tree.Height(s.Start, leaves.End) - 1, s.Tree.Height(s.Start, leaves.First)
}

// Merge puts a subtree that was summed elsewhere on the stack, or the part of it that starts at an
// offset. It reports whether all sums stay finite.
func (t *Team) Merge(s *Sums, leaves tensor.Span, offset int, part []float64) bool {
	into, top := s.push(leaves)
	if into == top {
		copy(s.Stack[into][offset:], part)
	}
	a := &t.addition
	a.vectors, a.lanes = t.set.split(len(part))
	a.from = unsafe.Pointer(&part[0])
	for entry := top - 1; entry >= into; entry-- {
		a.into = unsafe.Pointer(&s.Stack[entry][offset : offset+len(part)][0])
		t.set.add(a)
		a.from = a.into
	}
	return a.poison.clean()
}

// Absorb adds terms into compensated sums, and reports whether those stay finite.
func Absorb(sums, corrections, terms []float64) bool {
	for i, term := range terms {
		twoSum(&sums[i], &corrections[i], term)
	}
	return allFinite(sums)
}

// Finish adds each finite correction to its sum, and reports whether all sums are finite.
func Finish(sums, corrections []float64) bool {
	for i, correction := range corrections {
		if Finite(correction) {
			sums[i] += correction
		}
	}
	return allFinite(sums)
}

func allFinite(values []float64) bool {
	return !slices.ContainsFunc(values, func(value float64) bool { return !Finite(value) })
}

// Finite reports whether a value is neither NaN nor infinite.
func Finite(value float64) bool { return value*0 == 0 }

// FirstNonFinite finds the first k of a product's range, counted from its start, at which one of
// an operand's values is not finite. It returns depth if there is none.
func (o *Operand) FirstNonFinite(count, depth int) int {
	var row [1]int
	for k := range depth {
		if row[0] = k * o.Step; o.Depth != nil {
			o.Depth.Fill(k, row[:])
		}
		for position := range count {
			if !Finite(*(*float64)(unsafe.Add(o.Data, row[0]+o.Free.Offset(position)))) {
				return k
			}
		}
	}
	return depth
}
