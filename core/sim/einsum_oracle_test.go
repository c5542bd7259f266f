package sim_test

import (
	"iter"
	"math/cmplx"
	"slices"
	"strings"

	"vqtc/core/tensor"
)

// position gives each label an index.
type position [128]int

// term is a whole operand, or what remains of one after a sum.
type term struct {
	labels string
	shape  []int
	value  func(at *position) complex128
}

// offset is the row-major place of an element. An axis of extent 1 broadcasts.
func offset(labels string, shape []int, at *position) (place int) {
	for axis, extent := range shape {
		place = place*extent + min(at[labels[axis]], extent-1)
	}
	return place
}

func elements(shape []int) int {
	count := 1
	for _, extent := range shape {
		count *= extent
	}
	return count
}

// walk takes a position through all values of those labels, the first being the outermost.
func (e *einsum) walk(labels string, at *position) iter.Seq[struct{}] {
	return func(yield func(struct{}) bool) {
		shape := e.shapeOf(labels)
		for place := range elements(shape) {
			for axis, extent := range slices.Backward(shape) {
				at[labels[axis]], place = place%extent, place/extent
			}
			if !yield(struct{}{}) {
				return
			}
		}
	}
}

// distinct keeps the first of each label that passes a test.
func distinct(labels string, keep func(label rune) bool) (kept string) {
	for _, label := range labels {
		if keep(label) && !strings.ContainsRune(kept, label) {
			kept += string(label)
		}
	}
	return kept
}

// sum returns the sum of products over some labels, tabulated by the others.
func (e *einsum) sum(left, right term, over, kept string) term {
	dot := pairwiseDot
	if e.options.Compensated {
		dot = compensatedDot
	}
	var at position
	var table, lefts, rights []complex128
	for range e.walk(kept, &at) {
		lefts, rights = lefts[:0], rights[:0]
		for range e.walk(over, &at) {
			lefts, rights = append(lefts, left.value(&at)), append(rights, right.value(&at))
		}
		table = append(table, dot(lefts, rights))
	}
	shape := e.shapeOf(kept)
	return term{kept, shape, func(at *position) complex128 { return table[offset(kept, shape, at)] }}
}

// product is the einsum before alpha and beta, straight from docs/arithmetic.md.
func (e *einsum) product() term {
	one := term{value: func(*position) complex128 { return 1 }}
	summed := func(label rune) bool { return !strings.ContainsRune(e.out.labels, label) }
	var terms []term
	for side, operand := range e.operands {
		t := term{operand.labels, operand.layout.Shape, func(at *position) complex128 {
			if value := operand.element(at); !e.options.Conjugate[side] || operand.layout.DType == tensor.Float64 {
				return value
			}
			return cmplx.Conj(operand.element(at))
		}}
		private := func(label rune) bool {
			return summed(label) && (len(e.operands) == 1 || !strings.ContainsRune(e.operands[1-side].labels, label))
		}
		if over := distinct(t.labels, private); over != "" {
			t = e.sum(t, one, over, distinct(t.labels, func(label rune) bool { return !private(label) }))
		}
		terms = append(terms, t)
	}
	if len(terms) == 1 {
		return terms[0]
	}
	larger, order := 0, e.options.Order
	if elements(e.operands[1].layout.Shape) > elements(e.operands[0].layout.Shape) {
		larger = 1
	}
	if order == "" {
		order = distinct(terms[larger].labels, summed)
	}
	return e.sum(terms[0], terms[1], order, e.out.labels)
}

// update is alpha*sum + beta*old, with nothing fused.
func (e *einsum) update(sum, old complex128) complex128 {
	scale := func(factor, value complex128) complex128 {
		x, y, u, v := real(factor), imag(factor), real(value), imag(value)
		if y == 0 {
			return complex(float64(x*u), float64(x*v))
		}
		return complex(float64(x*u)-float64(y*v), float64(x*v)+float64(y*u))
	}
	if e.beta == 0 {
		return scale(e.alpha, sum)
	}
	return scale(e.alpha, sum) + scale(e.beta, old)
}
