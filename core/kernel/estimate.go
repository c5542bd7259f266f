package kernel

import (
	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// lastCacheBytes is about what a thread has of the last cache.
const lastCacheBytes = 24 << 20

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
	busy   float64
	cycles float64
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
		e.pieces[l.Role] *= float64(b.piecesOf(i))
		for role := l.Role + 1; role <= Column+1; role++ {
			e.firsts[role] = i + 1
		}
	}
	e.blocks, e.leaves = e.pieces[Batch]*e.pieces[Row]*e.pieces[Column], float64(tensor.Leaves(b.depth))
	e.units = e.totals[Batch] * e.pieces[Row] * e.pieces[Column] * e.leaves
	e.multiplying()
	e.nesting()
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

func (e *estimate) multiplying() {
	k, rowStrips := float64(e.depth), float64(e.rowStrips)
	rows, vectors := float64(e.rows)/rowStrips, float64(e.runStrips.Extent)/float64(e.runStrips.Parts)
	tiles := e.totals[Batch] * e.totals[Row] / e.sides[Row] * e.totals[Column] / e.sides[Column] * float64(e.strips()) * rowStrips / float64(1+ints.Bit(e.symmetric))
	if e.narrow { // a tile at an edge takes as long as any
		tiles = e.totals[Batch] * e.pieces[Row] * rowStrips
	}
	// A step of k waits for the multipliers, for the loads, or for the step before it.
	step, steps := max(rows*vectors/2, 0.6*(rows+vectors+2), chainCycles), tiles*k
	switch e.busy = step * steps; {
	case e.turned && rows > maxLanes/2:
		e.busy, steps = steps*rows/3, tiles*(k+maxLanes/2) // a square may be partly empty
		e.add(turnedStep, steps)
		e.add([...]cost{turnedRow, turnedDot}[ints.Bit(e.dots)], steps*rows)
	case e.narrow:
		e.add(narrowStep, steps)
		e.add([...]cost{narrowRow, narrowDot}[ints.Bit(e.dots)], steps*rows)
	case e.lanewise:
		e.add(lanewiseStep, steps)
		e.add(lanewiseVector, steps*vectors)
	default:
		e.add(multiplyCycle, e.busy)
		if e.depth*e.runStrips.Count(0)*e.set.lanes*8*min(e.strips(), 4) > e.caches.first/2 || e.rowStrips == 1 {
			lines := vectors + float64(ints.Bit(!e.packs[Right] && !e.stages[Right]))
			e.add(starvedCycle, steps*max(2.5*lines+2-step, 0))
		}
	}
	starts := tiles * float64(ints.CeilDiv(e.depth, e.stepDepth))
	e.add(tileStart, starts)
	e.add(tileVector, starts*rows*vectors)
	e.add(prefetchingTile, starts*float64(ints.Bit(!e.brief)))
}

// nesting is the work between tiles.
func (e *estimate) nesting() {
	strips, rowStrips, passes := float64(e.strips()), float64(e.rowStrips), float64(ints.CeilDiv(e.depth, e.stepDepth))
	// A call goes along whichever loop has the most tiles that are alike.
	units, alike := e.units*passes/e.leaves, float64(e.runStrips.Parts)
	if columns := e.box[e.firsts[Column]:]; e.runStrips.Parts == 1 && len(columns) > 1 {
		alike = min(strips, float64(columns[len(columns)-2].Extent))
	}
	calls := units * rowStrips * strips / min(alike, queuedTiles)
	if !e.brief {
		e.add(prefetchingUnit, units)
	} else if alike < enoughAlike {
		calls = units * strips * min(rowStrips/alike, 2)
		if positions := min(e.sides[Batch], queuedTiles); e.leaves == 1 && e.packs == [2]bool{} && positions > rowStrips {
			units, calls = units/positions, units*rowStrips*strips/positions
		}
	}
	e.add(tileCall, calls)
	e.add(unitStart, units)
	e.add(blockStart, e.blocks)
	for side := range e.operands {
		if !e.stages[side] && !e.operands[side].even() && passes > 1 {
			e.add(tableEntry, e.units/e.leaves*float64(e.depth))
		}
	}
	// The tables are made again whenever the extents change.
	for i, blocks := 0, 1.0; i < len(e.loops); i++ {
		if e.loops[i].Extent%e.size[i] != 0 {
			e.add(layoutStrip, 2*blocks*(8+strips+rowStrips/4))
		}
		blocks *= float64(e.piecesOf(i))
	}
}
