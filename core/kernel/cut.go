package kernel

import (
	"math"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// A cut multiplies the blocks along a loop by about one of these.
const smallCut, largeCut, largestCut = 1.5, 4, 16

// fit cuts the blocks until they fit the workspace, and the threads get even shares. Each step cuts the
// loop that adds the least time.
func (b *blocking) fit(threads int) {
	for {
		evenly := b.fullness() <= 1
		if evenly && !b.uneven(threads) {
			return
		}
		// A cut that saves nothing yet, because of padding, still counts for a little.
		excess := func() float64 {
			return math.Log(b.fullness()) + math.Log(float64(b.elements(true)))/[...]float64{1000, 1}[ints.Bit(evenly)]
		}
		best, size, least := -1, 0, math.Inf(1)
		cycles, was := b.cycles(false), excess()
		try := func(i int) {
			// Outer loops win ties, which keeps a block in one piece of memory.
			if now := excess(); now < was {
				if cost := (b.cycles(false) - cycles) / (was - now); cost < least {
					best, size, least = i, b.size[i], cost
				}
			}
		}
		if fullness := b.fullness(); fullness > 2*smallCut {
			b.overCuts(min(fullness, largestCut), false, try)
		}
		b.overCuts(smallCut, evenly, try)
		if best < 0 {
			return
		}
		b.resize(best, size)
	}
}

// polish makes one loop's blocks smaller, or larger, or both of those, for as long as that saves time
// and the planning does not cost too much of it. It returns the cycles that are left.
func (b *blocking) polish() (least float64) {
	if b.fullness() > 1 {
		return math.Inf(1)
	}
	least = b.cycles(false)
	for best, cut := b.cutting, b.blocks() > 1; cut || !b.overspent(least); cut = false {
		before := least
		try := func(int) {
			if b.fullness() <= 1 {
				if cycles := b.cycles(false); cycles < least {
					best, least = b.cutting, cycles
				}
			}
		}
		b.overGrowths(try)
		b.overCuts(smallCut, false, try)
		b.overCuts(largeCut, false, try)
		if least > 0.99*before && !b.overspent(least) {
			b.overCuts(smallCut, false, func(cut int) {
				b.overGrowths(func(grown int) {
					if grown != cut {
						try(grown)
					}
				})
			})
		}
		if b.cutting = best; least > 0.995*before {
			break
		}
	}
	return least
}

// overspent reports whether planning has taken a fair share of a product's cycles.
func (b *blocking) overspent(cycles float64) bool {
	const estimateCycles, share, most = 1500, 0.25, 3000
	return float64(b.estimates)*estimateCycles > share*cycles || b.estimates > most
}

// overCuts visits the plan with each loop cut into about that many times the blocks.
func (b *blocking) overCuts(factor float64, evenly bool, visit func(loop int)) {
	var taken [Column + 1]bool
	for i, l := range b.loops {
		if was := b.size[i]; was > 1 && !taken[l.Role] && !b.follows(i) {
			taken[l.Role] = b.ranges
			b.resize(i, b.smaller(i, factor, evenly))
			visit(i)
			b.resize(i, was)
		}
	}
}

// overGrowths visits the plan with each loop cut less, and then with twice the chunk of k.
func (b *blocking) overGrowths(visit func(loop int)) {
	for i, l := range b.loops {
		if was := b.size[i]; was < l.Extent && !b.ranges && !b.follows(i) {
			size := max(ints.CeilDiv(l.Extent, b.piecesOf(i)*2/3), was+1)
			b.resize(i, min(ints.RoundUp(size, [...]int{1, maxLanes}[ints.Bit(size > maxLanes/2)]), l.Extent))
			visit(i)
			b.resize(i, was)
		}
	}
	if was := b.chunkDepth; was < b.depth {
		b.chunkDepth = min(2*was, b.depth)
		visit(len(b.loops))
		b.chunkDepth = was
	}
}

// follows reports whether a loop is cut as its twin is.
func (b *blocking) follows(i int) bool { return b.symmetric && b.loops[i].Role == Column }

// resize keeps the rows and columns of a symmetric product alike.
func (b *blocking) resize(i, size int) {
	if b.size[i] = size; b.symmetric && b.loops[i].Role == Row {
		b.size[i+len(b.byRole(Row))] = size
	}
}

// smaller is the next size for a loop that gives more blocks, in whole tiles if it can. To cut evenly,
// it stays close to the exact size.
func (b *blocking) smaller(i int, factor float64, evenly bool) int {
	extent, pieces := b.loops[i].Extent, b.piecesOf(i)
	size := min(ints.CeilDiv(extent, max(pieces+1, int(factor*float64(pieces)))), b.size[i]-1)
	if extent%size == 0 && (size%maxLanes == 0 || b.loops[i].Role == Batch || i < len(b.loops)-1 && b.loops[i+1].Role == b.loops[i].Role) {
		return size // every block has the same tables
	}
	for _, unit := range [...]int{stripValues, maxLanes} {
		if rounded := ints.RoundUp(size, unit); ints.CeilDiv(extent, rounded) > pieces && 8*rounded <= 9*size+8*maxLanes*ints.Bit(!evenly) {
			return rounded
		}
	}
	if size > maxLanes && !evenly {
		return size / maxLanes * maxLanes
	}
	return size
}

func (b *blocking) uneven(threads int) bool {
	count := b.blocks()
	if b.symmetric && threads > 1 { // the blocks on the diagonal are half the work of the others
		return count < 8*threads
	}
	// Where the blocks are many, a thread that claims small ones at an edge takes more of them.
	return 20*count < 19*ints.RoundUp(count, threads) || count < 4*threads && b.imbalance(threads) > 1.15 && threads > 1
}

// imbalance bounds the busiest thread's work, over the mean.
func (b *blocking) imbalance(threads int) float64 {
	return float64(ints.RoundUp(b.blocks(), threads)) * float64(b.elements(true)) / float64(volume(b.loops))
}

// fullness is 1 for a block that is within its limits, and grows with each one that it exceeds.
func (b *blocking) fullness() float64 {
	rows, _ := b.shape()
	most := b.workspace.Rows
	if b.narrow || !b.scattered(b.byRole(Row), b.depth) { // they need no packing
		most = maxRows
	}
	// Where only the left operand is large, a few of its rows at a time make long streams.
	if step, steps := b.operands[Left].step(); b.narrow && step == b.operands[Left].DType.Bytes() && steps > tensor.Leaf && !b.stages[Left] {
		most = b.family.rows * [...]int{16, 1}[ints.Bit(b.far[Left] && looksALeafAhead(b.depth))]
	}
	over := func(amount, limit int) float64 { return max(float64(amount)/(float64(limit)+0.5), 1) }
	return over(rows, most) * over(b.mostStrips(), maxStrips) * over(b.stackBytes()+b.stageBytes(), b.workspace.ScratchBytes)
}
