package sparse

import (
	"math"
	"slices"
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// In the common case a cell is a plain sum of matrix products: at most one label is summed, and the
// pieces have evenly spaced rows, columns and k. Such pieces are located once and not at each use,
// which matters where a product takes less than a microsecond.

// flatPiece is a piece as a matrix. That of another rank has no Data until it is used.
type flatPiece struct {
	kernel.Matrix
	k int
	// width is zero if the piece is not flat. bytes is what is worth prefetching.
	depth, width, bytes int32
}

// mayBeFlat reports whether the stage's cells can be that.
func (s *stage) mayBeFlat() bool {
	sizes, single := sizer{s.problem, s.cuts}, true
	for _, l := range s.loops {
		single = single && sizes.longest(l) == 1
	}
	// With several ragged labels, a piece as wide as its cell could still have other coordinates.
	return single && (!s.irregular() || max(len(s.rows), len(s.columns)) <= 1) && len(s.sums) == 1 && !s.alone() && !s.lanewise && s.tableRoom() == 0
}

func (s *stage) flatBytes() int {
	return (len(s.sources[left].pieces) + len(s.sources[right].pieces)) * int(unsafe.Sizeof(flatPiece{})) * ints.Bit(s.flat)
}

// flattenPieces fills one of some equal shares of the run's tables.
func (w *worker) flattenPieces(share, shares int) {
	v := &w.spare[0]
	for side, table := range w.flats {
		split := tensor.EvenSplit(len(table), shares)
		for i, end := split.Start(share), split.Start(share+1); i < end; i++ {
			p := &w.sources[side].pieces[i]
			if p.block < 0 {
				continue
			}
			bytes := w.findPiece(side, p, v, nil)
			if free, even := w.flatten(v, v.tracks, w.own(side)); even {
				depth := &v.tracks[w.sums[0]]
				matrix := kernel.Matrix{Data: v.data, Free: free.step, Depth: depth.stride}
				table[i] = flatPiece{matrix, depth.first, int32(min(depth.count, math.MaxInt32)), int32(min(volumeOf(v.tracks, w.own(side)), math.MaxInt32)), int32(bytes)}
			}
		}
	}
}

// findFlat reports whether all terms of a cell are flat and cover it, and if so locates it.
func (w *worker) findFlat(into *located, c *cell, pairs []pair) bool {
	into.flats = into.flats[:len(pairs)]
	for i := range pairs {
		for side := range into.flats[i] {
			p := &into.flats[i][side]
			if *p = w.flats[side][pairs[i][side]]; p.width == 0 {
				return false
			}
			if p.Data == nil {
				p.Data = w.fetched(side, pairs[i][side])
			}
		}
	}
	if len(pairs) == 0 {
		return false
	}
	widths, t := [2]int{int(into.flats[0][left].width), int(into.flats[0][right].width)}, w.tensors[out]
	if w.outIsMatrices {
		into.inPlace, into.out.data, into.rowStride = true, t.data[c.block], widths[right]*w.dtype.Bytes()
		into.outBytes = widths[left] * into.rowStride
		return true
	}
	w.findOut(into, c)
	if widths != [2]int{volumeOf(into.out.tracks, w.rows), volumeOf(into.out.tracks, w.columns)} {
		return false
	}
	rows, evenRows := w.flatten(&into.out, into.out.tracks, w.rows)
	columns, evenColumns := w.flatten(&into.out, into.out.tracks, w.columns)
	into.inPlace, into.rowStride = w.plain && evenRows && evenColumns && columns.step == w.dtype.Bytes(), rows.step
	return true
}

// outHasMatrices reports whether each cell is a whole block of the output, and that a row-major matrix.
func (r *Run) outHasMatrices() bool {
	f := &r.frames[out]
	return r.plain && r.span == 0 && !r.ragged && f.whole && r.tensors[out].strides == nil &&
		slices.IsSortedFunc(f.axes, func(a, b frameAxis) int { return a.label - b.label })
}

// addFlat gives the patcher the current cell's terms.
func (w *worker) addFlat() {
	for i := 0; i < len(w.this.flats) && !w.stopped.Load(); i++ {
		a, b := &w.this.flats[i][left], &w.this.flats[i][right]
		s, k := &w.series[0], max(a.k, b.k)
		s.Operands[left], s.Operands[right], s.K, s.Depth = a.from(k), b.from(k), k, min(a.k+int(a.depth), b.k+int(b.depth))-k
		s.Rounds, s.Period = tensor.Span{End: 1}, 0
		w.expectUpTo(i)
		w.patcher.Add(w.series[:1], s.Rounds)
		w.countDepth(s.Depth)
	}
}

func (p *flatPiece) from(k int) kernel.Matrix {
	return kernel.Matrix{Data: unsafe.Add(p.Data, (k-p.k)*p.Depth), Free: p.Free, Depth: p.Depth}
}
