package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"vqtc/core/fault"
	"vqtc/core/tensor"
)

// MaxOperands lets a set of them be one word.
const MaxOperands = 64

// Chain is an einsum as steps on one or two arrays each. It follows from the subscripts, the shapes,
// the path and the order alone, and it fixes the result's bits.
type Chain struct {
	// Terms are the operands and then the result of each step. The last is the output.
	Terms []Term
	Steps []Step
	// Path lists the pairs in opt_einsum's form.
	Path string
	// Oversized says which step, if any, is past the limits of dense arrays.
	Oversized error
	*subscripts
}

// Term is an operand, an intermediate or the output.
type Term struct {
	Labels []rune
	Shape  []int
	// of is the operands that went into it. elements is its size or, if it is an operand that has been
	// summed on its own, that of the operand.
	of       set
	elements int
}

// Step sums some labels, the first being the outermost, of the product of one or two terms.
type Step struct {
	Inputs []int
	Summed []rune
}

// NewChain divides an einsum of operands with those shapes into steps.
func NewChain(text string, shapes [][]int, o Options) (*Chain, error) {
	if err := CheckOperandCount(len(shapes)); err != nil {
		return nil, err
	}
	s, err := parseSubscripts(text, shapes)
	if err != nil {
		return nil, err
	}
	groups, err := parsePath(o.Path, len(shapes))
	if err != nil {
		return nil, err
	}
	l := linker{Chain: &Chain{subscripts: s}, edges: map[rune]edge{}, order: []rune(strings.Join(strings.Fields(o.Order), ""))}
	for i, shape := range shapes {
		l.addOperand(s.operands[i], shape)
	}
	if err := l.checkOrder(); err != nil {
		return nil, err
	}
	l.link(groups)
	return l.Chain, nil
}

// CheckOperandCount refuses a number of operands that no einsum can have.
func CheckOperandCount(count int) error {
	if count < 1 {
		return fault.New(fault.Argument, "an einsum needs an operand, but has %d", count)
	} else if count > MaxOperands {
		return fault.New(fault.Limit, "%d operands are over the limit of %d", count, MaxOperands)
	}
	return nil
}

// linker makes a chain.
type linker struct {
	*Chain
	edges      map[rune]edge
	order      []rune
	everything set
	// open has the terms that are yet to be contracted, in the order of a path's list.
	open  []int
	pairs []string
}

func (l *linker) addOperand(labels []rune, shape []int) {
	operand := set(1) << len(l.Terms)
	l.everything |= operand
	l.open, l.Terms = append(l.open, len(l.Terms)), append(l.Terms, Term{labels, shape, operand, tensor.Volume(shape)})
	for axis, label := range labels {
		e := l.edges[label]
		if e.named |= operand; shape[axis] != 1 {
			e.spans |= operand
		}
		e.extent, e.output = float64(max(l.extents[label], 1)), slices.Contains(l.output, label)
		l.edges[label] = e
	}
}

// summedLabels lists the labels that the output lacks: those that an order must name, and all.
func (s *subscripts) summedLabels() (shared, all []rune) {
	all = distinct(slices.Concat(s.operands...), func(label rune) bool { return !slices.Contains(s.output, label) })
	return distinct(all, func(label rune) bool {
		first := slices.IndexFunc(s.operands, func(labels []rune) bool { return slices.Contains(labels, label) })
		return len(s.operands) == 1 || slices.Contains(slices.Concat(s.operands[first+1:]...), label)
	}), all
}

func (l *linker) checkOrder() error {
	if len(l.order) == 0 {
		return nil
	}
	shared, all := l.summedLabels()
	known := distinct(l.order, func(label rune) bool { return slices.Contains(all, label) })
	if len(known) < len(l.order) || slices.ContainsFunc(shared, func(label rune) bool { return !slices.Contains(known, label) }) {
		return fault.New(fault.Argument, "order %.100q must list each of the shared summed labels %q once, and no label that is not summed",
			string(l.order), string(shared))
	}
	return nil
}

