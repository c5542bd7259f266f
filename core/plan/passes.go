package plan

import (
	"slices"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// Passes make the output, or a small intermediate, a slice of one of its labels at a time, so that the
// earlier intermediates with that label are never whole. Where the label is split, each pass takes the
// next indices of every part, and so keeps all ranks busy.
type Passes struct {
	// whole is what they make, from the operands in of.
	whole term
	of    set
	label rune
	// lead is how the label is split, without its axis, and split the same with its extent.
	lead  tensor.AxisSplit
	split tensor.Split
	// width is the most indices of a part in one pass. They never span two dealt blocks.
	width int
	// sliced has the arrays of which each pass sees a part.
	sliced map[Input]term
}

// passes follow the split that a result has of a label if it has one of its own, or else an operand's.
func (e *Einsum) passes(whole term, label rune, width int) *Passes {
	p := &Passes{whole: whole, of: e.Terms[whole.input].of, label: label, lead: tensor.AxisSplit{Parts: 1}, sliced: map[Input]term{}}
	extent, best := whole.layout.Shape[slices.Index(whole.labels, label)], []int(nil)
	for _, t := range append(slices.Clone(e.terms), whole) {
		for _, split := range t.layout.Placement.Used() {
			own := t.input == whole.input
			free := own && e.Options.StreamedOutput && split.Sizes == nil && split.Block == 0 || !p.cover(e.Terms[t.input].of)
			merit := []int{ints.Bit(own), ints.Bit(e.streams(t.input)), tensor.Volume(t.layout.Shape)}
			if t.labels[split.Axis] == label && t.layout.Shape[split.Axis] == extent && split.Parts > 1 && !free && slices.Compare(merit, best) > 0 {
				p.lead, best = split, merit
			}
		}
	}
	p.split = p.lead.Of(extent)
	p.width = withinBlocks(max(min(width, p.split.Largest()), 1), p.split.Cycle())
	return p
}

// cover reports whether some operands go into what the passes make. Nil passes cover none.
func (p *Passes) cover(operands set) bool { return p != nil && operands&^p.of == 0 }

// withinBlocks lowers a width until it divides a block, unless that is zero.
func withinBlocks(width, block int) int {
	if block == 0 {
		return width
	}
	for block > width {
		factor := 2
		for ; block%factor != 0 && factor*factor < block; factor++ {
		}
		if block%factor != 0 {
			return 1
		}
		block /= factor
	}
	return block
}

func (p *Passes) count() int { return max(ints.CeilDiv(p.split.Largest(), p.width), 1) }

// chunk is the indices that a pass has of the part at some place on the grid.
func (p *Passes) chunk(place, pass int) tensor.Span {
	part := (place - p.lead.Source + p.lead.Parts) % p.lead.Parts
	count := min(p.split.Count(part)-pass*p.width, p.width)
	if count <= 0 || place >= p.lead.Parts {
		return tensor.Span{}
	}
	first := p.split.Index(part, pass*p.width)
	return tensor.Span{First: first, End: first + count}
}

// alike divides the passes into runs whose chunks have the same sizes.
func (p *Passes) alike() (runs []tensor.Span) {
	edges := []int{0, p.count()}
	for part := range p.lead.Parts {
		edges = append(edges, p.split.Count(part)/p.width, ints.CeilDiv(p.split.Count(part), p.width))
	}
	slices.Sort(edges)
	edges = slices.Compact(edges)
	for i, end := range edges[1:] {
		runs = append(runs, tensor.Span{First: edges[i], End: end})
	}
	return runs
}

// axes lists those of a term that the passes cut.
func (p *Passes) axes(t *term) (axes []int) {
	for axis, label := range t.labels {
		if label == p.label && t.layout.Shape[axis] == p.split.Extent {
			axes = append(axes, axis)
		}
	}
	return axes
}

func (p *Passes) cuts(t *term) bool { return p.axes(t) != nil }

// views reports whether each rank's share of a term in a pass is one range of what it holds.
func (p *Passes) views(t *term) bool {
	axes := p.axes(t)
	return t.layout.Placement.Everywhere() && len(axes) == 1 || !slices.ContainsFunc(axes, func(axis int) bool {
		own := splitOf(&t.layout, axis)
		split := own.Of(p.split.Extent)
		return own.Parts != p.lead.Parts || own.Parts > 1 && (own.Source != p.lead.Source || !split.Same(&p.split))
	})
}

// viewsWhole is views for what the passes make, of which a replica needs every chunk.
func (p *Passes) viewsWhole() bool {
	return splitOf(&p.whole.layout, p.axes(&p.whole)[0]).Parts == p.lead.Parts
}

// splitOf is how an axis is split, which may be into one part.
func splitOf(l *tensor.Layout, axis int) tensor.AxisSplit {
	for _, split := range l.Placement.Used() {
		if split.Axis == axis {
			return split
		}
	}
	return tensor.AxisSplit{Parts: 1}
}

// placement splits an axis as the passes do.
func (p *Passes) placement(axis int) tensor.Placement {
	split := p.lead
	split.Axis = axis
	return tensor.Placement{Kind: tensor.SplitAxis, Splits: [2]tensor.AxisSplit{split}}
}

// slice is a term in one pass, whose chunks follow each other. Of a replica, each rank has its own chunk.
func (p *Passes) slice(t term, pass int) term {
	p.sliced[t.input] = t
	axes := p.axes(&t)
	if t.layout.Placement.Everywhere() && p.lead.Parts > 1 {
		t.layout.Placement = p.placement(axes[0])
	}
	return p.narrowed(t, axes, pass)
}

func (p *Passes) sliceWhole(pass int, streamed bool) term {
	if !streamed {
		p.sliced[p.whole.input] = p.whole
	}
	return p.narrowed(p.whole, p.axes(&p.whole), pass)
}

func (p *Passes) narrowed(t term, axes []int, pass int) term {
	sizes, total := make([]int, p.lead.Parts), 0
	for place := range sizes {
		sizes[place] = p.chunk(place, pass).Len()
		total += sizes[place]
	}
	t.layout.Shape = slices.Clone(t.layout.Shape)
	for _, axis := range axes {
		t.layout.Shape[axis] = total
	}
	for i, split := range t.layout.Placement.Used() {
		if slices.Contains(axes, split.Axis) {
			if t.layout.Placement.Splits[i] = (tensor.AxisSplit{Axis: split.Axis, Parts: split.Parts}); split.Parts == len(sizes) {
				t.layout.Placement.Splits[i].Sizes = sizes
			}
		}
	}
	return t
}

// View narrows a rank's part of an array to what a pass sees of it. Of a stream's slab, whose request
// has seen to its own axis, that one is spared.
func (p *Passes) View(input Input, array tensor.Array, pass, rank, spared int) tensor.Array {
	t, sliced := p.sliced[input]
	if !sliced || array.Data == nil {
		return array
	}
	span := tensor.Span{First: pass * p.width, End: (pass + 1) * p.width}
	if t.layout.Placement.Everywhere() && p.lead.Parts > 1 {
		span = p.chunk(rank, pass)
	}
	for _, axis := range p.axes(&t) {
		if axis != spared {
			array = array.Slice(axis, span)
		}
	}
	return array
}

// Indices turns some of a rank's indices along an axis of a sliced array in a pass into those of the
// whole array.
func (p *Passes) Indices(input Input, axis int, span tensor.Span, pass, rank int) tensor.Span {
	t, sliced := p.sliced[input]
	if !sliced || !slices.Contains(p.axes(&t), axis) {
		return span
	}
	shift := p.chunk(rank, pass).First
	for place := range rank {
		shift -= p.chunk(place, pass).Len()
	}
	return tensor.Span{First: span.First + shift, End: span.End + shift}
}

// Pieces cuts a rank's part of the last stage's result in a pass into ranges of the whole one's indices.
func (p *Passes) Pieces(last *Stage, result tensor.Array, pass, rank int, yield func(axis int, indices tensor.Span, piece tensor.Array) bool) {
	axis := slices.IndexFunc(last.Tensors[Out].Labels, func(label int) bool { return last.Labels[label].Name == p.label })
	held := tensor.All(last.Result.Shape[axis])
	spread := last.Result.Spread(last.Ranks)
	for side := range spread.Sides {
		if spread.Sides[side].Along == axis {
			held.Keep(&spread.Sides[side].Split, spread.Part(side, rank))
		}
	}
	for place, start := 0, 0; place < p.lead.Parts && result.Data != nil; place++ {
		chunk, mine := p.chunk(place, pass), held
		if mine.Clip(tensor.Span{First: start, End: start + chunk.Len()}); mine.Len() > 0 {
			indices := tensor.Span{First: chunk.First + mine.First - start, End: chunk.First + mine.End - start}
			if !yield(axis, indices, result.Slice(axis, tensor.Span{First: mine.First - held.First, End: mine.End - held.First})) {
				return
			}
		}
		start += chunk.Len()
	}
}
