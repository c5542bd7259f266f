package engine

import (
	"unsafe"

	"vqtc/core/group"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// A task's operands are this rank's own arrays, or come in messages to an inbox, or are put together
// from both in a panel.

// source says where a task reads an operand.
type source int

const (
	inArray source = iota
	inSlabs
	inMessages
	inPanel
	// A panel also takes this rank's own part of a fed operand.
	inPanelWithSlabs
)

// inbox receives the messages of one task: the left operand's, then the right one's.
type inbox struct {
	task    plan.Task
	tickets []group.Ticket
	lefts   int
}

func (b *inbox) of(side int) []group.Ticket {
	if side == plan.Left {
		return b.tickets[:b.lefts]
	}
	return b.tickets[b.lefts:]
}

// lookAhead bounds how many tasks that need no inbox one search passes over.
const lookAhead = 64

// offerInboxes credits the sources of coming tasks.
func (r *Run) offerInboxes() (progressed bool) {
	p := r.Part
	for passed := 0; passed < lookAhead && r.hasOffer && !r.inboxes.Full(); passed++ {
		task := r.offering
		if r.offering, r.hasOffer = p.NextTask(task); p.Direct(task) {
			continue
		}
		box, index := r.inboxes.Vacant()
		slot := r.Memory.Buffer(plan.ItemInbox, index)
		box.task, box.tickets = task, box.tickets[:0]
		needs := p.Needs(p.Locate(r.region, p.Member, task.Tile))
		r.region.K = task.Span
		for side := range needs {
			if !p.Tensors[side].Everywhere && !r.keeps(side, task) {
				p.Holders(side, r.region, r.piece, func(source int) bool {
					if source != p.Me {
						r.expect(box, source, r.carve(&slot, r.pieceValues(side)).bytes)
					} else if p.Forwards(side) {
						r.expect(box, source, nil)
					}
					return true
				})
			}
			if side == plan.Left {
				box.lefts = len(box.tickets)
			}
		}
		if len(box.tickets) > 0 {
			r.inboxes.Take()
			progressed = true
		}
	}
	return progressed
}

// keeps reports whether a task finds an operand where the one before it had it.
func (r *Run) keeps(side int, task plan.Task) bool { return task.Tile%r.repeats[side] > 0 }

func (r *Run) expect(box *inbox, source int, room []byte) {
	t := grow(&box.tickets)
	*t = group.Ticket{Peer: source, Stream: group.Inputs, Data: room}
	r.Link.Receive(t)
}

var noInbox inbox

// prepare finds where a task's operands will be, and copies this rank's own arrays to their panels.
func (r *Run) prepare(task plan.Task, box *inbox) {
	r.locate(task)
	for side := range r.Part.Needs(r.diagonal) {
		if !r.keeps(side, task) {
			r.sources[side] = r.prepareOperand(side, len(box.of(side)))
		}
	}
}

func (r *Run) prepareOperand(side, messages int) source {
	p, fed := r.Part, r.windows[side] != nil
	if messages == 0 && p.InPlace(r.tile, side) {
		return [...]source{inArray, inSlabs}[ints.Bit(fed)]
	}
	switch own := !p.Forwards(side) && r.locateOwn(side); {
	case p.Streamed || messages == 1 && !own && r.repeats[side] == 1:
		return inMessages
	case own && fed:
		return inPanelWithSlabs
	case own:
		r.framePanel(side, r.task.Span)
		r.copier.copy(&r.buffered, &r.stored[side], side, r.piece, nil)
	}
	return inPanel
}

// multiplyInbox checks the messages of a prepared task, multiplies and sends the receipts.
func (r *Run) multiplyInbox(box *inbox) error {
	var slabs, assembled [2]bool
	for side := range r.Part.Needs(r.diagonal) {
		if err := r.openInputs(side, box.of(side)); err != nil {
			return err
		}
		switch r.sources[side] {
		case inArray:
			r.useStored(side)
		case inSlabs:
			slabs[side] = true
		case inMessages:
			r.useMessages(side, box.of(side))
		case inPanel, inPanelWithSlabs:
			assembled[side] = r.sources[side] == inPanelWithSlabs
			r.useDense(side, r.task.Span, r.panel(side))
		}
	}
	if assembled != [2]bool{} {
		if err := r.assemble(assembled, r.task.Span); err != nil {
			return err
		}
	}
	if err := r.multiplySlabs(slabs); err != nil {
		return err
	}
	for i := range box.tickets {
		r.Link.Release(&box.tickets[i])
	}
	if len(box.tickets) > 0 {
		r.inboxes.GiveBack()
	}
	return nil
}

// openInputs checks an operand's messages, and copies them to its panel if it has one.
func (r *Run) openInputs(side int, tickets []group.Ticket) error {
	p := r.Part
	for i := range tickets {
		t := &tickets[i]
		if r.locatePiece(side, p.Member, r.task, t.Peer); t.Peer != p.Me {
			if _, err := r.open(t, r.inputEnvelope(side, r.task, t.Peer, p.Me)); err != nil {
				return err
			}
		}
		if r.sources[side] != inMessages {
			from := messageFrame(floats(t.Data[r.Codec.HeaderBytes():]), p.Rows(r.piece))
			r.framePanel(side, r.task.Span)
			r.copier.copy(&r.buffered, &from, side, r.piece, nil)
		}
	}
	return nil
}

func (r *Run) useLeftTwice() {
	left, right := &r.product.Operands[plan.Left], &r.product.Operands[plan.Right]
	right.Data, right.K, right.Origin, right.ArrayBytes = left.Data, append(right.K[:0], left.K...), left.Origin, left.ArrayBytes
	for label := range r.product.Loops {
		r.product.Loops[r.Part.Twin(label)].Stride[plan.Right] = r.product.Loops[label].Stride[plan.Left]
	}
}

// useDense reads an operand from a dense buffer with some values of k, and returns their stride.
func (r *Run) useDense(side int, k tensor.Span, data unsafe.Pointer) (operand *kernel.Operand, step int) {
	step = r.frameDense(&r.buffered, side, r.Part.Member, r.task.Tile, tensor.Span{End: k.Len()}, data)
	operand = r.use(side, &r.buffered, 0)
	operand.K = operand.K.With(k.Len(), step)
	return operand, step
}

// useMessages reads an operand in its messages, each of which has whole rows.
func (r *Run) useMessages(side int, tickets []group.Ticket) {
	base := unsafe.Pointer(&tickets[0].Data[0])
	operand, rowBytes := r.useDense(side, r.task.Span, unsafe.Add(base, r.Codec.HeaderBytes()))
	if len(tickets) > 1 {
		stream, pieces := r.Part.Stream(), &r.pieces[side]
		pieces.list, pieces.rowBytes, pieces.dealt, operand.Depth = pieces.list[:0], rowBytes, stream.Dealt(), pieces
		for _, t := range tickets {
			*grow(&pieces.list) = piece{int(uintptr(unsafe.Pointer(&t.Data[0])) - uintptr(base)), stream.Local(t.Peer, r.task.Span).Len()}
		}
	}
}

// locateOwn sets r.piece to what this rank holds of the current task, and reports whether it is any.
func (r *Run) locateOwn(side int) bool {
	r.piece.Set(r.tile)
	r.piece.Keep(&r.Part.Tensors[side], r.Part.Me)
	return r.Part.Occupied(r.piece, side)
}
