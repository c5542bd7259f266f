package cuda

// #include "launch.h"
import "C"

import (
	"cmp"
	"math"
	"slices"
	"unsafe"

	"vqtc/core/device"
	"vqtc/core/fault"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// Launch implements device.Driver.
func (d *driver) Launch(s device.Stream, w *device.Work) {
	if w.Copies {
		d.combineRuns(d.streams[s], *w, 1, 0)
	} else {
		d.multiply(d.streams[s], *w, d.choose(w))
	}
}

// multiply queues a product as chosen. The sums of several runs lie at the start of the scratch.
func (d *driver) multiply(stream uintptr, w device.Work, c choice) {
	s, stack := sizeOf(&w), w.Scratch.Data
	if c.runs == 1 {
		d.sumRuns(stream, &w, c, stack, 0)
		return
	}
	partial := w
	partial.Loops, partial.Target = dense(w.Loops, w.DType()), kernel.Target{Data: w.Scratch.Data, DType: w.DType(), Alpha: 1}
	d.sumRuns(stream, &partial, c, unsafe.Add(stack, c.partialBytes(&s)), s.sumBytes)

	w.Operands, w.Loops = [2]kernel.Operand{{Data: w.Scratch.Data, DType: w.DType()}}, slices.Clone(w.Loops)
	for i := range w.Loops {
		w.Loops[i].Role, w.Loops[i].Stride[kernel.Left] = kernel.Row, partial.Loops[i].Stride[kernel.Out]
	}
	d.combineRuns(stream, w, c.runs, s.sumBytes)
}

// dense gives the output the strides of a buffer with its own order of axes.
func dense(loops []kernel.Loop, dtype tensor.DType) []kernel.Loop {
	loops = slices.Clone(loops)
	order := make([]*kernel.Loop, len(loops))
	for i := range loops {
		order[i] = &loops[i]
	}
	slices.SortFunc(order, func(a, b *kernel.Loop) int {
		return cmp.Compare(ints.Abs(a.Stride[kernel.Out]), ints.Abs(b.Stride[kernel.Out]))
	})
	stride := dtype.Bytes()
	for _, loop := range order {
		loop.Stride[kernel.Out], stride = stride, stride*loop.Extent
	}
	return loops
}

// bandTiles is the height of a band of tiles, which makes those that run at once about a square.
func bandTiles(blocks int, t *tiling) int {
	return max(int(math.Sqrt(float64(blocks*t.columns/t.rows))), 1)
}

func (d *driver) sumRuns(stream uintptr, w *device.Work, c choice, stack unsafe.Pointer, runStride int) {
	y, e := layout{}, &d.chains
	if c.tiling != nil {
		y, e = tileLayout(w, c.tiling, c.swapped), &c.tiling.entry
	} else if y = elementLayout(w); w.Summation == tensor.Compensated {
		e = &d.compensatedChains
	}
	l := d.parametersOf(&y, w)
	l.run, l.runs, l.run_stride, l.stack = C.uint64_t(c.run), C.uint64_t(c.runs), C.int64_t(runStride), C.uint64_t(uintptr(stack))
	if c.tiling != nil {
		down, across := grid(y.sides[0].size()*y.operands[0].DType.Lanes(), y.sides[1].size()*y.operands[1].DType.Lanes(), c.tiling, y.symmetric)
		band := min(bandTiles(c.blocks, c.tiling), down)
		l.items, l.last_band = C.uint32_t(down*across*y.batch.size()*c.runs), C.uint32_t(down/band)
		l.side = C.uint32_t(ints.CeilDiv(y.sides[0].size()*y.operands[0].DType.Lanes(), c.tiling.rows))
		l.matrices, l.tiles, l.band_tiles = divisor(y.batch.size()), divisor(down*across), divisor(band*across)
		l.band_rows = [2]C.launch_divisor{divisor(band), divisor(max(down%band, 1))}
	}
	d.run(stream, e, c.blocks, l)
}

func (d *driver) parametersOf(y *layout, w *device.Work) *C.launch {
	l := new(C.launch)
	if !y.describe(w, l) {
		d.note(fault.New(fault.Limit, "the tensors have over %d axes that strides cannot merge, which is the GPU's limit; reshape them, "+useCPU, C.MAX_DIGITS))
	}
	return l
}

// combineRuns enters the tree over some copies of the left operand, a stride apart, into the target.
// Each pass but the last leaves its sums in the place of the first of their terms.
func (d *driver) combineRuns(stream uintptr, w device.Work, runs, stride int) {
	for ; ; runs, stride = ints.CeilDiv(runs, C.RADIX), stride*C.RADIX {
		pass, source := w, &w.Operands[kernel.Left]
		pass.K, pass.Operands = tensor.Span{End: runs}, [2]kernel.Operand{{
			Data: unsafe.Add(source.Data, source.K.Offset(source.Origin)), DType: source.DType, K: tensor.Axes{{Extent: runs, Stride: stride}},
		}}
		if runs > C.RADIX {
			pass.Target, pass.Loops = kernel.Target{Data: source.Data, DType: source.DType, Alpha: 1}, slices.Clone(w.Loops)
			for i := range pass.Loops {
				pass.Loops[i].Stride[kernel.Out] = pass.Loops[i].Stride[kernel.Left]
			}
		}
		y, e, perThread := elementLayout(&pass), &d.combine, 1
		if runs == 1 {
			e, perThread = &d.copy, C.COPIES
		}
		l := d.parametersOf(&y, &pass)
		l.run, l.runs, l.run_stride = C.RADIX, C.uint64_t(ints.CeilDiv(runs, C.RADIX)), C.int64_t(stride*C.RADIX)
		d.run(stream, e, min(ints.CeilDiv(y.batch.size()*int(l.runs), e.threads*perThread), e.blocks), l)
		if runs <= C.RADIX {
			return
		}
	}
}
