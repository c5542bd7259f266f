package kernel

import (
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// Matrix is an operand's values for some consecutive k, with the byte strides along the patch's
// rows or columns and along k.
type Matrix struct {
	Data        unsafe.Pointer
	Free, Depth int
}

func (m Matrix) at(offset int) Matrix { return Matrix{unsafe.Add(m.Data, offset), m.Free, m.Depth} }

// Series is a term with one run of consecutive k in each of some rounds.
type Series struct {
	// Operands and K are those of the first round. Next and Period lead from a round to the next.
	Operands  [2]Matrix
	Next      [2]int
	K, Period int
	Depth     int
	Rounds    tensor.Span
}

// run is what a round has of some k, and its offsets in the operands.
func (s *Series) run(round int, within tensor.Span) (k, end, left, right int) {
	past := round - s.Rounds.First
	first := s.K + past*s.Period
	if k = max(first, within.First); past >= 0 && round < s.Rounds.End {
		end = min(first+s.Depth, within.End)
	}
	return k, end, past*s.Next[Left] + (k-first)*s.Operands[Left].Depth, past*s.Next[Right] + (k-first)*s.Operands[Right].Depth
}

// Add takes some rounds of terms that cover the whole patch. In each round, the terms take turns.
func (p *Patcher) Add(all []Series, rounds tensor.Span) {
	if p.isDot {
		p.addToDot(all, rounds)
		return
	}
	p.inRounds = all[0].Period > 0
	for round := rounds.First; round < rounds.End; round++ {
		for n := range all {
			left, right := all[n].Operands[Left], all[n].Operands[Right]
			for k, end, i, j := all[n].run(round, p.ks); k < end; {
				depth := min(end, k|(tensor.Leaf-1)+1) - k
				p.Leaf(int(uint(k) / tensor.Leaf))
				p.AddRun(left.at(i), right.at(j), depth)
				k, i, j = k+depth, i+depth*left.Depth, j+depth*right.Depth
			}
		}
	}
}

// AddRun takes a run of k in the open leaf.
func (p *Patcher) AddRun(left, right Matrix, depth int) {
	if once := (tensor.Span{End: 1}); p.isDot {
		p.addToDot([]Series{{Operands: [2]Matrix{left, right}, K: p.leaf * tensor.Leaf, Depth: depth, Rounds: once}}, once)
		return
	}
	if p.width(Left) == 1 {
		left.Free = p.elements[Left]
	}
	// Lanewise tiles would need both operands turned, which dots do not.
	if p.shape.Lanewise && !p.compensated && p.height+p.depth == 0 && depth >= maxLanes && left.Free != p.elements[Left] && right.Free != p.elements[Right] {
		p.coverWithDots(p.sizes[Right])
	}
	first := &p.segments[0]
	if p.tiling.dots {
		if p.count > 0 && (left.Free != first.left.Free || right.Free != first.right.Free) {
			p.multiplySoFar()
		}
	} else {
		if p.shape.Lanewise && left.Free != p.elements[Left] || p.crowds(Left, left) {
			left = p.pack(Left, left, p.width(Left), p.depth, depth)
		}
		if p.sizes[Right] > 1 && right.Free != p.elements[Right] || p.crowds(Right, right) {
			right = p.pack(Right, right, p.sizes[Right], p.depth, depth)
		}
		if p.count > 0 && left.Free != first.left.Free && p.sizes[Right]*p.elements[Right] <= chainedRowBytes {
			p.multiplySoFar()
		}
	}
	s := &p.segments[p.count]
	s.left, s.right, s.depth = left, right, depth
	p.count, p.depth = p.count+1, p.depth+depth
}

// Room is where the caller may put an operand's next run of k, if its own strides are not even.
func (p *Patcher) Room(side int) Matrix { return p.room(side, p.depth) }

func (p *Patcher) room(side, k int) Matrix {
	return Matrix{unsafe.Add(p.parts[side], k*p.pitches[side]), p.elements[side], p.pitches[side]}
}

func (p *Patcher) pack(side int, m Matrix, width, k, depth int) Matrix {
	room := p.room(side, k)
	steps := [...]Step{{depth, room.Depth, m.Depth}, {width, room.Free, m.Free}}
	p.Mover.Copy(room.Data, m.Data, p.shape.DTypes[side], steps[:])
	return room
}

// crowds reports whether an operand is read often, and its k fall into few sets of the caches.
func (p *Patcher) crowds(side int, m Matrix) bool {
	const oftenRead = 48
	return (m.Depth&1023 == 0 && m.Depth != 0 || ints.Abs(m.Depth) > 4096) && p.sizes[1-side] >= oftenRead && m.Depth != p.pitches[side]
}
