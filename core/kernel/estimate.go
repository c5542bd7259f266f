package kernel

import (
	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// lastCacheBytes is about what a thread has of the last cache.
const lastCacheBytes = 24 << 20

const sharedRunCycles = 200

// estimate counts what a plan does on one thread, and adds up the prices of that.
type estimate struct {
	*blocking
	tiling
	// box is a block's loops, and firsts says where each role's start.
	box    []Loop
	firsts [Column + 2]int
	// By role: the positions in all and in a block, and how many blocks that makes.
	totals, sides, pieces [Column + 1]float64
	// A unit is a leaf of one position of a block's batch.
	blocks, leaves, units float64
	// busy is the least time that the tiles take, behind which memory can be prefetched.
	busy, steps float64
	cycles      float64
	// roomy leaves out what a block costs by outgrowing a cache.
	roomy bool
}

// cycles estimates the time of the plan as it stands. If roomy, it is a bound for any smaller blocks.
func (b *blocking) cycles(roomy bool) float64 {
	b.estimates++
	e := estimate{blocking: b, box: b.boxed(), roomy: roomy, totals: [...]float64{1, 1, 1}}
	e.sides, e.pieces, e.tiling = e.totals, e.totals, b.tileBlock(e.box, b.depth)
	for i, l := range b.loops {
		e.totals[l.Role] *= float64(l.Extent)
		e.sides[l.Role] *= float64(b.size[i])
		e.pieces[l.Role] *= float64(ints.CeilDiv(l.Extent, b.size[i]))
		for role := l.Role + 1; role <= Column+1; role++ {
			e.firsts[role] = i + 1
		}
	}
	e.blocks, e.leaves = e.pieces[Batch]*e.pieces[Row]*e.pieces[Column], float64(tensor.Leaves(b.depth))
	e.units = e.totals[Batch] * e.pieces[Row] * e.pieces[Column] * e.leaves
	e.multiplying()
	for side, staged := range b.stages {
		if staged {
			e.staging(side)
		} else {
			e.reading(side)
		}
	}
	e.writing()
	return e.cycles
}

func (e *estimate) add(what cost, amount float64) { e.cycles += prices[what] * amount }

// addAt adds to the first of three costs if that many bytes fit the second-level cache, to the next if
// they fit the last, and else to the third.
func (e *estimate) addAt(what cost, amount, bytes float64) {
	past := func(cache float64) float64 { return max(1-0.4*cache/bytes, 0) }
	second, last := past(float64(e.caches.second)), past(lastCacheBytes)
	e.add(what, amount*min(bytes/float64(2*e.caches.first), 1)*(1-second))
	e.add(what+1, amount*(second-last))
	e.add(what+2, amount*last)
}

// addWithin is addAt for memory that a smaller block would need less of.
func (e *estimate) addWithin(what cost, amount, bytes float64) {
	if e.roomy {
		bytes = min(bytes, float64(e.caches.second/4))
	}
	e.addAt(what, amount, bytes)
}

func (e *estimate) multiplying() {
	k, strips, rowStrips := float64(e.depth), float64(e.strips()), float64(e.rowStrips)
	rows, vectors := float64(e.rows)/rowStrips, float64(e.runStrips.Extent)/float64(e.runStrips.Parts)
	tiles := e.totals[Batch] * e.totals[Row] / e.sides[Row] * e.totals[Column] / e.sides[Column] * strips * rowStrips / float64(1+ints.Bit(e.symmetric))
	if e.narrow { // a tile at an edge takes as long as any
		tiles = e.totals[Batch] * e.pieces[Row] * rowStrips
	}
	// A step of k waits for the multipliers, for the loads, or for the step before it.
	step, steps := max(rows*vectors/2, 0.6*(rows+vectors+2), 4), tiles*k
	switch e.busy, e.steps = step*steps, steps; {
	case e.narrow && e.turned && rows > 4:
		e.busy = steps * rows / 3
		e.add(turnedStep, tiles*(k+maxLanes/2))
		e.add([...]cost{turnedRow, turnedDot}[ints.Bit(e.dots)], tiles*(k+maxLanes/2)*rows)
	case e.narrow:
		e.add(narrowStep, steps)
		e.add([...]cost{narrowRow, narrowDot}[ints.Bit(e.dots)], steps*rows)
	case e.lanewise:
		e.add(lanewiseStep, steps)
		e.add(lanewiseVector, steps*vectors)
	default:
		e.add(multiplyCycle, e.busy)
		if e.depth*e.runStrips.Count(0)*e.set.lanes*8*min(e.strips(), 4) > e.caches.first/2 || e.rowStrips == 1 {
			e.add(starvedCycle, steps*max(2.5*(vectors+float64(ints.Bit(!e.packs[Right] && !e.stages[Right])))+2-step, 0))
		}
	}
	passes := float64(ints.CeilDiv(e.depth, e.stepDepth))
	e.add(tileStart, tiles*passes)
	e.add([...]cost{tileVector, narrowEnd}[ints.Bit(e.narrow)], tiles*passes*rows*vectors)

	// A call goes along whichever loop has the most tiles that are alike.
	units, alike := e.units*passes/e.leaves, float64(max(e.runStrips.Parts, 1))
	if columns := e.box[e.firsts[Column]:]; e.runStrips.Parts == 1 && len(columns) > 1 {
		alike = min(strips, float64(columns[len(columns)-2].Extent))
	}
	calls := units * rowStrips * strips / min(alike, 16)
	if !e.brief {
		e.add(prefetchingTile, tiles*passes)
		e.add(prefetchingUnit, units)
	} else if alike < 4 {
		calls = units * strips * min(rowStrips/alike, 2)
		if positions := min(e.sides[Batch], 16); e.leaves == 1 && e.packs == [2]bool{} && positions > rowStrips {
			units, calls = units/positions, units*rowStrips*strips/positions
		}
	}
	e.add(tileCall, calls)
	e.add(unitStart, units)
	e.add(blockStart, e.blocks)
	for side := range e.operands {
		if !e.stages[side] && !e.operands[side].even() && passes > 1 {
			e.add(tableEntry, e.units/e.leaves*k)
		}
	}
	// The tables are made again whenever the extents change.
	for i, blocks := 0, 1.0; i < len(e.loops); i++ {
		if l := &e.loops[i]; l.Extent%e.size[i] != 0 {
			e.add(layoutStrip, 2*blocks*(8+strips+rowStrips/4))
		}
		blocks *= float64(ints.CeilDiv(e.loops[i].Extent, e.size[i]))
	}
}

// visits is how often the blocks go through a tensor.
func (e *estimate) visits(of int) float64 {
	count := 1.0
	for i, l := range e.loops {
		if l.Stride[of] == 0 {
			count *= float64(ints.CeilDiv(l.Extent, e.size[i]))
		}
	}
	return count / float64(1+ints.Bit(e.symmetric))
}

// reading is for an operand that the tiles read in place or pack.
func (e *estimate) reading(side int) {
	f, o, leaf := &e.footprints[side], &e.operands[side], min(e.depth, tensor.Leaf)
	unit, position := f.over(e.box, e.firsts[Row], leaf), f.over(e.box, e.firsts[Row], e.chunkDepth)
	block, whole := f.over(e.box, 0, e.chunkDepth), f.whole
	elements, home := whole.elements*e.visits(side), f.homeBytes
	used := elements * e.sides[Batch] * position.elements / block.elements
	lines, runs := elements*block.lines/block.elements, elements*block.runs/block.elements
	switch {
	case e.brief && !e.narrow && e.stepDepth == tensor.Leaf:
		e.addAt(awaitedLine, lines, 2*home)
		e.addAt(awaitedRun, used*unit.runs/unit.elements, 2*home)
	case e.brief && !e.narrow:
		e.addAt(steppedLine, lines, 2*home)
		e.addAt(awaitedRun, used*unit.runs/unit.elements, 2*home)
	default:
		e.addAt(prefetchedLine, lines*(0.15+lines/(lines+e.busy/6)), 2*home)
		e.addAt(prefetchedRun, runs, 2*home)
	}
	// Lines that other leaves or positions of the batch share are fetched again.
	byPositions := used * position.lines / position.elements
	e.addWithin(repeatedLine, max(byPositions-lines, 0), position.lines*lineBytes)
	e.addWithin(repeatedLine, max(used*unit.lines/unit.elements-byPositions, 0), unit.lines*lineBytes*float64(tensor.Leaves(o.depthForLines()/maxLanes+1)))

	// So are those that strips share.
	role := e.ownRole(side)
	own, end := e.box[e.firsts[role]:e.firsts[role+1]], e.firsts[role+1]
	strip, width := f.over(nil, 0, leaf), [...]int{Row: e.stripRows, Column: e.runStrips.Count(0) * e.set.lanes}[role]
	if len(own) > 0 {
		inner, was := &own[len(own)-1].Extent, own[len(own)-1].Extent
		*inner = min(was, width/o.DType.Lanes()+1)
		strip, *inner = f.over(e.box[:end], end-1, leaf), was
	}
	stripLines := used * strip.lines / strip.elements
	if !e.brief { // tiles prefetch only so much
		missed := max(1-e.steps*float64(e.set.prefetches)/stripLines, 0)
		// All strips are taken to lie as the first does, unless the whole unit is one stretch of memory.
		if inner := len(own) - 1; inner > 0 && volume(own) > own[inner].Extent && own[inner].Extent*o.DType.Lanes()%width != 0 &&
			run(own, side, own[inner].Stride[side]) == own[inner].Extent && unit.runs > 1 && (role == Row || e.packs[side]) {
			missed = max(missed, min(float64(width)/float64(own[inner].Extent*o.DType.Lanes()), 1)/2)
		}
		e.addAt(unfetchedLine, missed*lines, 2*home)
		e.addAt(scatteredRun, min(used*strip.runs/strip.elements, lines), 2*home)
	} else {
		e.addAt(briefRun, min(used*strip.runs/strip.elements, lines), 2*home)
	}
	if !e.packs[side] && role == Row && strip.lines*lineBytes > float64(e.caches.first/2) {
		stripLines *= float64(e.strips())
	}
	e.addWithin(stripLine, stripLines, unit.lines*lineBytes)
	if !e.packs[side] && role == Row && strip.lines*lineBytes > float64(e.caches.first/2) {
		e.add(overflowLine, stripLines)
	}
	if step, steps := o.step(); step%1024 == 0 && min(steps, leaf) > 12 {
		e.add(crowdedLine, stripLines*float64(1+3*ints.Bit(step%(64<<10) == 0)))
	}
	if e.packs[side] {
		for i := e.firsts[Row] - 1; i >= 0 && e.leaves == 1 && e.box[i].Stride[side] == 0; i-- {
			used /= float64(e.box[i].Extent) // it stays packed
		}
		e.packing(side, own, used*float64(o.DType.Lanes()))
	}
}

func (e *estimate) packing(side int, own []Loop, values float64) {
	o, k := &e.operands[side], float64(min(e.depth, tensor.Leaf))
	runValues, width := float64(run(own, side, o.DType.Bytes())*o.DType.Lanes()), float64(e.runStrips.Count(0)*e.set.lanes)
	switch step, steps := o.step(); {
	case e.lanewise && o.DType != e.dtype:
		e.add(gatheredValue, 2*values)
	case runValues >= shortestRun:
		e.add(packedValue, values)
		e.add(packedRun, values/min(runValues, width))
		e.add(packCall, values/runValues/k)
	case step == o.DType.Bytes() && steps >= shortestRun:
		lanes := steps * o.DType.Lanes()
		e.add(turnedValue, values*float64(ints.RoundUp(lanes, e.set.lanes))/float64(lanes))
		e.add(packCall, values/float64(e.set.lanes)/k)
	default:
		e.add(gatheredValue, values)
		e.add(gatheredRow, values/min(width, float64(volume(own))))
	}
	e.add(packedUnit, e.units)
}

func (e *estimate) staging(side int) {
	f := &e.footprints[side]
	block, whole := f.over(e.box, 0, e.chunkDepth), f.whole
	visits := e.visits(side)
	for i := len(e.loops) - 1; i >= 0 && e.chunkDepth == e.depth && (e.loops[i].Stride[side] == 0 || e.size[i] == e.loops[i].Extent); i-- {
		visits /= float64(ints.CeilDiv(e.loops[i].Extent, e.size[i])) // it stays staged
	}
	copies := whole.elements * visits / block.elements
	e.addAt(stagedLine, copies*block.lines, 2*f.homeBytes)
	e.addAt(stagedRun, copies*block.runs, 2*f.homeBytes)
	e.add(copyStart, copies*float64(max(1, min(len(e.operands[side].K), 3))))

	// The stage's finest axis is k, or else the last of its own loops.
	length, finest := f.contiguous(e.box, e.chunkDepth)
	across, end := e.stagesAcross(side), e.firsts[e.ownRole(side)+1]
	follows, width := finest != nil && finest.inner == 1, float64(e.chunkDepth)
	if across || e.depth == 1 {
		follows, width = finest != nil && finest.inner == 0 && int(finest.loop) == end-1, e.sides[e.ownRole(side)]
	}
	if follows && finest.inner == 0 {
		length = float64(run(e.box[:end], side, f.elementBytes))
	} else if follows {
		length = min(length, float64(finest.extent))
	}
	values := copies * block.elements * float64(f.elementBytes/8)
	e.copying(values, f.elementBytes, length, width, follows)
	e.addWithin(stageLine, values/maxLanes, block.elements*float64(f.elementBytes))
	if e.packs[side] {
		e.add(gatheredValue, 2*values)
	}
}

// copying is for a copy between a dense tensor, whose rows have that width, and one that has runs.
// The runs either follow the rows or cross them.
func (e *estimate) copying(values float64, elementBytes int, run, width float64, follows bool) {
	parts := float64(elementBytes / 8)
	side := float64(e.set.lanes) / parts
	filled := func(count float64) float64 { return count / (side * float64(ints.CeilDiv(int(count), int(side)))) }
	switch fill := filled(run) * filled(width); {
	case follows && run*parts >= shortestRun-1:
		e.add(copiedValue, values)
		e.add(copiedRun, values/run/parts)
	case !follows && run > 1 && fill >= 0.5:
		e.add(transposedValue, values/fill)
		e.add(transposedRow, values/fill/parts/side/min(max(width, 4*side), bandLength))
	default:
		e.add(copiedElement, values/parts)
		e.add(copiedRow, values/parts/min(max(width, run), bandLength))
	}
}

func (e *estimate) writing() {
	f := &e.footprints[Out]
	block, whole := f.over(e.box, 0, 1), f.whole
	values, home, blocks := whole.elements*float64(f.elementBytes/8), 2*f.homeBytes, whole.elements/block.elements
	if e.shared { // the lines at the ends of a run pass between the cores
		e.cycles += sharedRunCycles * blocks * block.runs
	}
	if e.height > 0 {
		e.addWithin(stackLine, values/maxLanes*e.leaves, float64(e.stackBytes())*min(2/float64(e.height), 1))
	}
	if e.direct {
		// A run's ends share their lines with tiles that may come much later.
		tile, end := f.over(e.box, e.firsts[Row], 1), e.firsts[Row+1]
		if !e.narrow {
			tile = f.over(e.box, max(end-1, e.firsts[Row]), 1)
		}
		runs := whole.elements * tile.runs / tile.elements
		if e.streams && !e.narrow && e.runValues%maxLanes == 0 && !e.oddRows {
			e.add(streamedRun, runs*float64(ints.Bit(e.ragged)))
			e.add(streamedLine, whole.lines)
			return
		}
		e.addAt(writtenLine, whole.elements*tile.lines/tile.elements, home)
		e.addAt(writtenRun, runs, home)
		// Lines that a tile fills only in part are fetched again if the rest comes much later.
		if e.runValues < maxLanes && !e.narrow {
			e.addWithin(partialLine, whole.elements*float64(e.dtype.Lanes())/float64(e.runValues), block.lines*lineBytes)
		}
		return
	}
	length, finest := f.contiguous(e.box, 1)
	follows, width := finest != nil && int(finest.loop) == len(e.box)-1, 1.0
	if len(e.box) > 0 {
		width = e.sides[e.box[len(e.box)-1].Role]
	}
	if follows {
		length = float64(run(e.box, Out, f.elementBytes))
	}
	e.copying(values, f.elementBytes, length, width, follows)
	e.add(copyStart, e.blocks)
	if e.streams && block.lines > 3*block.runs {
		e.add(streamedRun, blocks*block.runs*float64(ints.Bit(e.ragged)))
		e.add(streamedCopy, whole.lines)
		return
	}
	e.addAt(storedLine, blocks*block.lines, home)
	e.addAt(storedRun, blocks*block.runs, home)
}
