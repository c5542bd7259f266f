package sim

import (
	"bytes"
	"fmt"
	"runtime/debug"
	"slices"
	"unsafe"

	"vqtc/core/group"
)

const (
	poison = 0xFF // reads as NaN
	// Notes are short and their buffers long, so watching only the start of one saves much time.
	watchedNoteBytes = 512
)

var poisoned = bytes.Repeat([]byte{poison}, 4096)

// request is the transport's hold on a rank's buffers, from a call until Poll reports it.
type request struct {
	rank      *Rank
	name      group.Request
	peer, tag int

	source, snapshot []byte // the buffer to read, and what it held when it was posted
	target, arrived  []byte // the buffer to write, and what will go into it
	receiving        bool
	withdrawn        bool
	reported         bool
}

func (q *request) String() string {
	if q.receiving {
		return fmt.Sprintf("the receive from rank %d with tag %d", q.peer, q.tag)
	}
	return fmt.Sprintf("the send to rank %d with tag %d", q.peer, q.tag)
}

// post takes a request's buffers over. The target is poisoned now and written only when Poll
// reports the request, so a rank that reads it early sees nothing of use.
func (r *Rank) post(q *request) error {
	if err := r.step(); err != nil {
		return err
	}
	q.rank = r
	for _, other := range r.open {
		if other.name == q.name {
			r.breach("%v has the name of %v", q, other)
		} else if overlap(q.target, other.target) || overlap(q.target, other.source) || overlap(q.source, other.target) {
			r.breach("the buffer of %v overlaps that of %v", q, other)
		}
	}
	q.snapshot = slices.Clone(q.source)
	for part := range slices.Chunk(q.watched(), len(poisoned)) {
		copy(part, poisoned)
	}
	r.open = append(r.open, q)
	return nil
}

func (q *request) watched() []byte {
	if q.tag == 0 {
		return q.target[:min(len(q.target), watchedNoteBytes)]
	}
	return q.target
}

func overlap(a, b []byte) bool {
	if len(a) == 0 || len(b) == 0 {
		return false
	}
	startA, startB := uintptr(unsafe.Pointer(&a[0])), uintptr(unsafe.Pointer(&b[0]))
	return startA < startB+uintptr(len(b)) && startB < startA+uintptr(len(a))
}

// inspect checks that a request's buffers are as it left them, and reports whether they exist.
func (q *request) inspect() (mapped bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			q.rank.breach("the buffer of %v was unmapped while the transport owned it", q)
		}
	}()
	if watched := q.watched(); !bytes.Equal(q.source, q.snapshot) || bytes.Count(watched, poisoned[:1]) != len(watched) {
		q.rank.breach("the buffer of %v changed while the transport owned it", q)
	}
	return true
}

// finish makes a request ready for Poll.
func (q *request) finish() {
	r := q.rank
	r.finished = append(r.finished, q)
	if r.idle && len(r.finished) == 1 {
		r.wakeAfter(r.world.delay(r.pace))
	}
}

func (r *Rank) report(q *request) group.Completion {
	same := func(other *request) bool { return other == q }
	r.open, r.finished, q.reported = slices.DeleteFunc(r.open, same), slices.DeleteFunc(r.finished, same), true
	if q.inspect() {
		copy(q.target, q.arrived)
	}
	done := group.Completion{Request: q.name, Bytes: len(q.arrived)}
	if q.withdrawn {
		done.Bytes = group.Withdrawn
	} else if len(q.arrived) > len(q.target) {
		done.Bytes = group.Truncated
	}
	return done
}
