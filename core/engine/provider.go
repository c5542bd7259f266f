package engine

import (
	"cmp"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/fault"
	"vqtc/core/plan"
	"vqtc/core/record"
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

// offer is a buffer with room for some rows of each operand, and views of it from one row on.
type offer struct {
	buffer []byte
	views  [2]tensor.View
}

// offerRows lays a buffer out for that many rows, each operand's after a gap.
func (r *Run) offerRows(buffer []byte, rows, gap, row int) offer {
	o, offset, element := offer{buffer: buffer}, gap, r.Part.DType().Bytes()
	for side := range o.views {
		columns := r.Part.Labels[side].Extent
		o.views[side] = tensor.View{Data: unsafe.Pointer(unsafe.SliceData(buffer)), RowStride: columns, Stride: 1}
		if columns > 0 {
			o.views[side].Data = unsafe.Pointer(&buffer[offset+row*columns*element])
		}
		offset += budget.Aligned(rows*columns*element) + gap
	}
	return o
}

func (r *Run) batch(row int) offer {
	return r.offerRows(r.Memory.Buffer(plan.ItemBatch, 0), r.Sizes.BatchRows, 0, row)
}

// frameRows makes the frame that of a view which starts at one of this rank's rows.
func (r *Run) frameRows(f *frame, side int, view tensor.View, position int) {
	p, element := r.Part, r.Part.DType().Bytes()
	f.data, f.offset = view.Data, -position*view.RowStride*element
	f.axes = append(f.axes[:0], frameAxis{p.Free, view.RowStride * element, p.Stream(), p.Me}, frameAxis{label: side, stride: view.Stride * element})
}

// ask makes the next owned rows the stored ones, and returns the range of k that they span.
func (r *Run) ask(count int, offered offer) (tensor.Span, error) {
	stream, me, q := r.Part.Stream(), r.Part.Me, &r.request
	rows := tensor.Span{First: stream.Index(me, r.provided), End: stream.Index(me, r.provided+count-1) + 1}
	*q = Rows{First: rows.First, Count: count, Step: 1, Left: offered.views[plan.Left], Right: offered.views[plan.Right]}
	if stream.Dealt() {
		q.Step = stream.Parts
	}
	was := r.Recorder.Enter(record.Provider)
	err := r.Provider.Provide(q)
	r.Recorder.Enter(was)
	given := [2]tensor.View{q.Left, q.Right}
	for side, view := range given {
		if r.frameRows(&r.stored[side], side, view, r.provided); err == nil && r.misplaced(side, given, offered) {
			err = fault.New(fault.Provider, "the provider must use the offered buffers as they are laid out, or its own memory")
		}
	}
	if r.provided += count; err != nil {
		return rows, r.explain(err, rows.First)
	}
	return rows, nil
}

// Explain words a callback's failure. An interrupt usually shows as a failure of the callback that it
// interrupted.
func Explain(err error, poll func() error) *fault.Error {
	if poll != nil {
		if cancelled := poll(); cancelled != nil {
			return fault.From(cancelled, fault.Cancelled)
		}
	}
	return fault.From(err, fault.Provider)
}

func (r *Run) explain(err error, row int) error {
	failure := Explain(err, r.Provider.Poll)
	if failure.Row == fault.None && failure.Code != fault.Cancelled {
		return failure.At(row)
	}
	return failure
}

// misplaced reports whether a view lies in the offered buffer in a way that copying into that could
// overwrite. Both operands may share the rows of one.
func (r *Run) misplaced(side int, given [2]tensor.View, o offer) bool {
	buffer, offered, view, other := o.buffer, o.views, given[side], 1-side
	inside := uintptr(view.Data)-uintptr(unsafe.Pointer(unsafe.SliceData(buffer))) < uintptr(len(buffer))
	shared := given[other] == offered[other] && view.Data == given[other].Data
	return inside && r.Part.Labels[side].Extent > 0 && view != offered[side] && !shared
}

// limit is the most of some rows that the provider takes at once.
func (r *Run) limit(rows int) int { return min(rows, cmp.Or(r.Provider.MaxRows, rows)) }

// provide copies one batch of streamed rows into the next outbox.
func (r *Run) provide() (bool, error) {
	p := r.Part
	if !r.hasSupply || r.withheld || p.Direct(r.supplying) || r.outboxes.Full() {
		return false, nil
	}
	mine := p.Stream().Local(p.Me, r.supplying.Span)
	count := r.limit(mine.End - r.provided)
	var offered offer
	_, index := r.outboxes.Vacant()
	slot := r.Memory.Buffer(plan.ItemOutbox, index)
	if r.provided == mine.First && (p.Members > 1 || r.supplying.Group != p.Group) {
		reclaim(slot)
	}
	if p.Members == 1 { // rows that are not cut up can be made in their messages
		offered = r.offerRows(slot, mine.Len(), p.MessageBytes(0), r.provided-mine.First)
	} else {
		count, offered = min(count, r.Sizes.BatchRows), r.batch(0)
	}
	rows, err := r.ask(count, offered)
	if err == nil {
		err = r.fillOutbox(rows, r.provided == mine.End)
	}
	return true, err
}

// multiplyDirect multiplies streamed rows where the provider has them. Only batches shorter than a
// leaf are copied, to make one up.
func (r *Run) multiplyDirect() error {
	first := max(r.covered, r.task.First)
	left, leaf := r.task.End-first, min(tensor.Leaf, r.Sizes.BatchRows)
	count := r.limit(min(left, r.Sizes.BatchRows) - r.gathered)
	if count < left && count >= leaf && r.gathered == 0 {
		count -= count % leaf
	} else if count < left {
		count = min(count, leaf-r.gathered)
	}
	rows, err := r.ask(count, r.batch(r.gathered))
	if r.tile.K = rows; err != nil {
		return err
	}
	if count < min(left, leaf) {
		position := r.provided - count - r.gathered
		for side, view := range r.batch(0).views {
			r.frameRows(&r.buffered, side, view, position)
			r.copier.copy(&r.buffered, &r.stored[side], side, r.tile, nil)
			r.frameRows(&r.stored[side], side, view, position)
		}
		if r.gathered += count; r.gathered < min(left, leaf) {
			return nil
		}
		r.tile.K.First, r.gathered = first, 0
	}
	r.useStored(plan.Left)
	r.useStored(plan.Right)
	return r.accumulate(r.tile.K)
}

// findNonFinite explains a sum that is not finite. Rows are searched only then, since any value
// that is not finite shows in the sums.
func (r *Run) findNonFinite(rows tensor.Span) error {
	left := r.product.FirstNonFinite(plan.Left, rows.Len())
	right := r.product.FirstNonFinite(plan.Right, left)
	row, side := rows.First+left, "left"
	if right < left {
		row, side = rows.First+right, "right"
	}
	switch {
	case row < rows.End:
		return fault.New(fault.NonFinite, "the %s row holds NaN or infinity", side).At(row).On(r.Part.Stream().Owner(row))
	case r.Sizes.TileValues > 0:
		return r.check(false, rows)
	}
	return nil
}

// check refuses sums of streamed rows that are not finite. Others may be.
func (r *Run) check(finite bool, rows tensor.Span) error {
	if finite || !r.Part.Streamed {
		return nil
	}
	return fault.New(fault.NonFinite, "the sum overflowed by row %d; scale the rows down", rows.End-1)
}
