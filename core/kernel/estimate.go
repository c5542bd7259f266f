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
		if cycles := a.cycles(set, p.K.Len(), pieceBytes*ints.Bit(p.Symmetry == General)); cycles < least {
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
	pairwise := *p
	pairwise.Summation, pairwise.Loops = tensor.Pairwise, slices.DeleteFunc(slices.Clone(p.Loops), func(l Loop) bool { return l.Role == Batch })
	var a arrangement
	a.choose(&nominal, &pairwise, &Target{}, 0)
	return a.swapped
}

// Cycles to move one value, by how it is reached.
const (
	copyCycles      = 0.3
	transposeCycles = 0.7
	gatherCycles    = 1.2
	stageCycles     = 0.9
	// lineCycles is for a value whose cache line is fetched for it alone.
	lineCycles = 5
)

// Cycles to start and finish something.
const (
	tileCycles     = 25
	callCycles     = 50 // of a kernel
	positionCycles = 150
	pieceCycles    = 2000
)

// cycles estimates the product's time on one thread, leaving out what no arrangement changes. It
// notes the operands that are better staged.
func (a *arrangement) cycles(set *Set, depth, pieceBytes int) float64 {
	rowLoops, columnLoops := a.byRole(Row), a.byRole(Column)
	k, batch := float64(depth), float64(volume(a.byRole(Batch)))
	rows, columns := volume(rowLoops)*a.operands[Left].DType.Lanes(), volume(columnLoops)*a.dtype.Lanes()
	runValues := a.stripRun(rows, columnLoops)

	vectors := ints.CeilDiv(runValues, set.lanes)
	strips, rowStrips := ints.CeilDiv(vectors, a.family.vectors), ints.CeilDiv(rows, a.family.rows)
	tileRows, tileVectors := float64(rows)/float64(rowStrips), float64(vectors)/float64(strips)
	// A step of k waits for the multipliers, for the loads, or for the step before it.
	step := max(tileRows*tileVectors/2, (tileRows+tileVectors+2)/2, 4)
	if a.narrow {
		step = 4
	}
	tiles, brief := float64(columns/runValues*strips*rowStrips), step*k <= briefCycles || a.narrow
	total := tiles * (float64(step*k) + float64(tensor.Leaves(depth))*(tileCycles+tileRows*tileVectors+float64(callCycles*ints.Bit(!brief))))

	arithmetic, packs, reached := total, false, [2][]Loop{rowLoops, columnLoops}
	if a.lanewise || a.dots {
		reached[ints.Bit(a.dots)] = reached[ints.Bit(a.lanewise)]
	}
	wastes := [2]float64{a.waste(Left, reached[Left], depth), a.waste(Right, reached[Right], depth)}
	for side := range a.operands {
		values, others := columns, rows
		each := a.packCycles(side, columnLoops, rows)
		if side == Left && !a.lanewise {
			values, others, each = rows, columns, copyCycles*float64(ints.Bit(a.scattered(rowLoops) && columns > 2*stripValues))
		} else if a.dots {
			values, others = rows, columns
		}
		o := &a.operands[side]
		each = (each + lineCycles*wastes[side]) * float64(1+others/maxRows)
		// Staging is done again for each block, whose sides are short if both operands need room.
		staged := stageCycles*(1+float64(others*ints.Bit(wastes[1-side] > 0))/64) + copyCycles*float64(ints.Bit(others > fewRows)) + pieceCycles/(batch*k*float64(values))
		if side == Left && a.lanewise && o.DType != a.dtype || !a.contiguous(side) {
			staged += gatherCycles
		}
		// An operand that is the same for the innermost loops of the batch stays packed.
		count := k * float64(values)
		for _, l := range slices.Backward(a.byRole(Batch)) {
			if l.Stride[side] != 0 {
				break
			}
			count /= float64(l.Extent)
		}
		// Pieces are smaller than blocks and overlap less, which only a large saving makes up for.
		if a.stages[side] = count*(each-staged) > arithmetic/4 && o.leavesForLines()*tensor.Leaf*o.DType.Bytes() < pieceBytes/4; a.stages[side] {
			each = staged
		}
		packs, total = packs || each > 0 && !a.stages[side], total+each*count
	}
	if packs || !brief {
		total += positionCycles
	}
	sums, element := float64(volume(rowLoops)*columns), a.dtype.Bytes()
	switch values := float64(run(columnLoops, Out, element) * a.dtype.Lanes()); {
	case a.direct:
		// Stores that fill a small part of a line leave the rest to tiles that may come much later.
		total += sums * 2 / (values + 1) * float64(ints.Bit(len(columnLoops) > 0 || run(rowLoops, Out, element) == 1))
	case values >= shortestRun:
		total += sums * (copyCycles + 2/values)
	default:
		total += sums * transposeCycles
	}
	return total * batch
}

