package tensor

import (
	"cmp"
	"fmt"
	"slices"

	"vqtc/core/fault"
)

// PlacementKind says which ranks hold a tensor. The numbers are the C header's.
type PlacementKind int

// The kinds of placement.
const (
	Replicated PlacementKind = iota // whole on every rank; the copies are compared at each use
	Verified                        // the same, but known to be equal
	Root                            // whole on one rank
	SplitAxis                       // rank r has part r of Splits[0]
	Grid                            // rank i*Splits[1].Parts + j has part i of Splits[0] and j of Splits[1]
)

// AxisSplit divides one axis along one side of a process grid.
type AxisSplit struct {
	Axis int
	// Label names an output's axis by its subscript instead.
	Label rune
	// Parts is by default the number of ranks.
	Parts int
	// Block, if not zero, deals blocks of that size round the parts, starting at part Source.
	Block, Source int
	// Sizes are otherwise those of the slabs; nil for even ones.
	Sizes []int
}

// Of divides an axis of that extent. The split must be resolved.
func (s *AxisSplit) Of(extent int) Split {
	if s.Block > 0 {
		return CyclicSplit(extent, s.Parts, s.Block)
	} else if s.Sizes != nil {
		return SlabSplit(s.Sizes)
	}
	return EvenSplit(extent, s.Parts)
}

// Placement says where a tensor lies. Ranks past the last part hold nothing.
type Placement struct {
	Kind   PlacementKind
	Root   int
	Splits [2]AxisSplit
}

// Used returns the splits that the kind has.
func (p *Placement) Used() []AxisSplit { return p.Splits[:min(max(p.Kind-Root, 0), 2)] }

// Everywhere reports whether every rank holds the whole tensor.
func (p *Placement) Everywhere() bool { return p.Kind <= Verified }

// Explicit spells out the sizes of even slabs, so that a plan does not make them follow an operand.
func (p Placement) Explicit(shape []int, ranks int) Placement {
	for i, s := range p.Used() {
		if parts := cmp.Or(s.Parts, ranks); s.Block == 0 && s.Sizes == nil && s.Axis >= 0 && s.Axis < len(shape) && parts > 0 && parts <= ranks {
			even := EvenSplit(shape[s.Axis], parts)
			for part := range parts {
				p.Splits[i].Sizes = append(p.Splits[i].Sizes, even.Count(part))
			}
		}
	}
	return p
}

// Layout is a whole tensor, without its data.
type Layout struct {
	DType     DType
	Shape     []int
	Placement Placement
}

// Resolved checks a layout for that many ranks, and returns a copy with its defaults filled in.
func (l Layout) Resolved(name string, ranks int) (Layout, error) {
	if err := CheckShape(name, l.DType, l.Shape); err != nil {
		return l, err
	}
	given, refuse := l.Placement, func(format string, args ...any) (Layout, error) {
		return l, fault.New(fault.Argument, "%s %s", name, fmt.Sprintf(format, args...))
	}
	l.Shape, l.Placement = slices.Clone(l.Shape), Placement{Kind: given.Kind}
	switch {
	case given.Kind < Replicated || given.Kind > Grid:
		return refuse("has a placement of kind %d, which is not replicated, root, split or grid", given.Kind)
	case given.Kind == Root && (given.Root < 0 || given.Root >= ranks):
		return refuse("has root %d, but the ranks are 0 to %d", given.Root, ranks-1)
	case given.Kind == Root:
		l.Placement.Root = given.Root
	}
	holders := 1
	for i, s := range given.Used() {
		if s.Parts == 0 {
			s.Parts = ranks
		}
		switch {
		case s.Label != 0:
			return refuse("names a split by its label %q, which only an output may do", s.Label)
		case s.Axis < 0 || s.Axis >= len(l.Shape):
			return refuse("is split along axis %d, but has %d axes", s.Axis, len(l.Shape))
		case i == 1 && s.Axis == given.Splits[0].Axis:
			return refuse("is split twice along axis %d", s.Axis)
		case s.Parts < 1 || s.Parts > ranks/holders:
			return refuse("is split into %d parts along axis %d, for which %d ranks are too few", s.Parts, s.Axis, ranks)
		case s.Block < 0 || s.Source < 0 || s.Source >= s.Parts:
			return refuse("needs a positive block and a source among its %d parts, not %d and %d", s.Parts, s.Block, s.Source)
		case s.Block == 0 && s.Source != 0 || s.Block > 0 && s.Sizes != nil:
			return refuse("must be split either into slabs of given sizes or into blocks from a given source")
		case s.Sizes != nil && !addsUp(s.Sizes, s.Parts, l.Shape[s.Axis]):
			return refuse("needs %d slabs that add up to the extent %d of axis %d", s.Parts, l.Shape[s.Axis], s.Axis)
		}
		s.Sizes, holders = slices.Clone(s.Sizes), holders*s.Parts
		l.Placement.Splits[i] = s
	}
	return l, nil
}

func addsUp(sizes []int, count, total int) bool {
	for _, size := range sizes {
		if size < 0 || size > total {
			return false
		}
		total -= size
	}
	return total == 0 && len(sizes) == count
}

// Local is the shape of a rank's part, if it has one.
func (l Layout) Local(rank, ranks int) (shape []int, holds bool, err error) {
	if rank < 0 || rank >= ranks {
		return nil, false, fault.New(fault.Argument, "there is no rank %d among %d", rank, ranks)
	}
	if l, err = l.Resolved("the layout", ranks); err != nil {
		return nil, false, err
	}
	spread := l.Spread(ranks)
	shape, holds = spread.Local(l.Shape, rank)
	return shape, holds, nil
}

// LocalBytes is the size of a rank's part of a resolved layout.
func (l *Layout) LocalBytes(rank, ranks int) int {
	spread := l.Spread(ranks)
	if shape, holds := spread.Local(l.Shape, rank); holds {
		return Volume(shape) * l.DType.Bytes()
	}
	return 0
}

// Spread is a resolved layout's placement, with each side of the grid named by its axis.
func (l *Layout) Spread(ranks int) Spread {
	s := Spread{Everywhere: l.Placement.Everywhere(), Base: l.Placement.Root, Ranks: ranks}
	for _, split := range l.Placement.Used() {
		side := Side{Along: split.Axis, Stride: 1, Source: split.Source, Split: split.Of(l.Shape[split.Axis])}
		if len(s.Sides) > 0 {
			s.Sides[0].Stride = split.Parts
		}
		s.Sides = append(s.Sides, side)
	}
	return s
}
