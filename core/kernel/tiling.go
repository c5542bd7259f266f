package kernel

import (
	"vqtc/core/ints"
	"vqtc/core/tensor"
)

const (
	// shortestRun is the fewest contiguous values that are worth moving with vectors.
	shortestRun = 4
	// fewRows is the most rows for which packing the right operand does not repay itself.
	fewRows = 32
	// briefCycles is the most that a tile takes for which a call from Go would be a large part.
	briefCycles = 200
	// Lines that lie a multiple of crowdingBytes apart share a few sets of the first-level cache.
	crowdingBytes = 1024
)

// tiling is how a block of one shape is cut into tiles. The nest follows it, and the estimate prices it.
type tiling struct {
	kernels *family
	// Rows and columns count values. The columns are cut into runs, and each run into strips.
	rows, stripRows, rowStrips int
	values, runValues          int
	runStrips                  tensor.Split // of its vectors
	// packs says which operands are packed, a leaf at a time.
	packs [2]bool
	// stepDepth is how much of a leaf is taken at a time. Between steps, the chains wait in a buffer.
	stepDepth int
	// brief tiles are too short to be told what to prefetch, or do too little with what they read.
	brief bool
}

// tileBlock cuts a block of which a thread sums that much of k.
func (b *blocking) tileBlock(loops []Loop, depth int) (t tiling) {
	set, rows, columns, parts := b.set, byRole(loops, Row), byRole(loops, Column), b.operands[Left].DType.Lanes()
	t.rows, t.values = volume(rows)*parts, volume(columns)*b.dtype.Lanes()
	t.runValues, t.packs[Right] = b.stripRun(t.rows, columns), !b.inPlace(Right, columns, t.rows)
	vectors := ints.CeilDiv(t.runValues, set.lanes)
	switch t.kernels = b.family; {
	case b.family != &set.outer:
	case t.rows <= set.flat.rows && !t.packs[Right]:
		t.kernels = &set.flat
	case b.workspace.Columns > stripValues && set.suitsWide(t.rows, vectors):
		t.kernels = &set.wide
	}
	t.rowStrips = ints.CeilDiv(t.rows, t.kernels.rows)
	t.stripRows = ints.RoundUp(ints.CeilDiv(t.rows, t.rowStrips), parts)
	widest := t.kernels.vectors
	if t.rowStrips == 1 && t.kernels != &set.flat && 4*depth > briefCycles && vectors > widest { // a strip's one tile must prefetch all of the next
		widest = min(widest, 2)
	}
	t.runStrips = tensor.EvenSplit(vectors, ints.CeilDiv(vectors, widest))
	if b.lanewise {
		t.packs[Left] = !b.inPlace(Left, columns, t.rows)
	} else {
		t.packs[Left] = t.strips() > 2 && b.scattered(rows, depth)
	}
	t.stepDepth = b.pickStep(&t, depth)
	// A tile of twice the length also counts where the operands are too small to need prefetching.
	cycles := depth * max(t.stripRows*t.runStrips.Count(0)/2, 4) >> ints.Bit(min(t.rows, t.values) >= 8*depth)
	t.brief = t.kernels == &set.flat || b.narrow || t.stepDepth < tensor.Leaf && t.rowStrips == 1 || cycles <= briefCycles
	return t
}

// strips counts those of the columns.
func (t *tiling) strips() int { return t.values / t.runValues * t.runStrips.Parts }

// stripWidth is the values of the widest strip of rows or of columns.
func (t *tiling) stripWidth(role Role, set *Set) int {
	return [...]int{Row: t.stripRows, Column: t.runStrips.Count(0) * set.lanes}[role]
}

func (b *blocking) pickStep(t *tiling, depth int) int {
	const step = 64
	if t.packs != [2]bool{} || b.family != &b.set.outer || b.stages[Right] || t.rows > fewRows ||
		8*t.rows*t.values > b.workspace.packedBytes(b.workspace.Columns) {
		return tensor.Leaf
	}
	longRow := 4 * lineBytes
	if t.kernels == &b.set.flat { // whose tiles read long pieces of a row anyway
		longRow = 4096
	}
	left, _ := b.operands[Left].step()
	fitting := b.caches.first / (8 * (t.rows + t.values))
	switch right, _ := b.operands[Right].step(); {
	case t.rowStrips == 1 && (depth > step || b.far[Right]) && ints.Abs(right) >= longRow && 8*t.values >= longRow:
		// The time goes into reading long rows of the right operand. Memory delivers a few of them at
		// a time far faster than a whole leaf's.
		return step
	case t.rowStrips > 1 && depth > step && ints.Abs(left) >= lineBytes && b.far != [2]bool{} && step <= fitting && fitting < tensor.Leaf:
		// Tiles that find their operands in the first-level cache do not queue behind the prefetches.
		return step
	}
	return tensor.Leaf
}

// inPlace reports whether an operand's strips of columns are best read where they lie: by few rows, or
// by some more if a strip stays in the first-level cache.
func (b *blocking) inPlace(side int, columns []Loop, rows int) bool {
	o := &b.operands[side]
	if o.DType != b.dtype || b.stages[side] || len(columns) == 0 {
		return o.DType == b.dtype
	}
	elements := run(columns, side, o.DType.Bytes())
	step, _ := o.step()
	return (rows <= fewRows || rows <= 4*fewRows && 2*8*stripValues*b.depth <= b.caches.first && step%crowdingBytes != 0) &&
		(elements == volume(columns) || elements*o.DType.Lanes() >= 2*maxLanes)
}

// stripRun is the number of values into runs of which the columns are cut before they are cut into
// strips. A strip must be contiguous wherever it is read or written in place.
func (b *blocking) stripRun(rows int, columns []Loop) int {
	elements, element := volume(columns), b.dtype.Bytes()
	if b.direct {
		elements = run(columns, Out, element)
	}
	for side := Right; side == Right || side == Left && b.lanewise; side-- {
		if !b.stages[side] && b.inPlace(side, columns, rows) {
			elements = min(elements, run(columns, side, element))
		}
	}
	return elements * b.dtype.Lanes()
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
