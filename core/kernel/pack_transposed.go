package kernel

import (
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// overSquares sets the rows that are read for each vector of a strip's positions, and visits the
// place of that vector in the packed strip.
func (s *side) overSquares(to unsafe.Pointer, positions []int, visit func(to unsafe.Pointer)) {
	set, q, parts := s.mover.Set, &s.mover.squares, s.operand.DType.Lanes()
	q.fromAhead, q.toAhead, q.streams = 4*q.fromStep, 0, false
	q.fromRows, q.toRows, q.fromRowsStep = &s.mover.fromRows[0], &s.mover.toRows[0], 0
	for first := 0; first < len(positions); first += set.lanes {
		q.toLanes, q.fromLanes = min(set.lanes, len(positions)-first), 0
		for i := range set.lanes / parts {
			s.mover.fromRows[i] = positions[first+i*parts*ints.Bit(i*parts < q.toLanes)]
		}
		visit(unsafe.Add(to, 8*first))
	}
}

// turn transposes a row of squares, starting at a k of the leaf. Each gives rows that lie a
// distance apart in k.
func (s *side) turn(to unsafe.Pointer, k, count, rows, distance int) {
	set, q, parts := s.mover.Set, &s.mover.squares, s.operand.DType.Lanes()
	if q.fromLanes != rows*parts {
		q.fromLanes = rows * parts
		for i := range s.mover.toRows {
			s.mover.toRows[i] = i * distance * s.pitch * ints.Bit(i < rows)
		}
	}
	q.from, q.to, q.count = unsafe.Add(s.origin, s.source.last(s.leaf.Len())[k]), unsafe.Add(to, k*s.pitch), count
	set.transpose[parts-1][set.edge(min(q.fromLanes, q.toLanes))](q)
}

// phase is where a k of the leaf lies within its run of the innermost summed label.
func (s *side) phase(k, steps int) int {
	return (s.operand.Origin + s.leaf.First - s.firstK + k) % steps
}

// transpose packs a strip of an operand that is contiguous along k, in runs of that many.
func (s *side) transpose(to unsafe.Pointer, positions []int, steps int) {
	side, depth := s.mover.Set.lanes/s.operand.DType.Lanes(), s.leaf.Len()
	s.mover.squares.fromStep, s.mover.squares.toStep = 8*s.mover.Set.lanes, side*s.pitch
	s.overSquares(to, positions, func(to unsafe.Pointer) {
		for k := 0; k < depth; {
			left := min(depth-k, steps-s.phase(k, steps))
			rows := min(side, left)
			s.turn(to, k, left/rows, rows, 1)
			k += left / rows * rows
		}
	})
}

// contiguousOutside reports whether the operand is contiguous along the second summed label from the
// inside, of which a leaf has at least two indices.
func (s *side) contiguousOutside() bool {
	k := s.operand.K
	return s.operand.Depth == nil && len(k) >= 2 && k[len(k)-2].Stride == s.operand.DType.Bytes() && 2*k[len(k)-1].Extent <= tensor.Leaf
}

// transposeOutside packs a strip of such an operand. The values of k that lie side by side in
// memory are steps apart.
func (s *side) transposeOutside(to unsafe.Pointer, positions []int, steps int) {
	side, depth, axes := s.mover.Set.lanes/s.operand.DType.Lanes(), s.leaf.Len(), s.operand.K
	period := steps * axes[len(axes)-2].Extent
	s.mover.squares.fromStep, s.mover.squares.toStep = axes[len(axes)-1].Stride, s.pitch
	s.overSquares(to, positions, func(to unsafe.Pointer) {
		for first := 0; first < depth; {
			end := min(depth, first+side*steps, first+period-s.phase(first, period))
			for k := first; k < min(first+steps, end); {
				rows := ints.CeilDiv(end-k, steps)
				count := min(steps-s.phase(k, steps), end-k-(rows-1)*steps, first+steps-k)
				s.turn(to, k, count, rows, steps)
				k += count
			}
			first = end
		}
	})
}
