package kernel

import (
	"slices"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// layout is the tables that cut a block of one shape into tiles.
type layout struct {
	// laidOut is the plan and the range of k that the tables are for, if the block's shape is the same.
	laidOut laidOut
	// bound says that the sides and the stack are those of the current job.
	bound bool

	tiling
	// group is the number of strips of columns that are packed and used together.
	group int
	// alike says that both operands of a lanewise product have one layout, so they may be one array.
	alike bool
	// misalignment has the low bits of the tiles' offsets in the output, or is odd if they do not stream.
	misalignment int

	sumRows, outRows [maxRows]int
	chainRows        [fewRows]int
	columns          [maxStrips]column
	// positionBytes is how far apart the positions of the batch are in a thread's own stack.
	positionBytes int
	batchLoops    int
	repetition
	aheadPlan

	axes [MaxLoops + 1]tensor.Axis
}

type laidOut struct {
	job   *job
	plans int
	k     tensor.Span
}

// column is one strip of columns.
type column struct {
	first, width         int // in values
	vectors, lanes, edge int
	offsets              [3]int // by the kind of place
	spacing              spacing
	run                  int // of strips from this one on that are alike and evenly spaced
}

// flatten returns one tensor's axes along some loops, in the given storage.
func flatten(into tensor.Axes, loops []Loop, of int) tensor.Axes {
	for _, loop := range loops {
		into = into.With(loop.Extent, loop.Stride[of])
	}
	return into
}

// tabulate lists all the offsets along some axes.
func tabulate(axes tensor.Axes, table []int) {
	table[0] = 0
	count := 1
	for _, axis := range slices.Backward(axes) {
		for copies, known := 1, table[:count]; copies < axis.Extent; copies++ {
			for i, next := 0, table[copies*count:][:count]; i < count; i++ {
				next[i] = known[i] + copies*axis.Stride
			}
		}
		count *= axis.Extent
	}
}

// prepare readies the nest for the current block.
func (w *worker) prepare() {
	wanted := laidOut{w.job, w.plans, w.k}
	if w.bound && w.laidOut == wanted {
		return
	}
	memory := w.placeStages(w.scratch)
	w.tile.conjugate(w.operands[Left].Conjugate, w.operands[Right].Conjugate)
	w.left.bind(w, Left)
	w.right.bind(w, Right)
	w.batchLoops = len(w.byRole(Batch))
	count := volume(w.block.loops[w.batchLoops:]) * w.dtype.Lanes()
	if w.positionBytes = 0; w.batched() {
		w.positionBytes, count = 8*count, volume(w.block.loops)*w.dtype.Lanes()
	}
	if w.takeStack(memory, count); w.laidOut != wanted {
		w.layOut()
	}
	if w.laidOut, w.bound = wanted, true; w.narrow {
		w.tile.ahead = w.narrowAhead
	} else {
		w.tile.prefetchNothing()
	}
}

// layOut fills the tables for the current block.
func (w *worker) layOut() {
	rowLoops, columnLoops := byRole(w.block.loops, Row), byRole(w.block.loops, Column)
	w.tiling = w.tileBlock(w.block.loops, w.k.Len())
	rowElements, values := volume(rowLoops), w.values
	strips := w.cutColumns(columnLoops)
	outRows := flatten(w.axes[:0], rowLoops, Out)
	tabulate(outRows, w.outRows[:])
	for _, axis := range flatten(outRows, byRole(w.block.loops, Batch), Out) {
		w.misalignment |= axis.Stride
	}
	if w.stack == w.sums {
		copy(w.sumRows[:], w.outRows[:rowElements])
	} else {
		tensor.Axes{{Extent: rowElements, Stride: 8 * values}}.Fill(0, w.sumRows[:rowElements])
	}

	if w.right.cutColumns(w, Right, columnLoops, strips); w.dots {
		tabulate(flatten(w.axes[:0], rowLoops, Right), w.right.positions[:])
	}
	if w.lanewise {
		w.left.cutColumns(w, Left, columnLoops, strips)
		w.alike = w.left.alike(&w.right)
	} else {
		w.left.cutRows(w, rowLoops)
	}
	// Equal groups, since a small last one would cost a whole pass over the rows.
	most := min(w.right.capacity(), max(caches.second/2/w.right.stripBytes, 1))
	if w.rowStrips == 1 && !w.right.packs { // no strip is used twice
		most = maxStrips
	}
	if w.lanewise {
		most = min(most, w.left.capacity())
	}
	w.group = ints.CeilDiv(len(strips), ints.CeilDiv(len(strips), most))
	if w.stepDepth < tensor.Leaf {
		tensor.Axes{{Stride: 8 * values}}.Fill(0, w.chainRows[:w.rows])
	}
	w.compact, w.rolling, w.rightAhead = false, false, 0
	if w.planRepetition(strips); w.narrow {
		w.planNarrow()
	} else if w.brief {
		w.planBrief()
	} else {
		w.planAhead()
	}
}

// cutColumns cuts each run of columns into strips of nearly equal numbers of vectors.
func (w *worker) cutColumns(loops []Loop) []column {
	parts, set := &w.runStrips, w.set
	out := flatten(w.axes[:0], loops, Out).With(w.dtype.Lanes(), 8)
	w.misalignment = ints.Bit(w.target == nil || !w.target.Streams || w.product.Summation != tensor.Pairwise)
	strips := w.columns[:w.strips()]
	for i := range strips {
		c := &strips[i]
		if i < parts.Parts {
			c.first = parts.Start(i) * set.lanes
			c.width = min(parts.Start(i+1)*set.lanes, w.runValues) - c.first
			c.vectors, c.lanes = set.split(c.width)
		} else {
			alike := &strips[i-parts.Parts]
			c.first, c.width, c.vectors, c.lanes = alike.first+w.runValues, alike.width, alike.vectors, alike.lanes
		}
		c.edge, c.offsets[inChains], c.offsets[inOutput] = set.edge(c.lanes), 8*c.first, out.Offset(c.first)
		if c.offsets[inSums] = 8 * c.first; w.stack == w.sums {
			c.offsets[inSums] = c.offsets[inOutput]
		}
		w.misalignment |= c.offsets[inOutput] | ints.Bit(c.edge > 0 || w.narrow)
	}
	return strips
}
