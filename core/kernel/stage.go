package kernel

import (
	"slices"
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// Tiles see one leaf of one position of the batch at a time. An operand whose cache lines run along
// the batch or along an outer summed label would be fetched many times over, so it is staged: copied
// out for a whole block and a chunk of k, into a layout that the tiles read in place.

// stage is a thread's copy of one operand.
type stage struct {
	k [1]tensor.Axis
	// from and rows are what it has, so that an operand which does not change is copied once.
	from uintptr
	rows tensor.Span
}

// layStage gives the loops of a block their strides in an operand's stage. It returns the bytes from
// one k to the next, and those of the whole.
func (a *arrangement) layStage(side int, loops []Loop, depth int) (pitch, bytes int) {
	own, across, bytes := a.ownRole(side), a.stagesAcross(side), a.operands[side].DType.Bytes()
	place := func(wanted func(*Loop) bool) {
		for i := len(loops) - 1; i >= 0; i-- {
			if l := &loops[i]; wanted(l) && (l.Stride[side] != 0 || l.Role == Column) {
				l.Stride[side], bytes = bytes, bytes*l.Extent
			}
		}
	}
	if across {
		place(func(l *Loop) bool { return l.Role == own })
		bytes = spread(bytes)
	}
	pitch, bytes = bytes, bytes*depth
	place(func(l *Loop) bool { return l.leaves })
	if !across {
		bytes = spread(bytes)
		place(func(l *Loop) bool { return l.Role == own && !l.leaves })
	}
	place(func(l *Loop) bool { return l.Role == Batch })
	return pitch, ints.RoundUp(bytes, lineBytes)
}

// stagesAcross reports whether a stage has its rows or columns side by side, rather than its values of
// k. Vectors run along the columns, and rows stay as they are.
func (a *arrangement) stagesAcross(side int) bool {
	return a.ownRole(side) == Column || !a.narrow && run(a.byRole(Row), side, a.operands[side].DType.Bytes()) >= maxLanes
}

// spread makes a long row an odd number of cache lines, so that rows use all of the cache's sets.
func spread(bytes int) int {
	if bytes < 4*lineBytes {
		return bytes
	}
	return ints.RoundUp(bytes, lineBytes) | lineBytes
}

// depthForLines is how much of k it takes to use whole cache lines of the operand, two at a time.
func (o *Operand) depthForLines() int {
	depth, inner := 1, 1
	for _, axis := range slices.Backward(o.K) {
		if stride := ints.Abs(axis.Stride); stride > 0 && stride < lineBytes {
			depth = inner * min(axis.Extent, 2*lineBytes/stride)
		}
		inner *= axis.Extent
	}
	return depth
}

// placeStages points the thread's operands, and the block's loops, at the stages. It returns the
// memory that those leave.
func (w *worker) placeStages(memory []byte) []byte {
	for i, l := range w.loops {
		l.Extent = w.block.loops[i].Extent
		w.block.loops[i] = l
	}
	for side, staged := range w.stages {
		o, s := &w.operands[side], &w.staged[side]
		if *o, s.from = w.job.operands[side], 0; staged {
			pitch, bytes := w.layStage(side, w.block.loops, w.chunkDepth)
			o.Data, o.K = unsafe.Pointer(&memory[:bytes][0]), tensor.Axes(s.k[:0]).With(w.chunkDepth, pitch)
			memory = memory[bytes:]
		}
	}
	return memory
}

// fillStage copies the block's part of an operand, over the current chunk.
func (w *worker) fillStage(of int) {
	o, source, s, steps := &w.operands[of], &w.job.operands[of], &w.staged[of], w.copySteps[:0]
	o.Origin = w.product.K.First - w.chunk.First
	offset, first, depth := w.block.offsets[of], source.Origin-o.Origin, w.chunk.Len()
	for i, l := range w.block.loops {
		switch stride := w.loops[i].Stride[of]; {
		case l.leaves && !source.even(): // it has no stride, and stands for a longer range of k
			offset, first, depth = offset-w.block.starts[i]*stride, first+w.block.starts[i]*tensor.Leaf, l.Extent*tensor.Leaf
		case l.Stride[of] != 0:
			steps = append(steps, Step{l.Extent, l.Stride[of], stride})
		}
	}
	from, rows := unsafe.Add(source.Data, offset), tensor.Span{First: first, End: first + depth}
	if s.from == uintptr(from) && s.rows == rows {
		return
	}
	s.from, s.rows, w.side(of).held.origin = uintptr(from), rows, nil
	pitch, _ := o.step()
	w.recorder.StartPacking(depth * max(pitch, lineBytes))
	w.mover.copyRange(o.Data, from, o.DType, steps, source.K, rows, pitch)
	w.recorder.StopPacking()
}

// unstaged turns a block's offsets into those in the thread's operands.
func (w *worker) unstaged(offsets [3]int) [3]int {
	for side, staged := range w.stages {
		offsets[side] *= ints.Bit(!staged)
	}
	return offsets
}
