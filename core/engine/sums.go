package engine

import (
	"slices"

	"vqtc/core/group"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/ring"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// fragment is one message of a move.
type fragment struct {
	group.Ticket
	move plan.Move
	// index counts boxes of the tile in a delivery, and stretches of its values otherwise.
	index int
	last  bool
}

// outgoing is the stage that sends partial sums.
type outgoing struct {
	sends     list[plan.Move]
	hasSend   bool
	sending   plan.Move
	sent      int // fragments of it
	sendSlots ring.Ring[fragment]
	boxes     []int // the extents of a delivery's fragments
}

// incoming is the stage that receives partial sums.
type incoming struct {
	receives     list[plan.Move]
	hasReceive   bool
	receiving    plan.Move
	credited     int // fragments of it
	receiveSlots ring.Ring[fragment]
	correction   []float64 // of the result, under wire v1
	mirror       frame
}

func (r *Run) makeMoves() {
	p := r.Part
	r.boxes, r.mirror.axes = p.Fragments(), make([]frameAxis, 0, len(r.stored[plan.Out].axes))
	if r.sends.steps = p.Sends(r.Sizes.Moves); r.Sizes.ReceiveSlots > 0 {
		r.receives.steps = p.Receives(r.Sizes.Moves)
	}
	r.sendSlots.Slots, r.receiveSlots.Slots = make([]fragment, r.Sizes.SendSlots), make([]fragment, r.Sizes.ReceiveSlots)
}

func (r *Run) startMoves() {
	p := r.Part
	r.hasSend = r.sends.first(&r.sending)
	r.hasReceive = r.receives.first(&r.receiving)
	if r.Census[plan.ItemCorrection].Count > 0 {
		r.correction = floats(r.Memory.Buffer(plan.ItemCorrection, 0))
		clear(r.correction)
	}
	if p.Executor == plan.Owner || p.K == 0 {
		clear(r.result)
	}
}

// locateFragment returns the number of values in a fragment of a move to a receiver, and whether it
// is the last. For a delivery it sets r.piece to them.
func (r *Run) locateFragment(move plan.Move, index, receiver int) (values int, last bool) {
	p := r.Part
	p.Locate(r.piece, move.Member, move.Tile)
	if move.Purpose != plan.Deliver {
		left := p.Width(r.piece, plan.Out)*p.DType().Lanes() - index*p.Fragment
		return min(left, p.Fragment), left <= p.Fragment
	}
	last = true
	for _, label := range slices.Backward(r.orders[plan.Out]) {
		tile := p.Positions(label, move.Member, move.Tile)
		boxes := max((tile.Len()+r.boxes[label]-1)/r.boxes[label], 1)
		first := tile.First + index%boxes*r.boxes[label]
		p.Select(r.piece, label, move.Member, tensor.Span{First: first, End: min(first+r.boxes[label], tile.End)})
		index, last = index/boxes, last && index%boxes == boxes-1
	}
	r.piece.Keep(&p.Tensors[plan.Out], receiver)
	return p.Width(r.piece, plan.Out) * p.DType().Lanes(), last
}

// cut takes a slot for the next fragment of a move, unless the receiver has no part in that, and
// advances the index, to zero after the last.
func (r *Run) cut(slots *ring.Ring[fragment], item int, move plan.Move, index *int, receiver int) (f *fragment, m message, last bool) {
	values, last := r.locateFragment(move, *index, receiver)
	if values > 0 || move.Purpose == plan.Absorb {
		var place int
		f, place = slots.Vacant()
		slots.Take()
		f.move, f.index, f.last = move, *index, last
		slot := r.Memory.Buffer(item, place)
		m = r.carve(&slot, values)
	}
	if *index++; last {
		*index = 0
	}
	return f, m, last
}

func (f *fragment) envelope(sender, receiver int) wire.Envelope {
	const fragmentBits, purposeBits = 24, 3
	offset := (f.move.Tile<<purposeBits|int(f.move.Purpose))<<fragmentBits + f.index
	return wire.Envelope{Content: wire.Partial, First: f.move.K.First, Count: f.move.K.Len(), Offset: offset, Sender: sender, Receiver: receiver}
}

// sendSums sends one fragment of a partial sum that is complete.
func (r *Run) sendSums() (progressed bool) {
	for ; !r.sendSlots.Empty() && r.sendSlots.Oldest().Retired(); progressed = true {
		r.sendSlots.GiveBack()
	}
	p, move := r.Part, r.sending
	stays := move.Purpose == plan.Deliver && move.Peer == p.Me
	if !r.hasSend || !r.complete(move) || !stays && r.sendSlots.Full() {
		return progressed
	}
	last := true
	if stays {
		r.keep(move)
	} else {
		var f *fragment
		var m message
		if f, m, last = r.cut(&r.sendSlots, plan.ItemSendSlots, move, &r.sent, move.Peer); f != nil {
			reclaim(m.bytes)
			r.fillFragment(f, m.payload)
			r.Codec.Seal(m.bytes, f.envelope(p.Me, move.Peer))
			r.send(&f.Ticket, move.Peer, group.Sums, m.bytes)
		}
	}
	if last {
		if r.hasSend = r.sends.next(&r.sending); r.sending.Tile != move.Tile {
			r.covered, r.finished = 0, false
		}
	}
	return true
}

// complete reports whether the stack has what a move is to carry.
func (r *Run) complete(move plan.Move) bool {
	switch move.Purpose {
	case plan.Merge, plan.Absorb:
		return r.covered >= move.K.End
	default:
		return r.finished
	}
}

func (r *Run) fillFragment(f *fragment, payload []float64) {
	entry := r.sums.Stack[f.move.Entry]
	if f.move.Purpose != plan.Deliver {
		copy(payload, entry[f.index*r.Part.Fragment:])
		return
	}
	to := messageFrame(payload, 1)
	r.frameSums(f.move.Member, f.move.Tile, entry)
	r.copier.copy(&to, &r.buffered, plan.Out, r.piece, nil)
}

// keep stores this rank's own part of a finished tile, unless it was summed in the output.
func (r *Run) keep(move plan.Move) {
	if p := r.Part; r.Sizes.Height > 0 && !p.SumsInPlace() {
		p.Locate(r.piece, move.Member, move.Tile)
		r.piece.Keep(&p.Tensors[plan.Out], p.Me)
		r.frameSums(move.Member, move.Tile, r.sums.Stack[0])
		r.store(&r.buffered, move)
	}
}

// store enters r.piece into the output, and its mirror image if the tile has one.
func (r *Run) store(from *frame, move plan.Move) {
	p, out := r.Part, &r.stored[plan.Out]
	r.copier.copy(out, from, plan.Out, r.piece, &r.Target)
	if p.Triangular && p.Locate(r.region, move.Member, move.Tile) == plan.AboveDiagonal {
		r.mirror.data, r.mirror.axes = out.data, append(r.mirror.axes[:0], out.axes...)
		for i := range r.mirror.axes {
			r.mirror.axes[i].label = p.Twin(r.mirror.axes[i].label)
		}
		hermitian := p.Symmetry == kernel.Hermitian
		r.Target.Conjugate = r.Target.Conjugate != hermitian
		r.copier.copy(&r.mirror, from, plan.Out, r.piece, &r.Target)
		r.Target.Conjugate = r.Target.Conjugate != hermitian
	}
}

// receiveSums credits what fits in the window, and applies one fragment if its turn has come.
func (r *Run) receiveSums() (progressed bool, err error) {
	for ; r.hasReceive && !r.receiveSlots.Full(); progressed = true {
		f, m, last := r.cut(&r.receiveSlots, plan.ItemReceiveSlots, r.receiving, &r.credited, r.Part.Me)
		if f != nil {
			f.Ticket = group.Ticket{Peer: f.move.Peer, Stream: group.Sums, Data: m.bytes}
			r.Link.Receive(&f.Ticket)
		}
		if last {
			r.hasReceive = r.receives.next(&r.receiving)
		}
	}
	if r.receiveSlots.Empty() || !r.due(r.receiveSlots.Oldest()) {
		return progressed, nil
	}
	f := r.receiveSlots.Oldest()
	values, err := r.open(&f.Ticket, f.envelope(f.Peer, r.Part.Me))
	if err == nil {
		err = r.check(r.apply(f, values), f.move.K)
	}
	if err == nil {
		r.Link.Release(&f.Ticket)
		r.receiveSlots.GiveBack()
	}
	return true, err
}

// due reports whether a fragment has arrived and the stack, if it goes there, is ready for it.
func (r *Run) due(f *fragment) bool {
	onStack := f.move.Purpose <= plan.Echo
	return f.Transported && (!onStack || f.move.Tile == r.sending.Tile) && (f.move.Purpose != plan.Merge || r.covered == f.move.K.First)
}

// apply is the consumer of a fragment. It reports whether the sums stay finite.
func (r *Run) apply(f *fragment, values []float64) (finite bool) {
	k, offset := f.move.K, f.index*r.Part.Fragment
	switch f.move.Purpose {
	case plan.Merge:
		finite = r.copier.mover.Merge(&r.sums, tensor.Span{First: k.First / tensor.Leaf, End: tensor.Leaves(k.End)}, offset, values)
		if f.last {
			r.cover(k.End)
		}
		return finite
	case plan.Absorb:
		return kernel.Absorb(r.result, r.correction, values) && (k.End < r.Part.K || kernel.Finish(r.result, r.correction))
	case plan.Echo:
		copy(r.sums.Stack[0][offset:], values)
		r.finished = f.last
	case plan.Deliver:
		from := messageFrame(values, 1)
		r.locateFragment(f.move, f.index, r.Part.Me)
		r.store(&from, f.move)
	}
	return true
}
