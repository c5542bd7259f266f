package plan

import (
	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// Region is a set of a problem's terms: a selection of each label and, of the values of k that the
// summed labels' selections allow, those within a range.
type Region struct {
	Labels []tensor.Selection
	K      tensor.Span
}

// NewRegion returns the region of all terms.
func (p *Problem) NewRegion() *Region {
	r := &Region{Labels: make([]tensor.Selection, len(p.Labels))}
	p.reset(r)
	return r
}

func (p *Problem) reset(r *Region) {
	for label := range r.Labels {
		r.Labels[label] = tensor.All(p.Labels[label].Extent)
	}
	r.K = tensor.Span{End: p.K}
}

// Set makes the region equal to another.
func (r *Region) Set(other *Region) {
	copy(r.Labels, other.Labels)
	r.K = other.K
}

// Keep narrows the region to what a rank holds of a tensor.
func (r *Region) Keep(t *Tensor, rank int) {
	if !t.Holds(rank) {
		r.K.End = r.K.First
	}
	for side := range t.Sides {
		r.Labels[t.Sides[side].Along].Keep(&t.Sides[side].Split, t.Part(side, rank))
	}
}

// RowsBefore counts the values of k below one that the region's selections allow. Whoever stores
// just those keeps them in the order of k, so it is also where that value lies.
func (p *Problem) RowsBefore(r *Region, k int) int {
	if k == 0 || p.Free == len(p.Labels) {
		return k
	}
	before, inside, inner := 0, k < p.K, p.K
	if !inside {
		before = 1
	}
	for label := p.Free; label < len(p.Labels); label++ {
		selection := &r.Labels[label]
		if before *= selection.Count(); inside {
			inner /= p.Labels[label].Extent
			index := k / inner
			below := selection.CountIn(tensor.Span{End: index})
			before, inside, k = before+below, selection.CountIn(tensor.Span{End: index + 1}) > below, k%inner
		}
	}
	return before
}

// Rows is the number of values of k in a region.
func (p *Problem) Rows(r *Region) int {
	if r.K.Len() == 0 {
		return 0
	}
	return p.RowsBefore(r, r.K.End) - p.RowsBefore(r, r.K.First)
}

// Width is the number of a tensor's elements that a region has for each k.
func (p *Problem) Width(r *Region, of int) int {
	width := 1
	for label := range p.Free {
		if p.Tensors[of].Has(label) {
			width *= r.Labels[label].Count()
		}
	}
	return width
}

// Occupied reports whether a region has any of a tensor. Streamed rows count even with no columns.
func (p *Problem) Occupied(r *Region, of int) bool {
	return (p.Streamed || p.Width(r, of) > 0) && p.Rows(r) > 0
}

// Boxes narrows a region, in turn and in the order of k, to the parts of its range that are a
// product of one span for each summed label. The region is as it was afterwards.
func (p *Problem) Boxes(r *Region, visit func()) { p.boxes(r, p.Free, r.K, p.K, visit) }

// boxes takes a range of all the values of k that a label and those inside it have.
func (p *Problem) boxes(r *Region, label int, k tensor.Span, all int, visit func()) {
	if k.Len() == all {
		visit()
	}
	if k.Len() == all || k.Len() == 0 {
		return
	}
	inner, whole := all/p.Labels[label].Extent, r.Labels[label].Span
	for k.Len() > 0 {
		// Either part of one index, or whole indices.
		index, count := k.First/inner, 1
		within := tensor.Span{First: k.First % inner, End: min(k.End-index*inner, inner)}
		if within.Len() == inner {
			count = k.Len() / inner
		}
		if r.Labels[label].Clip(tensor.Span{First: index, End: index + count}); r.Labels[label].Count() > 0 {
			p.boxes(r, label+1, within, inner, visit)
		}
		r.Labels[label].Span, k.First = whole, k.First+count*within.Len()
	}
}

// holdings goes through the ranks that have some of a tensor within a region. Under a stream's one
// side, they come in the order of their first rows.
type holdings struct {
	*Problem
	of     int
	region *Region
	// Piece is what the current rank has.
	piece *Region
}

func (h holdings) visit(side, rank int, yield func(rank int) bool) bool {
	t := &h.Tensors[h.of]
	if side == len(t.Sides) {
		h.piece.Set(h.region)
		h.piece.Keep(t, rank%h.Ranks)
		return !h.Occupied(h.piece, h.of) || yield(rank%h.Ranks)
	}
	s := &t.Sides[side]
	span := h.region.Labels[s.Along].Span
	if s.Along == h.Free {
		inner := h.Inner(h.Free)
		span = tensor.Span{First: h.region.K.First / inner, End: ints.CeilDiv(h.region.K.End, inner)}
	}
	for part := range s.Holders(span) {
		if !h.visit(side+1, rank+s.Offset(part), yield) {
			return false
		}
	}
	return true
}

// Holders yields each rank that has some of a tensor within a region, with piece set to what it
// has. The tensor must not be replicated.
func (p *Problem) Holders(of int, region, piece *Region, yield func(rank int) bool) {
	holdings{p, of, region, piece}.visit(0, p.Tensors[of].Base, yield)
}
