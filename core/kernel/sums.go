package kernel

import (
	"slices"
	"unsafe"

	"vqtc/core/tensor"
)

// Sums holds the partial sums of one tile of the output. Each is dense, with the batch loops
// outermost, then the row loops, then the column loops.
type Sums struct {
	// Stack is, under pairwise summation, the subtrees of the run of leaves that began at Start,
	// the leftmost first. Under compensated summation it is the sum and the correction.
	Stack [][]float64
	Tree  tensor.Tree
	Start int
}

// push says what happens to the stack when the subtree over some leaves joins it: it is added to
// the entries from the top down to into, which keeps the result. There may be none.
func (s *Sums) push(leaves tensor.Span) (into, top int) {
	return s.Tree.Height(s.Start, leaves.End) - 1, s.Tree.Height(s.Start, leaves.First)
}

// Merge puts a subtree that was summed elsewhere on the stack, or the part of it that starts at an
// offset. It reports whether all sums stay finite.
func (m *Mover) Merge(s *Sums, leaves tensor.Span, offset int, part []float64) bool {
	into, top := s.push(leaves)
	if into == top {
		copy(s.Stack[into][offset:], part)
	}
	a := &m.addition
	a.vectors, a.lanes = m.Set.split(len(part))
	a.from = unsafe.Pointer(&part[0])
	for entry := top - 1; entry >= into; entry-- {
		a.into = unsafe.Pointer(&s.Stack[entry][offset : offset+len(part)][0])
		m.Set.add(a)
		a.from = a.into
	}
	return a.poison.clean()
}

// Mirror fills the lower triangles of a batch of dense square sums from their upper ones.
func (m *Mover) Mirror(sums []float64, side int, dtype tensor.DType, symmetry Symmetry) {
	const band = 16
	element, lanes := dtype.Bytes(), dtype.Lanes()
	for matrix := range slices.Chunk(sums, side*side*lanes) {
		at := func(row, column int) []float64 { return matrix[(row*side+column)*lanes:] }
		for first := 0; first < side; first += band {
			end := min(first+band, side)
			m.Copy(unsafe.Pointer(&at(first, 0)[0]), unsafe.Pointer(&at(0, first)[0]), dtype,
				[]Step{{end - first, side * element, element}, {first, element, side * element}})
			for row := first; row < end; row++ {
				for column := first; column < row; column++ {
					copy(at(row, column)[:lanes], at(column, row))
				}
				for i, lower := 1, at(row, 0)[:row*lanes]; symmetry == Hermitian && i < len(lower); i += 2 {
					lower[i] = 0 - lower[i]
				}
			}
		}
	}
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
