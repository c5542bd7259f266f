package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"vqtc/core/fault"
	"vqtc/core/ints"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// Options say how an einsum is computed.
type Options struct {
	// Conjugate is short for that field of the first two Operands.
	Conjugate   [2]bool
	Compensated bool
	// Order lists summed labels, outermost first: all that operands share, and any others. By default
	// they go as in the operand with more elements.
	Order string
	// Path is the order in which operands are contracted, in opt_einsum's form: "[(1, 2), (0, 1)]".
	Path string
	// Operands is nil or has an entry for each.
	Operands []OperandOptions
	// StreamedOutput hands the output over in slabs of its split axis, of at most MaxSlab indices if
	// that is not zero.
	StreamedOutput bool
	MaxSlab        int
	// CopiedSlabs counts the copy that the consumer makes of each slab.
	CopiedSlabs bool
}

// OperandOptions are what a plan must know of an operand beside its layout.
type OperandOptions struct {
	Conjugate bool
	// Stream, if positive, says that the operand is provided in slabs of its split axis. Operands with
	// one number are one stream.
	Stream int
	// SinglePass allows one request for each index, in ascending order.
	SinglePass bool
	// MaxSlab, if not zero, is the most indices in one request.
	MaxSlab int
}

// Operand gives the options of one operand.
func (o *Options) Operand(index int) (operand OperandOptions) {
	if index < len(o.Operands) {
		operand = o.Operands[index]
	}
	operand.Conjugate = operand.Conjugate || index < len(o.Conjugate) && o.Conjugate[index]
	return operand
}

// Einsum is a checked einsum.
type Einsum struct {
	Operands []tensor.Layout
	Output   tensor.Layout
	Options  Options
	Manifest wire.Manifest
	*Chain
	// Single is the only stage, if the einsum is one step from memory to memory.
	Single *Stage

	builder
	terms []term
}

// NewEinsum checks an einsum.
func NewEinsum(text string, operands []tensor.Layout, output tensor.Placement, ranks int, o Options) (e *Einsum, err error) {
	if err := cmp.Or(checkRanks(ranks), CheckOperandCount(len(operands))); err != nil {
		return nil, err
	}
	o.Operands = slices.Clone(o.Operands)
	e, shapes := &Einsum{Options: o}, make([][]int, len(operands))
	for i, layout := range operands {
		layout, err := layout.Resolved(OperandName(i), ranks)
		if err != nil {
			return nil, err
		}
		e.Operands, shapes[i] = append(e.Operands, layout), layout.Shape
	}
	if e.Chain, err = NewChain(text, shapes, o); err != nil {
		return nil, err
	} else if e.Oversized != nil {
		return nil, e.Oversized
	}
	e.builder = builder{subscripts: e.Chain.subscripts, ranks: ranks, summation: tensor.Summation(ints.Bit(!o.Compensated))}
	for i, layout := range e.Operands {
		e.terms = append(e.terms, term{e.Terms[i].Labels, layout, o.Operand(i).Conjugate && layout.DType == tensor.Complex128, Input(i)})
	}
	if e.Output, err = e.builder.outputLayout(e.terms, output, ranks); err != nil {
		return nil, err
	}
	if err := e.checkStreams(); err != nil {
		return nil, err
	}
	if e.Manifest = e.manifest(); len(e.Steps) == 1 && !e.Provided() && !o.StreamedOutput {
		e.Single = new(e.stage(e.terms, e.outputTerm(), e.Steps[0].Summed))
	}
	return e, nil
}

// CheckRank refuses a rank that the einsum does not have.
func (e *Einsum) CheckRank(rank int) error { return (&Problem{Ranks: e.ranks}).CheckRank(rank) }

func (e *Einsum) outputTerm() term {
	return term{labels: e.builder.output, layout: e.Output, input: Input(len(e.Terms) - 1)}
}

var operandNames = func() (names [MaxOperands]string) {
	for i := range names {
		names[i] = "operand " + strconv.Itoa(i)
	}
	return names
}()

// OperandName is how errors call an operand.
func OperandName(index int) string { return operandNames[index] }

// outputLayout resolves the output's placement, whose slabs follow an operand's where they can.
func (s *subscripts) outputLayout(terms []term, placement tensor.Placement, ranks int) (tensor.Layout, error) {
	layout := tensor.Layout{DType: productType(terms), Shape: s.shape(s.output)}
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

func productType(terms []term) tensor.DType {
	return slices.MinFunc(terms, func(a, b term) int { return cmp.Compare(a.layout.DType, b.layout.DType) }).layout.DType
}

// ReplicaHint follows the name of whatever differs between the copies of a replicated array.
const ReplicaHint = " (a plain array must be the same on every rank; give each rank's own part with split=, or one rank's array with root=)"

func (e *Einsum) manifest() wire.Manifest {
	m := wire.Manifest{}.Text("call", "einsum").Text("subscripts", termsText(e.terms, e.builder.output))
	for i, t := range e.terms {
		m = LayoutManifest(m, OperandName(i), t.layout).Int("conj of "+OperandName(i), ints.Bit(t.conjugate))
		if o := e.Options.Operand(i); o.Stream > 0 {
			m = m.Text("stream of "+OperandName(i), fmt.Sprintf("number %d, single pass %t, max_slab %d", o.Stream, o.SinglePass, o.MaxSlab))
		}
	}
	if m = LayoutManifest(m, "the output", e.Output); e.Options.StreamedOutput {
		m = m.Text("stream of the output", fmt.Sprintf("max_slab %d, copied %t", e.Options.MaxSlab, e.Options.CopiedSlabs))
	}
	if len(e.terms) > 2 {
		m = m.Text("path", e.Path)
	}
	var order []rune
	for _, step := range e.Steps {
		order = append(order, step.Summed...)
	}
	return m.Text("summation", e.summation.String()).Text("order", string(order)).Int("ranks", e.ranks)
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
