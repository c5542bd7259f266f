package sparse

import (
	"math"
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// one is the left operand of a term that stands alone.
var one = 1.0

// sumPatches goes through the loops from one on, and sums a patch into the view at each position.
func (w *worker) sumPatches(loop int, into *view, to unsafe.Pointer, rowStride int) {
	if loop < len(w.loops) {
		l := w.loops[loop]
		for i := range w.box[l].count {
			w.at[l] = w.box[l].at(i)
			offset, _ := into.tracks[l].find(w.at[l])
			w.sumPatches(loop+1, into, unsafe.Add(to, offset), rowStride)
		}
		return
	}
	rows, columns := volumeOf(w.box, w.rows), volumeOf(w.box, w.columns)
	w.begin(rows, columns)
	w.walk(w.this.terms, 0, 0)
	w.addFlat()
	w.finish(to, rowStride)
}

func (w *worker) begin(rows, columns int) {
	if w.patchRows, w.area, w.edge = rows, rows*columns, rows+columns; w.lanewise {
		w.edge = 2 * columns
	}
	w.patcher.Begin(rows, columns, w.ks)
}

// finish writes the patch's sums, or zeros if it had no terms.
func (w *worker) finish(to unsafe.Pointer, rowStride int) {
	written := w.patcher.Finish(to, rowStride)
	for row := 0; row < w.patchRows && (!written || w.positiveZeros); row++ {
		sums := unsafe.Slice((*float64)(unsafe.Add(to, row*rowStride)), w.area/w.patchRows*w.dtype.Lanes())
		if !written {
			clear(sums)
		}
		for i := 0; i < len(sums) && written; i++ {
			sums[i] += 0
		}
	}
}

// expectUpTo has the terms prefetched up to a few past one of the current cell's.
func (w *worker) expectUpTo(term int) {
	for end := w.this.before + term + kernel.TermsAhead; w.expected.cell < w.ahead.Taken; {
		c, i := w.ahead.Numbered(w.expected.cell), w.expected.term
		if i == c.len() {
			w.expected.cell, w.expected.term = w.expected.cell+1, 0
			continue
		}
		if c.before+i > end {
			return
		}
		w.expected.term++
		written := kernel.Region{Start: uintptr(c.out.data), Bytes: c.outBytes * ints.Bit(i == 0)}
		w.patcher.Expect(w.unseen(c.reads(i, left)), w.unseen(c.reads(i, right)), written)
	}
}

// unseen leaves out a piece that the last cells used, which is most likely still in the cache.
func (w *worker) unseen(data unsafe.Pointer, bytes int) kernel.Region {
	seen := &w.seen[uintptr(data)*0x9e3779b97f4a7c15>>58]
	bytes, *seen = bytes*ints.Bit(*seen != uintptr(data)), uintptr(data)
	return kernel.Region{Start: uintptr(data), Bytes: bytes}
}

// walk goes through some terms in the order of the dense k. They share their cells along the summed
// labels before one, whose current coordinates add up to k. Along an outer label, terms take turns.
func (w *worker) walk(terms []factors, level, k int) {
	if level >= len(w.sums)-1 {
		for i := 0; i < len(terms) && !w.stopped.Load(); i++ {
			if terms[i].regular {
				w.addRounds(terms[i:i+1], k, -1, tensor.Span{End: 1})
				continue
			}
			mark := len(w.tables)
			w.add(&terms[i], k)
			w.tables = w.tables[:mark]
		}
		return
	}
	l := w.sums[level]
	cuts, weight := w.cuts[l], w.labels[l].weight
	for len(terms) > 0 {
		cell, count := tensor.Span{First: terms[0].views[right].tracks[l].first, End: terms[0].views[right].tracks[l].end()}, 1
		if w.ragged { // a term may have only a part of its cell
			number := intervalOf(cuts, cell.First)
			cell = tensor.Span{First: cuts[number], End: cuts[number+1]}
		}
		for count < len(terms) && terms[count].views[right].tracks[l].first < cell.End {
			count++
		}
		if k+(cell.First+1)*weight <= w.ks.First {
			cell.First = (w.ks.First - k) / weight
		}
		if k+(cell.End-1)*weight >= w.ks.End {
			cell.End = ints.CeilDiv(w.ks.End-k, weight)
		}
		group := terms[:count]
		if terms = terms[count:]; level == len(w.sums)-2 && regular(group) {
			w.addRounds(group, k, l, cell)
			continue
		}
		for at := w.seek(group, l, cell.First); at < cell.End; at = w.seek(group, l, at+1) {
			w.at[l] = at
			w.walk(group, level+1, k+at*weight)
		}
	}
}

// seek skips coordinates of a label that none of the terms has.
func (w *worker) seek(terms []factors, l, from int) int {
	if !w.ragged {
		return from
	}
	least := math.MaxInt
	for i := range terms {
		next := from
		for side := w.firstSide; side <= right; side++ {
			t := &terms[i].views[side].tracks[l]
			if below := t.below(next); below < t.count {
				next = t.at(below)
			} else {
				next = math.MaxInt / 2
			}
		}
		least = min(least, next)
	}
	return least
}

func (w *worker) flattenTerm(f *factors, box []track) {
	for side := w.firstSide; side <= right; side++ {
		f.free[side], f.even[side] = w.flatten(&f.views[side], box, w.own(side))
	}
	// A real value that multiplies a complex one lane by lane must be there twice.
	f.even[left] = f.even[left] && (!w.lanewise || w.patch.DTypes[left] == w.dtype)
	f.regular = f.even[w.firstSide] && f.even[right] && w.unlisted
}

// add gives the patcher a term's coordinates along the innermost summed label, a leaf at a time.
func (w *worker) add(f *factors, k int) {
	var offsets [2]int
	for side := w.firstSide; side <= right; side++ {
		for _, l := range w.looped[side] {
			offset, found := f.views[side].tracks[l].find(w.at[l])
			if offsets[side] += offset; !found {
				return
			}
		}
	}
	run, inner, weight := track{count: 1}, w.innermost, 1
	if inner >= 0 {
		if run, weight = f.views[right].tracks[inner], w.labels[inner].weight; w.ragged {
			run.meet(&f.views[w.firstSide].tracks[inner], &w.tables)
		}
	}
	if w.span > 0 {
		run.clip(w.ks.First-k, w.ks.End-k)
	}
	box := w.box
	if w.scattered {
		if box = w.part; !w.narrow(box, w.box, f) {
			return
		}
		w.flattenTerm(f, box)
		w.place(left)
		w.place(right)
	}
	w.expectUpTo(f.number)
	for run.count > 0 {
		leaf := (k + run.first*weight) / tensor.Leaf
		end, part := ints.CeilDiv((leaf+1)*tensor.Leaf-k, weight), run
		if part.clip(run.first, end); inner >= 0 {
			box[inner] = part
		}
		w.patcher.Leaf(leaf)
		a, b := kernel.Matrix{Data: unsafe.Pointer(&one)}, w.matrix(f, right, offsets[right], box, inner)
		if w.firstSide == left {
			a = w.matrix(f, left, offsets[left], box, inner)
		}
		rows, columns := volumeOf(box, w.rows), volumeOf(box, w.columns)
		if w.scattered {
			w.patcher.Scatter(a, b, part.count, w.reached[left][:rows], w.reached[right][:columns])
		} else {
			w.patcher.AddRun(a, b, part.count)
		}
		if w.count(rows*columns*part.count, (rows+columns)*part.count); part.count == run.count {
			break
		}
		run.clip(end, math.MaxInt/2)
	}
}

// matrix is an operand's values for the box's run of k: in place if their strides are even, and
// otherwise gathered into the patcher's room.
func (w *worker) matrix(f *factors, side, offset int, box []track, inner int) kernel.Matrix {
	v, depth := &f.views[side], line{}
	mark := len(w.tables)
	if inner >= 0 {
		depth = v.tracks[inner].project(&box[inner], &w.tables)
	}
	if w.tables = w.tables[:mark]; f.even[side] && depth.table == nil {
		return kernel.Matrix{Data: unsafe.Add(v.data, offset+f.free[side].origin+depth.origin), Free: f.free[side].step, Depth: depth.step}
	}
	room, to, dtype := w.patcher.Room(side), &w.spare[1], w.patch.DTypes[side]
	if to.layOut(room.Data, box, w.packed[side], room.Free); inner >= 0 {
		to.tracks[inner].stride = room.Depth
	}
	from := view{unsafe.Add(v.data, offset), v.tracks}
	for lane := 0; lane < room.Free; lane += dtype.Bytes() {
		to.data = unsafe.Add(room.Data, lane)
		w.move(to, &from, box, w.packed[side], dtype)
	}
	return room
}

// place lists the rows or the columns of the patch that the current term reaches.
func (w *worker) place(side int) {
	places := append(w.reached[side][:0], 0)
	for _, l := range w.own(side) {
		whole, part, outer := w.box[l], &w.part[l], len(places)
		whole.stride = 1
		within := whole.project(part, &w.tables)
		places = places[:outer*part.count]
		for i := len(places) - 1; i >= 0; i-- {
			places[i] = places[i/part.count]*whole.count + within.origin + within.at(i%part.count)
		}
	}
}
