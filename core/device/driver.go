// Package device multiplies on an accelerator. It cuts a product into boxes that fit the device's cap,
// and overlaps their copies with the kernels. What lies on the device already is used in place.
package device

import (
	"unsafe"

	"vqtc/core/kernel"
)

// Stream is a queue of work that the device does in order.
type Stream int

// The streams. Side serves the engine's own copies, which it makes while a product is under way.
const (
	Upload Stream = iota
	Compute
	Download
	Side
	Streams
)

// Event numbers a mark in a stream. One that was never recorded counts as done.
type Event int

// The events: one for each slot, which says that its latest consumer has finished.
const (
	sideEvent Event = iota
	uploadEvents
	downloadEvents = uploadEvents + ringSlots
	blockEvents    = downloadEvents + ringSlots
	computeEvent   = blockEvents + blockSlots
	poolEvents     = computeEvent + 1
	Events         = poolEvents + 2*maxPoolSlots
)

// Memory is a kind of allocation.
type Memory int

// Pinned memory is the host's, but the device can read and write it.
const (
	OnDevice Memory = iota
	Pinned
)

// Span is memory that the host may be unable to touch.
type Span struct {
	Data  unsafe.Pointer
	Bytes int
}

// take cuts some bytes off the front.
func (s *Span) take(bytes int) Span {
	front := Span{s.Data, bytes}
	s.Data, s.Bytes = unsafe.Add(s.Data, aligned(bytes)), s.Bytes-aligned(bytes)
	return front
}

// MaxDepth is the most values of k in one Work.
const MaxDepth = 1 << 32

// Work is one product on memory that the device can reach. Its range of k starts at zero, and its
// operands have no Depth.
type Work struct {
	kernel.Product
	Target kernel.Target
	// Copies says that the left operand enters the target as it is.
	Copies bool
	// Resumes says that the sums start from the target's values and, if compensated, from the
	// corrections. Under pairwise summation the range is then part of one leaf.
	Resumes bool
	// Suspends leaves the corrections apart from the sums. They have the target's strides.
	Suspends    bool
	Corrections unsafe.Pointer
	// Scratch has at least LeastScratch bytes if there is more than one leaf.
	Scratch Span
}

// Driver is one device. Only one thread at a time calls it.
//
// The calls that queue work return at once. If one fails, or the work does, Done and Settle say so.
type Driver interface {
	Name() string
	// Available is the device's free memory.
	Available() (int, error)
	Allocate(kind Memory, bytes int) (unsafe.Pointer, error)
	Free(kind Memory, data unsafe.Pointer)
	// Holds reports whether an address is on the device. One on another device is an error.
	Holds(address unsafe.Pointer) (bool, error)

	// Follow makes Compute and Side wait for what a stream of the host's has queued.
	Follow(producer uintptr)
	// Transfer copies between pinned memory and the device.
	Transfer(s Stream, to, from unsafe.Pointer, bytes int)
	Launch(s Stream, w *Work)
	Record(s Stream, e Event)
	// Wait holds a stream until the event, as it was last recorded, is done.
	Wait(s Stream, e Event)
	Done(e Event) (bool, error)
	// Settle returns once no queued work can touch memory any more. It forgets the failure that it
	// reports, unless the device is lost.
	Settle() error
	Close()
}

// Choice says which device a rank wants.
type Choice struct {
	// Ordinal is negative to spread the ranks of a node over its devices.
	Ordinal int
	// Place is the rank's among the Neighbours on its node.
	Place, Neighbours int
}

// Opener gives a driver, and the most ranks that may be sharing its device.
type Opener func(Choice) (driver Driver, sharers int, err error)
