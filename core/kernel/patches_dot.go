package kernel

import (
	"math"
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// A patch of one element has nothing to vectorise, and its runs of k are often too short to repay a
// tile's tables. Its chains go through one run at a time, at the pace of the multiply-add's latency.

func (s *PatchShape) isDot() bool {
	return s.Rows == 1 && s.Columns == 1 && s.Summation == tensor.Pairwise && !s.Lanewise && !s.Scattered
}

// dot is the open leaf's chains and the tree's stack.
type dot struct {
	chainRun
	kernel func(*chainRun)
	stack  [maxHeight]complex128
}

// addToDot is Add for such a patch.
func (p *Patcher) addToDot(all []Series, rounds tensor.Span) {
	for d, round := &p.dot, rounds.First; round < rounds.End; round++ {
		for n := range all {
			s := &all[n]
			d.steps[Left], d.steps[Right], d.ahead[Left], d.ahead[Right] = s.Operands[Left].Depth, s.Operands[Right].Depth, s.ahead(Left), s.ahead(Right)
			for k, end, i, j := s.run(round, p.ks); k < end; k, i, j = k+d.depth, i+d.depth*d.steps[Left], j+d.depth*d.steps[Right] {
				if leaf := int(uint(k) / tensor.Leaf); leaf != p.leaf {
					p.closeDot(leaf)
				}
				d.data[Left], d.data[Right] = unsafe.Add(s.Operands[Left].Data, i), unsafe.Add(s.Operands[Right].Data, j)
				d.depth = min(end, k|(tensor.Leaf-1)+1) - k
				d.kernel(&d.chainRun)
			}
		}
	}
}

// ahead is the distance at which to prefetch an operand: some rounds on, or further along a long run.
func (s *Series) ahead(side int) int {
	const values, longRun, shortRun = 128, 256, 24
	if s.Period == 0 || s.Depth >= longRun {
		return values * s.Operands[side].Depth
	}
	return s.Next[side] << (2 + ints.Bit(s.Depth < shortRun))
}

// closeDot is closeLeaf for such a patch, and opens the next leaf.
func (p *Patcher) closeDot(next int) {
	d, t, leaf := &p.dot, &p.tile, p.leaf
	if p.leaf = next; leaf < 0 {
		return
	}
	re, im := d.sums[0][0], d.sums[0][1]
	if p.lanes[Left] == 2 {
		re = float64(re*t.ownSigns[0]) + float64(d.sums[1][1]*t.crossSigns[0])
		im = float64(im*t.ownSigns[1]) + float64(d.sums[1][0]*t.crossSigns[1])
	}
	sum, top := complex(re, im), p.height
	for level := meeting(leaf, next); top > 0 && meeting(p.leaves[top-1], leaf) < level; top-- {
		sum += d.stack[top-1]
	}
	d.stack[top], p.leaves[top], p.height, d.sums = sum, leaf, top+1, [2][2]float64{}
}

func (p *Patcher) finishDot(to unsafe.Pointer) {
	p.closeDot(math.MaxInt)
	copy(values(to, 0, p.lanes[Right]), values(unsafe.Pointer(&p.dot.stack), 0, 2))
}
