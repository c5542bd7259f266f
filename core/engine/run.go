// Package engine runs one rank's part of a schedule.
//
// A run is five stages, each of which goes through its own steps in order: supplying inputs, relaying
// shared leaves, multiplying, sending partial sums and receiving them. Each has a fixed number of slots
// and one cursor, and takes a message only if it is exactly the one that the cursor expects, so every
// contribution is applied once without a record of the past ones.
package engine

import (
	"slices"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/device"
	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/record"
	"vqtc/core/tensor"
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
	Part    *plan.Part
	Sizes   plan.Sizes
	Census  budget.Census
	Memory  *budget.Bundle // reserved from Census
	Threads int
	Codec   wire.Codec
	Link    Link
	Kernels *kernel.Set
	// Recorder may be nil, and Accelerator is on the CPU.
	Recorder    *record.Recorder
	Accelerator *device.Device

	// Streamed operands come from the provider, and their result is the census's.
	Provider Provider
	// Otherwise these are the rank's parts of the operands and the output, and how sums enter that.
	Arrays [3]tensor.Array
	Target kernel.Target
	// Sources serves operands that are fed.
	Sources Sources
}

// Run is the state of one rank's work. It allocates nothing after New, even to restart.
type Run struct {
	Setup
	// SentBytes and ReceivedBytes count the payloads to and from other ranks.
	SentBytes, ReceivedBytes int

	crew
	device Device
	copier copier
	factors
	// The plan's Order of each tensor, and its Repeats of each operand.
	orders  [3][]int
	repeats [2]int
	// buffered is the frame of some buffer.
	buffered frame
	// The light stages, which also run while the kernel pauses, share these.
	region, piece *plan.Region

	sums   kernel.Sums
	result []float64
	// covered is the value of k up to which the stack is complete, and finished says that its bottom
	// entry is the whole tile. The tile is that of the next move to be sent.
	covered  int
	finished bool

	supply
	relay
	tasks
	outgoing
	incoming
}

// Advance does one step that is possible now. Whatever other ranks wait for comes first.
func (r *Run) Advance() (progressed bool, err error) {
	if progressed, err = r.serve(); progressed || err != nil {
		return progressed, err
	}
	if r.Part.Streamed {
		progressed, err = r.provide()
	} else {
		progressed, err = r.supplySlabs()
	}
	if progressed || err != nil {
		return progressed, err
	} else if progressed, err = r.runLeg(); progressed {
		return true, err
	}
	return r.multiply()
}

// serve does the steps that need neither the provider nor the threads.
func (r *Run) serve() (progressed bool, err error) {
	progressed = r.retireSupplies()
	progressed = r.offerInboxes() || progressed
	progressed = r.offerBatons() || progressed
	progressed = r.supplyResident() || progressed
	progressed = r.sendSums() || progressed
	received, err := r.receiveSums()
	return progressed || received, err
}

// pause keeps messages moving while the kernel is busy.
func (r *Run) pause() error {
	for {
		if err := r.Link.Progress(); err != nil {
			return err
		}
		if progressed, err := r.serve(); !progressed || err != nil {
			return err
		}
	}
}

// Done reports whether every step is finished and every message has its receipt.
func (r *Run) Done() bool {
	return !r.hasSupply && !r.hasLeg && !r.hasTask && !r.hasSend && !r.hasReceive &&
		r.outboxes.Empty() && r.batons.Empty() && r.sendSlots.Empty() && r.receiveSlots.Empty()
}

// Awaited lists the ranks whose message or receipt is due.
func (r *Run) Awaited() (ranks []int) {
	note := func(t *group.Ticket, complete bool) {
		if !complete && t.Peer != r.Part.Me {
			ranks = append(ranks, t.Peer)
		}
	}
	if !r.inboxes.Empty() {
		for _, t := range r.inboxes.Oldest().tickets {
			note(&t, t.Transported)
		}
	}
	if !r.outboxes.Empty() {
		for _, t := range r.outboxes.Oldest().tickets {
			note(&t, t.Retired())
		}
	}
	if r.legsRun < r.batons.Taken {
		b := r.batons.Numbered(r.legsRun)
		note(&b.in, b.in.Transported || b.From == plan.Nobody)
	} else if !r.batons.Empty() {
		b := r.batons.Oldest()
		note(&b.out, b.out.Retired() || b.To == plan.Nobody)
	}
	if !r.receiveSlots.Empty() && len(ranks) == 0 {
		note(&r.receiveSlots.Oldest().Ticket, r.receiveSlots.Oldest().Transported)
	}
	if !r.sendSlots.Empty() && len(ranks) == 0 {
		note(&r.sendSlots.Oldest().Ticket, r.sendSlots.Oldest().Retired())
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

// reclaim comes before a buffer is filled that another rank has read. Clearing takes its cache lines back
// without fetching them, which makes filling it up to three times as fast.
func reclaim(buffer []byte) { clear(buffer) }

func (r *Run) send(t *group.Ticket, peer int, stream group.Stream, data []byte) {
	*t = group.Ticket{Peer: peer, Stream: stream, Data: data}
	if peer != r.Part.Me {
		r.SentBytes += len(data) - r.Codec.HeaderBytes()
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
		r.ReceivedBytes += len(t.Data) - header
	}
	return floats(t.Data[header:]), nil
}

func floats(bytes []byte) []float64 {
	if len(bytes) == 0 {
		return nil
	}
	return unsafe.Slice((*float64)(unsafe.Pointer(&bytes[0])), len(bytes)/8)
}

func address(values []float64) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(values)) }
