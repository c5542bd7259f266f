package engine

import (
	"slices"
	"unsafe"

	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// tasks is the stage that multiplies panels.
type tasks struct {
	hasTask bool
	task    plan.Panel
	// offered is the row from which tasks have not yet been given an inbox.
	offered int
	inboxes ring[inbox]
	// gathered counts the rows of a direct task that wait in the batch buffers to make up a leaf.
	gathered int

	product kernel.Product
	free    [2][2]tensor.Axis
	pieces  [2]pieces
}

// inbox receives the rows of one task.
type inbox struct {
	// tickets has the left and the right message of each source.
	tickets []group.Ticket
}

func (r *Run) startTasks() {
	r.task, r.hasTask = r.Part.NextTask(0)
	r.inboxes.slots = make([]inbox, r.Sizes.InboxSlots)
	for i := range r.inboxes.slots {
		r.inboxes.slots[i].tickets = make([]group.Ticket, 0, 2*r.Sizes.Sources)
	}
	for i := range r.pieces {
		r.pieces[i].list = make([]piece, 0, r.Sizes.Sources)
	}
}

// lookAhead bounds how many direct tasks one search for the next inbox passes over.
const lookAhead = 64

// offerInboxes credits the sources of coming tasks.
func (r *Run) offerInboxes() (progressed bool) {
	p := &r.Part
	for range lookAhead {
		if r.inboxes.full() || r.offered == p.Rows {
			break
		}
		task, more := p.NextTask(r.offered)
		if !more {
			r.offered = p.Rows
			break
		}
		if r.offered, progressed = task.End, true; p.Direct(task) {
			continue
		}
		box, index := r.inboxes.vacant()
		r.inboxes.take()
		var slot []byte
		if r.Sizes.InboxRows > 0 {
			slot = r.Memory.Buffer(plan.ItemInbox, index)
		}
		box.tickets = box.tickets[:0]
		for source := range p.Placement.Holders(task.Span) {
			for _, columns := range [2]tensor.Span{p.BlockRows, p.BlockColumns} {
				t := group.Ticket{Peer: source, Stream: group.Inputs}
				if source != p.Me {
					t.Data = r.carve(&slot, p.Placement.Local(source, task.Span).Len()*columns.Len()*p.DType.Lanes()).bytes
				}
				box.tickets = box.tickets[:len(box.tickets)+1]
				box.tickets[len(box.tickets)-1] = t
				r.Link.Receive(&box.tickets[len(box.tickets)-1])
			}
		}
	}
	return progressed
}

// multiply does the next task, or the next batch of a direct one, if its rows and stack are ready.
func (r *Run) multiply() (bool, error) {
	p := &r.Part
	if !r.hasTask || !r.stackReady() {
		return false, nil
	}
	var err error
	if p.Direct(r.task) {
		if r.withheld || r.supplying != r.task {
			return false, nil
		}
		err = r.multiplyDirect()
	} else {
		if r.inboxes.empty() || slices.ContainsFunc(r.inboxes.oldest().tickets, inTransit) {
			return false, nil
		}
		err = r.multiplyInbox()
	}
	if err == nil && r.covered == r.task.End {
		if r.supplying == r.task && p.Direct(r.task) {
			r.supplying, r.hasSupply = p.NextSupply(r.task.End)
		}
		r.task, r.hasTask = p.NextTask(r.task.End)
	}
	return true, err
}

func inTransit(t group.Ticket) bool { return !t.Transported }

// stackReady reports whether the next task can go on the stack. A run that starts a new stack
// waits until the last one has left and there is a slot for what it will send.
func (r *Run) stackReady() bool {
	if r.covered >= r.task.First && (r.Part.Delivers() || r.covered > r.Part.Run(r.task).First) {
		return true
	}
	return !r.Part.Delivers() && r.sending.K.First >= r.task.First && !r.sendSlots.full()
}

// multiplyDirect multiplies rows where the provider has them. Only batches shorter than a leaf are
// copied, to make one up.
func (r *Run) multiplyDirect() error {
	p := &r.Part
	first := max(r.covered, r.task.First)
	left, leaf := r.task.End-first, min(tensor.Leaf, r.Sizes.BatchRows)
	count := r.limit(left - r.gathered)
	if count < left && count >= leaf && r.gathered == 0 {
		count -= count % leaf
	} else if count < left {
		count = min(count, leaf-r.gathered)
	}
	if err := r.ask(count, r.gathered); err != nil {
		return err
	}
	views := [2]tensor.View{r.request.Left, r.request.Right}
	if count < min(left, leaf) {
		toLeft, toRight := r.batch(r.gathered)
		copyRows(toLeft.Data, views[0], count, p.BlockRows, p.DType)
		copyRows(toRight.Data, views[1], count, p.BlockColumns, p.DType)
		if r.gathered += count; r.gathered < min(left, leaf) {
			return nil
		}
		count, r.gathered = r.gathered, 0
		views[0], views[1] = r.batch(0)
	}
	for side, view := range views {
		r.setOperand(side, view.Data, view.RowStride, view.Stride)
	}
	return r.accumulate(tensor.Span{First: first, End: first + count})
}

// multiplyInbox checks a task's messages, multiplies them where they lie and sends the receipts.
func (r *Run) multiplyInbox() error {
	p, box := &r.Part, r.inboxes.oldest()
	for side, columns := range [2]tensor.Span{p.BlockRows, p.BlockColumns} {
		base, pieces := unsafe.Pointer(&box.tickets[side].Data[0]), &r.pieces[side]
		pieces.list, pieces.rowBytes, pieces.dealt = pieces.list[:0], columns.Len()*p.DType.Bytes(), p.Placement.Dealt()
		for i := side; i < len(box.tickets); i += 2 {
			t := &box.tickets[i]
			if t.Peer != p.Me {
				if _, err := r.open(t, r.rowsEnvelope(wire.Content(side), r.task, t.Peer, p.Member)); err != nil {
					return err
				}
			}
			offset := int(uintptr(unsafe.Pointer(&t.Data[0])) - uintptr(base))
			pieces.list = append(pieces.list, piece{offset, p.Placement.Local(t.Peer, r.task.Span).Len()})
		}
		if operand := r.setOperand(side, unsafe.Add(base, r.Codec.HeaderBytes()), columns.Len(), 1); len(pieces.list) > 1 {
			operand.Depth = pieces
		}
	}
	if err := r.accumulate(r.task.Span); err != nil {
		return err
	}
	for i := range box.tickets {
		r.Link.Release(&box.tickets[i])
	}
	r.inboxes.giveBack()
	return nil
}

func (r *Run) setOperand(side int, data unsafe.Pointer, rowStride, stride int) *kernel.Operand {
	p := &r.Part
	operand, width := &r.product.Left, r.sums.Rows
	if side == 1 {
		operand, width = &r.product.Right, r.sums.Columns
	}
	*operand = kernel.Operand{
		Data: data, Step: rowStride * p.DType.Bytes(), Conjugate: side == 0 && p.Adjoint,
		Free: tensor.Axes(r.free[side][:0]).With(width, stride*p.DType.Bytes()).With(p.DType.Lanes(), 8),
	}
	return operand
}

// accumulate adds the current operands, which hold those rows, to the stack.
func (r *Run) accumulate(rows tensor.Span) error {
	p, stack := &r.Part, r.sums.Stack
	run, compensated := p.Run(r.task), p.Summation == tensor.Compensated
	r.product.K, r.sums.Start = rows, p.StackStart(run)/tensor.Leaf
	if compensated && rows.First == run.First {
		clear(stack[0])
		clear(stack[1])
	}
	finite := false // an empty output shows nothing of the rows
	if r.sums.Values() > 0 {
		var err error
		if finite, err = r.team.Accumulate(&r.product, &r.sums); err != nil {
			return err
		}
	}
	if !finite {
		if err := r.findNonFinite(rows); err != nil {
			return err
		}
	}
	if compensated && rows.End == run.End && !kernel.Finish(stack[0], stack[1]) {
		return overflow(rows)
	}
	r.covered = rows.End
	return nil
}

// findNonFinite explains a sum that is not finite. Rows are searched only then, since any value
// that is not finite shows in the sums.
func (r *Run) findNonFinite(rows tensor.Span) error {
	lanes := r.Part.DType.Lanes()
	left := r.product.Left.FirstNonFinite(r.sums.Rows*lanes, rows.Len())
	right := r.product.Right.FirstNonFinite(r.sums.Columns*lanes, left)
	row, side := rows.First+left, "left"
	if right < left {
		row, side = rows.First+right, "right"
	}
	switch {
	case row < rows.End:
		return fault.New(fault.NonFinite, "the %s row holds NaN or infinity", side).At(row).On(r.Part.Placement.Owner(row))
	case r.sums.Values() > 0:
		return overflow(rows)
	}
	return nil
}

func overflow(rows tensor.Span) error {
	return fault.New(fault.NonFinite, "the sum overflowed by row %d; scale the rows down", rows.End-1)
}
