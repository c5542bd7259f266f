package sim_test

import (
	"iter"
	"math/cmplx"
	"regexp"
	"slices"
	"strconv"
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
	// spans has the labels along which it does not broadcast, and size is what ranks it in a product.
	spans string
	size  int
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
	spans := distinct(kept, func(label rune) bool { return strings.ContainsRune(left.spans+right.spans, label) })
	return term{kept, shape, func(at *position) complex128 { return table[offset(kept, shape, at)] }, spans, elements(e.shapeOf(spans))}
}

var pairForm = regexp.MustCompile(`(\d+), (\d+)`)

// product is the einsum before alpha and beta, straight from docs/arithmetic.md. Of the plan it takes
// only the path.
func (e *einsum) product() term {
	var terms []term
	var earliest []int // the first operand in each
	for i, operand := range e.operands {
		t := term{labels: operand.labels, size: elements(operand.layout.Shape), value: func(at *position) complex128 {
			if value := operand.element(at); !e.options.Operand(i).Conjugate || operand.layout.DType == tensor.Float64 {
				return value
			}
			return cmplx.Conj(operand.element(at))
		}}
		t.spans = distinct(t.labels, func(label rune) bool { return operand.layout.Shape[strings.IndexRune(t.labels, label)] != 1 })
		terms, earliest = append(terms, t), append(earliest, i)
	}
	one := term{value: func(*position) complex128 { return 1 }}
	for i, t := range terms {
		if over, kept := e.divide(t.labels, slices.Delete(slices.Clone(terms), i, i+1)); over != "" {
			terms[i] = e.sum(t, one, over, kept)
			terms[i].size = t.size
		}
	}
	for _, pair := range pairForm.FindAllStringSubmatch(e.plan.Path(), -1) {
		i, _ := strconv.Atoi(pair[1])
		j, _ := strconv.Atoi(pair[2])
		larger, other, first := terms[i], terms[j], min(earliest[i], earliest[j])
		if other.size > larger.size || other.size == larger.size && earliest[j] == first {
			larger, other = other, larger
		}
		terms, earliest = slices.Delete(slices.Delete(terms, j, j+1), i, i+1), slices.Delete(slices.Delete(earliest, j, j+1), i, i+1)
		over, kept := e.divide(larger.labels+other.labels, terms)
		terms, earliest = append(terms, e.sum(larger, other, over, kept)), append(earliest, first)
	}
	return terms[0]
}

// divide gives those of some labels that nothing else needs, in the order of their sum, and the rest.
func (e *einsum) divide(labels string, others []term) (over, kept string) {
	needed := e.out.labels
	for _, t := range others {
		needed += t.labels
	}
	kept = distinct(labels, func(label rune) bool { return strings.ContainsRune(needed, label) })
	return distinct(e.options.Order+labels, func(label rune) bool {
		return strings.ContainsRune(labels, label) && !strings.ContainsRune(kept, label)
	}), kept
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
