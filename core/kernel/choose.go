package kernel

import (
	"cmp"
	"math"
	"slices"

	"vqtc/core/tensor"
)

// candidate is a choice, with a bound on its cycles.
type candidate struct {
	choice
	least float64
}

// mostCandidates is every choice, with and without each stage.
const mostCandidates = 10 * 4

// candidates lists the ways to arrange the product, the most promising first. Without a target, the
// tiles must write straight to the partial sums.
func (j *job) candidates(list []candidate) []candidate {
	p := j.product
	var batches, leaves bool
	for _, l := range p.Loops {
		batches, leaves = batches || l.Role == Batch && l.Extent > 1, leaves || l.leaves
	}
	uneven := !p.Operands[Left].even() || !p.Operands[Right].even()
	stages := j.workspace.canStage(min(p.K.Len(), tensor.Leaf)) && p.Symmetry == General && p.Operands[Left].Depth == nil && p.Operands[Right].Depth == nil
	if j.target == nil && (p.Symmetry != General || !batches && !(uneven && stages)) { // the caller has chosen the sides
		return append(list, candidate{choice: choice{orderedBy: Out}})
	}
	for bits := range 10 {
		c := choice{swapped: bits&1 != 0, orderedBy: [2]int{Out, Right}[bits>>1&1], lanewise: bits&4 != 0, dots: bits&8 != 0}
		// A complex operand beside a real one must be the right one, whose pairs stay together.
		if p.Operands[bits&1].DType < p.Operands[1-bits&1].DType || leaves && !c.dots ||
			c.lanewise && !batches || (c.lanewise || c.dots) && p.Symmetry != General ||
			c.dots && (p.Summation != tensor.Pairwise || !batches && !leaves && p.Operands[Left].DType == p.Operands[Right].DType) {
			continue
		}
		if j.adopt(c); j.target == nil && !j.direct || c.orderedBy == Right && j.narrow && !j.dots {
			continue
		}
		for bits := 0; bits < 4 && (bits == 0 || stages); bits++ {
			c.stages = [2]bool{bits&1 != 0, bits&2 != 0}
			if !leaves || c.stages == [2]bool{!j.operands[Left].even(), !j.operands[Right].even()} {
				j.stage(c.stages)
				list = append(list, candidate{c, j.cycles(true)})
				if bits == 0 && !leaves && list[len(list)-1].least < 4*prices[copyStart] { // too little for a stage to save
					break
				}
			}
		}
	}
	slices.SortStableFunc(list, func(x, y candidate) int { return cmp.Compare(x.least, y.least) })
	return list
}

// choose gives the job the arrangement and the blocks that the estimate finds fastest on one thread.
func (j *job) choose() {
	var list [mostCandidates]candidate
	var best choice
	var cutting cutting
	j.estimates = 0
	least := math.Inf(1)
	for _, c := range j.candidates(list[:0]) {
		if c.least >= least || j.overspent(least) && !math.IsInf(least, 1) {
			break
		}
		j.adopt(c.choice)
		j.fit(1)
		if cycles := j.polish(); cycles < least {
			best, cutting, least = c.choice, j.cutting, cycles
		}
	}
	j.adopt(best)
	j.cutting = cutting
}

// Swapped reports whether a product's operands are better exchanged, on any processor.
func Swapped(p *Product) bool {
	column, outer := family{rows: maxLanes, vectors: 1}, family{rows: maxLanes, vectors: 3}
	nominal := Set{lanes: maxLanes, outer: outer, narrow: &narrowFamilies{{column, column, column}, {column, column, column}}}
	nominal.turned = nominal.narrow
	pairwise := *p
	pairwise.Summation, pairwise.Loops = tensor.Pairwise, slices.DeleteFunc(slices.Clone(p.Loops), func(l Loop) bool { return l.Role == Batch })
	j := &job{product: &pairwise, target: &Target{}}
	j.planning = new(planning)
	j.set, j.caches, j.workspace = &nominal, cacheSizes{48 << 10, 1 << 20}, Workspace{Columns: stripValues}
	var list [mostCandidates]candidate
	return j.candidates(list[:0])[0].swapped
}
