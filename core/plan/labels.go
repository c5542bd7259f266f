package plan

import "vqtc/core/tensor"

// Labels is what an einsum's subscripts say, for planners of other kinds of tensor.
type Labels struct {
	// Operands and Output have a label for each axis.
	Operands [][]rune
	Output   []rune
	// Order is the summed labels that all operands have, outermost first.
	Order []rune
	// Layout is the result's, were it dense.
	Layout tensor.Layout
}

// ReadLabels applies the rules of NewEinsum to one or two resolved layouts. Without a placement
// for the output it leaves Layout unset, and any shapes will do.
func ReadLabels(text string, operands []tensor.Layout, order string, output *tensor.Placement, ranks int) (l Labels, err error) {
	shapes := make([][]int, len(operands))
	for i := range operands {
		shapes[i] = operands[i].Shape
	}
	s, err := NewChain(text, shapes, Options{Order: order})
	if err != nil {
		return l, err
	}
	l.Operands, l.Output = s.operands, s.output
	if l.Order = s.Steps[len(s.Steps)-1].Summed; output == nil {
		return l, nil
	}
	terms := make([]term, len(operands))
	for i := range terms {
		terms[i] = term{labels: s.operands[i], layout: operands[i]}
	}
	l.Layout, err = s.outputLayout(terms, *output, ranks)
	return l, err
}

// LabelText is how errors call a label.
func LabelText(label rune) string { return labelText(label) }

// TermText writes labels back as subscripts.
func TermText(labels []rune) string { return termText(labels) }
