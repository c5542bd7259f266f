package sim_test

import (
	"fmt"
	"slices"
	"strings"

	"vqtc/core"
	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// einsum is a contraction of whole tensors, and where their parts lie.
type einsum struct {
	ranks    int
	extents  position
	operands []operand
	out      operand
	options  core.EinsumOptions

	alpha, beta                    complex128
	sameArray, overlaps, newOutput bool
	heldBytes                      int

	plan *core.Plan
	// placement is the output's as it was asked for. ownedOutput says that it fixes who gets each slab.
	placement   core.Placement
	ownedOutput bool
	// limits has each rank's memory limit, or zero.
	limits   []int
	sums     term
	seed     uint64
	memories []*memory // by rank, once made
}

type operand struct {
	labels string
	layout core.Layout
	values matrices
}

// valueAt is the element at a row-major place in the whole tensor.
func (o *operand) valueAt(place int) complex128 {
	if value := o.values(0, place, 0); o.layout.DType == tensor.Complex128 {
		return value
	}
	return complex(real(o.values(0, place, 0)), 0)
}

func (o *operand) element(at *position) complex128 {
	return o.valueAt(offset(o.labels, o.layout.Shape, at))
}

func (e *einsum) shapeOf(labels string) []int {
	shape := []int{}
	for _, label := range labels {
		shape = append(shape, e.extents[label])
	}
	return shape
}

func (e *einsum) subscripts() string {
	var inputs []string
	for _, o := range e.operands {
		inputs = append(inputs, o.labels)
	}
	return strings.Join(inputs, ",") + "->" + e.out.labels
}

func (e *einsum) String() string {
	text := fmt.Sprintf("%s %+v alpha %v beta %v same %v overlap %v new %v limits %v",
		e.subscripts(), e.options, e.alpha, e.beta, e.sameArray, e.overlaps, e.newOutput, e.limits)
	for _, o := range append(slices.Clone(e.operands), e.out) {
		text += fmt.Sprintf("\n    %+v", o.layout)
	}
	return text
}

func (d dice) shuffled(labels string) string {
	letters := []byte(labels)
	d.Shuffle(len(letters), func(i, j int) { letters[i], letters[j] = letters[j], letters[i] })
	return string(letters)
}

// some keeps each label with that chance in 100.
func (d dice) some(labels string, percent int) string {
	return distinct(labels, func(rune) bool { return d.IntN(100) < percent })
}

// drawExtents shares about 2^bits products among the labels, often giving most to one of them.
func (d dice) drawExtents(e *einsum, labels string, bits int) {
	for _, label := range d.shuffled(labels) {
		share := min(d.IntN(bits+1), 11)
		e.extents[label], bits = d.from(1<<share/2+1, 1<<share+1), bits-share
		if d.oneIn(12) {
			e.extents[label] = min(d.IntN(4), 1)
		}
	}
}

func (d dice) einsum(ranks int) *einsum {
	if d.oneIn(4) {
		return d.chain(ranks)
	}
	e := &einsum{ranks: ranks, alpha: 1, seed: d.Uint64(), heldBytes: d.IntN(1000)}
	batch, summed, free := d.some("b", 20), d.some("k", 90)+d.some("l", 30), [2]string{}
	free[0], free[1] = d.some("i", 85)+d.some("a", 25), d.some("j", 85)+d.some("c", 25)
	count, bits := 2, d.from(6, 14)
	if d.oneIn(5) {
		count, free[1], summed = 1, "", d.some(summed, 50)
	} else if d.oneIn(20) {
		bits = 18
	}
	e.sameArray = count == 2 && d.oneIn(6)
	if e.sameArray {
		free[1] = strings.ToUpper(free[0])
	}
	d.drawExtents(e, batch+summed+free[0]+free[1], bits)
	longSum := strings.Contains(summed, "k") && d.oneIn(4) // which sends partial sums up the tree
	if longSum {
		d.drawExtents(e, batch+summed+free[0]+free[1], 3)
		e.extents['k'] = d.from(257, 2000)
	}
	recurs := longSum && len(summed) > 1 && ranks < 5 && count == 2 && !e.sameArray // k is inner, in slabs
	if recurs {
		slab := 1 << d.from(6, 10)
		e.extents['k'], e.extents['l'], e.options.Order = d.from(slab/2*ranks, slab*ranks), d.from(2, 4), "lk"
	}
	e.extents['x'], e.extents['y'] = d.from(1, 3), d.from(1, 3)

	for side := range count {
		labels := batch + summed + free[side] + d.some("xy"[side:side+1], 10)
		o := operand{labels: d.shuffled(labels), values: noise(d.Uint64())}
		if diagonal := d.some(labels, 5); len(diagonal) == 1 && e.extents[diagonal[0]] < 30 {
			o.labels = d.shuffled(labels + diagonal)
		}
		o.layout = core.Layout{DType: tensor.DType(d.IntN(2)), Shape: e.shapeOf(o.labels)}
		if axis := strings.IndexAny(o.labels, batch+summed); side == 1 && axis >= 0 && d.oneIn(12) && strings.Count(o.labels, o.labels[axis:axis+1]) == 1 {
			o.layout.Shape[axis] = 1 // broadcasts
		}
		o.layout.Placement = d.placement(o.layout.Shape, ranks)
		if axis := strings.Index(o.labels, "k"); recurs {
			o.layout.Placement = core.Placement{Kind: tensor.SplitAxis, Splits: [2]tensor.AxisSplit{{Axis: axis, Parts: ranks}}}
		} else if longSum && !d.oneIn(4) {
			o.layout.Placement = core.Placement{Kind: tensor.SplitAxis, Splits: [2]tensor.AxisSplit{d.split(o.layout.Shape, axis, ranks)}}
		}
		e.operands, e.options.Conjugate[side] = append(e.operands, o), d.oneIn(2)
	}
	if e.sameArray {
		d.useOneArrayTwice(e, free[0], summed)
	}
	e.out = operand{labels: d.shuffled(batch + free[0] + free[1]), values: noise(d.Uint64())}
	if e.options.Compensated = d.oneIn(4); count == 2 && !recurs && d.oneIn(4) {
		e.options.Order = d.shuffled(distinct(e.operands[0].labels, func(label rune) bool {
			return strings.ContainsRune(e.operands[1].labels, label) && !strings.ContainsRune(e.out.labels, label)
		}))
	}
	return d.finish(e)
}

func (d dice) finish(e *einsum) *einsum {
	e.options.Operands = make([]core.OperandOptions, len(e.operands))
	for i := 2; i < len(e.operands); i++ {
		e.options.Operands[i].Conjugate = d.oneIn(2)
	}
	if d.oneIn(3) {
		d.drawStreams(e)
	}
	d.planAndLimit(e)
	d.drawScalars(e)
	e.sums = e.product()
	return e
}

// chain draws three to five operands. A path of its own is often a poor one, with large intermediates.
func (d dice) chain(ranks int) *einsum {
	e := &einsum{ranks: ranks, alpha: 1, seed: d.Uint64(), heldBytes: d.IntN(1000), sameArray: d.oneIn(6)}
	pool, used, large := d.shuffled("abijk")[:d.from(2, 5)], "", d.oneIn(4)
	if d.drawExtents(e, pool, d.from(5, 11)); large {
		for _, label := range pool {
			e.extents[label] = d.from(3, 4) * []int{2: 60, 3: 11, 4: 4, 5: 2}[len(pool)]
		}
	}
	for i := range d.from(3, 5) {
		o := operand{labels: d.shuffled(d.some(pool, 55)), values: noise(d.Uint64())}
		o.layout = core.Layout{DType: tensor.DType(d.IntN(2)), Shape: e.shapeOf(o.labels)}
		if len(o.labels) > 0 && d.oneIn(12) && strings.Contains(used, o.labels[:1]) {
			o.layout.Shape[0] = 1 // broadcasts
		}
		if o.layout.Placement = d.placement(o.layout.Shape, ranks); large && d.oneIn(2) {
			o.layout.Placement = core.Placement{}
		}
		if e.sameArray && i == 1 {
			o = e.operands[0]
			if twin := d.some(o.labels, 50); twin != "" && !large && e.extents[twin[0]] < 20 {
				o.labels, e.extents['z'] = strings.Replace(o.labels, twin[:1], "z", 1), e.extents[twin[0]]
			}
		}
		e.operands, used = append(e.operands, o), used+o.labels
	}
	e.out = operand{labels: d.shuffled(d.some(used, 25+20*ints.Bit(large))), values: noise(d.Uint64())}
	for left := len(e.operands); left > 1 && (large || e.seed%2 == 0); left-- {
		places := d.Perm(left)
		e.options.Path += fmt.Sprintf("(%d, %d),", places[0], places[1])
	}
	if e.options.Compensated, e.options.Conjugate = d.oneIn(5), [2]bool{d.oneIn(2), d.oneIn(2)}; d.oneIn(4) {
		e.options.Order = d.shuffled(distinct(used, func(label rune) bool { return !strings.ContainsRune(e.out.labels, label) }))
	}
	return d.finish(e)
}

func (d dice) useOneArrayTwice(e *einsum, free, summed string) {
	for _, label := range free {
		// The output has the free labels twice, so they must stay short.
		e.extents[label] = min(e.extents[label], d.from(2, 40)/len(free)/len(free)+1)
		e.extents[label+'A'-'a'] = e.extents[label]
	}
	for _, label := range summed {
		e.extents[label] = min(e.extents[label], 700/len(summed)/len(summed)/len(summed)/len(summed))
	}
	left := &e.operands[0]
	left.layout.Shape = e.shapeOf(left.labels)
	left.layout.Placement = d.placement(left.layout.Shape, e.ranks)
	e.operands[1] = *left
	e.operands[1].labels = strings.Map(func(label rune) rune {
		if strings.ContainsRune(free, label) {
			return label + 'A' - 'a'
		}
		return label
	}, left.labels)
}

func (d dice) split(shape []int, axis, most int) tensor.AxisSplit {
	s := tensor.AxisSplit{Axis: axis, Parts: most}
	if d.oneIn(4) {
		s.Parts = d.from(1, most)
	}
	switch d.IntN(3) {
	case 0:
		s.Block, s.Source = d.from(1, 1<<d.IntN(9)), d.IntN(s.Parts)
	case 1:
		s.Sizes = d.rowCounts(operation{Rows: shape[axis], Ranks: s.Parts, Active: s.Parts})
	}
	return s
}

func (d dice) placement(shape []int, ranks int) core.Placement {
	switch roll, axes := d.IntN(10), d.Perm(len(shape)); {
	case roll < 2 && len(shape) >= 2:
		first := d.split(shape, axes[0], d.from(1, max(ranks/2, 1)))
		return core.Placement{Kind: tensor.Grid, Splits: [2]tensor.AxisSplit{first, d.split(shape, axes[1], ranks/first.Parts)}}
	case roll < 7 && len(shape) >= 1:
		return core.Placement{Kind: tensor.SplitAxis, Splits: [2]tensor.AxisSplit{d.split(shape, axes[0], ranks)}}
	}
	return []core.Placement{{Kind: tensor.Replicated}, {Kind: tensor.Verified}, {Kind: tensor.Root, Root: d.IntN(ranks)}}[d.IntN(3)]
}

func (e *einsum) layouts() (layouts []core.Layout) {
	for _, o := range e.operands {
		layouts = append(layouts, o.layout)
	}
	return layouts
}

func (e *einsum) makePlan(output core.Placement) (err error) {
	if e.plan, err = core.NewPlan(e.subscripts(), e.layouts(), output, e.ranks, e.options); err == nil {
		e.placement, e.out.layout, e.memories = output, e.plan.Output(), make([]*memory, e.ranks)
	}
	return err
}

func (d dice) planAndLimit(e *einsum) {
	shape := e.shapeOf(e.out.labels)
	output := d.placement(shape, e.ranks)
	if e.options.StreamedOutput {
		split := d.split(shape, d.IntN(len(shape)), e.ranks)
		output, e.ownedOutput = core.Placement{Kind: tensor.SplitAxis, Splits: [2]tensor.AxisSplit{split}}, split.Sizes != nil || split.Block > 0
	}
	if err := e.planStreams(output); err != nil {
		panic(fmt.Sprint(err, "\n", e))
	}
	e.newOutput, e.limits = d.oneIn(3), make([]int, e.ranks)
	if e.overlaps = !e.newOutput && !e.options.StreamedOutput && d.oneIn(6); e.overlaps || d.oneIn(3) {
		return
	}
	// Either each rank has exactly the least that it needs, or all have one limit above that.
	most := e.census(-1, 0)
	shared := most.RequiredBytes + (most.PreferredBytes-most.RequiredBytes)>>d.IntN(5)
	tight := d.oneIn(2)
	for rank := range e.limits {
		if e.limits[rank] = shared; tight {
			e.limits[rank] = e.census(rank, 0).RequiredBytes
		}
	}
}

func (e *einsum) census(rank, limit int) core.Census {
	census, err := e.plan.Census(core.Question{
		Rank: rank, MemoryLimit: limit, Threads: 1, HeldBytes: e.heldBytes, NewOutput: e.newOutput, SameArray: e.sameArray,
	})
	if err != nil {
		panic(fmt.Sprint(err, "\n", e))
	}
	return census
}

func (d dice) drawScalars(e *einsum) {
	scalar := func() complex128 {
		if e.out.layout.DType == tensor.Complex128 && d.oneIn(2) {
			return complex(d.NormFloat64(), d.NormFloat64())
		}
		return complex(d.NormFloat64(), 0)
	}
	if d.oneIn(3) {
		e.alpha = scalar()
	}
	// The copies of a replicated output that overlaps an operand would not start out equal.
	if !e.newOutput && !e.options.StreamedOutput && d.oneIn(3) && (!e.overlaps || !e.out.layout.Placement.Everywhere()) {
		e.beta = []complex128{1, scalar()}[d.IntN(2)]
	}
}
