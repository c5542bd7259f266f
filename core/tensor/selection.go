package tensor

import (
	"math/bits"

	"vqtc/core/ints"
)

// Selection is the indices of a span that belong to given parts of some splits.
type Selection struct {
	Span
	// Slabs only narrow the span. A label is dealt by at most the work and two axes of a tensor.
	dealt [3]struct {
		split *Split
		part  int
	}
	filters int
}

// All selects every index of an extent.
func All(extent int) Selection { return Selection{Span: Span{End: extent}} }

// Solid reports whether every index of the span is selected.
func (s *Selection) Solid() bool { return s.filters == 0 }

// Clip keeps the indices within a span.
func (s *Selection) Clip(span Span) {
	s.First = max(s.First, span.First)
	s.End = max(min(s.End, span.End), s.First)
}

// Keep keeps the indices that a part of a split holds.
func (s *Selection) Keep(split *Split, part int) {
	if !split.Dealt() {
		s.Clip(Span{split.Start(part), split.Start(part + 1)})
		return
	}
	for _, known := range s.dealt[:s.filters] {
		if known.split.Same(split) {
			if known.part != part {
				s.End = s.First
			}
			return
		}
	}
	s.dealt[s.filters].split, s.dealt[s.filters].part = split, part
	s.filters++
}

// next is the first run of consecutive indices within a span. It is empty if there is none.
func (s *Selection) next(within Span) Span {
	for first := within.First; first < within.End; {
		run := Span{first, within.End}
		for _, filter := range s.dealt[:s.filters] {
			start := filter.split.Index(filter.part, filter.split.Before(filter.part, first))
			run = Span{max(run.First, start), min(run.End, start-start%filter.split.cycle+filter.split.cycle)}
		}
		if run.First < run.End {
			return run
		}
		first = run.First
	}
	return Span{within.End, within.End}
}

// RunFrom is the first run of consecutive indices at or after one. It is empty if there is none.
func (s *Selection) RunFrom(index int) Span {
	return s.next(Span{min(max(index, s.First), s.End), s.End})
}

// Lowest is the first index. It is End if there is none.
func (s *Selection) Lowest() int {
	if s.Solid() {
		return s.First
	}
	return s.next(s.Span).First
}

// period is the distance after which the pattern repeats, or zero if it does not within the span.
func (s *Selection) period() int {
	period := 1
	for _, filter := range s.dealt[:s.filters] {
		round := filter.split.cycle * filter.split.Parts
		high, multiple := bits.Mul64(uint64(period/ints.GCD(period, round)), uint64(round))
		if period = int(multiple); high != 0 || multiple > uint64(s.Len()) {
			return 0
		}
	}
	return period * min(s.filters, 1)
}

// Run is some consecutive indices, which come Repeats times at a distance of Period.
type Run struct {
	Span
	Repeats, Period int
	// Position is the number of selected indices before it, and PerPeriod that within one period.
	Position, PerPeriod int
}

// Runs yields runs that together cover the selection once.
func (s *Selection) Runs(yield func(Run) bool) {
	rest, position := s.Span, 0
	if period := s.period(); period > 0 {
		repeats, first := s.Len()/period, Span{s.First, s.First + period}
		perPeriod := s.countIn(first)
		for run := s.next(first); run.Len() > 0; run = s.next(Span{run.End, first.End}) {
			if !yield(Run{run, repeats, period, position, perPeriod}) {
				return
			}
			position += run.Len()
		}
		rest.First, position = s.First+repeats*period, repeats*perPeriod
	}
	for run := s.next(rest); run.Len() > 0 && yield(Run{Span: run, Repeats: 1, Position: position}); run = s.next(Span{run.End, rest.End}) {
		position += run.Len()
	}
}

func (s *Selection) countIn(span Span) (count int) {
	for run := s.next(span); run.Len() > 0; run = s.next(Span{run.End, span.End}) {
		count += run.Len()
	}
	return count
}

// Count is the number of indices.
func (s *Selection) Count() int {
	if s.Solid() {
		return s.Len()
	}
	return s.countDealt()
}

func (s *Selection) countDealt() (count int) {
	if s.filters == 1 {
		return s.dealt[0].split.Local(s.dealt[0].part, s.Span).Len()
	}
	for run := range s.Runs {
		count += run.Len() * run.Repeats
	}
	return count
}

// CountIn is the number of indices within a span.
func (s *Selection) CountIn(span Span) int {
	if s.Solid() {
		return max(min(s.End, span.End)-max(s.First, span.First), 0)
	}
	clipped := *s
	clipped.Clip(span)
	return clipped.Count()
}

// Consecutive reports whether the indices lie side by side in a part of a split that holds them
// all or, given no split, in a whole axis.
func (s *Selection) Consecutive(split *Split, part int) bool {
	count, first := s.Count(), s.Lowest()
	if count == 0 {
		return true
	}
	last := first + count - 1
	if split != nil {
		last = split.Index(part, split.Before(part, first)+count-1)
	}
	return s.CountIn(Span{first, last + 1}) == count
}
