package kernel

import (
	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// Brief tiles have no streams of items. Some prefetch at a fixed distance from what they use.

// planNarrow looks ahead along the first loop of the nest that is long enough for memory to answer in.
func (w *worker) planNarrow() {
	wantedRows, rows := ints.CeilDiv(2*stepsAhead, w.k.Len()), w.block.loops[w.batchLoops:]
	next := w.offsetsOf(1)
	if w.batchLoops > 0 && w.block.loops[w.batchLoops-1].Extent > 1 {
		next = w.block.loops[w.batchLoops-1].Stride
	}
	for side := range w.narrowAhead {
		ahead := ints.CeilDiv(wantedRows, volume(rows)) * next[side]
		for i, wanted := len(rows)-1, wantedRows; i >= 0 && wanted > 1 && w.along != Batch && volume(rows) >= 4*wantedRows; i-- {
			ahead, wanted = wanted*rows[i].Stride[side], ints.CeilDiv(wanted, rows[i].Extent)
		}
		w.narrowAhead[side] = uintptr(ahead * ints.Bit(w.far[side]))
	}
}

const narrowAheadValues = 64

// looksALeafAhead reports whether narrow tiles do. In rows of just a few leaves, the short last one
// would leave much of the next rows out, so they look narrowAheadValues ahead.
func looksALeafAhead(depth int) bool { return depth <= tensor.Leaf || depth > 16*tensor.Leaf }

// followNarrow has a narrow tile of a sum with several leaves look along its rows, and at their end
// into the next ones.
func (w *worker) followNarrow(this, next unit) {
	for side, far := range w.far {
		if !far {
			continue
		}
		o, k := &w.operands[side], next.leaf.First
		if k == this.leaf.End && !looksALeafAhead(w.depth) {
			k = this.leaf.First + narrowAheadValues/o.DType.Lanes()
		}
		origin := o.Origin - w.product.K.First
		w.tile.ahead[side] = uintptr(next.at[side] + o.K.Offset(origin+k) - this.at[side] - o.K.Offset(origin+this.leaf.First))
	}
}

// prefetchBriefly sets the distances for one call's tiles.
func (w *worker) prefetchBriefly(element, column, end int, to place) {
	t := &w.tile
	if w.rightAhead != 0 {
		at := uintptr(t.right) + uintptr(w.rightAhead)
		t.aheadDepth, t.ahead[0], t.ahead[1], t.stride.ahead = &t.rightDepth[tensor.Leaf], at, at+lineBytes, t.stride.right
	}
	if t.fetches = t.fetches && to.kind == inOutput && !w.narrow && w.outIsLarge; t.fetches {
		t.outAhead = w.briefAhead(element, column, end)
	}
}

// briefAhead is the distance in the output to a later tile of the same call, or to the next call's.
func (w *worker) briefAhead(element, column, end int) int {
	const tiles = 2
	switch s := &w.tile.stride; {
	case w.tile.again > 0 && s.out != 0:
		return tiles * s.out
	case column+1 < end:
		return w.columns[min(column+tiles, end-1)].offsets[inOutput] - w.columns[column].offsets[inOutput]
	}
	last := w.rows>>(w.operands[Left].DType.Lanes()-1) - 1
	return w.outRows[min(element+tiles*w.stripRows, last)] - w.outRows[element]
}

// planBrief says where the tiles prefetch their own rows of the right operand: further along if those
// are long, and otherwise at a later k, a later position of the batch or the next block.
func (w *worker) planBrief() {
	const aheadBytes = 1024
	step, _ := w.right.operand.step()
	switch bytes := 8 * w.values * w.k.Len(); {
	case !w.far[Right] || w.right.packs:
	case 8*w.runValues >= 16*aheadBytes:
		w.rightAhead = aheadBytes
	case w.stepDepth < tensor.Leaf:
		w.rightAhead = step * w.stepDepth
	case bytes > caches.second/4:
		w.rightAhead = step * min(ints.CeilDiv(aheadBytes, w.values), w.k.Len()/2)
	case w.batchLoops > 0 && w.block.loops[w.batchLoops-1].Extent > 1:
		w.rightAhead = w.block.loops[w.batchLoops-1].Stride[Right] * ints.CeilDiv(8*aheadBytes, bytes)
	default:
		w.rightAhead = w.offsetsOf(1)[Right]
	}
}
