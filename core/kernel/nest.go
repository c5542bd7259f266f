package kernel

import (
	"vqtc/core/tensor"
)

// The loop nest goes over blocks, chunks of k, positions of the batch, leaves, groups of columns that
// stay in the second-level cache, strips of rows and strips of columns. Each function here reports
// whether it finished.

func (w *worker) sumBlock(number int) bool {
	if w.locate(number, &w.block) {
		w.laidOut.job = nil
	}
	if w.block.side < 0 {
		return true
	}
	if w.prepare(); w.target != nil && !w.direct && w.k.First%tensor.Leaf != 0 {
		w.load()
	}
	at := w.unstaged(w.block.offsets)
	for w.chunk.End = w.k.First; w.chunk.End < w.k.End; {
		w.chunk = tensor.Span{First: w.chunk.End, End: min(w.chunk.End+w.chunkDepth, w.k.End)}
		for side, staged := range w.stages {
			if staged {
				w.fillStage(side)
			}
		}
		next := w.unitAt(at, w.chunk.End)
		switch {
		case w.chunk.End < w.k.End:
		case number+1 < w.count:
			next = w.unitAt(w.unstaged(w.offsetsOf(number+1)), w.k.First)
		case w.count == 1 && w.compact: // a later product most likely continues this one
			next.leaf.End += tensor.Leaf
		default:
			next = w.unitAt(at, w.k.First)
		}
		if !w.sumBatch(at, next) {
			return false
		}
	}
	if w.target != nil && !w.direct && !w.byLeaves {
		w.store()
	}
	return true
}

// sumBatch starts at some offsets. A unit follows its last position.
func (w *worker) sumBatch(at [3]int, following unit) bool {
	batch := w.block.loops[:w.batchLoops]
	var digits [MaxLoops]int
	for position, positions := 0, volume(batch); position < positions; {
		next, count := at, 1
		if w.along == Batch {
			count = min(w.atOnce, batch[len(batch)-1].Extent-digits[len(batch)-1])
		}
		for i, step := len(batch)-1, count; i >= 0 && step > 0; i-- {
			carry := 0
			if digits[i]+step == batch[i].Extent {
				step, carry = -digits[i], 1
			}
			stride := &batch[i].Stride
			next = [3]int{next[Left] + step*stride[Left], next[Right] + step*stride[Right], next[Out] + step*stride[Out]}
			digits[i], step = digits[i]+step, carry
		}
		then := following
		if w.position, w.positions = position, count; position+count < positions {
			then = w.unitAt(next, w.chunk.First)
		}
		if !w.sumLeaves(at, then) {
			return false
		}
		at, position = next, position+count
	}
	return true
}

// unitAt is the leaf that starts at a k or, where leaves are taken in steps, the step.
func (w *worker) unitAt(at [3]int, k int) unit {
	return unit{at, tensor.Span{First: k, End: min(k&-w.stepDepth+w.stepDepth, w.k.End)}}
}

// sumLeaves multiplies the matrices at some offsets, over the current chunk.
func (w *worker) sumLeaves(at [3]int, following unit) bool {
	for k := w.chunk.First; k < w.chunk.End; {
		this, next := w.unitAt(at, k), following
		if k = this.leaf.End; k < w.chunk.End {
			next = w.unitAt(at, k)
		}
		if w.endsShort() && following.at != at && k+tensor.Leaf > w.k.End {
			if next = following; k == w.k.End {
				next.leaf = this.leaf
			}
		}
		from, to := w.aim(this.leaf, at[Out])
		w.strideOn(from, to)
		w.left.seek(at[Left], this.leaf)
		w.right.seek(at[Right], this.leaf)
		if !w.brief {
			w.beforeLeaf(this, next)
		} else if w.narrow && w.k.Len() > tensor.Leaf {
			w.followNarrow(this, next)
		}
		for first := 0; first < len(w.right.strips); first += w.group {
			end := min(first+w.group, len(w.right.strips))
			if !w.brief {
				w.beforeGroup(this, next, first, end)
			}
			if w.right.load(first, end); w.lanewise && w.leftColumns() == &w.left {
				w.left.load(first, end)
			}
			for row := 0; row < w.rowStrips; {
				if w.rolling {
					w.beforeStrip(this, next, row, first, end)
				}
				strips := w.multiplyStrips(row, first, end, from, to)
				if row += strips; w.stop(w.positions * strips * (end - first) * maxLanes * stripValues * (this.leaf.Len() + maxLanes)) {
					return false
				}
			}
		}
	}
	return true
}
