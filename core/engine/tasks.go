package engine

import (
	"slices"
	"unsafe"

	"vqtc/core/group"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/ring"
)

// tasks is the stage that multiplies panels.
type tasks struct {
	works, hasTask      bool
	firstTask, nextTask plan.Task
	// sole is set once the first task has proved to be the only one, with its operands in place. A
	// restarted run then has its product ready, at these offsets from the arrays.
	sole    bool
	offsets [2]int

	// task is the one, or the leg, that is being multiplied, and diagonal where its tile lies.
	task     plan.Task
	diagonal plan.Diagonal
	// prepared says that the next task only waits for its messages.
	prepared bool
	sources  [2]source

	// offering is the next task that may need an inbox.
	hasOffer bool
	offering plan.Task
	inboxes  ring.Ring[inbox]
	// gathered counts the rows of a direct task that wait in the batch buffers to make up a leaf.
	gathered int

	// unfinished is the stack's entry for the chains of a leaf under way.
	unfinished kernel.Sums
	target     kernel.Target
	pieces     [2]pieces
}

func (r *Run) startTasks() {
	r.nextTask, r.hasTask = r.firstTask, r.works
	r.offering, r.hasOffer = r.nextTask, r.hasTask && r.Sizes.InboxSlots > 0
}

func (r *Run) makeTasks() {
	r.firstTask, r.works = r.Part.FirstTask()
	r.inboxes.Slots = make([]inbox, r.Sizes.InboxSlots)
	for i := range r.inboxes.Slots {
		r.inboxes.Slots[i].tickets = make([]group.Ticket, 0, r.Sizes.Sources)
	}
	for side := range r.pieces {
		r.pieces[side].list = make([]piece, 0, r.Sizes.Sources/2)
	}
}

// multiply does the next task, or the next batch of a direct one, if its inputs and stack are ready.
func (r *Run) multiply() (progressed bool, err error) {
	p, task := r.Part, r.nextTask
	switch {
	case !r.hasTask || !r.stackReady(task):
		return false, nil
	case r.sole:
		for side, offset := range r.offsets[:p.Needs(r.diagonal)] {
			r.product.Operands[side].Data = unsafe.Add(r.stored[side].data, offset)
		}
		r.hasTask = false
		return true, r.accumulate(task.Span)
	case r.hasOffer && r.offering == task: // its turn has come before its inbox
		return !r.inboxes.Full(), nil
	case task.Relayed:
		progressed = r.stackRelayed(task)
	case p.Direct(task):
		if progressed = !r.withheld && r.supplying == task; progressed {
			r.locate(task)
			err = r.multiplyDirect()
		}
	default:
		progressed, err = r.multiplyOnceArrived(task)
	}
	if !progressed || err != nil || r.covered < task.End {
		return progressed, err
	}
	if p.Direct(task) {
		r.hasSupply = r.supplies.next(&r.supplying)
	}
	if r.nextTask, r.hasTask = p.NextTask(task); !r.hasTask && task == r.firstTask {
		r.noteSole()
	}
	return true, nil
}

// multiplyOnceArrived prepares a task while its messages are on their way.
func (r *Run) multiplyOnceArrived(task plan.Task) (progressed bool, err error) {
	box := &noInbox
	if !r.inboxes.Empty() && r.inboxes.Oldest().task == task {
		box = r.inboxes.Oldest()
	}
	if progressed = !r.prepared; progressed {
		r.prepare(task, box)
	}
	if r.prepared = slices.ContainsFunc(box.tickets, func(t group.Ticket) bool { return !t.Transported }); r.prepared {
		return progressed, nil
	}
	return true, r.multiplyInbox(box)
}

func (r *Run) noteSole() {
	r.sole = !r.Part.Streamed && r.Sizes.InboxSlots == 0 && r.Sizes.Batons == 0 && r.Sizes.SlabBytes == 0 && r.Sizes.PanelBytes == [2]int{}
	for side := range r.offsets {
		r.offsets[side] = int(uintptr(r.product.Operands[side].Data) - uintptr(r.stored[side].data))
	}
}

// stackReady reports whether the next task can go on the stack. A run that starts a new stack
// waits until the last one has left and there is a slot for what it will send.
func (r *Run) stackReady(task plan.Task) bool {
	switch p := r.Part; {
	case task.Tile != r.sending.Tile:
		return false
	case p.Delivers() || r.covered > p.Run(task).First || task.First > p.Run(task).First:
		return r.covered >= task.First
	}
	return r.sending.K.First >= task.First && !r.sendSlots.Full()
}

// locate makes a task the current one.
func (r *Run) locate(task plan.Task) {
	r.task, r.diagonal = task, r.Part.Locate(r.tile, r.Part.Member, task.Tile)
	r.tile.K = task.Span
}
