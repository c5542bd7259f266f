package sparse

import (
	"slices"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/ring"
	"vqtc/core/tensor"
)

// factors is one term of a cell's sum, in memory.
type factors struct {
	views [2]view
	// free is where each view has the rows or the columns of the patch, if they are evenly spaced.
	free [2]line
	even [2]bool
	// regular says that all axes have consecutive coordinates and are evenly spaced.
	regular bool
	// bytes is what is worth prefetching of each.
	bytes  [2]int
	number int // among the cell's terms
}

// located is a cell in memory. It has its terms in one of two forms.
type located struct {
	out      view
	outBytes int // that are worth prefetching
	terms    []factors
	flats    [][2]flatPiece
	// inPlace says that the flat terms go straight to out's data, in rows of that stride.
	inPlace   bool
	rowStride int
	ks        tensor.Span // its part of the sum
	before    int         // the terms of the claim's earlier cells
}

func (c *located) len() int { return len(c.terms) + len(c.flats) }

// reads is the memory of one piece of a term, if that has few gaps.
func (c *located) reads(term, side int) (data unsafe.Pointer, bytes int) {
	if len(c.flats) > 0 {
		return c.flats[term][side].Data, int(c.flats[term][side].bytes)
	}
	return c.terms[term].views[side].data, c.terms[term].bytes[side]
}

// worker is one thread's state.
type worker struct {
	*Run
	locator
	mover
	patcher  kernel.Patcher
	onCaller bool
	// The work since the last pause, and the multiply-adds in it.
	unpaused, unreported int

	// The cells after this one are located early, so that their pieces can be prefetched.
	this  *located
	ahead ring.Ring[located]
	pairs []pair
	// expected is the next term to prefetch, and seen has some of the pieces that have been.
	expected struct{ cell, term int }
	seen     [64]uintptr
	// box is the part of the cell that the terms reach, and part the part that one term does.
	box, part []track
	// looped lists each side's loops and outer summed labels, and at has their current coordinates.
	looped [2][]int
	at     []int
	// The current patch has that many rows and elements, and reads edge elements at each k.
	patchRows, area, edge int
	ks                    tensor.Span
	series                []kernel.Series
	// free lists the loops, the rows and the columns, and packed each side's labels in a run of k.
	free   []int
	packed [2][]int

	// buffers are for the box, the whole cell, and the cell as out has it.
	buffers [3][]byte
	spare   [2]view
	reached [2][]int // the rows and the columns of a scattered patch that a term has
}

// cellsAhead is how many cells a worker has located at a time.
func (s *stage) cellsAhead() int { return min(max(1024/(s.mostTerms+1), 2), 8, len(s.cells)) }

// bufferBytes is the size of a worker's buffers. Only selected and dependent axes need the last two.
func (s *stage) bufferBytes() (bytes [3]int) {
	bytes[0] = budget.Aligned(s.mostElements * s.dtype.Bytes())
	if s.irregular() {
		bytes[1], bytes[2] = bytes[0], budget.Aligned(s.mostElements*tensor.Complex128.Bytes())
	}
	return bytes
}

func (s *stage) workspaceBytes() int {
	buffers := s.bufferBytes()
	return s.patch.Bytes() + buffers[0] + buffers[1] + buffers[2]
}

// workerBytes is what a worker keeps on the Go heap.
func (s *stage) workerBytes() int {
	const fixedViews, wordBytes = 6, 8
	view := len(s.labels) * int(unsafe.Sizeof(track{}))
	term := s.cellsAhead()*(int(unsafe.Sizeof(factors{})+2*unsafe.Sizeof(flatPiece{}))+2*view) + int(unsafe.Sizeof(pair{})+unsafe.Sizeof(kernel.Series{}))
	words := tablesPerLabel*s.tableRoom() + (s.patch.Rows+s.patch.Columns)*ints.Bit(s.scattered)
	return int(unsafe.Sizeof(worker{})) + fixedViews*view + s.mostTerms*term + words*wordBytes
}

func (r *Run) newWorker(memory []byte) *worker {
	w := &worker{Run: r, box: r.newView().tracks, part: r.newView().tracks, spare: [2]view{r.newView(), r.newView()}}
	w.mover, w.pairs, w.at = r.newMover(&w.patcher.Mover), make([]pair, 0, r.mostTerms), make([]int, len(r.labels))
	w.series = make([]kernel.Series, r.mostTerms)
	for i, bytes := range r.bufferBytes() {
		w.buffers[i], memory = memory[:bytes], memory[bytes:]
	}
	w.patcher.Start(r.Kernels, r.patch, memory)
	for range r.cellsAhead() {
		w.ahead.Slots = append(w.ahead.Slots, w.newLocated())
	}
	w.free = slices.Concat(r.loops, r.rows, r.columns)
	for side := range w.packed {
		w.looped[side] = slices.DeleteFunc(slices.Concat(r.loops, r.sums[:max(len(r.sums)-1, 0)]), func(l int) bool { return !slices.Contains(r.frames[side].labels, l) })
		w.packed[side] = slices.Concat(r.sums[max(len(r.sums)-1, 0):], w.own(side))
	}
	if r.scattered {
		w.reached = [2][]int{make([]int, r.patch.Rows), make([]int, r.patch.Columns)}
	}
	return w
}

