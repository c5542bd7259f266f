package kernel

import (
	"cmp"
	"math"
	"slices"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// candidate is a choice, with a bound on its cycles.
type candidate struct {
	choice
	least float64
}

// choices are the ways to arrange a product, before any operand is staged.
var choices = [...]choice{
	{orderedBy: Out}, {orderedBy: Out, swapped: true}, {orderedBy: Right}, {orderedBy: Right, swapped: true},
	{orderedBy: Out, lanewise: true}, {orderedBy: Out, lanewise: true, swapped: true},
	{orderedBy: Right, lanewise: true}, {orderedBy: Right, lanewise: true, swapped: true},
	{orderedBy: Out, dots: true}, {orderedBy: Out, dots: true, swapped: true},
}

var stagings = [...][2]bool{{}, {Left: true}, {Right: true}, {true, true}}

const mostCandidates = len(choices) * len(stagings)

// suits reports whether a choice can serve a product, and may be the best for it.
func (c choice) suits(p *Product) bool {
	left, right := p.Operands[ints.Bit(c.swapped)].DType, p.Operands[ints.Bit(!c.swapped)].DType
	switch {
	case left.Lanes() > right.Lanes(): // the pairs of a lone complex operand stay together on the right
		return false
	case p.hasLeaves():
		return c.dots
	case c.dots:
		return p.Symmetry == General && p.Summation == tensor.Pairwise && (p.hasBatch() || left != right)
	}
	return !c.lanewise || p.Symmetry == General && p.hasBatch()
}

// candidates lists the ways to arrange the product, the most promising first. Without a target, the
// tiles must write straight to the partial sums.
func (j *job) candidates(list []candidate) []candidate {
	p := j.product
	left, right := &p.Operands[Left], &p.Operands[Right]
	canStage := j.workspace.canStage(min(p.K.Len(), tensor.Leaf)) && p.Symmetry == General && left.Depth == nil && right.Depth == nil
	if j.target == nil && (p.Symmetry != General || !p.hasBatch() && (!canStage || left.even() && right.even())) {
		return append(list, candidate{choice: choices[0]}) // the caller has chosen the sides
	}
	for _, c := range choices {
		if !c.suits(p) {
			continue
		}
		if j.adopt(c); j.target == nil && !j.direct || c.orderedBy == Right && j.narrow {
			continue
		}
		options := stagings[:1+3*ints.Bit(canStage)]
		if p.hasLeaves() {
			options = stagings[ints.Bit(!j.operands[Left].even())+2*ints.Bit(!j.operands[Right].even()):][:1]
		}
		for _, c.stages = range options {
			j.stage(c.stages)
			j.chunkDepth = j.depth // the best that it can grow to
			list = append(list, candidate{c, j.cycles(true)})
			if list[len(list)-1].least < 4*prices[copyStart] { // too little for a stage to save
				break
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
		if c.least >= least || least < math.MaxFloat64 && j.overspent(least) {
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
