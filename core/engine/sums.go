package engine

import (
	"vqtc/core/group"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// fragment is one message of a move.
type fragment struct {
	group.Ticket
	move   plan.Move
	offset int // in float64 values
	last   bool
}

// outgoing is the stage that sends partial sums.
type outgoing struct {
	sends     plan.Moves
	hasSend   bool
	sending   plan.Move
	sent      int // values of it
	sendSlots ring[fragment]
}

// incoming is the stage that receives partial sums.
type incoming struct {
	receives     plan.Moves
	hasReceive   bool
	receiving    plan.Move
	credited     int // values of it
	receiveSlots ring[fragment]
	correction   []float64 // of the result, under wire v1
}

func (r *Run) startMoves() {
	p := &r.Part
	r.sends, r.receives = p.Sends(), p.Receives()
	r.sending, r.hasSend = r.sends()
	r.receiving, r.hasReceive = r.receives()
	r.sendSlots.slots, r.receiveSlots.slots = make([]fragment, r.Sizes.SendSlots), make([]fragment, r.Sizes.ReceiveSlots)
	if r.Census[plan.ItemCorrection].Count > 0 {
		r.correction = floats(r.Memory.Buffer(plan.ItemCorrection, 0))
		clear(r.correction)
	}
	if p.Executor == plan.Owner || p.Rows == 0 {
		clear(r.result)
	}
}

// cut takes a slot for the next fragment of a move and advances the offset, to zero after the last.
func (r *Run) cut(slots *ring[fragment], item int, move plan.Move, offset *int) (*fragment, message) {
	rows, columns := r.Part.Block(move.Member)
	left := rows.Len()*columns.Len()*r.Part.DType.Lanes() - *offset
	values := min(left, r.Part.Fragment)
	f, index := slots.vacant()
	slots.take()
	f.move, f.offset, f.last = move, *offset, values == left
	if *offset += values; f.last {
		*offset = 0
	}
	slot := r.Memory.Buffer(item, index)
	return f, r.carve(&slot, values)
}

func (f *fragment) envelope(sender, receiver int) wire.Envelope {
	return wire.Envelope{Content: wire.Partial, First: f.move.K.First, Count: f.move.K.Len(), Offset: f.offset, Sender: sender, Receiver: receiver}
}

// sendSums sends one fragment of a partial sum that is complete.
func (r *Run) sendSums() (progressed bool, err error) {
	for !r.sendSlots.empty() && r.sendSlots.oldest().Retired() {
		r.sendSlots.giveBack()
		progressed = true
	}
	if !r.hasSend || r.covered < r.sending.K.End || r.sendSlots.full() {
		return progressed, nil
	}
	f, m := r.cut(&r.sendSlots, plan.ItemSendSlots, r.sending, &r.sent)
	copy(m.payload, r.sums.Stack[f.move.Entry][f.offset:])
	r.Codec.Seal(m.bytes, f.envelope(r.Part.Me, f.move.Peer))
	r.send(&f.Ticket, f.move.Peer, group.Sums, m.bytes)
	if f.last {
		r.sending, r.hasSend = r.sends()
	}
	return true, nil
}

// receiveSums credits what fits in the window, and applies one fragment if its turn has come.
func (r *Run) receiveSums() (progressed bool, err error) {
	for ; r.hasReceive && !r.receiveSlots.full(); progressed = true {
		f, m := r.cut(&r.receiveSlots, plan.ItemReceiveSlots, r.receiving, &r.credited)
		f.Ticket = group.Ticket{Peer: f.move.Peer, Stream: group.Sums, Data: m.bytes}
		r.Link.Receive(&f.Ticket)
		if f.last {
			r.receiving, r.hasReceive = r.receives()
		}
	}
	if r.receiveSlots.empty() {
		return progressed, nil
	}
	f := r.receiveSlots.oldest()
	if !f.Transported || f.move.Purpose == plan.Merge && r.covered != f.move.K.First {
		return progressed, nil
	}
	values, err := r.open(&f.Ticket, f.envelope(f.Peer, r.Part.Me))
	if err != nil {
		return false, err
	}
	if !r.apply(f, values) {
		return false, overflow(f.move.K)
	}
	r.Link.Release(&f.Ticket)
	r.receiveSlots.giveBack()
	return true, nil
}

// apply is the consumer of a fragment. It reports whether the sums stay finite.
func (r *Run) apply(f *fragment, values []float64) bool {
	p, k := &r.Part, f.move.K
	switch f.move.Purpose {
	case plan.Merge:
		if f.last {
			r.covered = k.End
		}
		return r.team.Merge(&r.sums, tensor.Span{First: k.First / tensor.Leaf, End: tensor.Leaves(k.End)}, f.offset, values)
	case plan.Absorb:
		return kernel.Absorb(r.result, r.correction, values) && (k.End < p.Rows || kernel.Finish(r.result, r.correction))
	case plan.Deliver:
		rows, columns := p.Block(f.move.Member)
		lanes := p.DType.Lanes()
		for offset, width := f.offset, columns.Len()*lanes; len(values) > 0; {
			row := r.result[((rows.First+offset/width)*p.Right+columns.First)*lanes:][:width]
			copied := copy(row[offset%width:], values)
			offset, values = offset+copied, values[copied:]
		}
	}
	return true
}
