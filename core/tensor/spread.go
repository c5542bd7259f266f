package tensor

import "slices"

// Side is one side of a process grid, and how it divides the indices of an axis or a label.
type Side struct {
	Along int
	Split
	// Stride is the step in rank along the side, and Source the place on it of the first part.
	Stride, Source int
}

// Offset is what holding a part adds to a rank.
func (s *Side) Offset(part int) int { return (part + s.Source) % s.Parts * s.Stride }

// Spread maps the parts of some splits to ranks.
type Spread struct {
	// Everywhere says that every rank has everything.
	Everywhere bool
	// Base is the rank at the grid's corner. The grid wraps round the ranks.
	Base, Ranks int
	Sides       []Side
}

// Part is the part that a rank on the grid has along one side.
func (s *Spread) Part(side, rank int) int {
	d := &s.Sides[side]
	return ((rank-s.Base+s.Ranks)%s.Ranks/d.Stride + d.Parts - d.Source) % d.Parts
}

// Holds reports whether a rank is on the grid.
func (s *Spread) Holds(rank int) bool {
	place := s.Base
	for side := range s.Sides {
		place += s.Sides[side].Offset(s.Part(side, rank))
	}
	return s.Everywhere || place%s.Ranks == rank
}

// Holders is the number of ranks on the grid.
func (s *Spread) Holders() int {
	count := 1
	for side := range s.Sides {
		count *= s.Sides[side].Parts
	}
	return count
}

// Local is the shape of a rank's part of a tensor whose sides are named by axis.
func (s *Spread) Local(whole []int, rank int) (shape []int, holds bool) {
	if !s.Holds(rank) {
		return nil, false
	}
	shape = slices.Clone(whole)
	for side := range s.Sides {
		shape[s.Sides[side].Along] = s.Sides[side].Count(s.Part(side, rank))
	}
	return shape, true
}
