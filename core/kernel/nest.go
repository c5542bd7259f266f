package kernel

import (
	"unsafe"

	"vqtc/core/tensor"
)

// termsPerPause is the work between two pauses of the calling thread: some tens of microseconds.
const termsPerPause = 1 << 22

// worker is one thread's state.
type worker struct {
	tile tile
	*Team
	layout
	block, following block
	left, right      side
	mover            Mover
	k                tensor.Span
	onCaller         bool
	unpaused         int // terms since the last pause

	// stack is the team's sums, or this thread's own in its workspace.
	stack       *Sums
	own         Sums
	ownEntries  [maxHeight][]float64
	stackMemory []byte
}

// forget drops the worker's pointers into its callers' memory.
func (w *worker) forget() {
	t := &w.tile
	t.left, t.right, t.out, t.seed, t.sums, w.ownEntries = nil, nil, nil, nil, [maxHeight]unsafe.Pointer{}, [maxHeight][]float64{}
	w.left.view, w.right.view, w.mover.runs, w.mover.addition = view{}, view{}, runs{}, addition{}
	w.mover.squares.from, w.mover.squares.to = nil, nil
	w.Team, w.stack, w.stackMemory, w.left.buffer, w.right.buffer = nil, nil, nil, nil, nil
}

// work sums this thread's share of the team's product.
func (w *worker) work(onCaller bool) {
	defer drainStreams()
	w.onCaller, w.block.loops = onCaller, nil
	w.tile.conjugate(w.operands[Left].Conjugate, w.operands[Right].Conjugate)
	if w.byLeaves {
		w.locate(0, &w.block)
		w.layOut()
		w.sumLeaves(w.block.offsets, w.block.offsets)
		return
	}
	w.k = w.product.K
	for fresh := true; ; {
		end := int(w.nextBlock.Add(int64(w.claim)))
		for number := end - w.claim; number < end; number++ {
			if number >= w.count || w.stopped.Load() {
				return
			}
			if fresh = w.locate(number, &w.block) || fresh; w.block.side < 0 {
				continue
			}
			if fresh {
				w.layOut()
			}
			fresh = false
			w.locate(min(number+1, w.count-1), &w.following)
			w.sumBlock()
		}
	}
}

// sumBlock goes through the positions of a block's batch.
func (w *worker) sumBlock() {
	batch := byRole(w.block.loops, Batch)
	var digits [MaxLoops]int
	for at, left := w.block.offsets, volume(batch); left > 0; left-- {
		next := at
		for i, carries := len(batch)-1, true; i >= 0 && carries; i-- {
			digit := (digits[i] + 1) % batch[i].Extent
			for of := range next {
				next[of] += (digit - digits[i]) * batch[i].Stride[of]
			}
			digits[i], carries = digit, digit == 0
		}
		if left == 1 {
			next = w.following.offsets
		}
		if !w.sumLeaves(at, next) {
			return
		}
		if w.target != nil && !w.direct {
			w.store(at[Out] - w.block.offsets[Out])
		}
		at = next
	}
}

// unitAt is the leaf that starts at a k or, where leaves are taken in steps, the step.
func (w *worker) unitAt(at [3]int, k int) unit {
	return unit{at, tensor.Span{First: k, End: min(k-k%w.stepDepth+w.stepDepth, w.k.End)}}
}

// sumLeaves is the loop nest for the matrix product at some offsets, which another follows. From the
// outside in, it goes over leaves, groups of columns that stay in the second-level cache, strips of
// rows and strips of columns. It reports whether it finished.
func (w *worker) sumLeaves(at, following [3]int) bool {
	if w.target != nil && w.product.Summation == tensor.Compensated {
		clear(w.stack.Stack[0])
		clear(w.stack.Stack[1])
	}
	for this, next := w.unitAt(at, w.k.First), (unit{}); ; this = next {
		last := this.leaf.End == w.k.End
		if next = w.unitAt(at, this.leaf.End); last {
			next = w.unitAt(following, w.k.First)
			if following == at && w.compact { // a later product most likely continues this one
				next.leaf = tensor.Span{First: w.k.End, End: w.k.End + tensor.Leaf}
			}
		}
		from, to := w.aim(this.leaf, at[Out])
		w.left.seek(at[Left], this.leaf)
		w.right.seek(at[Right], this.leaf)
		w.beforeLeaf(this, next)
		for first := 0; first < len(w.right.strips); first += w.group {
			end := min(first+w.group, len(w.right.strips))
			w.beforeGroup(this, next, first, end)
			if w.right.load(first, end); w.lanewise {
				w.left.load(first, end)
			}
			for row := range w.rowStrips {
				if w.rolling {
					w.beforeStrip(this, next, row, first, end)
				}
				w.multiplyStrip(row, first, end, from, to)
				if w.stop((end - first) * maxLanes * stripValues * (this.leaf.Len() + maxLanes)) {
					return false
				}
			}
		}
		if last {
			return true
		}
	}
}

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
			t.left, t.leftRows = w.left.columns(i), &packedRows[0]
		}
		if from.base != nil {
			t.seed = unsafe.Add(from.base, c.offsets[from.kind]+skip)
		}
		t.right, t.lanes = unsafe.Add(w.right.columns(i), skip), c.lanes
		t.sumOffset, t.out = c.offsets[inSums]+skip, unsafe.Add(to.base, c.offsets[to.kind]+skip)
		w.nextItems()
		kernels[c.vectors-below-1][c.edge](t)
	}
}

// store enters the block's finished sums, and their mirror image, into the target.
func (w *worker) store(batchOffset int) {
	sums := w.stack.Stack[0]
	if w.product.Summation == tensor.Compensated {
		Finish(sums, w.stack.Stack[1])
	}
	rows := byRole(w.block.loops, Row)
	if w.symmetric && w.block.side == 0 {
		w.mover.Mirror(sums, volume(rows), w.dtype, w.product.Symmetry)
	}
	w.mover.Store(w.target, w.block.offsets[Out]+batchOffset, address(sums), w.dtype, w.storeSteps)
	if w.block.side > 0 {
		exchange := func() {
			for i, steps := 0, w.storeSteps; i < len(rows); i++ {
				steps[i].To, steps[i+len(rows)].To = steps[i+len(rows)].To, steps[i].To
			}
		}
		mirror := *w.target
		mirror.Conjugate = mirror.Conjugate != (w.product.Symmetry == Hermitian)
		exchange()
		w.mover.Store(&mirror, w.block.mirror+batchOffset, address(sums), w.dtype, w.storeSteps)
		exchange()
	}
}

// stop lets the calling thread attend to messages now and then, and reports whether to give up.
func (w *worker) stop(terms int) bool {
	if w.unpaused += terms; w.unpaused < termsPerPause {
		return false
	}
	w.unpaused = 0
	if w.onCaller && w.cause == nil {
		if w.cause = w.pause(); w.cause != nil {
			w.stopped.Store(true)
		}
	}
	return w.stopped.Load()
}
