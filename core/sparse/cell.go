package sparse

import (
	"unsafe"

	"vqtc/core/kernel"
)

// narrow sets a box to the part of another that a term reaches, and reports whether there is any.
func (w *worker) narrow(box, whole []track, f *factors) bool {
	for _, l := range w.free {
		box[l] = whole[l]
		box[l].ordinals = nil
		for side := w.firstSide; side <= right && f != nil && w.ragged; side++ {
			if role := w.labels[l].role; role == kernel.Batch || role == kernel.Row+kernel.Role(side) {
				box[l].meet(&f.views[side].tracks[l], &w.tables)
			}
		}
		if box[l].count == 0 {
			return false
		}
	}
	return true
}

// compute sums the current cell and enters it into the output.
func (w *worker) compute() {
	c := w.this
	if w.tables, w.ks = w.tables[:0], c.ks; c.inPlace {
		w.begin(int(c.flats[0][left].width), int(c.flats[0][right].width))
		w.addFlat()
		w.finish(c.out.data, c.rowStride)
		return
	}
	// Unless the terms are scattered, all of them reach the same elements.
	if len(c.terms) == 0 || w.scattered || !w.narrow(w.box, c.out.tracks, &c.terms[0]) {
		if w.narrow(w.box, c.out.tracks, nil); !w.scattered {
			c.terms = c.terms[:0]
		}
	}
	elements := volumeOf(w.box, w.free)
	whole, sums := elements == volumeOf(c.out.tracks, w.free), &w.spare[0]
	defer w.count(0, elements)
	if c.len() == 0 {
		clear(w.buffers[0][:elements*w.dtype.Bytes()])
		sums.layOut(addressOf(w.buffers[0]), w.box, w.free, w.dtype.Bytes())
		w.enter(sums, true)
		return
	}
	if w.onlyCopies {
		w.enter(&c.terms[0].views[right], whole)
		return
	}
	for i := 0; i < len(c.terms) && !w.scattered; i++ {
		w.flattenTerm(&c.terms[i], w.box)
	}
	if whole && w.plain {
		rows, evenRows := w.flatten(&c.out, w.box, w.rows)
		columns, evenColumns := w.flatten(&c.out, w.box, w.columns)
		if evenRows && evenColumns && (columns.step == w.dtype.Bytes() || volumeOf(w.box, w.columns) == 1) {
			w.sumPatches(0, &c.out, unsafe.Add(c.out.data, rows.origin+columns.origin), rows.step)
			return
		}
	}
	sums.layOut(addressOf(w.buffers[0]), w.box, w.free, w.dtype.Bytes())
	w.sumPatches(0, sums, sums.data, volumeOf(w.box, w.columns)*w.dtype.Bytes())
	w.enter(sums, whole)
}

// enter stores the box's sums, and zeros for the rest of the cell, as the target says.
func (w *worker) enter(sums *view, whole bool) {
	cell, buffered := &w.this.out, &w.spare[1]
	if whole {
		if to, from := w.align(cell, sums, w.box, w.free); len(w.listed) == 0 {
			w.store(to, from)
			return
		}
	}
	clear(w.buffers[1][:volumeOf(cell.tracks, w.free)*w.dtype.Bytes()])
	buffered.layOut(addressOf(w.buffers[1]), cell.tracks, w.free, w.dtype.Bytes())
	w.move(buffered, sums, w.box, w.free, w.dtype)
	w.tables = w.tables[:0]
	w.narrow(w.box, cell.tracks, nil)
	if to, from := w.align(cell, buffered, w.box, w.free); len(w.listed) == 0 {
		w.store(to, from)
		return
	}
	// Out has its coordinates in another order.
	sorted := &w.spare[0]
	sorted.layOut(addressOf(w.buffers[2]), w.box, w.free, w.target.DType.Bytes())
	if w.target.Beta != 0 {
		w.move(sorted, cell, w.box, w.free, w.target.DType)
	}
	w.store(w.align(sorted, buffered, w.box, w.free))
	w.move(cell, sorted, w.box, w.free, w.target.DType)
}

func (w *worker) store(to, from unsafe.Pointer) {
	target := w.target
	target.Data = to
	w.Store(&target, 0, from, w.dtype, w.steps)
}
