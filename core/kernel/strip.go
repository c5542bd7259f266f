package kernel

import (
	"unsafe"

	"vqtc/core/ints"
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
	t.depth, t.paired, t.streams, t.watches = leaf.Len(), w.paired(), false, w.sums != nil
	t.finishes, t.terms = w.target != nil && leaf.End == w.k.End, 2*ints.Bit(w.target == nil || leaf.First > 0)
	if w.product.Summation == tensor.Pairwise {
		index := leaf.First / tensor.Leaf
		into, top := w.stack.push(tensor.Span{First: index, End: index + 1})
		t.terms, entries = top-into, entries[into:min(max(top, into+1), len(entries))]
	}
	offset := w.position * w.positionBytes
	if w.stack == w.sums {
		offset = outOffset
	}
	for i, entry := range entries {
		t.sums[i] = unsafe.Add(address(entry), offset)
	}

	sums, chains := place{t.sums[0], inSums}, place{unsafe.Pointer(&w.right.buffer[0]), inChains}
	switch {
	case leaf.First%tensor.Leaf == 0 || w.product.Summation != tensor.Pairwise:
	case leaf.First > w.k.First:
		from = chains
	case w.target != nil && w.direct:
		from = place{unsafe.Add(w.target.Data, outOffset), inOutput}
	default:
		from = sums
	}
	switch {
	case leaf.End%tensor.Leaf != 0 && leaf.End < w.k.End:
		t.terms, t.paired = 0, false
		return from, chains
	case w.target == nil || !w.direct || leaf.End < w.k.End:
		return from, sums
	}
	out := unsafe.Add(w.target.Data, outOffset)
	misalignment := w.misalignment | int(uintptr(out))
	t.streams, t.straddles = misalignment%16 == 0, misalignment%lineBytes != 0
	return from, place{out, inOutput}
}

// multiplyStrips multiplies strips of rows, from an index on, by a group of strips of columns. It
// returns how many it took.
func (w *worker) multiplyStrips(index, first, end int, from, to place) (strips int) {
	t, f := &w.tile, w.kernels
	row := index * w.stripRows
	if t.rows, strips = min(w.stripRows, w.rows-row), 1; w.along == Row {
		strips = max(min(w.atOnce, (w.rows-row)/w.stripRows), 1)
	}
	left, leftRows := t.left, &packedRows[0]
	if !w.lanewise {
		w.left.load(0, index+strips)
		left, leftRows = w.left.rows(index, row)
	}
	element := row >> (w.operands[Left].DType.Lanes() - 1)
	rows := [...]*int{inSums: &w.sumRows[element], inOutput: &w.outRows[element], inChains: &w.chainRows[row%fewRows]}
	t.seed = nil
	fetches := !t.streams && (to.kind == inOutput || to.kind == inSums && t.terms == 0) // terms are always prefetched
	kernels := f.kernels[(t.rows>>(f.rowStep-1)-1)*f.vectors:]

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
			left = w.leftColumns().columns(i)
		}
		t.left, t.leftRows, t.sumRows, t.outRows, t.seedRows = left, leftRows, rows[inSums], rows[to.kind], rows[from.kind]
		t.rightRows = &w.right.positions[element]
		if from.base != nil {
			t.seed = unsafe.Add(from.base, c.offsets[from.kind]+skip)
		}
		t.right, t.lanes = unsafe.Add(w.right.columns(i), skip), c.lanes
		t.sumOffset, t.out = c.offsets[inSums]+skip, unsafe.Add(to.base, c.offsets[to.kind]+skip)
		count := w.repeat(i, end, strips, row, from, to)
		if t.queue, t.fetches = nil, fetches; w.brief {
			w.prefetchBriefly(element, i, end, to)
		} else {
			w.queueItems(t.again+1, element, i, first, end, to)
		}
		i += count - 1
		w.summed += (t.again + 1) * t.rows * c.width * t.depth
		kernels[c.vectors-below-1][c.edge](t)
	}
	return strips
}

// leftColumns is the side that has the left values of a lanewise product. One array is packed once.
func (w *worker) leftColumns() *side {
	if w.alike && w.left.origin == w.right.origin {
		return &w.right
	}
	return &w.left
}
