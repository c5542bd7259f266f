package engine

import (
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/fault"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// Provider is the host's source of rows. Its functions run on the calling thread.
type Provider struct {
	// Provide is asked for each owned row once, in ascending order.
	Provide func(*Rows) error
	// MaxRows, if not zero, is the most rows in one request.
	MaxRows int
	// Poll, if not nil, is called about every 20 ms. An error cancels the operation.
	Poll func() error
}

// Rows asks for Count rows: First, First+Step and so on. Left and Right start as row-major buffers
// with room for them. The provider fills those, or points to memory of its own, which is only
// borrowed: it is multiplied or copied before the next request.
type Rows struct {
	First, Count, Step int
	Left, Right        tensor.View
}

// batch is the buffers that the provider is offered, from some row of them on.
func (r *Run) batch(row int) (left, right tensor.View) {
	p := &r.Part
	base := unsafe.Pointer(unsafe.SliceData(r.Memory.Buffer(plan.ItemBatch, 0)))
	left = tensor.View{Data: base, RowStride: p.Left, Stride: 1}
	right = tensor.View{Data: base, RowStride: p.Right, Stride: 1}
	if p.Right > 0 {
		right.Data = unsafe.Add(base, budget.Aligned(r.Sizes.BatchRows*p.Left*p.DType.Bytes()))
	}
	left.Data, right.Data = left.At(row, 0, p.DType), right.At(row, 0, p.DType)
	return left, right
}

// ask gets the next owned rows into r.request, offering the batch buffers from a row on.
func (r *Run) ask(count, batchRow int) error {
	p, q := &r.Part, &r.request
	left, right := r.batch(batchRow)
	*q = Rows{First: p.Placement.Index(p.Me, r.provided), Count: count, Step: 1, Left: left, Right: right}
	if p.Placement.Dealt() {
		q.Step = p.Active
	}
	first := q.First
	err := r.Provider.Provide(q)
	if err == nil && (r.misplaced(q.Left, left, q.Right, right, p.Left) || r.misplaced(q.Right, right, q.Left, left, p.Right)) {
		err = fault.New(fault.Provider, "the provider must use the offered buffers as they are laid out, or its own memory")
	}
	if err == nil {
		r.provided += count
		return nil
	}
	// An interrupt usually shows as a failure of the provider that it interrupted.
	if r.Provider.Poll != nil {
		if cancelled := r.Provider.Poll(); cancelled != nil {
			return fault.From(cancelled, fault.Cancelled)
		}
	}
	failure := fault.From(err, fault.Provider)
	if failure.Row == fault.None {
		return failure.At(first)
	}
	return failure
}

// misplaced reports whether a view lies in the batch buffers in a way that copying into them could
// overwrite. Both operands may share the rows in one of them.
func (r *Run) misplaced(view, offered, other, otherOffered tensor.View, columns int) bool {
	buffer := r.Memory.Buffer(plan.ItemBatch, 0)
	inside := uintptr(view.Data)-uintptr(unsafe.Pointer(unsafe.SliceData(buffer))) < uintptr(len(buffer))
	shared := other == otherOffered && view.Data == other.Data
	return inside && columns > 0 && view != offered && !shared
}

// limit is the most rows to ask for at once.
func (r *Run) limit(rows int) int {
	if most := r.Provider.MaxRows; most > 0 {
		rows = min(rows, most)
	}
	return min(rows, r.Sizes.BatchRows)
}

// copyRows copies some columns of a view's rows into row-major storage.
func copyRows(to unsafe.Pointer, from tensor.View, rows int, columns tensor.Span, dtype tensor.DType) {
	width := columns.Len() * dtype.Lanes()
	if width == 0 || to == from.Data {
		return
	}
	dense := unsafe.Slice((*float64)(to), rows*width)
	if from.Stride == 1 && from.RowStride == columns.Len() {
		rows, width = 1, len(dense)
	}
	for row := range rows {
		source, target := from.At(row, columns.First, dtype), dense[row*width:][:width]
		if from.Stride == 1 {
			copy(target, unsafe.Slice((*float64)(source), width))
			continue
		}
		for i := range target {
			target[i] = *(*float64)(unsafe.Add(source, i/dtype.Lanes()*from.Stride*dtype.Bytes()+i%dtype.Lanes()*8))
		}
	}
}
