package plan

import (
	"math/bits"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// Where operands are in slabs of an inner summed label, k comes round to each holder again and again.
// A grid that recurs gives a group the leaves that start in its home in every round. The subtrees of
// a run cannot wait for their siblings, which may be in the group's own later runs, so all go to the
// first group.

// leastRecurringRun leaves a run some leaves of its own between the two that it shares.
const leastRecurringRun = 2 * tensor.Leaf

// recurring makes a grid's homes follow a side along an inner summed label, if its runs are long enough.
func (g *Grid) recurring(side *tensor.Side) bool {
	g.Groups, g.GroupStride, g.homes, g.homeStep, g.homeRows = side.Parts, side.Stride, side.Split, 1, g.Inner(side.Along)
	g.InTurn, g.Recurs, g.homeLabel = true, true, side.Along
	for part := range side.Parts {
		if side.Count(part)*g.homeRows < leastRecurringRun {
			return false
		}
	}
	return g.feeds == nil
}

// round is the number of values of k after which the homes repeat.
func (g *Grid) round() int { return g.homes.Extent * g.homeRows }

// homeIn is a group's own values of k in one round.
func (g *Grid) homeIn(round, group int) tensor.Span {
	start := round * g.round()
	return tensor.Span{First: start + g.homes.Start(group)*g.homeRows, End: start + g.homes.Start(group+1)*g.homeRows}
}

func (g *Grid) runIn(round, group int) tensor.Span {
	home := g.homeIn(round, group)
	return tensor.Span{First: min(ints.RoundUp(home.First, tensor.Leaf), g.K), End: min(ints.RoundUp(home.End, tensor.Leaf), g.K)}
}

// roundOf gives the run that has a value of k.
func (g *Grid) roundOf(k int) (round, group int) {
	k -= k % tensor.Leaf
	return k / g.round(), g.homeOf(k % g.round())
}

// firstRecurring is firstOfGroup on a grid that recurs.
func (p *Part) firstRecurring(k int) int {
	round, _ := p.roundOf(k)
	run := p.runIn(round, p.Group)
	if k >= run.End {
		run = p.runIn(round+1, p.Group)
	}
	return max(k, run.First)
}

// runSubtrees bounds the subtrees of one run, and the height of its stack.
func (g *Grid) runSubtrees() int {
	return 2 * bits.Len(uint(tensor.Leaves(g.homes.Largest()*g.homeRows)))
}
