package plan

import (
	"strings"

	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// ReadChain applies the rules of NewEinsum for planners of other kinds of tensor. The layout is the
// result's. Without a placement it has only a dtype and a shape, and is not held to the dense limits.
func ReadChain(text string, operands []tensor.Layout, o Options, output *tensor.Placement, ranks int) (*Chain, tensor.Layout, error) {
	shapes, terms := make([][]int, len(operands)), make([]term, len(operands))
	for i := range operands {
		shapes[i] = operands[i].Shape
	}
	c, err := NewChain(text, shapes, o)
	if err != nil {
		return nil, tensor.Layout{}, err
	}
	for i := range terms {
		terms[i] = term{labels: c.Terms[i].Labels, layout: operands[i]}
	}
	if output == nil {
		return c, tensor.Layout{DType: productType(terms), Shape: c.shape(c.output)}, nil
	}
	layout, err := c.outputLayout(terms, *output, ranks)
	return c, layout, err
}

// Describe appends all that fixes the chain's steps to a manifest.
func (c *Chain) Describe(m wire.Manifest) wire.Manifest {
	var written []string
	for _, labels := range c.operands {
		written = append(written, termText(labels))
	}
	var order []rune
	for _, step := range c.Steps {
		order = append(order, step.Summed...)
	}
	return m.Text("subscripts", strings.Join(written, ",")+"->"+termText(c.output)).Text("path", c.Path).Text("order", string(order))
}

// LabelText is how errors call a label.
func LabelText(label rune) string { return labelText(label) }