func (w *worker) newLocated() located {
	c, labels := located{out: w.newView(), terms: make([]factors, w.mostTerms), flats: make([][2]flatPiece, w.mostTerms)}, len(w.labels)
	tracks := make([]track, 2*labels*len(c.terms))
	for i := range 2 * len(c.terms) {
		c.terms[i/2].views[i%2].tracks, c.terms[i/2].number = tracks[i*labels:][:labels], i/2
	}
	return c
}

// own lists the labels along which an operand has the patch's rows or columns.
func (w *worker) own(side int) []int {
	if side == left && !w.lanewise {
		return w.rows
	}
	return w.columns
}

// work claims cells of the current batch until there are none. Claims start long, so that a thread
// keeps to its own strips and its own pages of the result, and get shorter towards the end.
func (w *worker) work(onCaller bool) {
	for w.onCaller = onCaller; !w.stopped.Load(); {
		first := int(w.claimed.Load())
		end := min(first+max((w.batchEnd-first)/(3*len(w.workers)-2), 1), w.batchEnd)
		if first == end {
			return
		}
		if !w.claimed.CompareAndSwap(int64(first), int64(end)) {
			continue
		}
		for terms := 0; (first < end || !w.ahead.Empty()) && !w.stopped.Load(); w.ahead.GiveBack() {
			for ; first < end && !w.ahead.Full(); first++ {
				c := w.ahead.Take()
				w.find(c, &w.cells[first])
				c.before, terms = terms, terms+c.len()
			}
			if w.this = w.ahead.Oldest(); w.expected.cell < w.ahead.Returned {
				w.expected.cell, w.expected.term = w.ahead.Returned, 0
			}
			w.compute()
		}
	}
}

func (w *worker) find(into *located, c *cell) {
	pairs := w.termsOf(c, w.pairs)
	if into.ks = (tensor.Span{End: MaxElements}); w.span > 0 {
		number := c.key / (w.counts[kernel.Batch] / w.labels[0].extent * w.counts[kernel.Row] * w.counts[kernel.Column])
		into.ks = tensor.Span{First: number * w.span, End: (number + 1) * w.span}
	}
	if into.terms, into.inPlace = into.terms[:0], false; w.flat && w.findFlat(into, c, pairs) {
		return
	}
	w.findOut(into, c)
	into.terms, into.flats = into.terms[:len(pairs)], into.flats[:0]
	for i, places := range pairs {
		for side := w.firstSide; side <= right; side++ {
			var fetched unsafe.Pointer
			p := &w.sources[side].pieces[places[side]]
			if int(p.holder) != w.rank {
				fetched = w.fetched(side, places[side])
			}
			into.terms[i].bytes[side] = w.findPiece(side, p, &into.terms[i].views[side], fetched)
		}
	}
}

func (w *worker) findOut(into *located, c *cell) {
	f, t := &w.frames[out], w.tensors[out]
	w.locate(f, &into.out, c.key, t, int(c.block))
	into.outBytes = into.out.span(f.labels, t.DType)
}

// findPiece locates a piece in its block, or else where it was fetched to. It returns its span.
func (w *worker) findPiece(side int, p *piece, v *view, fetched unsafe.Pointer) int {
	f := &w.frames[side]
	if int(p.holder) != w.rank {
		w.locate(f, v, p.key, nil, 0)
		return f.pack(v, fetched)
	}
	w.locate(f, v, p.key, w.tensors[side], int(p.block))
	return v.span(f.labels, f.shape.DType)
}

// span is the bytes from a view's first element to its last if they are worth prefetching, and
// otherwise zero.
func (v *view) span(labels []int, dtype tensor.DType) int {
	const most = 256 << 10
	span, bytes := dtype.Bytes(), dtype.Bytes()
	for _, l := range labels {
		if t := &v.tracks[l]; t.stride != 0 {
			span, bytes = span+(t.count-1)*t.stride, bytes*t.count
		}
	}
	return span * ints.Bit(span >= bytes && span <= min(2*bytes, most))
}

func addressOf(buffer []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(buffer)) }

// termsPerElement is about how many multiply-adds take as long as reading or writing one element.
const termsPerElement = 16

// count lets the calling thread attend to messages now and then. It is told of some multiply-adds,
// and of the elements that were read or written for them.
func (w *worker) count(terms, elements int) {
	const termsPerCall = 1 << 10
	w.unreported += terms
	if w.unpaused += terms + termsPerElement*elements + termsPerCall; w.unpaused >= Limits.PauseTerms {
		if w.onCaller {
			w.pause(w.unreported * len(w.workers))
		}
		w.unpaused, w.unreported = 0, 0
	}
}

// countDepth counts that many k of the current patch.
func (w *worker) countDepth(depth int) { w.count(w.area*depth, w.edge*depth) }
