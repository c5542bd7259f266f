package engine

import (
	"unsafe"

	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/plan"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// supply is the stage that gets this rank's rows from the provider and sends them to the ranks
// that multiply them.
type supply struct {
	hasSupply bool
	supplying plan.Panel
	provided  int // rows so far
	request   Rows
	// withheld keeps the provider from being asked, while a host drives the steps.
	withheld bool
	outboxes ring[outbox]
}

// outbox holds a copy of this rank's rows of one panel until every receiver has consumed them.
type outbox struct {
	// tickets has the left and the right message for each member of the panel's group.
	tickets []group.Ticket
}

func (r *Run) startSupply() {
	r.supplying, r.hasSupply = r.Part.NextSupply(0)
	r.outboxes.slots = make([]outbox, r.Sizes.OutboxSlots)
	for i := range r.outboxes.slots {
		r.outboxes.slots[i].tickets = make([]group.Ticket, 2*r.Part.Members())
	}
}

func (r *Run) retireSupplies() (progressed bool) {
	for !r.outboxes.empty() {
		tickets := r.outboxes.oldest().tickets
		for i := range tickets {
			if !tickets[i].Retired() {
				return progressed
			}
		}
		r.outboxes.giveBack()
		progressed = true
	}
	return progressed
}

// provide copies one batch into the next outbox, and sends that off once the panel is complete.
func (r *Run) provide() (bool, error) {
	p := &r.Part
	if !r.hasSupply || r.withheld || p.Direct(r.supplying) || r.outboxes.full() {
		return false, nil
	}
	mine := p.Placement.Local(p.Me, r.supplying.Span)
	filled, count := r.provided-mine.First, r.limit(mine.End-r.provided)
	if err := r.ask(count, 0); err != nil {
		return false, err
	}

	box, index := r.outboxes.vacant()
	slot, complete := r.Memory.Buffer(plan.ItemOutbox, index), r.provided == mine.End
	for content, view := range [2]tensor.View{r.request.Left, r.request.Right} {
		// The members in one row of the grid share a left slice, and those in a column a right one.
		slices, sliceStep, sharers, sharerStep := p.Down, p.Across, p.Across, 1
		if wire.Content(content) == wire.RightRows {
			slices, sliceStep, sharers, sharerStep = p.Across, 1, p.Down, p.Across
		}
		for slice := range slices {
			member := slice * sliceStep
			columns := r.columns(wire.Content(content), member)
			width := columns.Len() * p.DType.Lanes()
			m := r.carve(&slot, mine.Len()*width)
			copyRows(unsafe.Pointer(unsafe.SliceData(m.payload[filled*width:])), view, count, columns, p.DType)
			if !complete {
				continue
			}
			if sharers > 1 || p.Rank(r.supplying.Group, member) != p.Me {
				r.Codec.Seal(m.bytes, r.rowsEnvelope(wire.Content(content), r.supplying, p.Me, member))
			}
			for ; member < slice*sliceStep+sharers*sharerStep; member += sharerStep {
				r.send(&box.tickets[2*member+content], p.Rank(r.supplying.Group, member), group.Inputs, m.bytes)
			}
		}
	}
	if complete {
		r.outboxes.take()
		r.supplying, r.hasSupply = p.NextSupply(r.supplying.End)
	}
	return true, nil
}

// columns is the part of each left or right row that a member needs.
func (r *Run) columns(content wire.Content, member int) tensor.Span {
	left, right := r.Part.Block(member)
	if content == wire.LeftRows {
		return left
	}
	return right
}

func (r *Run) rowsEnvelope(content wire.Content, panel plan.Panel, source, member int) wire.Envelope {
	e := wire.Envelope{
		Content: content, First: panel.First, Count: panel.Len(), Offset: r.columns(content, member).First,
		Sender: source, Receiver: fault.None,
	}
	if r.Part.Members() == 1 {
		e.Receiver = r.Part.Rank(panel.Group, 0)
	}
	return e
}
