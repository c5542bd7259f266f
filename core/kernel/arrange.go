package kernel

import (
	"cmp"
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
	choice
	// narrow says that the tiles are one element wide.
	narrow bool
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
	swapped bool
	// lanewise says that the columns are labels of both operands and that there are no rows.
	lanewise bool
	// dots says that every label is a row, whichever operands have it, and that there are no columns.
	dots bool
	// orderedBy is the tensor whose strides order the columns.
	orderedBy int
	// stages says which operands are staged.
	stages [2]bool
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

// arrange applies a choice. Given no target, the output is partial sums.
func (a *arrangement) arrange(set *Set, p *Product, target *Target, c choice) {
	a.operands, a.dtype, a.choice, a.loops = c.operands(p), p.DType(), c, a.storage[:0]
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

	switch a.narrow = p.Summation == tensor.Pairwise && !c.lanewise && len(a.byRole(Column)) == 0; {
	case c.lanewise && p.Summation == tensor.Pairwise:
		a.family = &set.lanewise
	case c.lanewise:
		a.family = &set.compensatedLanewise
	case a.narrow:
		a.family = a.narrowFamily(set, p.K)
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
	a.direct = (target == nil || target.Plain(a.dtype) && p.Symmetry == General) &&
		c.orderedBy == Out && (len(columns) == 0 || run(columns, Out, a.dtype.Bytes()) > 1)
}

func (a *arrangement) narrowFamily(set *Set, k tensor.Span) *family {
	left, right := &a.operands[Left], &a.operands[Right]
	same := a.dots && left.Data == right.Data && left.alike(right) &&
		!slices.ContainsFunc(a.loops, func(l Loop) bool { return l.Stride[Left] != l.Stride[Right] })
	families := set.narrow
	if k.First%tensor.Leaf == 0 && k.Len() >= maxLanes && (a.stages[Left] || left.dense()) && (!a.dots || a.stages[Right] || right.dense()) {
		families = set.turned
	}
	return &families[ints.Bit(a.dots)+ints.Bit(same)][left.DType.Lanes()+a.dtype.Lanes()-2]
}

func (a *arrangement) paired() bool { return a.operands[Left].DType == tensor.Complex128 }

func (c choice) operands(p *Product) [2]Operand {
	return [2]Operand{p.Operands[ints.Bit(c.swapped)], p.Operands[ints.Bit(!c.swapped)]}
}

func (c choice) apply(loop Loop) Loop {
	if c.swapped {
		loop.Role = [...]Role{Batch, Column, Row}[loop.Role]
		loop.Stride[Left], loop.Stride[Right] = loop.Stride[Right], loop.Stride[Left]
	}
	if c.lanewise {
		loop.Role = [...]Role{Column, Batch, Batch}[loop.Role]
	} else if c.dots {
		loop.Role = Row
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
		if last := len(merged) - 1; last >= 0 && merged[last].Role == l.Role && merged[last].Stride == spans && !l.leaves && !merged[last].leaves {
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

// shortestRun is the fewest contiguous values that are worth moving with vectors.
const shortestRun = 4

// fewRows is the most rows for which packing the right operand does not repay itself.
const fewRows = 32

// inPlace reports whether an operand's strips of columns are best read where they lie.
func (a *arrangement) inPlace(side int, columns []Loop, rows int) bool {
	o := &a.operands[side]
	elements := run(columns, side, o.DType.Bytes())
	return o.DType == a.dtype && (a.stages[side] ||
		(rows <= fewRows || len(columns) == 0) && (elements == volume(columns) || elements*o.DType.Lanes() >= 2*maxLanes))
}

// stripRun is the number of values into runs of which the columns are cut before they are cut into
// strips. A strip must be contiguous wherever it is read or written in place.
func (a *arrangement) stripRun(rows int, columns []Loop) int {
	elements, element := volume(columns), a.dtype.Bytes()
	if a.direct {
		elements = run(columns, Out, element)
	}
	for side := Right; side == Right || side == Left && a.lanewise; side-- {
		if !a.stages[side] && a.inPlace(side, columns, rows) {
			elements = min(elements, run(columns, side, element))
		}
	}
	return elements * a.dtype.Lanes()
}

// scattered reports whether a strip of the left operand, read in place, would strain the cache:
// its lines lie in many pages, map to few of the cache's sets, or are mostly unused.
func (a *arrangement) scattered(rows []Loop, depth int) bool {
	const compactBytes = 512 << 10
	o := &a.operands[Left]
	step, steps := o.step()
	if o.Depth != nil { // its rows are dense
		return volume(rows)*o.DType.Bytes()*tensor.Leaf > compactBytes
	}
	if step = ints.Abs(step); step <= o.DType.Bytes() && steps >= maxLanes || depth <= maxLanes || a.stages[Left] {
		return false
	}
	return !o.even() || step*min(steps, tensor.Leaf) > compactBytes || step >= 512 && step%256 == 0 || run(rows, Left, o.DType.Bytes()) == 1
}
