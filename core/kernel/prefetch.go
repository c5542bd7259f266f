package kernel

import (
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// While a tile multiplies, it prefetches two items of what comes next, so that reading memory
// overlaps the arithmetic. An item is one cache line for each k: a base address and a table.

// stepsAhead is how many steps of k lie between a prefetch and its use, for memory to answer in.
const stepsAhead = 1024

// unit is one leaf of one matrix product, by the offsets of its operands.
type unit struct {
	at   [3]int
	leaf tensor.Span
}

// stream is the items of one operand that are due over some tiles.
type stream struct {
	table  *offsets
	origin uintptr
	// Item j of strip i is at origin + strips[i].offset + j*apart. No strips means one long one.
	strips                []strip
	item, perStrip, apart int
	// Of count items, as many are issued as keep pace with the tiles.
	left, count, tiles, credit int
}

// shape is how a side's strips are covered by items.
type shape struct {
	// span is the stretch of memory that a whole leaf covers, or zero if that is mostly gaps.
	span, reach, unitDepth int
	perStrip, itemsApart   int
	// rotation has the values of an item, which take turns from one k to the next.
	rotation [maxLanes]int
	tables   [2]struct {
		leaf tensor.Span
		offsets
	}
}

// standstill is the table of no item.
var standstill offsets

// measure finds how the side's lines can be listed.
func (s *side) measure(depth int) {
	reach, count := 8, 1
	s.unitDepth = depth
	for _, axis := range s.free {
		reach, count = reach+(axis.Extent-1)*axis.Stride, count*axis.Extent
	}
	s.reach = reach
	for i, left := len(s.operand.K)-1, depth; i >= 0; i-- {
		axis := s.operand.K[i]
		reach, left = reach+(min(left, axis.Extent)-1)*axis.Stride, ints.CeilDiv(left, axis.Extent)
	}
	if s.span = reach; s.operand.Depth != nil || reach <= 0 || reach > 2*8*count*depth {
		s.span = 0
	}

	// A line holds eight values of a strip or of k. Failing both, each element has lines of its own.
	step, _ := s.operand.step()
	width, parts := s.strips[0].width, s.operand.DType.Lanes()
	together := parts
	if len(s.free) == 0 || ints.Abs(step) <= s.operand.DType.Bytes() || ints.Abs(s.free.Offset(min(maxLanes/2, width)-1)) < lineBytes {
		together = maxLanes
	}
	s.perStrip, s.itemsApart = ints.CeilDiv(width, together), s.free.Offset(together)
	for i := range s.rotation {
		s.rotation[i] = s.free.Offset(i*parts%together%width) * ints.Bit(!s.strips[0].contiguous)
	}
	if last := s.strips[len(s.strips)-1]; last.contiguous && (int(uintptr(s.operand.Data))|step|last.offset)%lineBytes != 0 && width > 1 {
		s.perStrip++ // the strip reaches into one more line
	}
}

// stretchOf bounds the offsets of a compact unit. It takes in the whole runs of k that the unit cuts.
func (s *side) stretchOf(u unit) (from, end int) {
	o, first := s.operand, s.operand.Origin+u.leaf.First-s.firstK
	last := first + u.leaf.Len() - 1
	if _, steps := o.step(); !o.even() {
		first, last = first/steps*steps, last/steps*steps+steps-1
	}
	return o.K.Offset(first), o.K.Offset(last) + s.reach
}

// follow starts a stream over some of a side's strips in a unit.
func (s *side) follow(into *stream, offset int, leaf tensor.Span, strips []strip, tiles int) {
	o, t := s.operand, &s.tables[leaf.First/s.unitDepth%2]
	tabled := leaf
	if step, _ := o.step(); o.even() { // every leaf has the same table
		offset, tabled, t = offset+(leaf.First-s.firstK)*step, tensor.Span{First: s.firstK, End: s.firstK + leaf.Len()}, &s.tables[0]
	}
	if t.leaf != tabled {
		table := t.last(leaf.Len())
		t.leaf = tabled
		o.fill(tabled.First-s.firstK, table)
		for k := range table {
			table[k] += s.rotation[k%maxLanes]
		}
		for k := range tensor.Leaf - leaf.Len() { // for the deeper tiles of the leaf before a short one
			t.offsets[k] = table[0]
		}
	}
	count := len(strips) * s.perStrip
	*into = stream{
		table: &t.offsets, origin: uintptr(o.Data) + uintptr(offset), strips: strips, perStrip: s.perStrip, apart: s.itemsApart,
		left: count, count: count, tiles: tiles, credit: tiles - 1,
	}
}

// sweep starts a stream over a stretch of memory.
func (w *worker) sweep(into *stream, from uintptr, bytes, tiles, depth int) {
	apart := depth * w.sweepStep
	count := ints.CeilDiv(min(max(bytes, 0), caches.second), apart)
	*into = stream{table: &w.stretch, origin: from + uintptr(apart), perStrip: count, apart: apart, left: count, count: count, tiles: tiles, credit: tiles - 1}
}

func (s *stream) due() bool { return s.left > 0 && s.credit >= s.tiles }

func (s *stream) take() uintptr {
	at := s.origin + uintptr(s.item*s.apart)
	if s.strips != nil {
		at += uintptr(s.strips[0].offset)
		if s.item+1 == s.perStrip {
			s.item, s.strips = -1, s.strips[1:]
		}
	}
	s.item, s.left, s.credit = s.item+1, s.left-1, s.credit-s.tiles
	return at
}

func (t *items) prefetchNothing() {
	here := uintptr(unsafe.Pointer(t))
	t.aheadDepth, t.ahead[0], t.ahead[1] = &standstill[tensor.Leaf], here, here
}

// nextItems gives a tile what it is to prefetch of the operands.
func (w *worker) nextItems(t *items) {
	first, second := &w.streams[Left], &w.streams[Right]
	first.credit += first.count
	second.credit += second.count
	if !first.due() {
		first = second
	}
	if !first.due() {
		t.prefetchNothing()
		return
	}
	t.aheadDepth, t.ahead[0] = &first.table[tensor.Leaf], first.take()
	switch t.ahead[1] = t.ahead[0]; {
	case w.set.prefetches == 1:
	case second.due() && second.table == first.table:
		t.ahead[1] = second.take()
	case first.due():
		t.ahead[1] = first.take()
	}
}

// aheadPlan says how a block's operands are prefetched.
type aheadPlan struct {
	// compact says that each leaf is a stretch of memory and that two of them fit in the cache.
	compact bool
	// rolling says that the left operand is too large for that, so that it comes a strip at a time.
	rolling bool
	streams [2]stream
	// queue has the items of the tiles that one call takes. Its last entry is never used.
	queue [queuedTiles + 1]items
	// stretch is the table of an item that is a stretch of memory, in steps of sweepStep.
	stretch    offsets
	sweepStep  int
	tilesAhead int
	// narrowAhead leads from a narrow tile's rows of each operand to some that are soon to come.
	narrowAhead [2]uintptr
	// rightAhead does that for the right operand of other brief tiles, unless it is zero.
	rightAhead int
}

func (w *worker) planAhead() {
	depth := min(w.k.Len(), w.stepDepth)
	w.tilesAhead = min(tensor.Leaf/depth, maxLanes)
	w.left.measure(depth)
	w.right.measure(depth)
	bytes := w.left.span + w.right.span
	if w.readsOneArray() {
		bytes = w.right.span
	}
	w.compact = min(w.left.span, w.right.span) > 0 && bytes <= caches.second*3/4
	// Steps shorter than a line spread the traffic evenly over the tiles.
	if w.sweepStep = lineBytes; w.compact {
		items := max(w.set.prefetches*w.tilesOf(len(w.right.strips))-1, 1)
		w.sweepStep = min(ints.CeilDiv(bytes, items*depth), lineBytes)
	}
	for k := tensor.Leaf - depth; k < tensor.Leaf; k++ {
		w.stretch[k] = (k - tensor.Leaf) * w.sweepStep
	}
	if w.compact && len(w.right.strips) == 1 && !w.symmetric {
		w.along, w.atOnce = Row, queuedTiles
	}
	w.rolling = !w.compact && !w.lanewise && w.rows*depth*8*w.left.perStrip > caches.second/4
	if !w.compact && !w.rolling && w.rows < w.right.free.Len() {
		w.group = min(w.group, ints.CeilDiv(stepsAhead, w.rowStrips*depth)) // the right operand comes a little at a time instead
	}
}

// readsOneArray reports whether prefetching the right operand also brings the left one.
func (w *worker) readsOneArray() bool {
	return w.symmetric && w.count == 1 || w.lanewise && w.alike && w.operands[Left].Data == w.operands[Right].Data
}

func (w *worker) tilesOf(strips int) int {
	if tiles := w.rowStrips * strips; !w.symmetric || w.block.side != 0 {
		return tiles
	}
	return ints.CeilDiv(w.rowStrips*strips, 2)
}

// queueItems says what that many tiles prefetch, from a strip of columns on, in a group of them.
func (w *worker) queueItems(tiles, element, column, first, end int, to place) {
	t := &w.tile
	for i := range tiles {
		next := &w.queue[i]
		if i == 0 {
			next = &t.items
		}
		w.nextItems(next)
		if next.outAhead = 0; t.fetches && to.kind == inOutput && t.depth < w.stepDepth && w.along == Column {
			next.outAhead = w.outputAhead(element, column+i, first, end)
		}
	}
	t.queue = &w.queue[1]
}

// outputAhead is the distance in the output from a tile to one that comes a leaf's time later.
func (w *worker) outputAhead(element, column, first, end int) int {
	pairs := w.operands[Left].DType.Lanes() - 1
	later, rows := column+w.tilesAhead, w.stripRows>>pairs
	distance := -w.columns[column].offsets[inOutput] - w.outRows[element]
	for ; later >= end && element+rows < w.rows>>pairs; later -= end - first {
		element += rows
	}
	return distance + w.columns[min(later, end-1)].offsets[inOutput] + w.outRows[element]
}

// beforeLeaf starts the streams that last for a whole leaf.
func (w *worker) beforeLeaf(this, next unit) {
	tiles, depth := w.tilesOf(len(w.right.strips)), this.leaf.Len()
	w.streams[Left].left, w.streams[Right].left = 0, 0
	for of, s := range [2]*side{&w.left, &w.right} {
		switch o := s.operand; {
		case this.at[of] == next.at[of] && this.leaf == next.leaf || of == Left && w.readsOneArray():
		case w.compact:
			from, end := s.stretchOf(next)
			if was, until := s.stretchOf(this); !o.even() && next.at[of] == this.at[of] && was <= from {
				from = max(from, until)
			}
			w.sweep(&w.streams[of], uintptr(o.Data)+uintptr(next.at[of]+from), end-from, tiles, depth)
		case of == Left && !w.rolling && !w.lanewise:
			s.follow(&w.streams[of], next.at[of], next.leaf, s.strips, tiles)
		}
	}
}

// beforeGroup starts the stream of the next group of columns.
func (w *worker) beforeGroup(this, next unit, first, end int) {
	if w.compact {
		return
	}
	from, strips := this, len(w.right.strips)
	if end == strips {
		if from, end = next, 0; first == 0 && this.at[Right] == next.at[Right] && this.leaf == next.leaf {
			return
		}
	}
	tiles, last := w.tilesOf(min(w.group, strips-first)), min(end+w.group, strips)
	w.right.follow(&w.streams[Right], from.at[Right], from.leaf, w.right.strips[end:last], tiles)
	if w.lanewise && w.leftColumns() == &w.left {
		w.left.follow(&w.streams[Left], from.at[Left], from.leaf, w.left.strips[end:last], tiles)
	}
}

// beforeStrip starts the stream of a coming strip of rows.
func (w *worker) beforeStrip(this, next unit, row, first, end int) {
	s, tiles, depth := &w.left, end-first, this.leaf.Len()
	row += ints.CeilDiv(stepsAhead/2, tiles*depth)
	wraps := row >= len(s.strips)
	if row %= len(s.strips); wraps && end == len(w.right.strips) {
		this = next
	} else if s.packs && (first > 0 || wraps) {
		w.sweep(&w.streams[Left], uintptr(s.packed(row)), s.stripBytes-lineBytes, tiles, depth)
		return
	}
	s.follow(&w.streams[Left], this.at[Left], this.leaf, s.strips[row:row+1], tiles)
}

// endsShort reports whether the chunk's last leaf is too short to prefetch a whole one. The leaf before
// it then does that, and it prefetches the next short one.
func (w *worker) endsShort() bool {
	last := w.k.End % tensor.Leaf
	return !w.brief && w.stepDepth == tensor.Leaf && w.chunk.End == w.k.End && w.chunk.Len() > tensor.Leaf && last > 0 && last < tensor.Leaf*3/4
}