// contiguous reports whether an operand is so along any label.
func (a *arrangement) contiguous(side int) bool {
	o := &a.operands[side]
	return slices.ContainsFunc(a.loops, func(l Loop) bool { return l.Stride[side] == o.DType.Bytes() }) ||
		slices.ContainsFunc(o.K, func(axis tensor.Axis) bool { return axis.Stride == o.DType.Bytes() })
}

// waste is the share of an operand's cache lines that a leaf of some loops leaves for other leaves
// or positions of the batch.
func (a *arrangement) waste(side int, loops []Loop, depth int) float64 {
	o, used, all := &a.operands[side], 1, 1
	if o.Depth != nil {
		return 0
	}
	within := func(extent, stride int) int {
		if stride = ints.Abs(stride); stride == 0 || stride >= lineBytes {
			return 1
		}
		return min(extent, ints.CeilDiv(lineBytes, stride))
	}
	bytes := o.DType.Bytes() * depth
	for _, l := range a.loops {
		all, bytes = all*within(l.Extent, l.Stride[side]), bytes*max(1, l.Extent*ints.Bit(l.Stride[side] != 0))
	}
	for _, l := range loops {
		used *= within(l.Extent, l.Stride[side])
	}
	left := min(depth, tensor.Leaf)
	for _, axis := range slices.Backward(o.K) {
		used, all = used*within(min(left, axis.Extent), axis.Stride), all*within(axis.Extent, axis.Stride)
		left = ints.CeilDiv(left, axis.Extent)
	}
	if line := lineBytes / o.DType.Bytes(); bytes > caches.first {
		return (1/float64(min(used, line)) - 1/float64(min(all, line))) / float64(o.DType.Lanes())
	}
	return 0
}

func (a *arrangement) packCycles(side int, columns []Loop, rows int) float64 {
	o := &a.operands[side]
	values := run(columns, side, o.DType.Bytes()) * o.DType.Lanes()
	switch step, steps := o.step(); {
	case o.DType != a.dtype && (side == Right || a.lanewise):
		return gatherCycles
	case a.inPlace(side, columns, rows):
		return 0
	case values >= shortestRun:
		return copyCycles * float64(values+maxLanes) / float64(values)
	case step == o.DType.Bytes() && steps >= shortestRun:
		return transposeCycles * float64(steps+maxLanes) / float64(steps)
	}
	return gatherCycles
}

// cyclesAcrossLeaves estimates a product's time with its leaves as the lanes.
func (a *arrangement) cyclesAcrossLeaves(p *Product) float64 {
	sums := volume(p.Loops)
	if sums*a.dtype.Lanes() > maxLanes {
		return math.Inf(1)
	}
	each := float64(1+a.dtype.Lanes())/2 + stageCycles*float64(ints.Bit(!p.Operands[Left].even())+ints.Bit(!p.Operands[Right].even()))
	return float64(sums*p.K.Len())*each + pieceCycles
}
