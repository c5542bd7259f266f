package plan

import (
	"slices"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// tilesAlong is the number of tiles along a label in the largest block.
func (s *Schedule) tilesAlong(label int) int {
	return max(ints.CeilDiv(s.block(label), s.Tile[label]), ints.Bit(s.Streamed))
}

// Tiles is the number of tiles in the largest block.
func (s *Schedule) Tiles() int {
	count := 1
	for label := range s.Free {
		count *= s.tilesAlong(label)
	}
	return count
}

// Diagonal says where a tile of a triangular schedule lies.
type Diagonal int

// The places of a tile. One of a schedule that is not triangular counts as Plain.
const (
	Absent Diagonal = iota // empty, or below the diagonal
	Plain
	OnDiagonal
	AboveDiagonal
)

// Positions gives the range of a label that a tile covers, in its member's own numbering.
func (s *Schedule) Positions(label, member, tile int) tensor.Span {
	for inner := range s.Free {
		if tile > 0 && s.nests(inner, label) {
			tile /= s.tilesAlong(inner)
		}
	}
	count, first := s.Labels[label].Extent, tile%s.tilesAlong(label)*s.Tile[label]
	if split, part := s.Cut(label, member); split != nil {
		count = split.Count(part)
	}
	return tensor.Span{First: min(first, count), End: min(first+s.Tile[label], count)}
}

// Select sets a label's selection to some of a member's positions.
func (s *Schedule) Select(r *Region, label, member int, positions tensor.Span) {
	r.Labels[label] = tensor.Selection{Span: positions}
	if split, part := s.Cut(label, member); split != nil && positions.Len() > 0 {
		r.Labels[label].Span = tensor.Span{First: split.Index(part, positions.First), End: split.Index(part, positions.End-1) + 1}
		r.Labels[label].Keep(split, part)
	}
}

// Locate sets a region to a member's tile, over all of k.
func (s *Schedule) Locate(r *Region, member, tile int) Diagonal {
	s.reset(r)
	empty := false
	for label := range s.Free {
		positions := s.Positions(label, member, tile)
		s.Select(r, label, member, positions)
		empty = empty || positions.Len() == 0 && !s.Streamed
	}
	if empty || !s.Triangular {
		return Diagonal(ints.Bit(!empty))
	}
	if label := s.firstOffDiagonal(r); label >= 0 {
		return AboveDiagonal * Diagonal(ints.Bit(r.Labels[s.Twin(label)].First > r.Labels[label].First))
	}
	return OnDiagonal
}

// Needs is the number of operands that a tile needs. On the diagonal, the right one is the left one.
func (s *Schedule) Needs(d Diagonal) int {
	return (s.Operands() - ints.Bit(d == OnDiagonal)) * ints.Bit(d != Absent)
}

// firstKept is the outermost of the labels along which tiles follow each other with the same elements of an
// operand. Its panel is then filled once, and kept.
func (s *Schedule) firstKept(side int) int {
	label := s.Free
	for s.Whole() && !s.Triangular && s.feeds == nil && label > 0 && (!s.Tensors[side].Has(label-1) || s.tilesAlong(label-1) == 1) {
		label--
	}
	return label
}

// Repeats is the number of tiles in a row that share an operand's panel.
func (s *Schedule) Repeats(side int) int {
	count := 1
	for label := s.firstKept(side); label < s.Free; label++ {
		count *= s.tilesAlong(label)
	}
	return count
}

// firstOffDiagonal is the outermost row label on which a tile differs from its mirror image, or -1.
func (s *Schedule) firstOffDiagonal(r *Region) int {
	for label, l := range s.Labels[:s.Free] {
		if l.Role == kernel.Row && r.Labels[s.Twin(label)].First != r.Labels[label].First {
			return label
		}
	}
	return -1
}

// Order lists a tensor's free labels as they nest in buffers and messages, the outermost first, with
// Free in the place of k. It follows the tensor's axes, so that copies from and to a row-major array have
// long runs. But what the kernel comes back to again and again is in the order that suits it.
func (s *Schedule) Order(of int) (order []int) {
	for _, label := range slices.Backward(s.Tensors[of].Labels) {
		outerSum := label >= s.Free && s.Inner(label) > 1
		if label = min(label, s.Free); label != Broadcast && !outerSum && !slices.Contains(order, label) {
			order = append(order, label)
		}
	}
	if of != Out && !slices.Contains(order, s.Free) {
		order = append(order, s.Free)
	}
	if slices.Reverse(order); s.Piecemeal() || of == Out && !s.Whole() {
		slices.SortFunc(order, func(a, b int) int { return (a+1)%(s.Free+1) - (b+1)%(s.Free+1) })
	}
	return order
}