func (l *linker) link(groups [][]int) {
	var arrays []set
	for operand, t := range slices.Clone(l.Terms) {
		if arrays = append(arrays, t.of); len(l.open) == 1 || slices.ContainsFunc(t.Labels, l.ends(t.of)) {
			l.open[operand] = l.addStep(operand)
		}
	}
	var n network
	for _, label := range slices.Sorted(maps.Keys(l.edges)) {
		n = append(n, l.edges[label])
	}
	for _, places := range groups {
		var group []set
		var result set
		for _, place := range slices.Sorted(slices.Values(places)) {
			group, result = append(group, arrays[place]), result|arrays[place]
		}
		arrays = append(slices.DeleteFunc(arrays, func(s set) bool { return s&result != 0 }), result)
		n.contract(group, l.join)
	}
	l.Path = "[" + strings.Join(l.pairs, ", ") + "]"
	if l.pairs == nil {
		l.Path = "[(0,)]"
	}
}

// ends tests for the labels that nothing needs once some operands are contracted.
func (l *linker) ends(operands set) func(rune) bool {
	return func(label rune) bool { return !l.edges[label].output && l.edges[label].named&^operands == 0 }
}

func (l *linker) join(a, b set) {
	place := func(s set) int { return slices.IndexFunc(l.open, func(term int) bool { return l.Terms[term].of == s }) }
	first, second := min(place(a), place(b)), max(place(a), place(b))
	left, right := l.open[first], l.open[second]
	if l.Terms[right].of&-l.Terms[right].of < l.Terms[left].of&-l.Terms[left].of {
		left, right = right, left // the one with the earliest operand comes first, however the path is written
	}
	l.open = append(slices.Delete(slices.Delete(l.open, second, second+1), first, first+1), l.addStep(left, right))
	l.pairs = append(l.pairs, fmt.Sprintf("(%d, %d)", first, second))
}

// addStep returns the number of the result, whose labels go as in the larger input and then the other.
func (l *linker) addStep(inputs ...int) int {
	larger, other := l.Terms[inputs[0]], l.Terms[inputs[len(inputs)-1]]
	if other.elements > larger.elements {
		larger, other = other, larger
	}
	result := Term{of: larger.of | other.of, elements: larger.elements}
	labels, ends := slices.Concat(larger.Labels, other.Labels), l.ends(result.of)
	if result.Labels = distinct(labels, func(label rune) bool { return !ends(label) }); result.of == l.everything {
		result.Labels = l.output
	}
	result.Shape = extentsOf(result.Labels, labels, slices.Concat(larger.Shape, other.Shape))
	summed := distinct(labels, ends)
	slices.SortStableFunc(summed, func(a, b rune) int { // a label that is not named goes last
		return cmp.Compare(uint(slices.Index(l.order, a)), uint(slices.Index(l.order, b)))
	})
	name := "the intermediate " + termText(result.Labels)
	if result.of == l.everything {
		name = "the output"
	}
	l.Oversized = cmp.Or(l.Oversized, tensor.CheckShape("the sum", tensor.Float64, l.shape(summed)), tensor.CheckShape(name, tensor.Float64, result.Shape))
	if len(inputs) == 2 {
		result.elements = tensor.Volume(result.Shape)
	}
	l.Steps, l.Terms = append(l.Steps, Step{inputs, summed}), append(l.Terms, result)
	return len(l.Terms) - 1
}

// extentsOf gives some labels the extents that they have on some axes, where 1 gives way to any other.
func extentsOf(wanted, labels []rune, extents []int) []int {
	shape := slices.Repeat([]int{1}, len(wanted))
	for axis, label := range labels {
		if place := slices.Index(wanted, label); place >= 0 && extents[axis] != 1 {
			shape[place] = extents[axis]
		}
	}
	return shape
}
