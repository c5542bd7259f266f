package kernel

import (
	"math"
	"slices"

	"vqtc/core/tensor"
)

// choose arranges a product in the way that the estimate finds fastest. Without a target, the tiles
// must write straight to the partial sums.
func (a *arrangement) choose(set *Set, p *Product, target *Target, space *Workspace) {
	var batches, leaves bool
	for _, l := range p.Loops {
		batches, leaves = batches || l.Role == Batch && l.Extent > 1, leaves || l.leaves
	}
	uneven := !p.Operands[Left].even() || !p.Operands[Right].even()
	stages := space.canStage(min(p.K.Len(), tensor.Leaf)) && p.Symmetry == General && p.Operands[Left].Depth == nil && p.Operands[Right].Depth == nil
	if target == nil && !batches && !(uneven && stages) { // the caller has chosen the sides, and rows come in small batches
		a.arrange(set, p, nil, choice{orderedBy: Out})
		return
	}
	best, least := choice{orderedBy: Out}, math.Inf(1)
	for bits := range 10 {
		c := choice{swapped: bits&1 != 0, orderedBy: [2]int{Out, Right}[bits>>1&1], lanewise: bits&4 != 0, dots: bits&8 != 0}
		// A complex operand beside a real one must be the right one, whose pairs stay together.
		if p.Operands[bits&1].DType < p.Operands[1-bits&1].DType || leaves && !c.dots || target == nil && p.Symmetry != General && bits > 0 ||
			(c.lanewise || c.dots) && (!batches && !leaves || p.Symmetry != General) || c.dots && p.Summation != tensor.Pairwise {
			continue
		}
		if a.arrange(set, p, target, c); target == nil && !a.direct {
			continue
		}
		estimate := a.estimate(set, p.K.Len(), space)
		for bits := 0; bits < 4 && (bits == 0 || stages); bits++ {
			if c.stages = [2]bool{bits&1 != 0, bits&2 != 0}; leaves && c.stages != [2]bool{!a.operands[Left].even(), !a.operands[Right].even()} {
				continue
			}
			if a.stages = c.stages; estimate.below(0.999 * least) {
				best, least = c, estimate.cycles
			}
		}
	}
	a.arrange(set, p, target, best)
}

// Swapped reports whether a product's operands are better exchanged, on any processor.
func Swapped(p *Product) bool {
	column := family{rows: maxLanes, vectors: 1}
	nominal := Set{lanes: maxLanes, outer: family{rows: maxLanes, vectors: 3}, narrow: &narrowFamilies{{column, column, column}}}
	nominal.turned = nominal.narrow
	pairwise := *p
	pairwise.Summation, pairwise.Loops = tensor.Pairwise, slices.DeleteFunc(slices.Clone(p.Loops), func(l Loop) bool { return l.Role == Batch })
	var a arrangement
	a.choose(&nominal, &pairwise, &Target{}, &Workspace{})
	return a.swapped
}
