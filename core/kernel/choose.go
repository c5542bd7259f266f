package kernel

import (
	"math"
	"slices"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// choose arranges a whole product in the way that the estimate finds fastest, and returns its cycles.
// Operands can be staged if there is memory for pieces.
func (a *arrangement) choose(set *Set, p *Product, target *Target, pieceBytes int) (least float64) {
	var best choice
	var stages [2]bool
	var loops [Column + 1]int
	for _, l := range p.Loops {
		loops[l.Role] += ints.Bit(l.Extent > 1)
	}
	least = math.Inf(1)
	for bits := range 10 {
		c := choice{swapped: bits&1 != 0, orderedBy: [2]int{Out, Right}[bits>>1&1], lanewise: bits&4 != 0, dots: bits&8 != 0}
		// A complex operand beside a real one must be the right one, whose pairs stay together.
		if p.Operands[bits&1].DType < p.Operands[1-bits&1].DType ||
			(c.lanewise || c.dots) && (loops[Batch] == 0 || p.Symmetry != General) || c.dots && p.Summation != tensor.Pairwise {
			continue
		}
		a.arrange(set, p, target, c)
		if cycles := a.cycles(set, p.K.Len(), pieceBytes*ints.Bit(p.Symmetry == General)); cycles < 0.999*least {
			best, stages, least = c, a.stages, cycles
		}
	}
	a.arrange(set, p, target, best)
	a.stages = stages
	return least
}

// Swapped reports whether a product's operands are better exchanged, on any processor.
func Swapped(p *Product) bool {
	column := family{rows: maxLanes, vectors: 1}
	nominal := Set{lanes: maxLanes, outer: family{rows: maxLanes, vectors: 3}, narrow: &narrowFamilies{{column, column, column}}}
	nominal.turned = nominal.narrow
	pairwise := *p
	pairwise.Summation, pairwise.Loops = tensor.Pairwise, slices.DeleteFunc(slices.Clone(p.Loops), func(l Loop) bool { return l.Role == Batch })
	var a arrangement
	a.choose(&nominal, &pairwise, &Target{}, 0)
	return a.swapped
}
