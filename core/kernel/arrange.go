package kernel

import (
	"cmp"
	"math"
	"slices"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// MaxLoops bounds the labels of a product that are not summed.
const MaxLoops = tensor.MaxArrayAxes

// arrangement is a product as the micro-kernels will see it: which operand is the left one, and in
// which order the rows and columns go.
type arrangement struct {
	operands [2]Operand
	family   *family
	// lanewise says that the columns are labels of both operands and that there are no rows.
	lanewise bool
	// direct says that tiles are written to the output rather than copied there from the stack.
	direct bool
	// ragged says that the output streams but that its rows are not whole cache lines.
	ragged bool
	dtype  tensor.DType
	// loops go by role, and within a role from the outermost.
	loops   []Loop
	storage [MaxLoops]Loop
}

// choice is one way to arrange a product.
type choice struct {
	swapped, lanewise bool
	// orderedBy is the tensor whose strides order the columns.
	orderedBy int
}

// byRole returns the loops of one role.
func (a *arrangement) byRole(role Role) []Loop { return byRole(a.loops, role) }

func byRole(loops []Loop, role Role) []Loop {
	first, end := 0, 0
	for _, loop := range loops {
		if loop.Role < role {
			first++
		}
		if loop.Role <= role {
			end++
		}
	}
	return loops[first:end]
}

func volume(loops []Loop) int {
	count := 1
	for _, loop := range loops {
		count *= loop.Extent
	}
	return count
}

// run is the number of elements for which the innermost of some loops are contiguous in a tensor.
func run(loops []Loop, of, elementBytes int) int {
	count := 1
	for _, loop := range slices.Backward(loops) {
		if loop.Extent > 1 && loop.Stride[of] != count*elementBytes {
			break
		}
		count *= loop.Extent
	}
	return count
}

// arrange applies a choice. Given no target, it keeps the dense order of the partial sums.
func (a *arrangement) arrange(set *Set, p *Product, target *Target, c choice) {
	a.operands, a.dtype, a.lanewise, a.loops = p.Operands, p.DType(), c.lanewise, a.storage[:0]
	if c.swapped {
		a.operands[Left], a.operands[Right] = a.operands[Right], a.operands[Left]
	}
	twins := 0
	for _, loop := range p.Loops {
		if loop.Role == Column && p.Symmetry != General {
			// While a pair of loops is ordered and merged, the column carries the row's stride too.
			for ; p.Loops[twins].Role != Row; twins++ {
			}
			loop.Stride[Left] = p.Loops[twins].Stride[Out]
			if twins++; c.swapped {
				loop.Stride[Left], loop.Stride[Out] = loop.Stride[Out], loop.Stride[Left]
			}
		} else if loop = c.apply(loop); loop.Role != Batch && p.Symmetry != General {
			continue
		}
		if loop.Extent > 1 {
			a.loops = append(a.loops, loop)
		}
	}
	a.order(target != nil, c.orderedBy, p.K.Len())
	if p.Symmetry != General {
		a.addTwins()
	}

	switch {
	case c.lanewise:
		a.family = &set.lanewise
	case p.Summation == tensor.Pairwise:
		a.family = &set.outer
	case a.paired():
		a.family = &set.compensatedComplex
	default:
		a.family = &set.compensatedReal
	}
	if a.ragged = false; target != nil && target.Streams {
		a.ragged = uintptr(target.Data)%lineBytes != 0 || slices.ContainsFunc(a.loops, func(l Loop) bool {
			return l.Stride[Out] != a.dtype.Bytes() && l.Stride[Out]%lineBytes != 0
		})
	}
	columns := a.byRole(Column)
	a.direct = target != nil && target.Plain(a.dtype) && p.Summation == tensor.Pairwise && p.Symmetry == General &&
		c.orderedBy == Out && (len(columns) == 0 || run(columns, Out, a.dtype.Bytes()) > 1)
}

func (a *arrangement) paired() bool { return a.operands[Left].DType == tensor.Complex128 }

func (c choice) apply(loop Loop) Loop {
	if c.swapped {
		loop.Role = [...]Role{Batch, Column, Row}[loop.Role]
		loop.Stride[Left], loop.Stride[Right] = loop.Stride[Right], loop.Stride[Left]
	}
	if c.lanewise {
		loop.Role = [...]Role{Column, Batch, Batch}[loop.Role]
	}
	return loop
}

// order sorts the loops, by stride if that is allowed, and merges those that follow each other.
func (a *arrangement) order(byStride bool, columnsBy, depth int) {
	// The rows follow whichever of the left operand and the output is larger.
	columns, rowsBy := 1, Out
	for _, loop := range a.loops {
		if loop.Role == Column {
			columns *= loop.Extent
		}
	}
	if depth > columns {
		rowsBy = Left
	}
	key := func(l Loop) int {
		if l.Role == Batch {
			return ints.Abs(l.Stride[Left]) + ints.Abs(l.Stride[Right]) + ints.Abs(l.Stride[Out])
		}
		return ints.Abs(l.Stride[[...]int{Row: rowsBy, Column: columnsBy}[l.Role]])
	}
	slices.SortStableFunc(a.loops, func(x, y Loop) int {
		if x.Role != y.Role || !byStride {
			return cmp.Compare(x.Role, y.Role)
		}
		return cmp.Compare(key(y), key(x))
	})
	// Past a good run of the operand, the output's order gives the copy there longer runs.
	outer := a.byRole(Column)
	for run := 1; len(outer) > 0 && run < 2*stripValues; outer = outer[:len(outer)-1] {
		run *= outer[len(outer)-1].Extent
	}
	if byStride {
		slices.SortStableFunc(outer, func(x, y Loop) int { return cmp.Compare(ints.Abs(y.Stride[Out]), ints.Abs(x.Stride[Out])) })
	}
	merged := a.loops[:0]
	for _, l := range a.loops {
		spans := [3]int{l.Extent * l.Stride[Left], l.Extent * l.Stride[Right], l.Extent * l.Stride[Out]}
		if last := len(merged) - 1; last >= 0 && merged[last].Role == l.Role && merged[last].Stride == spans {
			merged[last].Extent, merged[last].Stride = merged[last].Extent*l.Extent, l.Stride
		} else {
			merged = append(merged, l)
		}
	}
	a.loops = merged
}

// addTwins gives each column loop of a symmetric product its row loop back.
func (a *arrangement) addTwins() {
	first := len(a.byRole(Batch))
	pairs := len(a.loops) - first
	a.loops = append(a.loops, a.loops[first:]...)
	for i := first; i < first+pairs; i++ {
		column := &a.loops[i+pairs]
		a.loops[i] = Loop{Role: Row, Extent: column.Extent, Stride: [3]int{Left: column.Stride[Right], Out: column.Stride[Left]}}
		column.Stride[Left] = 0
	}
}

// choose arranges a whole product in the way that the estimate finds fastest.
func (a *arrangement) choose(set *Set, p *Product, target *Target) choice {
	var best choice
	least := math.Inf(1)
	batched := slices.ContainsFunc(p.Loops, func(l Loop) bool { return l.Role == Batch && l.Extent > 1 })
	for bits := range 8 {
		c := choice{swapped: bits&1 != 0, orderedBy: [2]int{Out, Right}[bits>>1&1], lanewise: bits&4 != 0}
		// A complex operand beside a real one must be the right one, whose pairs stay together.
		if dtypes := [2]tensor.DType{p.Operands[bits&1].DType, p.Operands[1-bits&1].DType}; dtypes[Left] < dtypes[Right] ||
			c.lanewise && (!batched || p.Summation != tensor.Pairwise || p.Symmetry != General) {
			continue
		}
		a.arrange(set, p, target, c)
		if cycles := a.cycles(set, p.K.Len()); cycles < least {
			best, least = c, cycles
		}
	}
	a.arrange(set, p, target, best)
	return best
}

// Swapped reports whether a product's operands are better exchanged, on any processor.
func Swapped(p *Product) bool {
	nominal := Set{lanes: maxLanes, outer: family{rows: maxLanes, vectors: 3}}
	pairwise := *p
	pairwise.Summation, pairwise.Loops = tensor.Pairwise, slices.DeleteFunc(slices.Clone(p.Loops), func(l Loop) bool { return l.Role == Batch })
	return new(arrangement).choose(&nominal, &pairwise, &Target{}).swapped
}

// Cycles to move one value, by how it is reached.
const (
	copyCycles      = 0.3
	transposeCycles = 0.6
	gatherCycles    = 2.5
	tileCycles      = 40 // to start and finish a tile
	batchCycles     = 150
)

// cycles estimates the product's time on one thread, leaving out what no arrangement changes.
func (a *arrangement) cycles(set *Set, depth int) float64 {
	rowLoops, columnLoops := a.byRole(Row), a.byRole(Column)
	lanes, k := a.dtype.Lanes(), float64(depth)
	rows, columns := volume(rowLoops)*a.operands[Left].DType.Lanes(), volume(columnLoops)*lanes
	runValues := a.stripRun(rows, columnLoops)

	vectors := ints.CeilDiv(runValues, set.lanes)
	strips, rowStrips := ints.CeilDiv(vectors, a.family.vectors), ints.CeilDiv(rows, a.family.rows)
	tileRows, tileVectors := float64(rows)/float64(rowStrips), float64(vectors)/float64(strips)
	// A step of k waits for the multipliers, for the loads, or for the step before it.
	step := max(tileRows*tileVectors/2, (tileRows+tileVectors+2)/2, 4)
	total := float64(columns/runValues*strips*rowStrips) * (float64(step*k) + float64(tileCycles*tensor.Leaves(depth)))

	packs := 1 + float64(rows/maxRows)
	total += float64(packs * k * float64(columns) * a.packCycles(Right, columnLoops, rows))
	if a.lanewise {
		total += float64(k * float64(columns) * a.packCycles(Left, columnLoops, rows))
	} else if a.scattered(rowLoops) {
		total += float64(k * float64(rows) * copyCycles)
	}
	if sums := float64(volume(rowLoops) * columns); !a.direct {
		element := a.dtype.Bytes()
		switch contiguous := func(l Loop) bool { return l.Stride[Out] == element }; {
		case run(columnLoops, Out, element) > 1:
			total += float64(sums * copyCycles)
		case slices.ContainsFunc(rowLoops, contiguous) || slices.ContainsFunc(columnLoops, contiguous):
			total += float64(sums * transposeCycles)
		default:
			total += float64(sums * gatherCycles)
		}
	}
	return (total + batchCycles) * float64(volume(a.byRole(Batch)))
}

func (a *arrangement) packCycles(side int, columns []Loop, rows int) float64 {
	o := &a.operands[side]
	values := run(columns, side, o.DType.Bytes()) * o.DType.Lanes()
	switch step, steps := o.step(); {
	case o.DType != a.dtype:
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

// shortestRun is the fewest contiguous values that are worth moving with vectors.
const shortestRun = 4

// fewRows is the most rows for which packing the right operand does not repay itself.
const fewRows = 32

// inPlace reports whether an operand's strips of columns are best read where they lie.
func (a *arrangement) inPlace(side int, columns []Loop, rows int) bool {
	o := &a.operands[side]
	elements := run(columns, side, o.DType.Bytes())
	return o.DType == a.dtype && rows <= fewRows && (elements == volume(columns) || elements*o.DType.Lanes() >= 2*maxLanes)
}

// stripRun is the number of values into runs of which the columns are cut before they are cut into
// strips. A strip must be contiguous wherever it is read or written in place.
func (a *arrangement) stripRun(rows int, columns []Loop) int {
	elements, element := volume(columns), a.dtype.Bytes()
	if a.direct {
		elements = run(columns, Out, element)
	}
	for side := Right; side == Right || side == Left && a.lanewise; side-- {
		if a.inPlace(side, columns, rows) {
			elements = min(elements, run(columns, side, element))
		}
	}
	return elements * a.dtype.Lanes()
}

// scattered reports whether a strip of the left operand, read in place, would strain the cache:
// its lines lie in many pages, map to few of the cache's sets, or are mostly unused.
func (a *arrangement) scattered(rows []Loop) bool {
	const compactBytes = 512 << 10
	o := &a.operands[Left]
	step, steps := o.step()
	if o.Depth != nil { // its rows are dense
		return volume(rows)*o.DType.Bytes()*tensor.Leaf > compactBytes
	}
	if step = ints.Abs(step); step <= o.DType.Bytes() && steps >= maxLanes || len(o.K) == 0 {
		return false
	}
	return !o.even() || step*min(steps, tensor.Leaf) > compactBytes || step >= 512 && step%256 == 0 || run(rows, Left, o.DType.Bytes()) == 1
}
