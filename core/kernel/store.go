package kernel

import (
	"slices"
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
	return t.Alpha == 1 && t.Beta == 0 && t.keeps(sums)
}

func (t *Target) keeps(sums tensor.DType) bool {
	return t.DType == sums && (!t.Conjugate || sums == tensor.Float64)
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
	if imag(t.Alpha) != 0 || imag(t.Beta) != 0 || !t.keeps(dtype) || steps[len(steps)-1].To != dtype.Bytes() {
		t.storeScaled(to, sums, dtype, steps)
		return
	}
	m.runs.alpha, m.runs.beta, m.runs.reads = real(t.Alpha), real(t.Beta), t.Beta != 0
	m.move(to, sums, dtype, steps, scaled)
}

func (t *Target) storeScaled(to, from unsafe.Pointer, dtype tensor.DType, steps []Step) {
	switch outer := steps[0]; {
	case len(steps) > 1:
		for i := range outer.Extent {
			t.storeScaled(unsafe.Add(to, i*outer.To), unsafe.Add(from, i*outer.From), dtype, steps[1:])
		}
	case t.DType == tensor.Float64:
		storeReal(to, from, outer, real(t.Alpha), real(t.Beta))
	default:
		t.storeComplex(to, from, outer, dtype)
	}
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

// denseSteps lead from the thread's own sums to the output.
func (w *worker) denseSteps() []Step {
	steps, spacing := w.copySteps[:len(w.block.loops)], w.dtype.Bytes()
	for i, loop := range slices.Backward(w.block.loops) {
		steps[i], spacing = Step{loop.Extent, loop.Stride[Out], spacing}, spacing*loop.Extent
	}
	return steps
}

// load copies the block's unfinished chains from the target.
func (w *worker) load() {
	steps := w.denseSteps()
	for i := range steps {
		steps[i].To, steps[i].From = steps[i].From, steps[i].To
	}
	w.mover.Copy(address(w.stack.Stack[0]), unsafe.Add(w.target.Data, w.block.offsets[Out]), w.dtype, steps)
}

// store enters the block's finished sums, and their mirror image, into the target.
func (w *worker) store() {
	sums, steps := w.stack.Stack[0], w.denseSteps()
	w.recorder.StartPacking(8 * len(sums))
	defer w.recorder.StopPacking()
	rows := byRole(w.block.loops, Row)
	if w.symmetric && w.block.side == 0 {
		w.mover.Mirror(sums, volume(rows), w.dtype, w.product.Symmetry)
	}
	w.mover.Store(w.target, w.block.offsets[Out], address(sums), w.dtype, steps)
	if w.block.side > 0 {
		for i := len(steps) - len(rows); i < len(steps); i++ {
			steps[i].To, steps[i-len(rows)].To = steps[i-len(rows)].To, steps[i].To
		}
		mirror := *w.target
		mirror.Conjugate = mirror.Conjugate != (w.product.Symmetry == Hermitian)
		w.mover.Store(&mirror, w.block.mirror, address(sums), w.dtype, steps)
	}
}

// Store enters the left operand of a product without k, as it is, into a target.
func (t *Team) Store(p *Product, target *Target) error {
	t.job = &t.recent.jobs[t.recent.oldest]
	t.job.product, t.job.target, t.job.signature.count = p, target, 0
	t.job.threads = min(len(t.workers), Shape{Batch: 1, Rows: volume(p.Loops), Columns: 1}.Threads())
	return t.run(copying)
}

// copyShare stores one thread's slab of the loop with the longest steps in the target.
func (w *worker) copyShare(j *job, index int) {
	operand, steps := &j.product.Operands[Left], w.copySteps[:0]
	from, offset, cut := unsafe.Add(operand.Data, operand.K.Offset(operand.Origin)), 0, -1
	for i, loop := range j.product.Loops {
		if steps = append(steps, Step{loop.Extent, loop.Stride[Out], loop.Stride[Left]}); loop.Extent >= j.threads && (cut < 0 || ints.Abs(steps[i].To) > ints.Abs(steps[cut].To)) {
			cut = i
		}
	}
	if cut >= 0 {
		slabs := tensor.EvenSplit(steps[cut].Extent, j.threads)
		from, offset = unsafe.Add(from, slabs.Start(index)*steps[cut].From), slabs.Start(index)*steps[cut].To
		steps[cut].Extent = slabs.Count(index)
	}
	if cut >= 0 || index == 0 {
		w.mover.Store(j.target, offset, from, operand.DType, steps)
	}
}
