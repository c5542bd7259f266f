package cuda

// #include "launch.h"
import "C"

import (
	"math"
	"math/bits"
	"slices"

	"vqtc/core/device"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// layout is a product's loops as a kernel numbers them.
type layout struct {
	operands [2]kernel.Operand
	batch    index
	// sides are the rows and the columns. A kernel without tiles has all loops in the batch.
	sides, depths [2]index
	symmetric     bool
}

func digitsOf(w *device.Work, swapped bool, roles ...kernel.Role) (digits []digit) {
	for _, loop := range w.Loops {
		d := digit{extent: loop.Extent, stride: loop.Stride}
		if loop.Role != kernel.Batch {
			d.stride[kernel.Column-loop.Role] = 0
		}
		if swapped {
			d.stride[kernel.Left], d.stride[kernel.Right] = d.stride[kernel.Right], d.stride[kernel.Left]
		}
		if slices.Contains(roles, loop.Role) {
			digits = append(digits, d)
		}
	}
	return digits
}

func newLayout(w *device.Work, swapped bool) layout {
	y := layout{operands: w.Operands}
	if swapped {
		slices.Reverse(y.operands[:])
	}
	for side := range y.depths {
		y.depths[side] = depthIndex(y.operands[side].K)
	}
	return y
}

// elementLayout is for a kernel in which each thread has one element.
func elementLayout(w *device.Work) layout {
	y := newLayout(w, false)
	y.batch = merged(digitsOf(w, false, kernel.Batch, kernel.Row, kernel.Column))
	lead := ints.Bit(y.batch.step(kernel.Right) < y.batch.step(kernel.Left))
	y.batch.arrange(lead, 4*ints.Bit(y.batch.step(lead) <= y.depths[lead].step(0)), 8*ints.Bit(w.K.Len() < 8), 0.25)
	return y
}

// tileLayout may exchange the operands, so that the narrow side of a tile suits the product's.
func tileLayout(w *device.Work, t *tiling, swapped bool) layout {
	y := newLayout(w, swapped)
	y.batch, y.symmetric = merged(digitsOf(w, swapped, kernel.Batch)), w.Symmetry != kernel.General && t.rows == t.columns
	loops := [2][]digit{digitsOf(w, swapped, kernel.Row), digitsOf(w, swapped, kernel.Column)}
	if swapped {
		slices.Reverse(loops[:])
	}
	// Rows and columns must be numbered alike for a mirror image, so the rows carry their twins' strides.
	for i := 0; i < len(loops[0]) && y.symmetric; i++ {
		loops[0][i].stride[kernel.Right] = loops[1][i].stride[kernel.Out]
	}
	for side := range y.sides {
		y.sides[side] = merged(loops[side])
	}
	// The longer the sum, the less the output's order is worth.
	mostPadding := min(0.25, 32/float64(w.K.Len()))
	for side := range y.sides {
		// A line is read once for each k, and written once for each line of the other side.
		x, across := &y.sides[side], min([...]int{t.columns, t.rows}[side], y.sides[1-side].size())
		written := [...]int{16, 8, 8, 4, 4, 1}[min(bits.Len(uint(2*w.K.Len()/across)), 5)]
		if !y.symmetric && x.step(kernel.Out) > min(y.sides[1-side].step(kernel.Out), y.batch.step(kernel.Out)) {
			written = 0
		}
		x.arrange(side, 16*ints.Bit(!y.alongDepth(side)), written, mostPadding)
	}
	if y.symmetric {
		y.sides[1] = y.sides[0]
		y.sides[1].digits = slices.Clone(y.sides[0].digits)
		for i := range y.sides[0].digits {
			row := &y.sides[0].digits[i].stride
			y.sides[1].digits[i].stride, row[kernel.Right] = [3]int{0, row[kernel.Left], row[kernel.Right]}, 0
		}
	}
	return y
}

// alongDepth reports whether an operand is closer to contiguous along the fastest digit of k than
// along any of its own loops.
func (y *layout) alongDepth(side int) bool {
	return y.depths[side].digits[0].step(0) < y.sides[side].step(side) || y.sides[side].step(side) == math.MaxInt
}

// dtype is that of the sums. A copy has no right operand.
func (y *layout) dtype() tensor.DType {
	if y.operands[kernel.Right].Data == nil {
		return y.operands[kernel.Left].DType
	}
	return min(y.operands[kernel.Left].DType, y.operands[kernel.Right].DType)
}

func flag(set bool) C.uint8_t { return C.uint8_t(ints.Bit(set)) }

// describe fills in all of a launch but how it is divided among the blocks. It reports whether the digits fit.
func (y *layout) describe(w *device.Work, l *C.launch) bool {
	t := &w.Target
	*l = C.launch{
		depth: C.uint64_t(w.K.Len()), run: C.uint64_t(w.K.Len()), runs: 1, corrections: C.uint64_t(uintptr(w.Corrections)),
		alpha: [2]C.double{C.double(real(t.Alpha)), C.double(imag(t.Alpha))}, beta: [2]C.double{C.double(real(t.Beta)), C.double(imag(t.Beta))},
		signs: [3]C.double{-1, 1, 1}, scales: flag(t.Alpha != 1 || t.Beta != 0 || t.DType != y.dtype()), reads_out: flag(t.Beta != 0), conjugate: flag(t.Conjugate),
		symmetric: flag(y.symmetric), hermitian: flag(w.Symmetry == kernel.Hermitian), resumes: flag(w.Resumes), suspends: flag(w.Suspends),
		out_along_rows: flag(y.sides[0].step(kernel.Out) < y.sides[1].step(kernel.Out)),
	}
	p := parameters{l: l}
	p.put(&l.batch, &y.batch)
	for side, operand := range y.operands {
		p.put(&l.sides[side], &y.sides[side])
		p.put(&l.depths[side], &y.depths[side])
		order, lines, depths := C.ALONG_LINES, &y.sides[side], &y.depths[side]
		paired, others := lines.pairs(side), lines.strides(side, 1)|depths.strides(0, 0)
		if y.alongDepth(side) {
			order = C.ALONG_DEPTH + ints.Bit(operand.DType == tensor.Complex128)
			// No stage may start between the two.
			paired, others = depths.pairs(0) && (operand.Origin|w.K.Len())%2 == 0, lines.strides(side, 0)|depths.strides(0, 1)
		}
		if l.is_complex[side] = flag(operand.DType == tensor.Complex128 && operand.Data != nil); l.is_complex[side] != 0 {
			paired, others = true, lines.strides(side, 0)|depths.strides(0, 0)
		}
		l.data[side], l.origin[side] = C.uint64_t(uintptr(operand.Data)), C.uint64_t(operand.Origin)
		l.order[side], l.wide[side] = C.uint8_t(order), flag(paired && (int(uintptr(operand.Data))|y.batch.strides(side, 0)|others)%16 == 0)
		if operand.Conjugate {
			l.signs[0], l.signs[2-side] = 1, -1
		}
	}
	along, across := &y.sides[1-l.out_along_rows], &y.sides[l.out_along_rows]
	paired := t.DType == tensor.Float64 && along.pairs(kernel.Out)
	alignment := int(uintptr(t.Data)|uintptr(w.Corrections)) | y.batch.strides(kernel.Out, 0) | across.strides(kernel.Out, 0) | along.strides(kernel.Out, ints.Bit(paired))
	l.data[kernel.Out], l.is_complex[kernel.Out] = C.uint64_t(uintptr(t.Data)), flag(t.DType == tensor.Complex128)
	l.wide[kernel.Out] = flag(alignment%16 == 0 && (paired || t.DType == tensor.Complex128))
	return p.used <= C.MAX_DIGITS
}
