package kernel

import (
	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// sharedRunCycles is for the lines at the ends of a run, if another core writes to them too.
const sharedRunCycles = 200

// addAt adds to three costs, by how much of that many bytes the second-level cache holds, the last
// one, and neither.
func (e *estimate) addAt(what cost, amount, bytes float64) {
	past := func(cache float64) float64 { return max(1-0.4*cache/bytes, 0) }
	second, last := past(float64(e.caches.second)), past(lastCacheBytes)
	e.add(what, amount*min(bytes/float64(2*e.caches.first), 1)*(1-second))
	e.add(what+1, amount*(second-last))
	e.add(what+2, amount*last)
}

// addHome is addAt for a tensor where the caller has it, which shares the caches with the others.
func (e *estimate) addHome(what cost, amount float64, f *footprint) {
	e.addAt(what, amount, 2*f.homeBytes)
}

// addWithin is addAt for memory that a smaller block would need less of.
func (e *estimate) addWithin(what cost, amount, bytes float64) {
	if e.roomy {
		bytes = min(bytes, float64(e.caches.second/4))
	}
	e.addAt(what, amount, bytes)
}

// visits is how often the blocks go through an operand.
func (e *estimate) visits(side int) float64 {
	count := 1.0
	for i, l := range e.loops {
		if l.Stride[side] == 0 {
			count *= float64(e.piecesOf(i))
		}
	}
	return count / float64(1+ints.Bit(e.symmetric))
}

// reading is for an operand that the tiles read in place or pack.
func (e *estimate) reading(side int) {
	f, o, role, leaf := &e.footprints[side], &e.operands[side], e.ownRole(side), min(e.depth, tensor.Leaf)
	block, position, unit := f.over(e.box, 0, e.chunkDepth), f.over(e.box, e.firsts[Row], e.chunkDepth), f.over(e.box, e.firsts[Row], leaf)
	own, strip := e.box[e.firsts[role]:e.firsts[role+1]], f.over(nil, 0, leaf)
	if end := e.firsts[role+1]; len(own) > 0 {
		inner, was := &e.box[end-1].Extent, e.box[end-1].Extent
		*inner = min(was, e.stripWidth(role, e.set)/o.DType.Lanes()+1)
		strip, *inner = f.over(e.box[:end], end-1, leaf), was
	}
	// Elements are fetched once for each block, and used once for each of its positions.
	fetched := f.whole.elements * e.visits(side)
	used := fetched * e.sides[Batch] * position.elements / block.elements
	lines := block.linesOf(fetched)
	switch {
	case !e.brief || e.narrow:
		e.addHome(prefetchedLine, lines*(0.15+lines/(lines+e.busy/6)), f)
		e.addHome(prefetchedRun, block.runsOf(fetched), f)
	case e.stepDepth < tensor.Leaf || side == Right && e.far[side] && !e.packs[side]:
		e.addHome(followedLine, lines, f)
	default:
		e.addHome(awaitedLine, lines, f)
	}
	e.addHome([...]cost{stripRun, briefRun}[ints.Bit(e.brief)], min(strip.runsOf(used), lines), f)

	// Lines that other leaves or positions of the batch share are fetched again. Meanwhile
	// both operands pass through the cache, and so does what is prefetched.
	passing := 2 * (unit.lines*lineBytes + float64(8*leaf*[...]int{Left: e.values, Right: e.rows}[side]))
	e.addWithin(repeatedLine, max(position.linesOf(used)-lines, 0), passing*e.leaves)
	e.addWithin(repeatedLine, max(unit.linesOf(used)-position.linesOf(used), 0), passing*float64(tensor.Leaves(o.depthForLines()/maxLanes+1)))
	if step, steps := o.step(); step%crowdingBytes == 0 && min(steps, leaf) > maxLanes {
		e.add(crowdedLine, strip.linesOf(used)*float64(1+3*ints.Bit(step%(e.caches.second/16) == 0)))
	}
	if e.packs[side] {
		for i := e.firsts[Row] - 1; i >= 0 && e.leaves == 1 && e.box[i].Stride[side] == 0; i-- {
			used /= float64(e.box[i].Extent) // it stays packed
		}
		e.packing(side, own, used*float64(o.DType.Lanes()), strip.linesOf(used))
	}
}

func (e *estimate) packing(side int, own []Loop, values, lines float64) {
	o, k := &e.operands[side], float64(min(e.depth, tensor.Leaf))
	runValues := float64(run(own, side, o.DType.Bytes()) * o.DType.Lanes())
	switch step, steps := o.step(); {
	case e.lanewise && o.DType != e.dtype:
		e.add(gatheredValue, 2*values)
	case runValues >= shortestRun:
		e.add(packedValue, values)
		e.add(packedRun, values/min(runValues, float64(e.stripWidth(Column, e.set))))
		e.add(packCall, values/runValues/k)
	case step == o.DType.Bytes() && steps >= shortestRun:
		lanes := steps * o.DType.Lanes()
		e.add(turnedValue, values*float64(ints.RoundUp(lanes, e.set.lanes))/float64(lanes))
		e.add(packCall, values/float64(e.set.lanes)/k)
	default:
		e.add(gatheredValue, values)
		e.add(gatheredLine, lines)
	}
}

func (e *estimate) staging(side int) {
	f, role := &e.footprints[side], e.ownRole(side)
	block, copied := f.over(e.box, 0, e.chunkDepth), f.whole.elements*e.visits(side)
	for i := len(e.loops) - 1; i >= 0 && e.chunkDepth == e.depth && (e.loops[i].Stride[side] == 0 || e.piecesOf(i) == 1); i-- {
		copied /= float64(e.piecesOf(i)) // it stays staged
	}
	values := copied * float64(f.elementBytes/8)
	e.addHome(stagedLine, block.linesOf(copied), f)
	e.addHome(stagedRun, block.runsOf(copied), f)
	e.addWithin(stageLine, values/maxLanes, block.elements*float64(f.elementBytes))
	e.add(copyStart, copied/block.elements*float64(max(1, min(len(e.operands[side].K), 3))))
	e.add(gatheredValue, 2*values*float64(ints.Bit(e.packs[side])))

	// The stage's finest axis is k, or else the last of its own loops.
	length, finest := f.contiguous(e.box, e.chunkDepth)
	switch end, across := e.firsts[role+1], e.stagesAcross(side) || e.depth == 1; {
	case across && finest.isLoop(end-1):
		e.copyingRuns(values, f, float64(run(e.box[:end], side, f.elementBytes)))
	case across:
		e.transposing(values, f, length, e.sides[role])
	case finest.inner == 1:
		e.copyingRuns(values, f, min(length, float64(finest.extent)))
	default:
		e.transposing(values, f, length, float64(e.chunkDepth))
	}
}

// copyingRuns is for a copy whose two tensors have runs of that many elements in common.
func (e *estimate) copyingRuns(values float64, f *footprint, length float64) {
	if parts := float64(f.elementBytes / 8); length*parts < shortestRun-1 {
		e.add(copiedElement, values/parts)
	} else {
		e.add(copiedValue, values)
		e.add(copiedRun, values/parts/length)
	}
}

// transposing is for a copy between runs of one length and, across them, runs of another.
func (e *estimate) transposing(values float64, f *footprint, length, width float64) {
	side := 8 * e.set.lanes / f.elementBytes
	if fill := length * width / float64(ints.RoundUp(int(length), side)*ints.RoundUp(int(width), side)); length > 1 && fill >= 0.5 {
		e.add(transposedValue, values/fill)
	} else {
		e.copyingRuns(values, f, 1)
	}
}

func (e *estimate) writing() {
	f := &e.footprints[Out]
	block, elements := f.over(e.box, 0, 1), f.whole.elements
	values := elements * float64(e.dtype.Lanes())
	if e.shared {
		e.cycles += sharedRunCycles * block.runsOf(elements)
	}
	if e.height > 0 {
		e.addWithin(stackLine, values/maxLanes*e.leaves, float64(e.stackBytes())*min(2/float64(e.height), 1))
	}
	// A tile's runs share their ends with tiles that may come much later.
	part, costs := f.over(e.box, max(e.firsts[Column]-1, e.firsts[Row]), 1), [...]cost{streamedLine, writtenLine, writtenRun}
	streams := e.streams && !e.narrow && e.runValues%maxLanes == 0 && !e.oddRows
	if e.narrow {
		part = f.over(e.box, e.firsts[Row], 1)
	}
	if !e.direct {
		part, costs, streams = block, [...]cost{streamedCopy, storedLine, storedRun}, e.streams && block.lines > 3*block.runs
		e.add(copyStart, e.blocks)
		if length, finest := f.contiguous(e.box, 1); len(e.box) == 0 || finest.isLoop(len(e.box)-1) {
			e.copyingRuns(values, f, float64(run(e.box, Out, f.elementBytes)))
		} else {
			e.transposing(values, f, length, e.sides[e.box[len(e.box)-1].Role])
		}
	}
	if streams {
		e.add(costs[0], f.whole.lines)
		e.add(streamedRun, part.runsOf(elements)*float64(ints.Bit(e.ragged)))
	} else {
		e.addHome(costs[1], part.linesOf(elements), f)
		e.addHome(costs[2], part.runsOf(elements), f)
	}
}
