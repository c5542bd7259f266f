package plan

import (
	"fmt"
	"slices"
	"strings"

	"vqtc/core/fault"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// Options say how an einsum is computed.
type Options struct {
	Conjugate   [2]bool
	Compensated bool
	// Order lists the shared summed labels, outermost first. By default they go as in the operand
	// with more elements.
	Order string
}

// Einsum is a checked einsum, as the problems that are run in turn: one for each operand that has
// summed labels of its own, and the main one.
type Einsum struct {
	Operands []tensor.Layout
	Output   tensor.Layout
	Stages   []Stage
	Manifest wire.Manifest
}

// Stage is one problem of an einsum.
type Stage struct {
	*Problem
	// Inputs give the array behind each of the problem's operands.
	Inputs [2]Input
	// Result is the layout of the stage's output. That of an earlier stage replaces its Operand.
	Result  tensor.Layout
	Operand Input
}

// Input is an operand of the einsum by its number, or a constant.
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

// NewEinsum checks an einsum on one or two operands.
func NewEinsum(text string, operands []tensor.Layout, output tensor.Placement, ranks int, o Options) (*Einsum, error) {
	if err := checkRanks(ranks); err != nil {
		return nil, err
	}
	if len(operands) < 1 || len(operands) > 2 {
		return nil, fault.New(fault.Unsupported, "einsum takes one or two operands, not %d; contract them in pairs", len(operands))
	}
	e, shapes := &Einsum{}, make([][]int, len(operands))
	for i, layout := range operands {
		layout, err := layout.Resolved(OperandName(i), ranks)
		if err != nil {
			return nil, err
		}
		e.Operands, shapes[i] = append(e.Operands, layout), layout.Shape
	}
	s, err := parseSubscripts(text, shapes)
	if err != nil {
		return nil, err
	}
	order, err := s.summedOrder(e.Operands, o.Order)
	if err != nil {
		return nil, err
	}
	if err := tensor.CheckShape("the sum", tensor.Float64, s.shape(order)); err != nil {
		return nil, err
	}
	terms := make([]term, len(operands))
	for i, layout := range e.Operands {
		terms[i] = term{s.operands[i], layout, o.Conjugate[i] && layout.DType == tensor.Complex128, Input(i)}
	}
	if e.Output, err = s.outputLayout(terms, output, ranks); err != nil {
		return nil, err
	}
	b := builder{subscripts: s, ranks: ranks, summation: tensor.Summation(ints.Bit(!o.Compensated))}
	e.Manifest = b.manifest(terms, e.Output, order)

	for i := range terms[:len(terms)/2*2] {
		t := &terms[i]
		own := func(l rune) bool { return !slices.Contains(s.output, l) && !slices.Contains(order, l) }
		if summed := distinct(t.labels, own); len(summed) > 0 {
			reduced := t.without(own, ranks)
			e.Stages, *t = append(e.Stages, b.stage([]term{{t.labels, t.layout, false, t.input}}, reduced, summed)), reduced
		}
	}
	e.Stages = append(e.Stages, b.stage(terms, term{labels: s.output, layout: e.Output}, order))
	return e, nil
}

// OperandName is how errors call an operand.
func OperandName(index int) string { return [...]string{"operand 0", "operand 1"}[index] }

// outputLayout resolves the output's placement, whose slabs follow an operand's where they can.
func (s *subscripts) outputLayout(terms []term, placement tensor.Placement, ranks int) (tensor.Layout, error) {
	layout := tensor.Layout{DType: min(terms[0].layout.DType, terms[len(terms)-1].layout.DType), Shape: s.shape(s.output)}
	for i := range placement.Used() {
		split := &placement.Splits[i]
		if split.Label != 0 {
			if split.Axis = slices.Index(s.output, split.Label); split.Axis < 0 {
				return layout, fault.New(fault.Argument, "the output is to be split along %q, but its labels are %q", split.Label, termText(s.output))
			}
		}
		if split.Label = 0; split.Parts == 0 {
			split.Parts = ranks
		}
		for _, t := range terms {
			for _, theirs := range t.layout.Placement.Used() {
				if split.Sizes == nil && split.Block == 0 && split.Parts == theirs.Parts &&
					split.Axis == slices.Index(s.output, t.labels[theirs.Axis]) && split.Axis >= 0 && t.layout.Shape[theirs.Axis] == layout.Shape[split.Axis] {
					split.Sizes = theirs.Sizes
				}
			}
		}
	}
	layout.Placement = placement
	return layout.Resolved("the output", ranks)
}

// without is what remains of a term once some labels are summed. It keeps the splits on the other
// labels; what has none left is replicated if it is small and else split along its longest axis.
func (t *term) without(summed func(rune) bool, ranks int) term {
	const mostReplicated = 1 << 16
	r := term{labels: distinct(t.labels, func(l rune) bool { return !summed(l) }), conjugate: t.conjugate, input: t.input}
	r.layout = tensor.Layout{DType: t.layout.DType, Placement: tensor.Placement{Kind: tensor.Root, Root: t.layout.Placement.Root}}
	for _, label := range r.labels {
		r.layout.Shape = append(r.layout.Shape, t.layout.Shape[slices.Index(t.labels, label)])
	}
	placement := &r.layout.Placement
	for _, split := range t.layout.Placement.Used() {
		split.Axis = slices.Index(r.labels, t.labels[split.Axis])
		if kept := placement.Used(); split.Axis >= 0 && (len(kept) == 0 || kept[0].Axis != split.Axis) {
			placement.Splits[len(kept)], placement.Kind = split, placement.Kind+1
		}
	}
	switch {
	case placement.Kind != tensor.Root || t.layout.Placement.Kind == tensor.Root:
	case t.layout.Placement.Everywhere() || tensor.Volume(r.layout.Shape) <= mostReplicated:
		placement.Kind = tensor.Verified
	default:
		placement.Kind = tensor.SplitAxis
		placement.Splits[0] = tensor.AxisSplit{Axis: slices.Index(r.layout.Shape, slices.Max(r.layout.Shape)), Parts: ranks}
	}
	return r
}

type builder struct {
	*subscripts
	ranks     int
	summation tensor.Summation
}

// ReplicaHint follows the name of whatever differs between the copies of a replicated array.
const ReplicaHint = " (a plain array must be the same on every rank; give each rank's own part with split=, or one rank's array with root=)"

func (b *builder) manifest(terms []term, output tensor.Layout, order []rune) wire.Manifest {
	var written []string
	for _, t := range terms {
		written = append(written, termText(t.labels))
	}
	m := wire.Manifest{}.Text("call", "einsum").Text("subscripts", strings.Join(written, ",")+"->"+termText(b.output))
	for i, t := range terms {
		m = LayoutManifest(m, OperandName(i), t.layout).Int("conj of "+OperandName(i), ints.Bit(t.conjugate))
	}
	return LayoutManifest(m, "the output", output).Text("summation", b.summation.String()).Text("order", string(order)).Int("ranks", b.ranks)
}

// LayoutManifest appends a resolved layout to a manifest.
func LayoutManifest(m wire.Manifest, name string, l tensor.Layout) wire.Manifest {
	placement, shape := "replicated", "shape of "+name
	switch l.Placement.Kind {
	case tensor.Replicated:
		shape += ReplicaHint
	case tensor.Verified:
		placement = "replicated and checked"
	case tensor.Root:
		placement = fmt.Sprintf("on rank %d", l.Placement.Root)
	case tensor.SplitAxis, tensor.Grid:
		placement = "split"
	}
	for _, s := range l.Placement.Used() {
		placement += fmt.Sprintf(" (axis %d, parts %d, block %d, source %d, slabs %s)", s.Axis, s.Parts, s.Block, s.Source, sizesText(s.Sizes))
	}
	return m.Text("placement of "+name, placement).Text("dtype of "+name, l.DType.String()).Text(shape, fmt.Sprint(l.Shape))
}

// stage makes the problem that sums some labels of one or two terms into another.
func (b *builder) stage(terms []term, out term, summed []rune) Stage {
	copies := len(terms) == 1 && len(summed) == 0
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
	return Stage{Problem: p, Inputs: [2]Input{pair[0].input, pair[1].input}, Result: out.layout, Operand: out.input}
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
