package sparse

import (
	"math/bits"
	"slices"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// A long pairwise sum with a small result is shared out along k: a further free label numbers its
// subtrees, and a second stage adds those up the tree, which gives the same bits.

// subtree is that label. No subscript can be it.
const subtree = '#'

// mostSubtrees is into how many the sum can be divided at little cost, or zero. It follows from the
// blocks alone, and not from where they lie.
func (p *problem) mostSubtrees(sizes *operands) int {
	const fewest, most, inputPerOutput = 4, 4096, 32
	bytes, elements := sizes.bytes[left]+sizes.bytes[right], p.volume(kernel.Batch, kernel.Row, kernel.Column)
	count := min(bytes/Limits.SubtreeBytes, int(float64(bytes)/(inputPerOutput*8*elements)), tensor.Leaves(p.k), most)
	if p.summation != tensor.Pairwise || count < fewest || bytes < fewest*fewest*Limits.SubtreeBytes || elements > float64(16*Limits.Area) ||
		p.volume(kernel.Batch, kernel.Row, kernel.Column, summed)*most > MaxElements || len(p.terms[out].names) == tensor.MaxArrayAxes {
		return 0
	}
	return count
}

// subtreeLeaves is the size of the subtrees into which the sum is divided, or zero if its rows or
// columns keep all threads busy and each of them lies on one rank.
func (p *planner) subtreeLeaves(problem *problem, sizes *operands) (int, error) {
	count := problem.mostSubtrees(sizes)
	if problem.positiveZeros = count > 0; count == 0 {
		return 0, nil
	}
	larger := ints.Bit(sizes.bytes[right] >= sizes.bytes[left])
	strips, wanted := problem.tileStrips(larger), Limits.ThreadCells*sizes.threads
	clash, err := p.findClash(strips)
	if err != nil {
		return 0, err
	}
	all, err := p.Survey(len(strips), ints.Bit(clash != nil))
	if err != nil {
		return 0, err
	}
	total, _ := column(all, 0)
	length := int(problem.volume(kernel.Batch, kernel.Row+kernel.Role(larger))) // large tiles are cut into cells
	if clashes, _ := column(all, 1); clashes == 0 && max(total, length/Limits.Side) >= wanted {
		return 0, nil
	}
	if p.Ranks > 1 { // the more subtrees there are to a tile, the fewer of them straddle ranks
		const pieceBytes = 16 << 10
		each := max(sizes.bytes[larger]/max(sizes.blocks[larger], 1)/pieceBytes, 2)
		wanted = max(wanted, min(each, count)*min(problem.inherited(problem.having(summed)[0]).Tiles(), count))
	}
	return 1 << bits.Len(uint(tensor.Leaves(problem.k)/min(count, wanted)-1)), nil
}

// tileStrips lists the keys of an operand's blocks without their tiles along summed labels, each once.
func (p *problem) tileStrips(side int) []int {
	t := &p.terms[side]
	var tiles, kept tileArray
	for axis, name := range t.names {
		kept[axis] = ints.Bit(p.labels[p.labelOf(name)].role != summed)
	}
	strips := table[int](p.allowance, t.Len())
	for block, key := range t.keys {
		for axis := range t.tilesOf(key, &tiles) {
			tiles[axis] *= kept[axis]
		}
		strips[block] = t.keyOf(tiles[:])
	}
	sortBy(p.allowance, strips, func(strip *int) int { return *strip })
	return slices.Compact(strips)
}

// divided is the same problem with a sum for each subtree of that many leaves.
func (p problem) divided(leaves int) *problem {
	p.span = leaves * tensor.Leaf
	p.labels = slices.Concat([]label{{name: subtree, extent: ints.CeilDiv(p.k, p.span), role: kernel.Batch}}, p.labels)
	p.terms[out].names = slices.Concat([]rune{subtree}, p.terms[out].names)
	p.outermost = p.having(summed)[0]
	return &p
}

// clipToSubtree keeps the coordinates of the outermost summed label that have a k in a subtree.
func (p *problem) clipToSubtree(t *track, number int) {
	weight := p.labels[p.outermost].weight
	t.clip(number*p.span/weight, ints.CeilDiv((number+1)*p.span, weight))
}

// visitSubtrees visits the part of the current piece in each subtree that it may have a k of. Each
// adds that much to the key.
func (c *cutter) visitSubtrees(step int, p piece) {
	first, last, whole := 0, 0, &c.parts[c.outermost]
	for l := c.outermost; l < len(c.parts); l++ {
		first, last = first+c.parts[l].first*c.problem.labels[l].weight, last+(c.parts[l].end()-1)*c.problem.labels[l].weight
	}
	first, last = first/c.span, last/c.span
	for number := first; number <= last; number++ {
		part, next := *whole, p
		if c.clipToSubtree(&part, number); part.count == 0 {
			continue
		}
		if next.key, next.depth = p.key+number*step, p.depth/float32(last+1-first); c.stored[c.outermost] {
			next.bytes = p.bytes / whole.count * part.count
		}
		c.visit(next)
	}
}
