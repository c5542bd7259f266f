package kernel

import (
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// Target is an output and how finished sums enter it: as alpha*sum + beta*old, unfused.
type Target struct {
	Data  unsafe.Pointer
	DType tensor.DType
	// Alpha 1 does not multiply and Beta 0 does not read. Real ones multiply each part alone.
	Alpha, Beta complex128
	// Conjugate first replaces the sum's imaginary part with zero minus it.
	Conjugate bool
	// Streams says that the output is too large to be worth caching.
	Streams bool
}

// Plain reports whether sums of that type enter the output as they are.
func (t *Target) Plain(sums tensor.DType) bool {
	return t.Alpha == 1 && t.Beta == 0 && t.DType == sums && (!t.Conjugate || sums == tensor.Float64)
}

// Store enters sums into the part of the target that starts at a byte offset.
func (m *Mover) Store(t *Target, offset int, sums unsafe.Pointer, dtype tensor.DType, steps []Step) {
	to := unsafe.Add(t.Data, offset)
	if t.Plain(dtype) {
		m.Streams = t.Streams
		m.Copy(to, sums, dtype, steps)
		m.Streams = false
		return
	}
	if steps = m.simplify(steps); steps == nil {
		return
	}
	outer, inner := steps[len(steps)-2], steps[len(steps)-1]
	overPlanes(to, sums, steps, func(to, from unsafe.Pointer) {
		for row := range outer.Extent {
			to, from := unsafe.Add(to, row*outer.To), unsafe.Add(from, row*outer.From)
			if t.DType == tensor.Float64 {
				storeReal(to, from, inner, real(t.Alpha), real(t.Beta))
			} else {
				t.storeComplex(to, from, inner, dtype)
			}
		}
	})
}

// storeReal may multiply by an alpha of 1, which changes no bit of a number.
func storeReal(to, from unsafe.Pointer, s Step, alpha, beta float64) {
	for i := range s.Extent {
		old, value := (*float64)(unsafe.Add(to, i*s.To)), float64(alpha**(*float64)(unsafe.Add(from, i*s.From)))
		if beta != 0 {
			value += float64(beta * *old)
		}
		*old = value
	}
}

func (t *Target) storeComplex(to, from unsafe.Pointer, s Step, dtype tensor.DType) {
	for i := range s.Extent {
		var value complex128
		if sum := unsafe.Add(from, i*s.From); dtype == tensor.Float64 {
			value = complex(*(*float64)(sum), 0)
		} else if value = *(*complex128)(sum); t.Conjugate {
			value = complex(real(value), 0-imag(value))
		}
		old := (*complex128)(unsafe.Add(to, i*s.To))
		if value = times(t.Alpha, value); t.Beta != 0 {
			value += times(t.Beta, *old)
		}
		*old = value
	}
}

func times(factor, value complex128) complex128 {
	x, y, u, v := real(factor), imag(factor), real(value), imag(value)
	if y == 0 {
		return complex(float64(x*u), float64(x*v))
	}
	return complex(float64(x*u)-float64(y*v), float64(x*v)+float64(y*u))
}

// store enters the block's finished sums, and their mirror image, into the target.
func (w *worker) store(batchOffset int) {
	sums := w.stack.Stack[0]
	w.recorder.StartPacking(8 * len(sums))
	defer w.recorder.StopPacking()
	if w.product.Summation == tensor.Compensated {
		Finish(sums, w.stack.Stack[1])
	}
	rows := byRole(w.block.loops, Row)
	if w.symmetric && w.block.side == 0 {
		w.mover.Mirror(sums, volume(rows), w.dtype, w.product.Symmetry)
	}
	w.mover.Store(w.target, w.block.offsets[Out]+batchOffset, address(sums), w.dtype, w.storeSteps)
	if w.block.side > 0 {
		exchange := func() {
			for i, steps := 0, w.storeSteps; i < len(rows); i++ {
				steps[i].To, steps[i+len(rows)].To = steps[i+len(rows)].To, steps[i].To
			}
		}
		mirror := *w.target
		mirror.Conjugate = mirror.Conjugate != (w.product.Symmetry == Hermitian)
		exchange()
		w.mover.Store(&mirror, w.block.mirror+batchOffset, address(sums), w.dtype, w.storeSteps)
		exchange()
	}
}

// Store enters the left operand of a product without k, as it is, into a target.
func (t *Team) Store(p *Product, target *Target) error {
	t.product, t.target, t.copying = p, target, true
	defer func() { t.copying = false }()
	if t.count = min(len(t.workers), Shape{Batch: 1, Rows: volume(p.Loops), Columns: 1}.Threads()); t.count > 1 {
		return t.crew.run(t.count)
	}
	t.workers[0].copyShare(0)
	return nil
}

// copyShare stores one thread's slab of the loop with the longest steps in the target.
func (w *worker) copyShare(index int) {
	defer drainStreams()
	operand, steps := &w.product.Operands[Left], w.steps[:0]
	from, offset, cut := unsafe.Add(operand.Data, operand.K.Offset(operand.Origin)), 0, -1
	for i, loop := range w.product.Loops {
		if steps = append(steps, Step{loop.Extent, loop.Stride[Out], loop.Stride[Left]}); loop.Extent >= w.count && (cut < 0 || ints.Abs(steps[i].To) > ints.Abs(steps[cut].To)) {
			cut = i
		}
	}
	if cut >= 0 {
		slabs := tensor.EvenSplit(steps[cut].Extent, w.count)
		from, offset = unsafe.Add(from, slabs.Start(index)*steps[cut].From), slabs.Start(index)*steps[cut].To
		steps[cut].Extent = slabs.Count(index)
	}
	if cut >= 0 || index == 0 {
		w.mover.Store(w.target, offset, from, operand.DType, steps)
	}
}
