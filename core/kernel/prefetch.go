package kernel

import "vqtc/core/tensor"

// ahead decides what tiles prefetch while they multiply, so that reading memory overlaps the
// arithmetic. A tile follows two streams, each of which moves by a fixed step as k does.
type ahead struct {
	target prefetchTarget
	// spans are the stretches of memory that the operands' leaves cover.
	spans [2]int
	// skip moves a stream on between tiles, from where the last one left it.
	skip [2]int
}

type prefetchTarget int

const (
	// nextLeaf is for operands whose leaves are compact and fit in the cache together.
	nextLeaf prefetchTarget = iota
	// nextColumns is for few rows, where the right operand is the large one.
	nextColumns
	nextRows
)

// span is the stretch of memory that a side's leaf covers, or zero if it is mostly gaps.
func (s *side) span(depth int) int {
	reach, count := 8, 1
	for _, axis := range s.free {
		reach, count = reach+(axis.Extent-1)*axis.Stride, count*axis.Extent
	}
	for i, left := len(s.operand.K)-1, depth; i >= 0; i-- {
		axis := s.operand.K[i]
		reach, left = reach+(min(left, axis.Extent)-1)*axis.Stride, ceilDiv(left, axis.Extent)
	}
	if s.operand.Depth != nil || reach <= 0 || reach > 2*8*count*depth {
		return 0
	}
	return reach
}

func (w *worker) chooseAhead() {
	depth := min(w.k.Len(), tensor.Leaf)
	w.spans = [2]int{w.left.span(depth), w.right.span(depth)}
	switch follows := w.k.Len() > tensor.Leaf || volume(w.byRole(Batch)) > 1; {
	case follows && min(w.spans[Left], w.spans[Right]) > 0 && w.spans[Left]+w.spans[Right] <= cacheBytes:
		w.ahead.target = nextLeaf
	case w.rows <= 4*fewRows && w.rows < w.right.free.Len() && !w.lanewise:
		w.ahead.target, w.group = nextColumns, 1
	default:
		w.ahead.target = nextRows
	}
}

// follow points a stream at a stretch of memory, to be covered by that many tiles.
func (w *worker) follow(stream int, from uintptr, bytes, tiles int) {
	t := &w.tile
	prefetches := max(tiles*t.depth/w.set.prefetchEvery, 1)
	t.ahead[stream], t.aheadStep[stream] = from, min(lineBytes, ceilDiv(bytes, prefetches))
	w.skip[stream] = t.aheadStep[stream] * (t.depth / w.set.prefetchEvery)
}

// sweep points a stream along k, and has each tile move it sideways.
func (w *worker) sweep(stream int, from uintptr, step, sideways int) {
	w.tile.ahead[stream], w.tile.aheadStep[stream], w.skip[stream] = from, step, sideways
}

func (w *worker) advanceAhead() {
	w.tile.ahead[0] += uintptr(w.skip[0])
	w.tile.ahead[1] += uintptr(w.skip[1])
}

// planAhead runs once for each leaf. After the last one comes the product a step further on.
func (w *worker) planAhead(leaf tensor.Span, step [3]int) {
	if w.ahead.target != nextLeaf {
		return
	}
	for of, s := range [2]*side{&w.left, &w.right} {
		next := s.leafOffset(leaf.End) - s.leafOffset(leaf.First)
		if leaf.End == w.k.End && step != [3]int{} {
			next = step[of] + s.leafOffset(w.k.First) - s.leafOffset(leaf.First)
		}
		tiles := w.rowStrips * len(w.right.strips)
		if w.symmetric {
			tiles = ceilDiv(tiles, 2)
		}
		w.follow(of, s.firstAddress()+uintptr(next), w.spans[of], tiles)
	}
}

func (s *side) leafOffset(k int) int { return s.operand.K.Offset(s.operand.Origin + k - s.firstK) }

// firstAddress is where the current leaf's first row lies.
func (s *side) firstAddress() uintptr {
	return uintptr(s.origin) + uintptr(s.sourceDepth().last(s.leaf.Len())[0])
}

// lookAhead runs before a strip of rows meets a group of columns.
func (w *worker) lookAhead(row, first, end int) {
	switch w.ahead.target {
	case nextColumns:
		if row == 0 {
			w.followStrip(&w.right, first, w.rowStrips)
		}
	case nextRows:
		if !w.left.packs || w.lanewise {
			w.followStrip(&w.left, row, end-first)
			return
		}
		next := uintptr(w.left.packed(row)) + uintptr(w.left.stripBytes)
		w.follow(0, next, w.left.stripBytes, end-first)
		w.sweep(1, next, 0, 0)
	case nextLeaf:
	}
}

// followStrip has that many tiles prefetch the source of the strip after one.
func (w *worker) followStrip(s *side, index, tiles int) {
	this, next := s.strips[index], 0
	if index+1 < len(s.strips) {
		next = s.strips[index+1].offset
	} else { // the next block most likely continues this one
		next = 2*this.offset - s.strips[max(index-1, 0)].offset
	}
	from := s.firstAddress() + uintptr(next)
	step, steps := s.operand.step()
	element := s.operand.DType.Bytes()
	if step != element || this.contiguous {
		w.sweep(0, from, step*w.set.prefetchEvery, 2*lineBytes*one(tiles > 1 && this.width > 2*maxLanes))
		w.sweep(1, from+lineBytes, step*w.set.prefetchEvery, w.skip[0])
		return
	}
	// The strip is a few rows that are contiguous along k.
	rows, rowBytes := this.width*8/element, min(steps, w.tile.depth)*element
	apart := abs(s.free.Offset(this.first+s.operand.DType.Lanes()) - this.offset)
	if apart <= 2*rowBytes {
		half := rows * apart / 2
		w.follow(0, from, half, tiles)
		w.follow(1, from+uintptr(half), half, tiles)
	} else {
		w.sweep(0, from, element*w.set.prefetchEvery, 2*apart)
		w.sweep(1, from+uintptr(apart), element*w.set.prefetchEvery, 2*apart)
	}
}

func one(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
