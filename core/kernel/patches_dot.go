package kernel

import (
	"math"
	"unsafe"

	"vqtc/core/tensor"
)

// A patch of one element has nothing to vectorise, and its runs of k are often too short to repay a
// tile's tables. So its chains run here, at the pace of the multiply-add's latency.

func (s *PatchShape) isDot() bool {
	return s.Rows == 1 && s.Columns == 1 && s.Summation == tensor.Pairwise && !s.Lanewise && !s.Scattered
}

// dot is the open leaf's chains, by the left and the right operand's part, and the tree's stack.
type dot struct {
	chains [2][2]float64
	stack  [maxHeight]complex128
}

func part(data unsafe.Pointer, offset int) float64 { return *(*float64)(unsafe.Add(data, offset)) }

// addToDot is Add for such a patch.
func (p *Patcher) addToDot(all []Series, rounds tensor.Span) {
	const roundsAhead, shortRunBytes = 4, 1024
	for round, n := rounds.First, 0; round < rounds.End; {
		s := &all[n]
		k, end, i, j := s.run(round, p.ks)
		if uint(round-rounds.First)%roundsAhead == 0 && s.Period > 0 && max(s.Next[Left], s.Next[Right]) <= shortRunBytes {
			prefetchLines(uintptr(s.Operands[Left].Data)+uintptr(i+roundsAhead*s.Next[Left]), roundsAhead*s.Next[Left])
			prefetchLines(uintptr(s.Operands[Right].Data)+uintptr(j+roundsAhead*s.Next[Right]), roundsAhead*s.Next[Right])
		}
		for k < end {
			if leaf := int(uint(k) / tensor.Leaf); leaf != p.leaf {
				p.closeDot(leaf)
			}
			c, stop := &p.dot.chains, min(end, k|(tensor.Leaf-1)+1)
			left, right, leftStep, rightStep := s.Operands[Left].Data, s.Operands[Right].Data, s.Operands[Left].Depth, s.Operands[Right].Depth
			switch {
			case p.lanes[Right] == 1:
				sum := c[0][0]
				for ; k < stop; k, i, j = k+1, i+leftStep, j+rightStep {
					sum = math.FMA(part(left, i), part(right, j), sum)
				}
				c[0][0] = sum
			case p.lanes[Left] == 1:
				xu, xv := c[0][0], c[0][1]
				for ; k < stop; k, i, j = k+1, i+leftStep, j+rightStep {
					xu, xv = math.FMA(part(left, i), part(right, j), xu), math.FMA(part(left, i), part(right, j+8), xv)
				}
				c[0][0], c[0][1] = xu, xv
			default:
				xu, xv, yu, yv := c[0][0], c[0][1], c[1][0], c[1][1]
				for ; k < stop; k, i, j = k+1, i+leftStep, j+rightStep {
					x, y, u, v := part(left, i), part(left, i+8), part(right, j), part(right, j+8)
					xu, xv, yu, yv = math.FMA(x, u, xu), math.FMA(x, v, xv), math.FMA(y, u, yu), math.FMA(y, v, yv)
				}
				c[0][0], c[0][1], c[1][0], c[1][1] = xu, xv, yu, yv
			}
		}
		if n++; n == len(all) {
			round, n = round+1, 0
		}
	}
}

// closeDot is closeLeaf for such a patch.
func (p *Patcher) closeDot(next int) {
	d, t, leaf := &p.dot, &p.tile, p.leaf
	if p.leaf = next; leaf < 0 {
		return
	}
	re, im := d.chains[0][0], d.chains[0][1]
	if p.lanes[Left] == 2 {
		re = float64(re*t.ownSigns[0]) + float64(d.chains[1][1]*t.crossSigns[0])
		im = float64(im*t.ownSigns[1]) + float64(d.chains[1][0]*t.crossSigns[1])
	}
	sum, top := complex(re, im), p.height
	for level := meeting(leaf, next); top > 0 && meeting(p.leaves[top-1], leaf) < level; top-- {
		sum += d.stack[top-1]
	}
	d.stack[top], p.leaves[top], p.height, d.chains = sum, leaf, top+1, [2][2]float64{}
}
