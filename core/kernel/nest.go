package kernel

import (
	"vqtc/core/tensor"
)

// sumBatch goes through the positions of a block's batch, and reports whether it finished.
func (w *worker) sumBatch() bool {
	batch := byRole(w.block.loops, Batch)
	var digits [MaxLoops]int
	for at, position, positions := w.block.offsets, 0, volume(batch); position < positions; {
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
		if w.position, w.positions = position, count; position+count == positions {
			next = w.following
		}
		if !w.sumLeaves(at, next) {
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

// sumLeaves is the loop nest for the matrix product at some offsets, which another follows. From the
// outside in, it goes over leaves, groups of columns that stay in the second-level cache, strips of
// rows and strips of columns. It reports whether it finished.
func (w *worker) sumLeaves(at, following [3]int) bool {
	for k := w.k.First; k < w.k.End; {
		this := w.unitAt(at, k)
		k = this.leaf.End
		next := w.unitAt(at, k)
		if k == w.k.End {
			next = w.unitAt(following, w.k.First)
			if following == at && (w.compact || w.narrow) { // a later product most likely continues this one
				next.leaf = tensor.Span{First: w.k.End, End: w.k.End + tensor.Leaf}
			}
		}
		from, to := w.aim(this.leaf, at[Out])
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
