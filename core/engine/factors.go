package engine

import (
	"slices"
	"unsafe"

	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// factors points a product at a rank's own parts of a problem's operands.
type factors struct {
	part *plan.Part
	// stored are the frames of the rank's own parts or, of a fed operand, of its current slab.
	stored [3]frame
	// held is what the frames of the operands cover.
	held    [2]*plan.Region
	windows [2]*window
	// arrayBytes is the size of the rank's own parts, which tells the kernel how far off they are.
	arrayBytes [2]int
	// tile is the region of the current product.
	tile    *plan.Region
	product kernel.Product
}

func (f *factors) start(p *plan.Part, arrays *[3]tensor.Array) {
	f.part, f.tile, f.held = p, p.NewRegion(), [2]*plan.Region(p.Own[:2])
	for of := range f.stored {
		f.stored[of].axes = make([]frameAxis, len(p.Tensors[of].Labels))
		f.frameArray(of, &arrays[of])
	}
	f.product = kernel.Product{Loops: make([]kernel.Loop, p.Free), Summation: p.Summation}
	for label := range p.Free {
		f.product.Loops[label].Role = p.Labels[label].Role
	}
	for side := range f.product.Operands {
		if t := &p.Tensors[side]; t.Feed == nil || t.Feed.Maker == nil {
			f.arrayBytes[side] = p.Rows(p.Own[side]) * p.Width(p.Own[side], side) * t.DType.Bytes()
		}
		f.product.Operands[side] = kernel.Operand{DType: p.Tensors[side].DType, Conjugate: p.Tensors[side].Conjugate, K: make(tensor.Axes, 0, len(p.Labels)-p.Free+1)}
	}
}

// frameArray makes a stored frame that of this rank's part of a tensor.
func (f *factors) frameArray(of int, array *tensor.Array) {
	stored := &f.stored[of]
	stored.data, stored.offset, stored.axes = array.Data, 0, stored.axes[:0]
	for axis, label := range f.part.Tensors[of].Labels {
		if label != plan.Broadcast && array.Shape != nil {
			split, part := f.part.AxisCut(of, axis)
			stored.axes = append(stored.axes, frameAxis{label, array.Stride(axis), split, part})
		}
	}
}

// use points an operand of the product at the current tile in a frame.
func (f *factors) use(side int, in *frame, offset int) *kernel.Operand {
	operand := &f.product.Operands[side]
	operand.Data = unsafe.Add(in.data, offset+in.offset+in.corner(f.tile, tensor.Span{End: f.part.Free}))
	operand.K, operand.Origin, operand.Depth, operand.ArrayBytes = operand.K[:0], 0, nil, 0
	f.useStrides(side, in)
	return operand
}

func (f *factors) useStrides(of int, in *frame) {
	for label := range f.product.Loops {
		f.product.Loops[label].Stride[of] = in.stride(label)
	}
}

// useStored reads an operand where the caller has it.
func (f *factors) useStored(side int) {
	p, in, held := f.part, &f.stored[side], f.held[side]
	k, origin := f.product.Operands[side].K[:0], p.RowsBefore(held, f.tile.K.First)
	for label := p.Free; label < len(p.Labels); label++ {
		k = k.With(held.Labels[label].Count(), in.stride(label))
	}
	offset := in.corner(held, tensor.Span{First: p.Free, End: len(p.Labels)})
	// The operand starts as late as it can, and without the axes of k that do not move. Products then share
	// their plans, and nothing points to a stream's rows that are gone.
	for len(k) > 0 {
		inner := k[1:].Len()
		if offset, origin = offset+origin/inner*k[0].Stride, origin%inner; len(k) == 1 || origin+f.tile.K.Len() > inner {
			break
		}
		k = slices.Delete(k, 0, 1)
	}
	operand := f.use(side, in, offset)
	operand.K, operand.Origin, operand.ArrayBytes = k, origin, f.arrayBytes[side]
}

// span gives the product the current tile's extents, and some values of k.
func (f *factors) span(rows tensor.Span) {
	f.product.K = rows
	for label := range f.product.Loops {
		f.product.Loops[label].Extent = f.tile.Labels[label].Count()
	}
}
