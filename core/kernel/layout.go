package kernel

import (
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// layout is the tables that cut a block of one shape into tiles.
type layout struct {
	kernels                    *family
	rows, stripRows, rowStrips int // rows count values
	// group is the number of strips of columns that are packed and used together.
	group int
	// stepDepth is how much of a leaf is taken at a time.
	stepDepth int
	// alike says that both operands of a lanewise product have one layout, so they may be one array.
	alike bool
	// aligned says that the output streams, and that the tiles cover whole lines of it.
	aligned bool

	sumRows, outRows [maxRows]int
	chainRows        [maxLanes]int
	columns          [maxStrips]column
	storeSteps       []Step
	aheadPlan

	axes  [MaxLoops + 1]tensor.Axis
	steps [MaxLoops]Step
}

// column is one strip of columns.
type column struct {
	first, width         int // in values
	vectors, lanes, edge int
	offsets              [3]int // by the kind of place
}

// flatten returns one tensor's axes along some loops, in the given storage.
func flatten(into tensor.Axes, loops []Loop, of int) tensor.Axes {
	for _, loop := range loops {
		into = into.With(loop.Extent, loop.Stride[of])
	}
	return into
}

// layOut fills the tables for the current block.
func (w *worker) layOut() {
	rowLoops, columnLoops := byRole(w.block.loops, Row), byRole(w.block.loops, Column)
	rowElements, values := volume(rowLoops), volume(columnLoops)*w.dtype.Lanes()
	w.rows = rowElements * w.operands[Left].DType.Lanes()
	switch w.kernels = w.family; {
	case w.family != &w.set.outer:
	case values == 1:
		w.kernels = &w.set.column
	case w.rows <= 2 && w.inPlace(Right, columnLoops, w.rows):
		w.kernels = &w.set.flat
	}
	w.rowStrips = ints.CeilDiv(w.rows, w.kernels.rows)
	w.stripRows = ints.RoundUp(ints.CeilDiv(w.rows, w.rowStrips), w.operands[Left].DType.Lanes())
	w.takeStack(rowElements * values)

	strips := w.cutColumns(columnLoops, values)
	outRows := flatten(w.axes[:0], rowLoops, Out)
	outRows.Fill(0, w.outRows[:rowElements])
	for _, axis := range outRows {
		w.aligned = w.aligned && axis.Stride%lineBytes == 0
	}
	if w.stack == w.sums {
		copy(w.sumRows[:], w.outRows[:rowElements])
	} else {
		tensor.Axes{{Extent: rowElements, Stride: 8 * values}}.Fill(0, w.sumRows[:rowElements])
	}
	w.storeSteps = w.steps[:len(rowLoops)+len(columnLoops)]
	for i, stride := len(w.storeSteps)-1, w.dtype.Bytes(); i >= 0; i-- {
		loop := w.block.loops[len(w.block.loops)-len(w.storeSteps)+i]
		w.storeSteps[i], stride = Step{loop.Extent, loop.Stride[Out], stride}, stride*loop.Extent
	}

	w.right.cutColumns(w, Right, columnLoops, strips)
	if w.lanewise {
		w.left.cutColumns(w, Left, columnLoops, strips)
		w.alike = w.left.alike(&w.right)
	} else {
		w.left.cutRows(w, rowLoops, w.scattered(rowLoops) && len(strips) > 2)
	}
	// Equal groups, since a small last one would cost a whole pass over the rows.
	most := min(w.right.capacity(), max(cacheBytes/2/w.right.stripBytes, 1))
	if w.lanewise {
		most = min(most, w.left.capacity())
	}
	w.group = ints.CeilDiv(len(strips), ints.CeilDiv(len(strips), most))
	// With one strip of rows, the time goes into reading long rows of the right operand. Memory
	// delivers a few of them at a time far faster than a whole leaf's.
	const rowsAtOnce, longRow = 32, 4096
	step, _ := w.right.operand.step()
	if w.stepDepth = tensor.Leaf; w.rowStrips == 1 && !w.right.packs && w.family == &w.set.outer &&
		ints.Abs(step) >= longRow && 8*values >= longRow && 8*w.rows*values <= len(w.right.buffer) {
		w.stepDepth, w.group = rowsAtOnce, 4
		tensor.Axes{{Extent: w.rows, Stride: 8 * values}}.Fill(0, w.chainRows[:w.rows])
	}
	w.planAhead()
}

// takeStack picks the partial sums for blocks of that many values.
func (w *worker) takeStack(count int) {
	if w.stack = w.sums; w.sums != nil && w.k.First == w.product.K.First {
		return
	}
	w.stack = &w.own
	w.own = Sums{Stack: w.ownEntries[:0], Tree: tensor.Tree(tensor.Leaves(w.product.K.End)), Start: w.k.First / tensor.Leaf}
	if w.sums != nil {
		w.own.Tree = w.sums.Tree
	}
	height := w.ownHeight()
	if w.byLeaves {
		height = maxHeight
	}
	for memory := w.stackMemory; len(memory) >= 8*count && len(w.own.Stack) < height; {
		w.own.Stack = append(w.own.Stack, values(unsafe.Pointer(&memory[0]), 0, count))
		memory = memory[min(ints.RoundUp(8*count, lineBytes), len(memory)):]
	}
}

// cutColumns cuts each run of columns into strips of nearly equal numbers of vectors.
func (w *worker) cutColumns(loops []Loop, values int) []column {
	runValues, set := w.stripRun(w.rows, loops), w.set
	vectors := ints.CeilDiv(runValues, set.lanes)
	widest := w.kernels.vectors
	if w.rowStrips == 1 && vectors > widest && w.kernels != &set.flat { // a strip's one tile must prefetch all of the next
		widest = min(widest, 2)
	}
	parts := tensor.EvenSplit(vectors, ints.CeilDiv(vectors, widest))
	out := flatten(w.axes[:0], loops, Out).With(w.dtype.Lanes(), 8)
	w.aligned = w.target != nil && w.target.Streams
	strips := w.columns[:0]
	for start := 0; start < values; start += runValues {
		for part := range parts.Parts {
			first := parts.Start(part) * set.lanes
			c := column{first: start + first, width: min(parts.Start(part+1)*set.lanes, runValues) - first}
			c.vectors, c.lanes = set.split(c.width)
			c.edge, c.offsets = set.edge(c.lanes), [...]int{8 * c.first, out.Offset(c.first), 8 * c.first}
			if w.stack == w.sums {
				c.offsets[inSums] = c.offsets[inOutput]
			}
			w.aligned = w.aligned && (c.offsets[inOutput]|8*c.width)%lineBytes == 0
			strips = strips[:len(strips)+1]
			strips[len(strips)-1] = c
		}
	}
	return strips
}
