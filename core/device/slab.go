package device

import (
	"cmp"
	"math"
	"slices"
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// box is a range of each loop and, last, of k.
type box struct{ first, extent []int }

func newBox(axes int) box {
	both := make([]int, 2*axes)
	return box{both[:axes], both[axes:]}
}

func (b box) set(from box) {
	copy(b.first, from.first)
	copy(b.extent, from.extent)
}

// view is one tensor of a product, where its owner has it.
type view struct {
	kernel.Operand
	// strides are by loop. order lists the axes that matter, the one with the longest steps first.
	strides, order []int
}

// newView keeps an operand's axis of stride zero out of its slabs, so that a broadcast stays small.
func newView(operand kernel.Operand, loops []kernel.Loop, of int) view {
	v, depth := view{Operand: operand}, math.MaxInt
	for i, loop := range loops {
		if v.strides = append(v.strides, loop.Stride[of]*ints.Bit(has(of, loop.Role))); v.strides[i] != 0 && loop.Extent > 1 {
			v.order = append(v.order, i)
		}
	}
	moves := operand.Depth != nil
	for _, axis := range operand.K {
		if axis.Stride != 0 && operand.Depth == nil {
			depth, moves = min(depth, ints.Abs(axis.Stride)), true
		}
	}
	if moves {
		v.order = append(v.order, len(loops))
	}
	step := func(axis int) int {
		if axis == len(loops) {
			return depth
		}
		return ints.Abs(v.strides[axis])
	}
	slices.SortStableFunc(v.order, func(a, b int) int { return cmp.Compare(step(b), step(a)) })
	return v
}

// corner is the offset of a box along the loops.
func (v *view) corner(b box) (offset int) {
	for i, stride := range v.strides {
		offset += b.first[i] * stride
	}
	return offset
}

// slab is a box of a tensor that lies densely in a slot, in its view's order.
type slab struct {
	*view
	box
	data unsafe.Pointer
}

// stride is an axis's step in the slot.
func (s *slab) stride(axis int) int {
	bytes := s.DType.Bytes()
	for _, inner := range slices.Backward(s.order) {
		if inner == axis {
			return bytes
		}
		bytes *= s.extent[inner]
	}
	return 0
}

func (s *slab) bytes() int {
	bytes := s.DType.Bytes()
	for _, axis := range s.order {
		bytes *= s.extent[axis]
	}
	return bytes
}

// chunk finds the largest box that is contiguous in the slot from an offset on, within some bytes.
func (s *slab) chunk(offset, most int, into box) (bytes int) {
	into.set(s.box)
	bytes = s.DType.Bytes()
	index, whole := offset/bytes, true
	for _, axis := range slices.Backward(s.order) {
		digit, count := index%s.extent[axis], 1
		if index /= s.extent[axis]; whole {
			count = min(s.extent[axis]-digit, most/bytes)
		}
		into.first[axis], into.extent[axis] = s.first[axis]+digit, count
		bytes, whole = bytes*count, whole && count == s.extent[axis]
	}
	return bytes
}

// overDepth cuts a range of k into pieces with strides of their own. It gives each one's first k
// and offset, and its axes.
func (v *view) overDepth(rows tensor.Span, visit func(k, offset int, axes tensor.Axes)) {
	if v.Depth != nil {
		v.overRows(rows, visit)
		return
	}
	var storage [tensor.MaxArrayAxes + 1]tensor.Axis
	for k := rows.First; k < rows.End; {
		at, level, inner := v.Origin+k, len(v.K)-1, 1
		for level > 0 && at%(inner*v.K[level].Extent) == 0 && inner*v.K[level].Extent <= rows.End-k {
			level, inner = level-1, inner*v.K[level].Extent
		}
		axes := append(storage[:0], v.K[level:]...)
		if axes[0].Extent = (rows.End - k) / inner; level > 0 {
			axes[0].Extent = min(axes[0].Extent, v.K[level].Extent-at/inner%v.K[level].Extent)
		}
		visit(k, v.K.Offset(at), axes)
		k += axes[0].Extent * inner
	}
}

// overRows finds the evenly spaced runs among rows that lie anywhere.
func (v *view) overRows(rows tensor.Span, visit func(k, offset int, axes tensor.Axes)) {
	var storage [tensor.Leaf]int
	for k := rows.First; k < rows.End; {
		offsets := storage[:min(len(storage), rows.End-k)]
		for v.Depth.Fill(k, offsets); len(offsets) > 0; {
			run := tensor.Axis{Extent: 1, Stride: offsets[min(1, len(offsets)-1)] - offsets[0]}
			for run.Extent < len(offsets) && offsets[run.Extent] == offsets[0]+run.Extent*run.Stride {
				run.Extent++
			}
			visit(k, offsets[0], tensor.Axes{run})
			k, offsets = k+run.Extent, offsets[run.Extent:]
		}
	}
}
