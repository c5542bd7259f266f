package kernel

import (
	"slices"

	"vqtc/core/ints"
)

// footprint counts the memory that a part of a tensor takes up.
type footprint struct {
	// A run goes on past fewer unused bytes than gapBytes.
	elementBytes, gapBytes int
	// whole is all of it, and homeBytes the size of the array that it comes from.
	whole     extent
	homeBytes float64
	// axes go from the finest stride, of which only the first few can share cache lines.
	axes    []footAxis
	storage [2 * MaxLoops]footAxis
}

// footAxis is one of the arrangement's loops or, if inner is not zero, a summed label that has that
// many values of k inside it.
type footAxis struct {
	stride        int
	loop          int32
	extent, inner float32
}

// extent is that part of a tensor: its elements, and the runs and cache lines that they lie in.
type extent struct{ elements, runs, lines float64 }

func (f *footprint) list(a *arrangement, of, depth int) {
	f.elementBytes, f.gapBytes, f.axes = a.dtype.Bytes(), 1, f.storage[:0]
	for i, l := range a.loops {
		if l.Stride[of] != 0 {
			f.axes = append(f.axes, footAxis{stride: ints.Abs(l.Stride[of]), loop: int32(i)})
		}
	}
	if of != Out {
		o, inner := &a.operands[of], float32(1)
		for _, axis := range slices.Backward(o.K) {
			if axis.Stride != 0 {
				f.axes = append(f.axes, footAxis{stride: ints.Abs(axis.Stride), extent: float32(axis.Extent), inner: inner})
			}
			inner *= float32(axis.Extent)
		}
		f.elementBytes, f.gapBytes = o.DType.Bytes(), lineBytes
	}
	slices.SortFunc(f.axes, func(x, y footAxis) int { return x.stride - y.stride })
	f.whole = f.over(a.loops, 0, depth)
	if f.homeBytes = f.whole.lines * lineBytes; of != Out {
		f.homeBytes = max(f.homeBytes, float64(a.operands[of].ArrayBytes))
	}
}

// linesOf counts the lines of that many elements, if they come in such parts.
func (e extent) linesOf(elements float64) float64 { return elements * e.lines / e.elements }

func (e extent) runsOf(elements float64) float64 { return elements * e.runs / e.elements }

// count is the axis's extent in a box of the loops from one on, and in that much of k.
func (a *footAxis) count(box []Loop, first, depth int) float64 {
	switch {
	case a.inner > 0:
		return float64(max(1, min(a.extent, float32(depth)/a.inner)))
	case int(a.loop) >= first && int(a.loop) < len(box):
		return float64(box[a.loop].Extent)
	}
	return 1
}

func (a footAxis) isLoop(i int) bool { return a.stride > 0 && a.inner == 0 && int(a.loop) == i }

// over measures a box of the loops from one on, and that much of k.
func (f *footprint) over(box []Loop, first, depth int) extent {
	elements, runs, bytes := 1.0, 1.0, float64(f.elementBytes)
	for i := range f.axes {
		count, stride := f.axes[i].count(box, first, depth), float64(f.axes[i].stride)
		if elements *= count; stride < bytes+float64(f.gapBytes) {
			bytes += (count - 1) * stride
		} else {
			runs *= count
		}
	}
	return extent{elements, runs, runs * (bytes + float64(lineBytes-f.elementBytes)) / lineBytes}
}

// contiguous counts the elements of a box that lie side by side, and gives the finest axis of those.
func (f *footprint) contiguous(box []Loop, depth int) (elements float64, finest footAxis) {
	elements = 1
	for _, axis := range f.axes {
		count := axis.count(box, 0, depth)
		if count > 1 && float64(axis.stride) != elements*float64(f.elementBytes) {
			break
		}
		if elements == 1 && count > 1 {
			finest = axis
		}
		elements *= count
	}
	return elements, finest
}
