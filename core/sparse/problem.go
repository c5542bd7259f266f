package sparse

import (
	"slices"

	"vqtc/core/fault"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// The tensors of a problem.
const (
	left  = kernel.Left
	right = kernel.Right
	out   = kernel.Out
)

// summed follows the kernel's roles.
const summed = kernel.Column + 1

// term is a tensor of a plan, by its slot, with the label of each of its axes.
type term struct {
	*Tensor
	slot      int
	names     []rune
	conjugate bool
}

type label struct {
	name   rune
	extent int
	role   kernel.Role
	// weight is what one step along a summed label adds to k.
	weight int
}

// problem sums some labels of one or two terms into another. One term alone is the right one, and
// all its free labels count as batch labels.
type problem struct {
	allowance *Allowance
	labels    []label // by role; the free ones in the output's order, the summed ones outermost first
	terms     [3]term
	summation tensor.Summation
	dtype     tensor.DType
	// k is the length of the sum, and span that of a subtree if the first label numbers those.
	k, span   int
	outermost int // of the summed labels, if there are subtrees
	// positiveZeros turns a sum of -0 into +0, as adding subtrees does, so that dividing changes no bit.
	positiveZeros bool
	// scattered says that a summed label is the parent of a free one, so that the terms of one sum
	// differ in the elements that they reach.
	scattered bool
}

func (p *problem) alone() bool  { return p.terms[left].Tensor == nil }
func (p *problem) copies() bool { return p.alone() && len(p.having(summed)) == 0 }

// irregular reports whether a term has a selected or dependent axis.
func (p *problem) irregular() bool {
	return slices.ContainsFunc(p.terms[:], term.irregular)
}

func (t term) irregular() bool {
	return t.Tensor != nil && slices.ContainsFunc(t.Domains, func(d *Domain) bool { return d.Kind != Tiled })
}

// sides lists the operands.
func (p *problem) sides() []int { return []int{left, right}[ints.Bit(p.alone()):] }

// having lists the labels of some roles.
func (p *problem) having(roles ...kernel.Role) (labels []int) {
	for l := range p.labels {
		if slices.Contains(roles, p.labels[l].role) {
			labels = append(labels, l)
		}
	}
	return labels
}

func (p *problem) labelOf(name rune) int {
	return slices.IndexFunc(p.labels, func(l label) bool { return l.name == name })
}

// labelAt is the label of a term's axis, or -1 if the axis broadcasts.
func (p *problem) labelAt(of, axis int) int {
	t := &p.terms[of]
	if l := p.labelOf(t.names[axis]); t.Domains[axis].Extent == p.labels[l].extent {
		return l
	}
	return -1
}

// eachAxis visits the axes that some terms have along a label.
func (p *problem) eachAxis(l int, terms []int, visit func(t *term, d *Domain)) {
	for _, of := range terms {
		t := &p.terms[of]
		for axis := 0; t.Tensor != nil && axis < len(t.names); axis++ {
			if p.labelAt(of, axis) == l {
				visit(t, t.Domains[axis])
			}
		}
	}
}

func newProblem(allowance *Allowance, inputs []term, names, order []rune, summation tensor.Summation) (*problem, error) {
	if len(names) > tensor.MaxArrayAxes {
		return nil, fault.New(fault.Limit, "a result of this einsum has %d axes, over the limit of %d", len(names), tensor.MaxArrayAxes)
	}
	const labelsAndFrames = 16 << 10
	allowance.charge(1, labelsAndFrames)
	p, extents := &problem{allowance: allowance, summation: summation, k: 1}, map[rune]int{}
	for _, t := range inputs {
		for axis, name := range t.names {
			if extent, known := extents[name]; !known || extent == 1 {
				extents[name] = t.Domains[axis].Extent
			}
		}
	}
	has := func(t *term, name rune) bool {
		axis := slices.Index(t.names, name)
		return axis >= 0 && t.Domains[axis].Extent == extents[name]
	}
	copy(p.terms[2-len(inputs):], inputs)
	p.terms[out] = term{names: names}
	if !p.alone() && p.swapped(has) {
		p.terms[left], p.terms[right] = p.terms[right], p.terms[left]
	}
	a, b := &p.terms[left], &p.terms[right]
	// The kernels conjugate one of two complex operands. Otherwise it is done to the result.
	if p.dtype = b.DType; p.alone() || a.conjugate == b.conjugate || a.DType != b.DType {
		p.terms[out].conjugate, a.conjugate, b.conjugate = a.conjugate || b.conjugate, false, false
	}

	for _, name := range names {
		role := kernel.Batch
		if !p.alone() {
			role = kernel.Role(ints.Bit(!has(b, name)) + 2*ints.Bit(!has(a, name)))
		}
		p.labels = append(p.labels, label{name: name, extent: extents[name], role: role})
	}
	slices.SortStableFunc(p.labels, func(x, y label) int { return int(x.role - y.role) })
	for _, name := range order {
		p.labels = append(p.labels, label{name: name, extent: extents[name], role: summed})
	}
	for _, roles := range [][]kernel.Role{{kernel.Batch, kernel.Row, summed}, {kernel.Batch, kernel.Column, summed}, {kernel.Batch, kernel.Row, kernel.Column}} {
		if p.volume(roles...) > MaxElements {
			return nil, fault.New(fault.Limit, "a result or a sum of this einsum is over the limit of 2^60 elements")
		}
	}
	for _, l := range slices.Backward(p.having(summed)) {
		p.labels[l].weight, p.k = p.k, p.k*p.labels[l].extent
	}
	return p, p.checkDomains()
}

func (p *problem) volume(roles ...kernel.Role) float64 {
	volume := 1.0
	for _, l := range p.having(roles...) {
		volume *= float64(max(p.labels[l].extent, 1))
	}
	return volume
}

// swapped reports whether the left term had better be the right one, which the kernels vectorise.
func (p *problem) swapped(has func(*term, rune) bool) bool {
	a, b, names := &p.terms[left], &p.terms[right], p.terms[out].names
	if a.DType != b.DType {
		return a.DType == tensor.Complex128
	}
	own := func(t, other *term) []rune {
		return slices.DeleteFunc(slices.Clone(names), func(name rune) bool { return !has(t, name) || has(other, name) })
	}
	rows, columns := own(a, b), own(b, a)
	switch {
	case len(rows) == 0 && len(columns) == 0:
		return false
	case len(columns) == 0: // a matrix times a vector: vectorise along the matrix's last axis if it is free
		return slices.Contains(rows, a.names[len(a.names)-1])
	case len(rows) == 0:
		return !slices.Contains(columns, b.names[len(b.names)-1])
	}
	return slices.Index(names, rows[len(rows)-1]) > slices.Index(names, columns[len(columns)-1])
}

func (t *term) parentOf(d *Domain) rune {
	if d.Kind != Dependent {
		return 0
	}
	return t.names[d.Parent]
}

// checkDomains refuses selected and dependent axes that cannot have been meant to meet.
func (p *problem) checkDomains() (err error) {
	for _, side := range p.sides() {
		t := &p.terms[side]
		for axis, d := range t.Domains {
			l, name := p.labelAt(side, axis), plan.LabelText(t.names[axis])
			if l < 0 && d.Kind != Tiled {
				return fault.New(fault.Argument, "%s has extent 1 along a selected or dependent axis, which cannot broadcast; give that axis its whole extent", name)
			}
			if l < 0 {
				continue
			}
			if parent := t.parentOf(d); parent != 0 && p.labels[l].role != summed && p.labels[p.labelOf(parent)].role == summed {
				p.scattered = true
			}
			p.eachAxis(l, p.sides(), func(u *term, e *Domain) {
				alike := t.parentOf(d) == u.parentOf(e)
				switch {
				case alike && d.same(e):
				case t == u && (d.Coordinates != nil || e.Coordinates != nil):
					err = fault.New(fault.Unsupported, "the diagonal along %s needs the same lists of coordinates on both its axes", name)
				case t != u && alike && d.Kind == Dependent && d.Coordinates == nil && e.Coordinates == nil &&
					slices.Equal(t.Domains[d.Parent].starts, u.Domains[e.Parent].starts):
					tile := 0
					for tile < len(d.Sizes)-1 && d.Sizes[tile] == e.Sizes[tile] {
						tile++
					}
					err = fault.New(fault.Argument, "%s has the lengths %d and %d in the two operands, under tile %d of its parent; make them equal, or give lists of coordinates",
						name, e.Sizes[tile], d.Sizes[tile], tile)
				}
			})
		}
	}
	return err
}

// joined is the cuts of two tilings together.
func (p *problem) joined(a, b []int) []int {
	if slices.Equal(a, b) {
		b = nil
	}
	cuts := roomFor[int](p.allowance, len(a)+len(b))
	for len(a) > 0 || len(b) > 0 {
		if len(a) == 0 || len(b) > 0 && b[0] < a[0] {
			a, b = b, a
		}
		if len(cuts) == 0 || cuts[len(cuts)-1] != a[0] {
			cuts = append(cuts, a[0])
		}
		a = a[1:]
	}
	return cuts
}

// inherited is a label's tiling in the operands, whatever their placement: the one that they have,
// or else the cuts of both.
func (p *problem) inherited(l int) *Domain {
	var found *Domain
	p.eachAxis(l, p.sides(), func(t *term, d *Domain) {
		switch {
		case t.dense || d.Kind != Tiled:
		case found == nil:
			found = d
		case !found.same(d):
			found = p.allowance.tiling(p.joined(found.starts, d.starts))
		}
	})
	if found == nil {
		return tiling([]int{0, p.labels[l].extent})
	}
	return found
}

// resultDomains gives the output's axes those tilings, except where an operand has a selected axis,
// or a dependent one whose parent is kept too.
func (p *problem) resultDomains(tilingOf func(l int) *Domain) []*Domain {
	names, parents := p.terms[out].names, map[rune]bool{}
	domains := make([]*Domain, len(names))
	for axis, name := range names {
		domains[axis] = tilingOf(p.labelOf(name))
		p.eachAxis(p.labelOf(name), p.sides(), func(t *term, d *Domain) { parents[t.parentOf(d)] = true })
	}
	for axis, name := range names {
		p.eachAxis(p.labelOf(name), p.sides(), func(t *term, d *Domain) {
			switch parent := slices.Index(names, t.parentOf(d)); {
			case parents[name] || domains[axis].Kind != Tiled:
			case d.Kind == Selected:
				domains[axis] = d
			case parent >= 0 && t.Domains[d.Parent].Extent == domains[parent].Extent && domains[parent].Extent > 0:
				domains[axis] = d.under(p.allowance, parent, domains[parent], t.Domains[d.Parent])
			}
		})
	}
	return domains
}
