package kernel

import (
	"unsafe"

	"vqtc/core/tensor"
)

// termsPerPause is the work between two pauses of the calling thread: some tens of microseconds.
const termsPerPause = 1 << 22

// share is one thread's part of a product. Rows and columns count float64 values.
type share struct {
	product          *Product
	sums             *Sums
	k, rows, columns tensor.Span
}

// worker is one thread's state.
type worker struct {
	tile tile
	share
	team        *Team
	family      *family
	left, right side
	outRows     [maxLanes]int
	unpaused    int // terms since the last pause

	subtrees []byte
	own      Sums
	ownStack [maxHeight][]float64
}

// multiply is the loop nest. From the outside in, it goes over leaves, blocks of rows, blocks of
// columns that stay in the second-level cache, strips of rows and strips of columns.
func (w *worker) multiply(onCaller bool) {
	w.prepare()
	for k := w.k.First; k < w.k.End; k += tensor.Leaf {
		leaf := tensor.Span{First: k, End: min(k+tensor.Leaf, w.k.End)}
		w.aim(leaf)
		for rows := range w.left.blocks(w.rows) {
			w.left.load(rows, leaf)
			for columns := range w.right.blocks(w.columns) {
				w.right.load(columns, leaf)
				for row := rows.First; row < rows.End; row += w.left.width {
					w.strip(row, min(row+w.left.width, rows.End), columns)
					if w.stop(onCaller, w.left.width*columns.Len()*leaf.Len()) {
						return
					}
				}
			}
		}
	}
}

// prepare chooses the tile's shape, the blocks and which operands to pack.
func (w *worker) prepare() {
	p, set, space := w.product, w.team.set, w.team.workspace
	w.family = set.family(w.sums)
	w.tile.paired = w.sums.DType == tensor.Complex128
	w.tile.conjugate(p.Left.Conjugate, p.Right.Conjugate)
	w.tile.sumStride = w.sums.Columns * w.sums.DType.Bytes()
	w.tile.outRows = &w.outRows[0]
	for i := range w.outRows {
		w.outRows[i] = i * w.tile.sumStride
	}

	// A tile one vector wide waits for its loads, so avoid a last strip of that kind.
	vectors, _ := set.split(w.columns.Len())
	width := w.family.vectors
	if width > 2 && vectors%width == 1 && vectors%2 == 0 && vectors < 4*width {
		width = 2
	}
	cached := cacheBytes / 2 / (8 * min(w.k.Len(), tensor.Leaf))
	w.left.prepare(set, &p.Left, p.K.First, &w.tile.leftDepth, w.family.rows, w.rows.Len(), space.Rows)
	w.right.prepare(set, &p.Right, p.K.First, &w.tile.rightDepth, width*set.lanes, w.columns.Len(), min(space.Columns, cached))
	w.left.packs = w.left.scattered() && w.columns.Len() > 2*w.right.width
	w.right.packs = !w.right.contiguous() || w.rows.Len() > 4*w.left.width
}

// aim points the tile at the partial sums that a leaf goes into.
func (w *worker) aim(leaf tensor.Span) {
	t, stack := &w.tile, w.sums.Stack
	t.depth = leaf.Len()
	if w.sums.Summation == tensor.Pairwise {
		index := leaf.First / tensor.Leaf
		into, top := w.sums.push(tensor.Span{First: index, End: index + 1})
		t.terms, stack = top-into, stack[into:max(top, into+1)]
	}
	for i, sum := range stack {
		t.sums[i] = unsafe.Pointer(unsafe.SliceData(sum))
	}
}

// strip multiplies one strip of rows by a block of columns.
func (w *worker) strip(row, rowEnd int, columns tensor.Span) {
	t, f, set := &w.tile, w.family, w.team.set
	t.rows = rowEnd - row
	t.left, t.leftRows = w.left.strip(row)
	kernels := f.kernels[(t.rows/f.rowStep-1)*f.vectors:]
	rowOffset := row / w.sums.DType.Lanes() * t.sumStride
	tiles := (columns.Len() + w.right.width - 1) / w.right.width
	w.lookAhead(row, tiles)

	for column := columns.First; column < columns.End; column += w.right.width {
		var vectors, edge int
		if vectors, t.lanes = set.split(min(w.right.width, columns.End-column)); t.lanes < set.lanes {
			edge = 1
		}
		t.right = w.right.columns(column)
		t.sumOffset = rowOffset + 8*column
		t.out = unsafe.Add(t.sums[0], t.sumOffset)
		kernels[vectors-1][edge](t)
		for i, step := range t.aheadStep {
			t.ahead[i] += uintptr(step * t.depth / set.prefetchEvery)
		}
	}
}

// lookAhead has a strip's tiles prefetch what comes next. Where a leaf's operands fit in the cache
// that is the next leaf, so that reading memory overlaps the arithmetic; otherwise the next strip.
func (w *worker) lookAhead(row, tiles int) {
	t, every := &w.tile, w.team.set.prefetchEvery
	switch {
	case w.left.leafBytes()+w.right.leafBytes() > cacheBytes:
		next, _ := w.left.strip(row)
		if w.left.packs {
			next = unsafe.Add(next, w.left.stripBytes)
		}
		t.ahead = [2]uintptr{uintptr(next), uintptr(next)}
		t.aheadStep = [2]int{min(lineBytes, (w.left.pitch*every+tiles-1)/tiles), 0}
	case row == w.rows.First && w.right.block.First == w.columns.First:
		all := (w.rows.Len() + w.left.width - 1) / w.left.width * ((w.columns.Len() + w.right.width - 1) / w.right.width)
		for i, s := range [2]*side{&w.left, &w.right} {
			t.ahead[i] = uintptr(s.origin) + uintptr(s.leafBytes())
			t.aheadStep[i] = min(lineBytes, (s.operand.Step*every+all-1)/all)
		}
	}
}

// stop lets the calling thread attend to messages now and then, and reports whether to give up.
func (w *worker) stop(onCaller bool, terms int) bool {
	if w.unpaused += terms; w.unpaused < termsPerPause {
		return false
	}
	w.unpaused = 0
	if t := w.team; onCaller && t.cause == nil {
		if t.cause = t.pause(); t.cause != nil {
			t.stopped.Store(true)
		}
	}
	return w.team.stopped.Load()
}
