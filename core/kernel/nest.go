package kernel

import (
	"unsafe"

	"vqtc/core/record"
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
	// recorder is the team's on the calling thread, and nil on the others.
	recorder *record.Recorder
	summed   int // multiply-adds that it has not been told of

	// stack is the team's sums, or this thread's own in its workspace.
	stack       *Sums
	own         Sums
	ownEntries  [maxHeight][]float64
	stackMemory []byte
}

// ThreadBytes is the size of the tables that each thread keeps on the Go heap.
const ThreadBytes = unsafe.Sizeof(worker{})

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
	if w.onCaller, w.block.loops, w.recorder = onCaller, nil, nil; onCaller {
		w.recorder = w.Recorder
	}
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
	for k := w.k.First; k < w.k.End; {
		this := w.unitAt(at, k)
		k = this.leaf.End
		next := w.unitAt(at, k)
		if k == w.k.End {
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
			if w.right.load(first, end); w.lanewise && w.leftColumns() == &w.left {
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
	}
	return true
}

// stop lets the calling thread attend to messages now and then, and reports whether to give up.
func (w *worker) stop(terms int) bool {
	if w.unpaused += terms; w.unpaused < termsPerPause {
		return false
	}
	w.recorder.Advance(float64(2 * w.summed * w.working))
	w.unpaused, w.summed = 0, 0
	if w.onCaller && w.cause == nil {
		defer w.recorder.Enter(w.recorder.Enter(record.Packing))
		if w.cause = w.pause(); w.cause != nil {
			w.stopped.Store(true)
		}
	}
	return w.stopped.Load()
}
