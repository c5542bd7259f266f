package plan

import (
	"math"
	"math/bits"
	"slices"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// grids lists the ways worth trying to arrange the ranks.
func (p *Problem) grids(triangular bool) (grids []*Grid) {
	add := func(g Grid, ok bool) {
		if g.Triangular = triangular; ok && (!triangular || g.mirrors()) {
			if grid := g.completed(); grid.feedable() {
				grids = append(grids, grid)
			}
		}
	}
	if left, right := &p.Tensors[Left], &p.Tensors[Right]; left.Everywhere && right.Everywhere && p.Tensors[Out].Everywhere && p.Ranks > 1 {
		add(Grid{Problem: p, Work: tensor.Spread{Everywhere: true, Ranks: p.Ranks}, Groups: 1, GroupStride: 1}, true)
	}
	for of := range p.Tensors {
		if !p.Tensors[of].Everywhere && !p.Streamed && p.Ranks > 1 {
			g, ok := p.following(&p.Tensors[of])
			still := ok && !g.completed().movesAny()
			add(g, ok && g.homeLabel <= p.Free)
			if still && g.relaying() {
				add(g, true)
			}
		}
	}
	for members := 1; members < 2*p.Ranks; members *= 2 {
		add(p.free(1, min(members, p.Ranks), triangular))
	}
	if !triangular && !p.Streamed && p.feeds == nil && p.Ranks > 1 {
		add(p.bestSlabs())
	}
	if p.Summation == tensor.Compensated || p.K <= tensor.Leaf || tensor.Volume(p.wholeTile()) == 0 {
		return grids
	}

	for groups := 2; groups <= p.Ranks && p.interleaved(); groups *= 2 { // a round is then one subtree
		for _, members := range slices.Compact([]int{1, p.Ranks / groups}) {
			g, ok := p.free(groups, members, triangular)
			g.InTurn = true
			add(g, ok)
		}
	}
	for members := 1; members <= p.Ranks/2; members = nextCount(members) {
		g, ok := p.free(p.Ranks/members, members, triangular)
		if !p.Streamed {
			add(g, ok)
		}
		for side := range p.Operands() {
			// The groups' homes follow an operand that is in slabs of the outermost summed label.
			if cuts := p.Tensors[side].Sides; len(cuts) == 1 && cuts[0].Along == p.Free && !cuts[0].Dealt() && (members > 1 || p.Streamed) {
				g.homes, g.homeStep, g.homeRows, g.Work.Base = cuts[0].Split, members, p.Inner(p.Free), 0
				add(g, ok)
				break
			}
		}
	}
	return grids
}

// nextCount goes 1, 2, 3, 4, 6, 8, 12 and so on.
func nextCount(count int) int { return count + max(1, 1<<bits.Len(uint(count))/4) }

// interleaved reports whether some operand's holders take turns along k.
func (p *Problem) interleaved() bool {
	return slices.ContainsFunc(slices.Concat(p.Tensors[Left].Sides, p.Tensors[Right].Sides), func(s tensor.Side) bool {
		return s.Along > p.Free || s.Along == p.Free && s.Dealt()
	})
}

// following is the grid on which a tensor stays where it is, if there is one.
func (p *Problem) following(t *Tensor) (Grid, bool) {
	g := Grid{Problem: p, Work: tensor.Spread{Base: t.Base, Ranks: p.Ranks}, Groups: 1, GroupStride: t.Holders()}
	for _, side := range t.Sides {
		switch split, _ := g.Cut(side.Along, 0); {
		case side.Parts == 1:
		case side.Along < p.Free && split == nil:
			g.Work.Sides = append(g.Work.Sides, side)
		case side.Along >= p.Free && !side.Dealt() && g.Groups == 1 && p.Summation == tensor.Pairwise:
			g.Groups, g.GroupStride, g.homes, g.homeStep, g.homeRows, g.homeLabel = side.Parts, side.Stride, side.Split, 1, p.Inner(side.Along), side.Along
		default:
			return g, false
		}
	}
	return g, true
}

// free is a grid with even homes and blocks, if the output has enough elements for the members.
func (p *Problem) free(groups, members int, triangular bool) (Grid, bool) {
	g := Grid{Problem: p, Work: tensor.Spread{Base: p.Tensors[Out].Base, Ranks: p.Ranks}, Groups: groups, GroupStride: members}
	// Runs that are a multiple of a power of two end in fewer subtrees.
	leaves, unit := tensor.Leaves(p.K), 1
	for even := max(ints.CeilDiv(leaves, groups), 1); 40*ints.CeilDiv(even, 2*unit)*2*unit <= 41*even; {
		unit *= 2
	}
	g.homes, g.homeStep, g.homeRows = tensor.RoundSplit(leaves, groups, unit), 1, tensor.Leaf

	parts := slices.Repeat([]int{1}, p.Free)
	for left := members; left > 1; {
		factor := largestPrimeFactor(left)
		label := p.cheapestCut(parts, factor)
		// A triangle is dealt along its outermost pair of labels, which leaves its tiles long runs.
		for triangular && label > 0 && p.Labels[label-1].Role == p.Labels[label].Role && p.Labels[label-1].Extent >= 8*factor*parts[label-1] {
			label--
		}
		if label < 0 {
			return g, false
		}
		parts[label], left = parts[label]*factor, left/factor
	}
	for label, stride := 0, members; label < p.Free; label++ {
		if extent := p.Labels[label].Extent; parts[label] > 1 {
			stride /= parts[label]
			side := tensor.Side{Along: label, Stride: stride, Split: evenSlabs(extent, parts[label])}
			if triangular && p.Labels[label].Role != kernel.Batch {
				// Dealing blocks round the members gives each a like share of the triangle.
				turns := 4 * max(parts[label], parts[p.Twin(label)])
				side.Split = tensor.CyclicSplit(extent, parts[label], ints.CeilDiv(extent, turns))
			}
			g.Work.Sides = append(g.Work.Sides, side)
		}
	}
	return g, true
}

// bestSlabs is the fastest of the grids that cut one label among all ranks. Unlike cheapestCut, it
// weighs how the tensors are split and laid out.
func (p *Problem) bestSlabs() (best Grid, ok bool) {
	least := math.Inf(1)
	for label, l := range p.Labels[:p.Free] {
		if l.Extent < p.Ranks {
			continue
		}
		g, _ := p.free(1, 1, false)
		g.Work.Sides = []tensor.Side{{Along: label, Stride: 1, Split: evenSlabs(l.Extent, p.Ranks)}}
		grid := g.completed()
		s := grid.sized(grid.blockTile(), usualPanelBytes, 2, fragmentBytes)
		if seconds, _ := s.estimate(); seconds < least {
			best, least, ok = g, seconds, true
		}
	}
	return best, ok
}

// evenSlabs cuts at whole vectors where that leaves the parts nearly even.
func evenSlabs(extent, parts int) tensor.Split {
	return tensor.RoundSplit(extent, parts, 1+7*ints.Bit(extent >= 64*parts))
}

func largestPrimeFactor(number int) int {
	for factor := 2; factor*factor <= number; {
		if number%factor == 0 {
			number /= factor
		} else {
			factor++
		}
	}
	return number
}

// cheapestCut picks the free label to divide by one more factor: the one that leaves a member the
// fewest inputs and the most even share. It is negative if no label is long enough.
func (p *Problem) cheapestCut(parts []int, factor int) int {
	best, least := -1, math.Inf(1)
	for cut := range p.Free {
		if parts[cut]*factor > p.Labels[cut].Extent {
			continue
		}
		sides := [...]float64{1, 1, 1}
		for label, l := range p.Labels[:p.Free] {
			sides[l.Role] *= float64(ints.CeilDiv(l.Extent, parts[label]*(1+(factor-1)*ints.Bit(label == cut))))
		}
		// An input costs as much as some hundreds of products. Outer labels win near ties, which
		// keeps blocks in long runs of memory.
		inputs := sides[kernel.Row] + sides[kernel.Column]
		if cost := sides[kernel.Batch] * (float64(sides[kernel.Row]*sides[kernel.Column]) + float64(200*inputs)); cost < 0.995*least {
			best, least = cut, cost
		}
	}
	return best
}

// mirrors reports whether every tile's mirror image is another tile, and has the same holders.
func (g *Grid) mirrors() bool {
	paired := func(s tensor.Side) bool { return s.Parts > 1 && g.Labels[s.Along].Role != kernel.Batch }
	unlike := func(s tensor.Side) bool {
		twin, _ := g.Cut(g.Twin(s.Along), 0)
		return paired(s) && (!s.Dealt() || twin != nil && twin.Cycle() != s.Cycle())
	}
	return !slices.ContainsFunc(g.Tensors[Out].Sides, paired) && !slices.ContainsFunc(g.Work.Sides, unlike)
}

// completed fills in what follows from the grid's choices.
func (g Grid) completed() *Grid {
	g.Members, g.Echoes = g.Work.Holders(), 1
	if g.Tensors[Out].Everywhere && !g.Work.Everywhere {
		dense := g.GroupStride == g.Members && !slices.ContainsFunc(g.Work.Sides, func(s tensor.Side) bool { return s.Stride >= g.Members })
		if g.Echoes = g.Groups; dense {
			g.Echoes = g.Ranks / g.Members
		}
	}
	for of := range g.Tensors {
		g.aligned[of] = g.holdsOwnBlocks(of)
	}
	if g.longestRun = g.K; g.Groups > 1 && !g.InTurn && g.Executor == Auto {
		tree, longest, busy, nodes := tensor.Tree(tensor.Leaves(g.K)), 0, 0, 0
		for group := range g.Groups {
			if run := g.run(group); run.Len() > 0 {
				longest, busy = max(longest, run.Len()), busy+1
				g.straddle, g.lead = max(g.straddle, run.End-g.home(group+1)), max(g.lead, g.home(group)-run.First)
				if group < 2 || group == g.Groups/2 {
					nodes = max(nodes, tree.Height(run.First/tensor.Leaf, tensor.Leaves(run.End)))
				}
			}
		}
		if g.longestRun, g.merges = longest, (nodes+bits.Len(uint(busy-1))-1)*ints.Bit(busy > 1); g.Relays {
			g.longestRun = g.homes.Largest() * g.homeRows * g.rounds()
		}
		if g.recurs() {
			g.merges = g.runSubtrees()
		}
	}
	return &g
}

func (g *Grid) holdsOwnBlocks(of int) bool {
	t := &g.Tensors[of]
	if t.Everywhere || g.Work.Everywhere {
		return of == Out && (g.Work.Everywhere || g.Ranks == 1)
	}
	matched, homes := 0, g.Groups == 1 || of == Out && (g.InTurn || g.recurs() || g.run(0).Len() > 0)
	for _, side := range t.Sides {
		same := func(work tensor.Side) bool {
			return work.Along == side.Along && work.Stride == side.Stride && work.Source == side.Source && work.Same(&side.Split)
		}
		switch {
		case side.Parts == 1:
		case slices.ContainsFunc(g.Work.Sides, same):
			matched++
		case side.Along == max(g.homeLabel, g.Free) && side.Parts == g.Groups && side.Stride == g.GroupStride && !g.InTurn &&
			g.homeStep == 1 && g.homeRows == g.Inner(side.Along) && g.homes.Same(&side.Split):
			homes = true
		default:
			return false
		}
		// A diagonal has a second axis, which is not split alike.
		if label := side.Along; side.Dealt() && slices.Index(t.Labels, label) != len(t.Labels)-1-slices.Index(reversed(t.Labels), label) {
			return false
		}
	}
	return homes && matched == len(g.Work.Sides) && t.Base == g.Work.Base && g.Executor == Auto
}

func reversed(values []int) []int {
	values = slices.Clone(values)
	slices.Reverse(values)
	return values
}

// wholeTile is the extent of each free label.
func (p *Problem) wholeTile() []int {
	extents := make([]int, p.Free)
	for label := range extents {
		extents[label] = p.Labels[label].Extent
	}
	return extents
}
