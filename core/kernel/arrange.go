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
	// narrow says that the tiles are one element wide, and turned that they transpose their rows.
	narrow, turned bool
	// direct says that tiles are written to the output rather than copied there from the stack.
	direct bool
	// ragged says that the output streams but that its rows are not whole cache lines.
	ragged bool
	// streams says that the output is written past the caches, and oddRows that tiles cannot do that.
	streams, oddRows bool
	dtype            tensor.DType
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
func (a *arrangement) arrange(p *Product, target *Target, c choice) {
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

	a.narrow = p.Summation == tensor.Pairwise && !c.lanewise && len(a.byRole(Column)) == 0
	if a.ragged, a.oddRows, a.streams = false, false, target != nil && target.Streams; a.streams {
		a.oddRows = slices.ContainsFunc(a.loops, func(l Loop) bool { return l.Stride[Out] != 8 && l.Stride[Out]%16 != 0 })
		a.ragged = uintptr(target.Data)%lineBytes != 0 || slices.ContainsFunc(a.loops, func(l Loop) bool {
			return l.Stride[Out] != a.dtype.Bytes() && l.Stride[Out]%lineBytes != 0
		})
	}
	columns := a.byRole(Column)
	a.direct = (target == nil || target.Plain(a.dtype) && p.Symmetry == General) &&
		c.orderedBy == Out && (len(columns) == 0 || run(columns, Out, a.dtype.Bytes()) > 1)
}

// pickFamily finds the kernels for the arrangement and its stages.
func (a *arrangement) pickFamily(set *Set, p *Product, far bool) {
	left, right := &a.operands[Left], &a.operands[Right]
	if a.turned = false; !a.narrow {
		a.family = set.familyFor(p.Summation, a.lanewise, left.DType)
		return
	}
	same := a.dots && left.Data == right.Data && left.alike(right) &&
		!slices.ContainsFunc(a.loops, func(l Loop) bool { return l.Stride[Left] != l.Stride[Right] })
	families := set.narrow
	// Where memory is asked for a whole leaf ahead, the first-level cache has room for only a few rows.
	fewer := far && p.K.Len() > narrowAheadValues && looksALeafAhead(p.K.Len())
	if p.K.First%tensor.Leaf == 0 && p.K.Len() >= maxLanes && !fewer && (a.stages[Left] || left.dense()) && (!a.dots || a.stages[Right] || right.dense()) {
		families, a.turned = set.turned, set.turned != set.narrow && (!a.dots || left.DType == right.DType)
	}
	a.family = &families[ints.Bit(a.dots)+ints.Bit(same)][left.DType.Lanes()+a.dtype.Lanes()-2]
}

// ownRole is that of the loops along which an operand is cut into strips.
func (a *arrangement) ownRole(side int) Role {
	return [...]Role{Row, Column}[ints.Bit(side == Right && !a.narrow || a.lanewise)]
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
