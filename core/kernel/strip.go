package kernel

import (
	"unsafe"

	"vqtc/core/tensor"
)

// place is a matrix that tiles start from or are written to.
type place struct {
	base unsafe.Pointer
	kind placeKind
}

type placeKind int

const (
	inSums   placeKind = iota
	inOutput           // the target itself
	inChains           // unfinished chains, between the steps of a leaf
)

// aim points the tile at the partial sums that a leaf goes into. It returns where the chains start
// from, if not from zero, and where they go.
func (w *worker) aim(leaf tensor.Span, outOffset int) (from, to place) {
	t, entries := &w.tile, w.stack.Stack
	t.depth, t.paired, t.streams = leaf.Len(), w.paired(), false
	if w.product.Summation == tensor.Pairwise {
		index := leaf.First / tensor.Leaf
		into, top := w.stack.push(tensor.Span{First: index, End: index + 1})
		t.terms, entries = top-into, entries[into:min(max(top, into+1), len(entries))]
	}
	for i, entry := range entries {
		if t.sums[i] = address(entry); w.stack == w.sums {
			t.sums[i] = unsafe.Add(t.sums[i], outOffset)
		}
	}

	sums, chains := place{t.sums[0], inSums}, place{unsafe.Pointer(&w.right.buffer[0]), inChains}
	if w.product.Summation == tensor.Compensated {
		return from, sums
	}
	if leaf.First%tensor.Leaf != 0 {
		if from = chains; leaf.First == w.k.First {
			from = sums
		}
	}
	switch {
	case leaf.End%tensor.Leaf != 0 && leaf.End < w.k.End:
		t.terms, t.paired = 0, false
		return from, chains
	case w.target == nil || !w.direct || leaf.End < w.k.End:
		return from, sums
	}
	out := unsafe.Add(w.target.Data, outOffset)
	t.streams = w.aligned && uintptr(out)%lineBytes == 0
	return from, place{out, inOutput}
}

// multiplyStrip multiplies one strip of rows by a group of strips of columns.
func (w *worker) multiplyStrip(index, first, end int, from, to place) {
	t, f := &w.tile, w.kernels
	row := index * w.stripRows
	t.rows = min(w.stripRows, w.rows-row)
	if !w.lanewise {
		w.left.load(0, index+1)
		t.left, t.leftRows = w.left.rows(index, row)
	}
	element := row / w.operands[Left].DType.Lanes()
	rows := [...]*int{inSums: &w.sumRows[element], inOutput: &w.outRows[element], inChains: &w.chainRows[0]}
	t.seed, t.seedRows, t.sumRows, t.outRows = nil, rows[from.kind], rows[inSums], rows[to.kind]
	kernels := f.kernels[(t.rows/f.rowStep-1)*f.vectors:]

	for i := first; i < end; i++ {
		c := &w.columns[i]
		below := 0 // vectors that lie wholly below the diagonal
		if w.symmetric && w.block.side == 0 && c.first < row {
			if below = (row - c.first) / w.set.lanes; c.first+c.width <= row {
				continue
			}
		}
		skip := 8 * w.set.lanes * below
		if w.lanewise {
			t.left, t.leftRows = w.leftColumns().columns(i), &packedRows[0]
		}
		if from.base != nil {
			t.seed = unsafe.Add(from.base, c.offsets[from.kind]+skip)
		}
		t.right, t.lanes = unsafe.Add(w.right.columns(i), skip), c.lanes
		t.sumOffset, t.out = c.offsets[inSums]+skip, unsafe.Add(to.base, c.offsets[to.kind]+skip)
		if t.outAhead = uintptr(t.out); to.kind == inOutput && t.depth < tensor.Leaf {
			t.outAhead += uintptr(w.outputAhead(element, i, first, end))
		}
		w.summed += t.rows * c.width * t.depth
		w.nextItems()
		kernels[c.vectors-below-1][c.edge](t)
	}
}

// leftColumns is the side that has the left values of a lanewise product. One array is packed once.
func (w *worker) leftColumns() *side {
	if w.alike && w.left.origin == w.right.origin {
		return &w.right
	}
	return &w.left
}
