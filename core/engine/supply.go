package engine

import (
	"slices"

	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/plan"
	"vqtc/core/ring"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// supply is the stage that sends this rank's inputs to the ranks that multiply them.
type supply struct {
	supplies  list[plan.Task]
	hasSupply bool
	supplying plan.Task
	outboxes  ring.Ring[outbox]
	// For each operand, the members that need different elements, and those that share them.
	distinct, sharing [2][]int

	// sendsSlabs keeps supplies out of the kernel's pauses.
	sendsSlabs bool

	provided int // streamed rows so far
	request  Rows
	// withheld keeps the provider from being asked, while a host drives the steps.
	withheld bool
}

// outbox holds a copy of this rank's inputs to one task until every receiver has consumed them.
type outbox struct{ tickets []group.Ticket }

func (r *Run) makeSupply() {
	if r.Sizes.OutboxSlots == 0 && !r.Part.Streamed {
		return
	}
	r.supplies.steps, r.sendsSlabs = r.Part.Supplies(), r.Part.SuppliesSlabs(plan.Left) || r.Part.SuppliesSlabs(plan.Right)
	r.outboxes.Slots = make([]outbox, r.Sizes.OutboxSlots)
	for i := range r.outboxes.Slots {
		r.outboxes.Slots[i].tickets = make([]group.Ticket, 0, r.Sizes.Receivers)
	}
	for side := 0; side < r.Part.Operands() && r.Sizes.OutboxSlots > 0; side++ {
		r.distinct[side], r.sharing[side] = r.Part.Slices(side)
	}
}

func (r *Run) retireSupplies() (progressed bool) {
	for !r.outboxes.Empty() && !slices.ContainsFunc(r.outboxes.Oldest().tickets, func(t group.Ticket) bool { return !t.Retired() }) {
		r.outboxes.GiveBack()
		progressed = true
	}
	return progressed
}

func (r *Run) supplyResident() bool {
	if r.Part.Streamed || r.sendsSlabs || !r.hasSupply || r.outboxes.Full() {
		return false
	}
	_ = r.fillOutbox(r.supplying.Span, true) // only a feed can fail
	return true
}

// fillOutbox copies some values of k of the stored operands into the messages for the current task.
// With the last of them it sends the messages off.
func (r *Run) fillOutbox(rows tensor.Span, last bool) error {
	p, task := r.Part, r.supplying
	box, index := r.outboxes.Vacant()
	slot := r.Memory.Buffer(plan.ItemOutbox, index)
	box.tickets = box.tickets[:0]
	for side := range p.Operands() {
		for _, slice := range r.distinct[side] {
			var m message
			for _, sharer := range r.sharing[side] {
				member, receiver := slice+sharer, p.Rank(task.Group, slice+sharer)
				// A stream's rows are gone by the time that this rank multiplies them.
				if receiver == p.Me && !p.Forwards(side) || !r.locatePiece(side, member, task, p.Me) {
					continue
				}
				if m.bytes == nil {
					if err := r.loadPiece(side, member, task); err != nil {
						return err
					}
					if m = r.carve(&slot, r.pieceValues(side)); rows.First == task.First && !p.Streamed {
						reclaim(m.bytes)
					}
					r.pack(m, side, rows)
					if last && (receiver != p.Me || len(r.sharing[side]) > 1) {
						r.Codec.Seal(m.bytes, r.inputEnvelope(side, task, p.Me, receiver))
					}
				}
				if last {
					r.send(grow(&box.tickets), receiver, group.Inputs, m.bytes)
				}
			}
		}
	}
	if last {
		if len(box.tickets) > 0 {
			r.outboxes.Take()
		}
		r.hasSupply = r.supplies.next(&r.supplying)
	}
	return nil
}

// locatePiece sets r.piece to what a rank holds of a member's task, and reports whether it is any.
func (r *Run) locatePiece(side, member int, task plan.Task, holder int) bool {
	p := r.Part
	if p.Tensors[side].Everywhere || r.keeps(side, task) || side >= p.Needs(p.Locate(r.piece, member, task.Tile)) {
		return false
	}
	r.piece.K = task.Span
	r.piece.Keep(&p.Tensors[side], holder)
	return p.Occupied(r.piece, side)
}

func (r *Run) pieceValues(side int) int {
	return r.Part.Rows(r.piece) * r.Part.Width(r.piece, side) * r.Part.Tensors[side].DType.Lanes()
}

// pack copies some rows of r.piece to their place in its message.
func (r *Run) pack(m message, side int, rows tensor.Span) {
	to := messageFrame(m.payload, r.Part.Rows(r.piece))
	r.piece.K.End = rows.First
	to.row, r.piece.K = r.Part.Rows(r.piece), rows
	r.copier.copy(&to, &r.stored[side], side, r.piece, nil)
}

// inputEnvelope identifies the message that holds r.piece.
func (r *Run) inputEnvelope(side int, task plan.Task, sender, receiver int) wire.Envelope {
	p := r.Part
	e := wire.Envelope{Content: wire.Content(side), First: task.First, Count: task.Len(), Sender: sender, Receiver: receiver, Offset: task.Tile}
	for label := range p.Free { // the piece's corner; only its being the same on both ends matters
		if p.Tensors[side].Has(label) {
			e.Offset = e.Offset*p.Labels[label].Extent + r.piece.Labels[label].Lowest()
		}
	}
	if p.Members > 1 {
		e.Receiver = fault.None
	}
	return e
}

// grow lengthens a list within its capacity, so that pointers into it stay valid.
func grow[T any](list *[]T) *T {
	*list = (*list)[:len(*list)+1]
	return &(*list)[len(*list)-1]
}
