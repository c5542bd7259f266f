package kernel

import (
	"math"
	"slices"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// The estimate's constants were fitted to the times of every arrangement of 1600 random products.
// They are the same on every processor.
const (
	// Cycles to move one value, by how it is reached.
	copyCycles   = 0.33
	stageCycles  = 0.85
	gatherCycles = 1.1
	storeCycles  = 0.85 // transposed
	againCycles  = 0.7  // for another stage
	farCycles    = 1.1  // from or to main memory, with no arithmetic to hide the wait
	// Cycles for a cache line that is fetched again, within a leaf or after it.
	nearLineCycles = 0.7
	lineCycles     = 3.5
	// Cycles for a run of the output that a tile writes, or that a copy does.
	tileRunCycles = 2.4
	farRunCycles  = 14.0
	copyRunCycles = 6.0
	// Cycles for a step of k, in tiles that read from further off than the first-level cache.
	columnCycles   = 3.5
	dotsCycles     = 6.0
	lanewiseCycles = 5.5 // for each vector
	// Cycles for a step of a lone chain, and for each of many side by side.
	chainCycles, acrossCycles = 4.0, 0.4
	// Cycles to start and finish something.
	runCycles            = 1.5
	tileCycles           = 16.0
	gatherStripCycles    = 25.0
	callCycles           = 80.0
	positionCycles       = 150.0
	packedPositionCycles = 350.0
	stageStartCycles     = 1000.0
	// A stage this wide takes twice the time for each value, for its poor tiles and short runs.
	narrowStageValues = 16.0
)

// Tensors up to these sizes are taken to be in the first, second and last cache.
const smallBytes, largeBytes, hugeBytes = 32 << 10, 1 << 20, 24 << 20

// distance counts the caches that cannot hold that many bytes.
func distance(bytes int) float64 {
	return float64(ints.Bit(bytes > smallBytes) + ints.Bit(bytes > largeBytes) + ints.Bit(bytes > hugeBytes))
}

// estimate is an arrangement's time on one thread, leaving out what no arrangement changes.
type estimate struct {
	*arrangement
	set    *Set
	space  *Workspace
	depth  int
	reads  [2]reading
	cycles float64
}

func (a *arrangement) estimate(set *Set, depth int, space *Workspace) estimate {
	return estimate{arrangement: a, set: set, space: space, depth: depth, reads: [2]reading{a.read(Left, depth), a.read(Right, depth)}}
}

// below works out the cycles with the current stages, and compares them with a limit.
func (e *estimate) below(limit float64) bool {
	tiles, brief := e.arithmetic(e.set, e.depth)
	batch := float64(volume(e.byRole(Batch)))
	e.cycles = batch * (tiles + positionCycles*float64(ints.Bit(!brief)) + float64(volume(e.byRole(Row))*volume(e.byRole(Column))*e.dtype.Lanes())*e.entering())
	if e.cycles >= limit {
		return false
	}
	widths, packs := e.stageWidths(), false
	for side, r := range e.reads {
		// An operand is read again for each stage of the other.
		visits := math.Ceil(e.reads[1-side].width / widths[1-side])
		if e.stages[side] {
			e.cycles += stageStartCycles + batch*tiles*narrowStageValues*(1/widths[side]-1/r.width) + visits*r.staged
		} else {
			e.cycles, packs = e.cycles+r.unstaged*visits+(visits-1)*r.values*againCycles, packs || r.packs
		}
	}
	e.cycles += batch * packedPositionCycles * float64(ints.Bit(packs))
	return e.cycles < limit
}

// reading is what it takes to bring one operand to the tiles.
type reading struct {
	width, values    float64 // along the labels that it alone has, and in all
	unstaged, staged float64 // cycles
	packs            bool
}

func (a *arrangement) read(side, depth int) (r reading) {
	o, role := &a.operands[side], [...]Role{Row, Column}[side]
	if a.lanewise || a.dots { // both operands go along the same loops
		role = [...]Role{Row, Column}[ints.Bit(a.lanewise)]
	}
	loops, rows, columns := a.byRole(role), volume(a.byRole(Row))*a.operands[Left].DType.Lanes(), volume(a.byRole(Column))*a.dtype.Lanes()
	r.width, r.values = float64(o.DType.Lanes()), float64(a.valuesOf(side, depth))
	for _, l := range a.loops {
		if l.Stride[1-side] == 0 && l.Stride[side] != 0 {
			r.width *= float64(l.Extent)
		}
	}
	// An operand that is the same for the innermost loops of the batch stays packed.
	count, moves := float64([...]int{Row: rows, Column: columns}[role]*depth), false
	for _, l := range slices.Backward(a.byRole(Batch)) {
		if moves = moves || l.Stride[side] != 0; moves {
			count *= float64(l.Extent)
		}
	}
	if r.packs = !a.inPlace(side, loops, rows); role == Row {
		r.packs = a.scattered(loops, depth) && columns > 2*stripValues
	}
	packing, far := 0.0, farCycles*float64(ints.Bit(8*r.values > hugeBytes))
	if r.packs {
		packing = a.packCycles(side, loops, depth) + far*float64(ints.Bit(rows <= fewRows && role == Column))
	}
	r.unstaged = count * (packing + a.waste(side, loops, depth))
	if step, _ := o.step(); role == Row && step != o.DType.Bytes() && 8*r.values > hugeBytes {
		r.unstaged += count * copyCycles / 3 // a strip of rows is a shorter run of memory than one of columns
	}
	r.staged = r.values * (stageCycles + copyCycles*float64(ints.Bit(!a.contiguous(side))))
	r.staged += r.values * far
	if role == Column && o.DType != a.dtype {
		r.staged += count * gatherCycles
	}
	return r
}

// stageWidths estimates how wide each operand can be in a block.
func (e *estimate) stageWidths() (widths [2]float64) {
	stages, positions := e.stages, 1
	if widths = [2]float64{e.reads[Left].width, e.reads[Right].width}; stages == [2]bool{} {
		return widths
	}
	for _, l := range e.loops { // a stage has whole cache lines
		if l.Stride[Left] != 0 && l.Stride[Right] != 0 {
			positions *= max(inLine(l.Extent, l.Stride[Left]*ints.Bit(stages[Left])), inLine(l.Extent, l.Stride[Right]*ints.Bit(stages[Right])))
		}
	}
	room, narrower := float64(e.space.ScratchBytes*3/4)/float64(8*positions*e.leastChunk(e.depth, e.space)), ints.Bit(widths[Right] < widths[Left])
	if stages[narrower] {
		widths[narrower] = min(widths[narrower], room/float64(1+ints.Bit(stages[1-narrower])))
		room -= widths[narrower]
	}
	if stages[1-narrower] {
		widths[1-narrower] = min(widths[1-narrower], room)
	}
	return widths
}

// inLine counts the indices of a label that one cache line has.
func inLine(extent, stride int) int {
	if stride = ints.Abs(stride); stride == 0 || stride >= lineBytes {
		return 1
	}
	return min(extent, ints.CeilDiv(lineBytes, stride))
}

// perLine counts the positions of some loops that one cache line of a tensor has, up to a limit.
func perLine(loops []Loop, of, most int) int {
	count := 1
	for _, l := range loops {
		count *= inLine(l.Extent, l.Stride[of])
	}
	return min(count, most)
}

// waste is the time that one value of an operand takes for its share of cache lines that are
// fetched again: by other leaves or positions of the batch, or later in the same leaf.
func (a *arrangement) waste(side int, loops []Loop, depth int) float64 {
	o, bytes := &a.operands[side], 8*a.valuesOf(side, depth)
	if o.Depth != nil {
		return 0
	}
	line := lineBytes / o.DType.Bytes()
	atOnce, inLeaf, inAll := perLine(loops[max(len(loops)-1, 0):], side, line), perLine(loops, side, line), perLine(a.loops, side, line)
	left := min(depth, tensor.Leaf)
	for i, axis := range slices.Backward(o.K) {
		if i == len(o.K)-1 {
			atOnce *= inLine(axis.Extent, axis.Stride)
		}
		inLeaf, inAll = inLeaf*inLine(min(left, axis.Extent), axis.Stride), inAll*inLine(axis.Extent, axis.Stride)
		left = ints.CeilDiv(left, axis.Extent)
	}
	share := func(used int) float64 { return 1 / float64(min(used, line)*o.DType.Lanes()) }
	later := lineCycles * (1 + distance(bytes))
	return nearLineCycles*(share(atOnce)-share(inLeaf)) + later*(share(inLeaf)-share(inAll))
}

// valuesOf counts the values of an operand.
func (a *arrangement) valuesOf(side, depth int) int {
	count := depth * a.operands[side].DType.Lanes()
	for _, l := range a.loops {
		count *= max(1, l.Extent*ints.Bit(l.Stride[side] != 0))
	}
	return count
}

// arithmetic is the time of the tiles for one position of the batch. It reports whether they are brief.
func (a *arrangement) arithmetic(set *Set, depth int) (cycles float64, brief bool) {
	columnLoops := a.byRole(Column)
	rows, columns := volume(a.byRole(Row))*a.operands[Left].DType.Lanes(), volume(columnLoops)*a.dtype.Lanes()
	runValues := a.stripRun(rows, columnLoops)
	vectors := ints.CeilDiv(runValues, set.lanes)
	strips, rowStrips := ints.CeilDiv(vectors, a.family.vectors), ints.CeilDiv(rows, a.family.rows)
	tileRows, tileVectors := float64(rows)/float64(rowStrips), float64(vectors)/float64(strips)
	// A step of k waits for the multipliers, for the loads, or for the step before it.
	step := max(tileRows*tileVectors/2, (tileRows+tileVectors+2)/2, 4)
	brief = a.narrow || step*float64(depth) <= briefCycles
	switch {
	case a.dots:
		step = dotsCycles
	case a.narrow:
		step = columnCycles
	case a.lanewise:
		step = lanewiseCycles * tileVectors
	}
	ends := tileCycles + tileRows*tileVectors + callCycles*float64(ints.Bit(!brief))
	return float64(columns/runValues*strips*rowStrips) * (step*float64(depth) + float64(tensor.Leaves(depth))*ends), brief
}

// packCycles is the time to pack one value of an operand along some loops.
func (a *arrangement) packCycles(side int, loops []Loop, depth int) float64 {
	o, k := &a.operands[side], float64(min(depth, tensor.Leaf))
	values := float64(run(loops, side, o.DType.Bytes()) * o.DType.Lanes())
	switch step, steps := o.step(); {
	case o.DType != a.dtype && a.lanewise:
	case values >= shortestRun:
		return copyCycles + (runCycles+callCycles/2/k)/values
	case step == o.DType.Bytes() && steps >= shortestRun:
		return copyCycles + callCycles/float64(steps) + tileCycles/k
	}
	return gatherCycles + gatherStripCycles/k
}

// entering is the time to bring one sum to the output.
func (a *arrangement) entering() float64 {
	loops, element := a.byRole(Column), a.dtype.Bytes()
	if a.narrow {
		loops = a.byRole(Row)
	}
	values, beyond := float64(run(loops, Out, element)*a.dtype.Lanes()), max(distance(volume(a.loops)*element)-1, 0)
	switch {
	case a.direct:
		// A run's ends share their lines with tiles that may come much later, unless it is streamed.
		if rows := a.byRole(Row); len(rows) > 0 && !a.narrow && rows[len(rows)-1].Stride[Out] == 8*int(values) {
			values *= float64(min(rows[len(rows)-1].Extent, maxLanes)) // the tile's rows carry it on
		}
		apart := beyond * beyond * float64(ints.Bit(a.ragged || beyond < 2))
		return (tileRunCycles + farRunCycles*apart) / (values + 1)
	case values >= shortestRun:
		return copyCycles*(1+beyond) + copyRunCycles/values
	}
	return storeCycles + copyCycles*beyond
}

// contiguous reports whether an operand is so along any label.
func (a *arrangement) contiguous(side int) bool {
	o := &a.operands[side]
	return slices.ContainsFunc(a.loops, func(l Loop) bool { return l.Stride[side] == o.DType.Bytes() }) ||
		slices.ContainsFunc(o.K, func(axis tensor.Axis) bool { return axis.Stride == o.DType.Bytes() })
}
