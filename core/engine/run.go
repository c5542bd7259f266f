// Package engine runs one rank's part of a schedule.
//
// A run is four stages, each of which goes through its own steps in order: supplying rows,
// multiplying them, sending partial sums and receiving them. Each has a fixed number of slots and
// one cursor, and takes a message only if it is exactly the one that the cursor expects, so every
// contribution is applied once without a record of the past ones.
package engine

import (
	"slices"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/wire"
)

// Link carries a run's messages. *group.Group is one.
type Link interface {
	Send(*group.Ticket)
	Receive(*group.Ticket)
	Release(*group.Ticket)
	// Progress is called between tiles. Its error stops the run.
	Progress() error
}

// Setup is all that a run needs.
type Setup struct {
	Part     plan.Part
	Sizes    plan.Sizes
	Census   budget.Census
	Memory   *budget.Bundle // reserved from Census
	Codec    wire.Codec
	Link     Link
	Kernels  *kernel.Set
	Provider Provider
}

// Run is the state of one rank's work. It allocates nothing after New.
type Run struct {
	Setup
	// SentBytes and ReceivedBytes count messages to and from other ranks.
	SentBytes, ReceivedBytes int

	team   *kernel.Team
	sums   kernel.Sums
	result []float64
	// covered is the row up to which the stack is complete.
	covered int

	supply
	tasks
	outgoing
	incoming
}

// New lays a run out in its memory.
func New(setup Setup) *Run {
	r := &Run{Setup: setup, result: floats(setup.Memory.Output())}
	workspaces := make([][]byte, r.Census[plan.ItemWorkspace].Count)
	for i := range workspaces {
		workspaces[i] = r.Memory.Buffer(plan.ItemWorkspace, i)
	}
	r.team = kernel.NewTeam(r.Kernels, r.Sizes.Workspace, workspaces, r.Link.Progress)

	p := &r.Part
	r.sums = kernel.Sums{Rows: p.BlockRows.Len(), Columns: p.BlockColumns.Len(), DType: p.DType, Summation: p.Summation, Tree: p.Tree}
	r.sums.Stack = make([][]float64, 0, r.Sizes.Height)
	if p.SumsInPlace() {
		r.sums.Stack = append(r.sums.Stack, r.result[p.BlockRows.First*p.Right*p.DType.Lanes():][:r.sums.Values()])
	}
	for i := range r.Census[plan.ItemStack].Count {
		r.sums.Stack = append(r.sums.Stack, floats(r.Memory.Buffer(plan.ItemStack, i)))
	}
	r.startSupply()
	r.startTasks()
	r.startMoves()
	return r
}

// Close ends the run's use of everything but its memory.
func (r *Run) Close() { r.team.Disband() }

// Advance does all the light work that is possible and at most one heavy step.
func (r *Run) Advance() (progressed bool, err error) {
	progressed = r.retireSupplies()
	progressed = r.offerInboxes() || progressed
	// Supplying comes before multiplying because other ranks wait for it.
	for _, stage := range [...]func() (bool, error){r.sendSums, r.receiveSums, r.provide, r.multiply} {
		if worked, err := stage(); worked || err != nil {
			return true, err
		}
	}
	return progressed, nil
}

// Done reports whether every step is finished and every message has its receipt.
func (r *Run) Done() bool {
	return !r.hasSupply && !r.hasTask && !r.hasSend && !r.hasReceive &&
		r.outboxes.empty() && r.sendSlots.empty() && r.receiveSlots.empty()
}

// Awaited lists the ranks whose message or receipt is due.
func (r *Run) Awaited() (ranks []int) {
	note := func(t *group.Ticket, complete bool) {
		if !complete && t.Peer != r.Part.Me {
			ranks = append(ranks, t.Peer)
		}
	}
	if !r.inboxes.empty() {
		for i := range r.inboxes.oldest().tickets {
			t := &r.inboxes.oldest().tickets[i]
			note(t, t.Transported)
		}
	}
	if !r.outboxes.empty() {
		for i := range r.outboxes.oldest().tickets {
			t := &r.outboxes.oldest().tickets[i]
			note(t, t.Retired())
		}
	}
	if !r.receiveSlots.empty() && len(ranks) == 0 {
		note(&r.receiveSlots.oldest().Ticket, r.receiveSlots.oldest().Transported)
	}
	if !r.sendSlots.empty() && len(ranks) == 0 {
		note(&r.sendSlots.oldest().Ticket, r.sendSlots.oldest().Retired())
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
}

// message is a header and a payload inside a slot.
type message struct {
	bytes   []byte
	payload []float64
}

// carve takes room for a message off the front of a slot.
func (r *Run) carve(slot *[]byte, values int) message {
	start := r.Part.MessageBytes(0)
	end := start + 8*values
	m := message{bytes: (*slot)[start-r.Codec.HeaderBytes() : end], payload: floats((*slot)[start:end])}
	*slot = (*slot)[r.Part.MessageBytes(values):]
	return m
}

func (r *Run) send(t *group.Ticket, peer int, stream group.Stream, data []byte) {
	*t = group.Ticket{Peer: peer, Stream: stream, Data: data}
	if peer != r.Part.Me {
		r.SentBytes += len(data)
	}
	r.Link.Send(t)
}

// open checks a message that has arrived and returns its payload.
func (r *Run) open(t *group.Ticket, envelope wire.Envelope) ([]float64, error) {
	header := r.Codec.HeaderBytes()
	if err := r.Codec.Open(t.Message(), envelope, len(t.Data)-header); err != nil {
		return nil, fault.From(err, fault.Message).On(r.Part.Me)
	}
	if t.Peer != r.Part.Me {
		r.ReceivedBytes += len(t.Data)
	}
	return floats(t.Data[header:]), nil
}

func floats(bytes []byte) []float64 {
	if len(bytes) == 0 {
		return nil
	}
	return unsafe.Slice((*float64)(unsafe.Pointer(&bytes[0])), len(bytes)/8)
}

// ring is a fixed number of slots that are taken and given back in order.
type ring[T any] struct {
	slots       []T
	first, used int
}

func (r *ring[T]) empty() bool { return r.used == 0 }
func (r *ring[T]) full() bool  { return r.used == len(r.slots) }
func (r *ring[T]) oldest() *T  { return &r.slots[r.first] }

// vacant returns the slot that the next take gets, and its index.
func (r *ring[T]) vacant() (*T, int) {
	index := (r.first + r.used) % len(r.slots)
	return &r.slots[index], index
}

func (r *ring[T]) take() { r.used++ }

func (r *ring[T]) giveBack() { r.first, r.used = (r.first+1)%len(r.slots), r.used-1 }
