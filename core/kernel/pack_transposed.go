package kernel

import (
	"unsafe"

	"vqtc/core/ints"
)

// listSquares cuts the leaf into squares, none of which crosses the end of a run of k.
func (s *side) listSquares(steps int) {
	parts := s.operand.DType.Lanes()
	side, source, count := s.mover.Set.lanes/parts, s.source.last(s.leaf.Len()), 0
	for k, left := 0, steps-(s.operand.Origin+s.leaf.First-s.firstK)%steps; k < len(source); count++ {
		rows := min(side, left, len(source)-k)
		s.squares[count] = depthSquare{source[k], k * s.pitch, rows * parts}
		if k, left = k+rows, left-rows; left == 0 {
			left = steps
		}
	}
	s.turning.squares, s.turning.count, s.turning.pitch, s.listed = &s.squares[0], count, s.pitch, s.leaf
}

// transpose packs a strip of an operand that is contiguous along k, in runs of that many.
func (s *side) transpose(to unsafe.Pointer, positions []int, steps int) {
	set, t, parts := s.mover.Set, &s.turning, s.operand.DType.Lanes()
	if s.listed != s.leaf {
		s.listSquares(steps)
	}
	for first := 0; first < len(positions); first += set.lanes {
		t.from, t.to, t.lanes = s.origin, unsafe.Add(to, 8*first), min(set.lanes, len(positions)-first)
		for i := range set.lanes / parts {
			t.rows[i] = positions[first+i*parts*ints.Bit(i*parts < t.lanes)]
		}
		if first+set.lanes < len(positions) {
			t.ahead = positions[first+set.lanes] - positions[first]
		}
		set.turnStrip[parts-1](t)
	}
}
