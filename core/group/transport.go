// Package group lets the ranks of a context act as one: agreement, credited transfers, deadlines
// and shutdown, over any Transport.
package group

import "time"

// Request is the caller's name for an operation in flight.
type Request uint64

// Completion reports that the transport is done with a request and its buffer.
type Completion struct {
	Request Request
	// Bytes is the length of a received message, or Truncated or Withdrawn.
	Bytes int
}

// Lengths of receives that got no whole message.
const (
	Truncated = -1 // the message was longer than the buffer
	Withdrawn = -2 // Cancel came before any message
)

// Tags is the number of tags in use: they run from 0 to Tags-1.
const Tags = 3

// Transport moves bytes between ranks. Only the goroutine that entered the library calls it, and
// nothing but Idle may block. Messages from one rank with one tag match receives in the order in
// which both were posted. Buffers lie off the Go heap, are shorter than 2 GiB and belong to the
// transport until Poll reports their request. An error from any method is fatal.
type Transport interface {
	Rank() int
	Size() int

	// Send may complete as soon as the bytes are copied.
	Send(request Request, peer, tag int, data []byte) error
	// SendMatched completes only after the peer has matched the message to a receive.
	SendMatched(request Request, peer, tag int, data []byte) error
	Receive(request Request, peer, tag int, into []byte) error
	// Cancel withdraws a receive, which Poll still reports: as Withdrawn, or with its message.
	Cancel(request Request) error
	Barrier(request Request) error
	// Allgather fills all with every rank's mine, in rank order.
	Allgather(request Request, mine, all []byte) error

	// Poll makes progress and returns one finished request, if there is any.
	Poll() (done Completion, ok bool, err error)
	// Idle is called between fruitless polls, with their number and the time since the first.
	Idle(polls int, waited time.Duration)
	// Now is a monotonic clock.
	Now() time.Duration
}
