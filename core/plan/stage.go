package plan

import (
	"slices"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// Stage is one problem of an einsum.
type Stage struct {
	*Problem
	// Inputs give the array behind each of the problem's operands.
	Inputs [2]Input
	Made
	// name is the stage as subscripts.
	name string
}

// Made is an array that a script makes: its layout, the number by which later stages know it, and the
// buffer that takes it.
type Made struct {
	Result tensor.Layout
	Output Input
	Slot   int
}

// Direct is the slot of a stage that writes to the einsum's output or, in a pass, to what is assembled.
const Direct = -1

// Input is an array by its number, or a constant. The einsum's operands come first.
type Input int

// The constants, which are real and have no axes.
const (
	One  Input = -1
	Zero Input = -2
)

// term is an array and the label of each of its axes.
type term struct {
	labels    []rune
	layout    tensor.Layout
	conjugate bool
	input     Input
}

func constant(value Input) term {
	return term{layout: tensor.Layout{DType: tensor.Float64, Placement: tensor.Placement{Kind: tensor.Verified}}, input: value}
}

type builder struct {
	*subscripts
	ranks     int
	summation tensor.Summation
}

func termsText(inputs []term, output []rune) string {
	text := ""
	for i, t := range inputs {
		text += ","[:min(i, 1)] + termText(t.labels)
	}
	return text + "->" + termText(output)
}

// stage makes the problem that sums some labels of one or two terms into another.
func (b *builder) stage(terms []term, out term, summed []rune) Stage {
	name, copies := termsText(terms, out.labels), len(terms) == 1 && len(summed) == 0
	if slices.ContainsFunc(terms, func(t term) bool { return tensor.Volume(t.layout.Shape) == 0 }) {
		terms, summed, copies = []term{constant(Zero)}, nil, true
	}
	pair := [2]term{terms[0], constant(One)}
	copy(pair[:], terms)
	p := b.problem(pair, out, summed, copies)
	if !copies && kernel.Swapped(p.nominalProduct(pair)) {
		pair[0], pair[1] = pair[1], pair[0]
		p = b.problem(pair, out, summed, copies)
	}
	return Stage{Problem: p, Inputs: [2]Input{pair[0].input, pair[1].input}, Made: Made{out.layout, out.input, Direct}, name: name}
}

func (b *builder) problem(pair [2]term, out term, summed []rune, copies bool) *Problem {
	p := &Problem{Ranks: b.ranks, Summation: b.summation, Copies: copies, identity: &tensor.Identity{}}
	// The extents are this stage's own: an earlier one keeps an axis that will later broadcast.
	extent := func(label rune) int {
		if axis := slices.Index(out.labels, label); axis >= 0 {
			return out.layout.Shape[axis]
		}
		return b.extents[label]
	}
	has := func(t term, label rune) bool {
		axis := slices.Index(t.labels, label)
		return axis >= 0 && t.layout.Shape[axis] == extent(label)
	}
	var names []rune
	for role := kernel.Batch; role <= kernel.Column; role++ {
		// Labels go as in an operand that has them, whose last axis is likely to be contiguous.
		for _, name := range distinct(slices.Concat(pair[role/2].labels, out.labels), func(l rune) bool {
			return slices.Contains(out.labels, l) && role == kernel.Role(ints.Bit(!has(pair[Right], l))+2*ints.Bit(has(pair[Right], l) && !has(pair[Left], l)))
		}) {
			names, p.Labels = append(names, name), append(p.Labels, Label{name, extent(name), role})
		}
	}
	p.Free = len(names)
	for _, name := range summed {
		names, p.Labels = append(names, name), append(p.Labels, Label{Name: name, Extent: extent(name)})
	}

	for of, t := range [...]term{pair[Left], pair[Right], out} {
		x := Tensor{DType: t.layout.DType, Conjugate: t.conjugate && of != Out, Spread: t.layout.Spread(b.ranks)}
		for _, name := range t.labels {
			label := Broadcast
			if has(t, name) {
				label = slices.Index(names, name)
			}
			x.Labels = append(x.Labels, label)
		}
		x.nameSidesByLabel()
		p.Tensors[of] = x
	}
	p.complete()
	p.findSymmetry(pair)
	// The kernels conjugate one of two complex operands. Otherwise it is done to the result.
	left, right := &p.Tensors[Left], &p.Tensors[Right]
	if left.Conjugate == right.Conjugate || left.DType != right.DType {
		p.Tensors[Out].Conjugate, left.Conjugate, right.Conjugate = left.Conjugate || right.Conjugate, false, false
	}
	return p
}

// nameSidesByLabel also drops a side along an axis that broadcasts, which lies in one part.
func (t *Tensor) nameSidesByLabel() {
	sides := t.Sides
	t.Sides = nil
	for _, side := range sides {
		if axis := side.Along; t.Labels[axis] == Broadcast {
			t.Base += side.Offset(side.Owner(0))
		} else {
			side.Along, t.Axes[len(t.Sides)] = t.Labels[axis], axis
			t.Sides = append(t.Sides, side)
		}
	}
}

// findSymmetry notes whether exchanging the row and column labels would exchange the operands.
func (p *Problem) findSymmetry(pair [2]term) {
	left, right := &p.Tensors[Left], &p.Tensors[Right]
	rows, columns := 0, 0
	for _, label := range p.Labels[:p.Free] {
		rows, columns = rows+ints.Bit(label.Role == kernel.Row), columns+ints.Bit(label.Role == kernel.Column)
	}
	mirrored := rows > 0 && rows == columns && left.DType == right.DType && slices.Equal(pair[0].layout.Shape, pair[1].layout.Shape) &&
		slices.EqualFunc(left.Labels, right.Labels, func(mine, theirs int) bool {
			return mine != Broadcast && (mine >= p.Free && mine == theirs || mine < p.Free && p.Twin(mine) == theirs)
		})
	sameSides := func(a, b tensor.Side) bool { return a.Same(&b.Split) && a.Stride == b.Stride && a.Source == b.Source }
	if mirrored && left.Everywhere == right.Everywhere && left.Base == right.Base && left.Axes == right.Axes && slices.EqualFunc(left.Sides, right.Sides, sameSides) {
		p.Symmetry = kernel.Symmetric + kernel.Symmetry(ints.Bit(left.Conjugate != right.Conjugate))
	}
}

// nominalProduct is the whole problem on row-major arrays, since ranks may differ in their strides.
func (p *Problem) nominalProduct(pair [2]term) *kernel.Product {
	product := &kernel.Product{K: tensor.Span{End: p.K}}
	strides := make([][3]int, len(p.Labels))
	for side, t := range pair {
		array := tensor.Array{DType: t.layout.DType, Shape: t.layout.Shape}
		for axis, label := range p.Tensors[side].Labels {
			if label != Broadcast {
				strides[label][side] += array.Stride(axis)
			}
		}
		product.Operands[side].DType = t.layout.DType
		for label := p.Free; label < len(p.Labels); label++ {
			product.Operands[side].K = product.Operands[side].K.With(p.Labels[label].Extent, strides[label][side])
		}
	}
	for label, l := range p.Labels[:p.Free] {
		product.Loops = append(product.Loops, kernel.Loop{Role: l.Role, Extent: l.Extent, Stride: strides[label]})
	}
	return product
}

// placed lays an intermediate out. It keeps the splits of an input where it can, a stream's or the
// larger one's first. Otherwise it is replicated if it is small, and split along its longest axis if not.
func (e *Einsum) placed(labels []rune, inputs []term) tensor.Layout {
	const mostReplicated = 1 << 16
	first, second := inputs[0], inputs[len(inputs)-1]
	weight := func(t term) []int { return []int{ints.Bit(e.streams(t.input)), tensor.Volume(t.layout.Shape)} }
	if slices.Compare(weight(second), weight(first)) > 0 {
		first, second = second, first
	}
	l := tensor.Layout{DType: productType(inputs), Placement: tensor.Placement{Kind: tensor.Root}}
	l.Shape = extentsOf(labels, slices.Concat(first.labels, second.labels), slices.Concat(first.layout.Shape, second.layout.Shape))
	for _, t := range [...]term{first, second} {
		for _, split := range t.layout.Placement.Used() {
			extent := t.layout.Shape[split.Axis]
			split.Axis = slices.Index(labels, t.labels[split.Axis])
			if kept := l.Placement.Used(); split.Axis >= 0 && l.Shape[split.Axis] == extent && (len(kept) == 0 || kept[0].Axis != split.Axis) {
				l.Placement.Splits[len(kept)], l.Placement.Kind = split, l.Placement.Kind+1
			}
		}
		if l.Placement.Kind != tensor.Root {
			return l
		}
	}
	switch lead := &first.layout.Placement; {
	case lead.Kind == tensor.Root:
		l.Placement.Root = lead.Root
	case lead.Everywhere() && len(inputs) == 1 || tensor.Volume(l.Shape) <= mostReplicated:
		l.Placement.Kind = tensor.Verified
	default:
		l.Placement.Kind = tensor.SplitAxis
		l.Placement.Splits[0] = tensor.AxisSplit{Axis: slices.Index(l.Shape, slices.Max(l.Shape)), Parts: e.ranks}
	}
	return l
}
