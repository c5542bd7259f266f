package engine

import (
	"slices"
	"unsafe"

	"vqtc/core/group"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// tasks is the stage that multiplies panels.
type tasks struct {
	works, hasTask  bool
	firstTask, task plan.Task
	// sole is set once the first task has proved to be the only one, with its operands in place. A
	// restarted run then has its product ready, at these offsets from the arrays.
	sole    bool
	offsets [2]int
	// diagonal is where the task's tile lies.
	diagonal plan.Diagonal

	// offering is the next task that may need an inbox.
	hasOffer bool
	offering plan.Task
	inboxes  ring[inbox]
	// gathered counts the rows of a direct task that wait in the batch buffers to make up a leaf.
	gathered int

	// adding is the part of the stack that the task goes on, and chains that of a leaf under way.
	adding, chains kernel.Sums
	target         kernel.Target
	pieces         [2]pieces
}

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

func (r *Run) startTasks() {
	r.task, r.hasTask = r.firstTask, r.works
	r.offering, r.hasOffer = r.task, r.hasTask && r.Sizes.InboxSlots > 0
}

func (r *Run) makeTasks() {
	r.firstTask, r.works = r.Part.FirstTask()
	r.inboxes.slots = make([]inbox, r.Sizes.InboxSlots)
	for i := range r.inboxes.slots {
		r.inboxes.slots[i].tickets = make([]group.Ticket, 0, r.Sizes.Sources)
	}
	for side := range r.pieces {
		r.pieces[side].list = make([]piece, 0, r.Sizes.Sources/2)
	}
}

// lookAhead bounds how many tasks that need no inbox one search passes over.
const lookAhead = 64

// offerInboxes credits the sources of coming tasks.
func (r *Run) offerInboxes() (progressed bool) {
	p := r.Part
	for passed := 0; passed < lookAhead && r.hasOffer && !r.inboxes.full(); passed++ {
		task := r.offering
		if r.offering, r.hasOffer = p.NextTask(task); p.Direct(task) {
			continue
		}
		box, index := r.inboxes.vacant()
		slot := r.Memory.Buffer(plan.ItemInbox, index)
		box.task, box.tickets = task, box.tickets[:0]
		needs := p.Needs(p.Locate(r.region, p.Member, task.Tile))
		r.region.K = task.Span
		for side := range needs {
			if !p.Tensors[side].Everywhere {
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
			r.inboxes.take()
			progressed = true
		}
	}
	return progressed
}

func (r *Run) expect(box *inbox, source int, room []byte) {
	t := grow(&box.tickets)
	*t = group.Ticket{Peer: source, Stream: group.Inputs, Data: room}
	r.Link.Receive(t)
}

// multiply does the next task, or the next batch of a direct one, if its inputs and stack are ready.
func (r *Run) multiply() (bool, error) {
	p := r.Part
	if !r.hasTask || !r.stackReady() {
		return false, nil
	}
	if r.sole {
		for side, offset := range r.offsets[:p.Needs(r.diagonal)] {
			r.product.Operands[side].Data = unsafe.Add(r.stored[side].data, offset)
		}
		r.hasTask = false
		return true, r.accumulate(r.task.Span)
	}
	if r.hasOffer && r.offering == r.task { // its turn has come before its inbox
		return !r.inboxes.full(), nil
	}
	box := &noInbox
	if !r.inboxes.empty() && r.inboxes.oldest().task == r.task {
		box = r.inboxes.oldest()
	}
	direct := p.Direct(r.task)
	if direct && (r.withheld || r.supplying != r.task) || slices.ContainsFunc(box.tickets, func(t group.Ticket) bool { return !t.Transported }) {
		return false, nil
	}
	r.diagonal, r.tile.K = p.Locate(r.tile, p.Member, r.task.Tile), r.task.Span
	var err error
	if direct {
		err = r.multiplyDirect()
	} else {
		err = r.multiplyInbox(box)
	}
	if err == nil && (r.covered >= r.task.End || r.task.Tail || r.task.Early) {
		if direct {
			r.supplying, r.hasSupply = r.supplies.Next()
		}
		first := r.task == r.firstTask
		if next, more := p.NextTask(r.task); more || !first {
			r.task, r.hasTask = next, more
		} else {
			r.hasTask = false
			r.noteSole()
		}
	}
	return true, err
}

func (r *Run) noteSole() {
	r.sole = !r.Part.Streamed && r.Sizes.InboxSlots == 0 && r.Sizes.SlabBytes == 0 && r.Sizes.PanelBytes == [2]int{}
	for side := range r.offsets {
		r.offsets[side] = int(uintptr(r.product.Operands[side].Data) - uintptr(r.stored[side].data))
	}
}

var noInbox inbox

// stackReady reports whether the next task can go on the stack. A run that starts a new stack
// waits until the last one has left and there is a slot for what it will send.
func (r *Run) stackReady() bool {
	p := r.Part
	switch {
	case r.task.Tile != r.sending.Tile:
		return false
	case r.task.Early:
		return true
	case r.task.Tail:
		return r.task.First%tensor.Leaf == 0 || r.covered == r.task.First
	case p.Delivers() || r.covered > p.Run(r.task).First || r.task.First > p.Run(r.task).First:
		return r.covered >= r.task.First
	}
	return r.sending.K.First >= r.task.First && !r.sendSlots.full()
}

// multiplyInbox checks a task's messages, multiplies and sends the receipts.
func (r *Run) multiplyInbox(box *inbox) error {
	p := r.Part
	// The rank's own part of a fed operand is read in its slabs, or copied from them to the panel.
	var inSlabs, assembled [2]bool
	for side := range p.Needs(r.diagonal) {
		tickets := box.of(side)
		for i := range tickets {
			if t := &tickets[i]; t.Peer != p.Me {
				r.locatePiece(side, p.Member, r.task, t.Peer)
				if _, err := r.open(t, r.inputEnvelope(side, r.task, t.Peer, p.Me)); err != nil {
					return err
				}
			}
		}
		if len(tickets) == 0 && p.InPlace(r.tile, side) {
			if inSlabs[side] = r.windows[side] != nil; !inSlabs[side] {
				r.useStored(side)
			}
			continue
		}
		own := !p.Forwards(side) && r.locateOwn(side)
		if assembled[side] = own && r.windows[side] != nil; p.Streamed || len(tickets) == 1 && !own {
			r.useMessages(side, tickets)
		} else {
			r.usePanel(side, tickets, own && !assembled[side])
		}
	}
	if assembled != [2]bool{} {
		if err := r.assemble(assembled, r.task.Span); err != nil {
			return err
		}
	}
	if err := r.multiplySlabs(inSlabs); err != nil {
		return err
	}
	for i := range box.tickets {
		r.Link.Release(&box.tickets[i])
	}
	if len(box.tickets) > 0 {
		r.inboxes.giveBack()
	}
	return nil
}

func (r *Run) useLeftTwice() {
	left, right := &r.product.Operands[plan.Left], &r.product.Operands[plan.Right]
	right.Data, right.K, right.Origin = left.Data, append(right.K[:0], left.K...), left.Origin
	for label := range r.product.Loops {
		r.product.Loops[r.Part.Twin(label)].Stride[plan.Right] = r.product.Loops[label].Stride[plan.Left]
	}
}

// useDense reads an operand from a buffer with one row for each k.
func (r *Run) useDense(side int, data unsafe.Pointer) (operand *kernel.Operand, rowBytes int) {
	rowBytes = r.frameTile(&r.buffered, side, r.Part.Member, r.task.Tile, data)
	operand = r.use(side, &r.buffered, 0)
	operand.K = operand.K.With(r.task.Len(), rowBytes)
	return operand, rowBytes
}

// useMessages reads an operand in its messages, each of which has whole rows.
func (r *Run) useMessages(side int, tickets []group.Ticket) {
	base := unsafe.Pointer(&tickets[0].Data[0])
	operand, rowBytes := r.useDense(side, unsafe.Add(base, r.Codec.HeaderBytes()))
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

// usePanel puts an operand together from its messages and, if asked, this rank's own part.
func (r *Run) usePanel(side int, tickets []group.Ticket, own bool) {
	p, panel := r.Part, r.panel(side)
	r.framePanel(&r.buffered, side, r.task, panel)
	for _, t := range tickets {
		from := messageFrame(floats(t.Data[r.Codec.HeaderBytes():]))
		r.locatePiece(side, p.Member, r.task, t.Peer)
		r.copier.copy(&r.buffered, &from, side, r.piece, nil)
	}
	if own && r.locateOwn(side) {
		r.copier.copy(&r.buffered, &r.stored[side], side, r.piece, nil)
	}
	r.useDense(side, panel)
}
