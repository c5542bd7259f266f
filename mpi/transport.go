package mpi

/*
#include "host.h"

static int post_send(host_handle comm, char *data, int bytes, int peer, int tag, int matched, char *request) {
	return (matched ? host.Issend : host.Isend)(data, bytes, host.byte, peer, tag, comm, request);
}

static int post_receive(host_handle comm, char *data, int bytes, int peer, int tag, char *request) {
	return host.Irecv(data, bytes, host.byte, peer, tag, comm, request);
}

static int post_barrier(host_handle comm, char *request) { return host.Ibarrier(comm, request); }

static int post_allgather(host_handle comm, char *mine, int bytes, char *all, char *request) {
	return host.Iallgather(mine, bytes, host.byte, all, bytes, host.byte, comm, request);
}

static int cancel_request(char *request) { return host.Cancel(request); }

enum { OTHER, RECEIVE, CANCELLED_RECEIVE };

struct finished { int code, index, bytes, withdrawn, truncated; };

static struct finished test_any(int count, char *requests, unsigned char *kinds, int tries) {
	struct finished f = {.index = -1};
	uint64_t status[8] = {0}; // larger than any ABI's
	int done = 0, class = 0;
	host_handle handler = host_suspend_handler();
	while (tries-- > 0 && !done && f.code == 0) {
		f.code = host.Testany(count, requests, &f.index, &done, status);
	}
	host_resume_handler(handler);
	if (f.index < 0 || f.index >= count) {
		f.index = -1;
	} else if (f.code != 0) {
		host.Error_class(f.code, &class);
		f.truncated = class == host.truncation_class && kinds[f.index] != OTHER;
	} else if (kinds[f.index] != OTHER) {
		if (kinds[f.index] == CANCELLED_RECEIVE) {
			host.Test_cancelled(status, &f.withdrawn);
		}
		if (!f.withdrawn) {
			f.code = host.Get_count(status, host.byte, &f.bytes);
		}
	}
	return f;
}
*/
import "C"

import (
	"bytes"
	"slices"
	"time"
	"unsafe"

	"vqtc/core/group"
)

// What Poll must ask about a finished request.
const (
	other            = C.OTHER
	receive          = C.RECEIVE
	cancelledReceive = C.CANCELLED_RECEIVE
)

// Transport is a group.Transport on a private communicator.
type Transport struct {
	// OnIdle, if set, is called at each Idle.
	OnIdle func()
	// Crowded says that this rank has no core to itself.
	Crowded bool

	library    *Library
	comm       C.host_handle
	rank, size int
	start      time.Time
	// nextPoll is the time before which a crowded rank that has work does not poll.
	nextPoll time.Duration
	// tries is how often the next poll may test, if more than once.
	tries int

	// The requests in flight, in three parallel arrays. handles is the array of MPI_Request.
	pending []group.Request
	kinds   []C.uchar
	handles []byte
	// truncated holds receives that MPI has ended and Poll has yet to report.
	truncated []group.Request
}

var _ group.Transport = (*Transport)(nil)

// Rank is this process's rank.
func (t *Transport) Rank() int { return t.rank }

// Size is the number of ranks.
func (t *Transport) Size() int { return t.size }

// Now is the time since the duplication began.
func (t *Transport) Now() time.Duration { return time.Since(t.start) }

// Send is MPI_Isend.
func (t *Transport) Send(request group.Request, peer, tag int, data []byte) error {
	return t.send(request, peer, tag, data, 0)
}

// SendMatched is MPI_Issend.
func (t *Transport) SendMatched(request group.Request, peer, tag int, data []byte) error {
	return t.send(request, peer, tag, data, 1)
}

func (t *Transport) send(request group.Request, peer, tag int, data []byte, matched C.int) error {
	return t.post(request, other, "sending", func(handle *C.char) C.int {
		return C.post_send(t.comm, address(data), C.int(len(data)), C.int(peer), C.int(tag), matched, handle)
	})
}

// Receive is MPI_Irecv.
func (t *Transport) Receive(request group.Request, peer, tag int, into []byte) error {
	return t.post(request, receive, "receiving", func(handle *C.char) C.int {
		return C.post_receive(t.comm, address(into), C.int(len(into)), C.int(peer), C.int(tag), handle)
	})
}

// Barrier is MPI_Ibarrier.
func (t *Transport) Barrier(request group.Request) error {
	return t.post(request, other, "entering a barrier", func(handle *C.char) C.int {
		return C.post_barrier(t.comm, handle)
	})
}

// Allgather is MPI_Iallgather.
func (t *Transport) Allgather(request group.Request, mine, all []byte) error {
	return t.post(request, other, "gathering", func(handle *C.char) C.int {
		return C.post_allgather(t.comm, address(mine), C.int(len(mine)), address(all), handle)
	})
}

// Cancel does nothing unless the request is a receive in flight: cancelling a collective can hang.
func (t *Transport) Cancel(request group.Request) error {
	if t.library.retired.Load() {
		return errFinalised
	}
	index := slices.Index(t.pending, request)
	if index < 0 || t.kinds[index] != receive {
		return nil
	}
	t.kinds[index] = cancelledReceive
	return failure(C.cancel_request(address(t.handle(index))), "cancelling a receive")
}

// Poll is MPI_Testany.
func (t *Transport) Poll() (done group.Completion, ok bool, err error) {
	if last := len(t.truncated) - 1; last >= 0 {
		done.Request, t.truncated = t.truncated[last], t.truncated[:last]
		done.Bytes = group.Truncated
		return done, true, nil
	}
	if t.library.retired.Load() {
		return done, false, errFinalised
	}
	if len(t.pending) == 0 || t.nextPoll != 0 && t.Now() < t.nextPoll {
		return done, false, nil
	}
	finished := C.test_any(C.int(len(t.pending)), address(t.handles), &t.kinds[0], C.int(max(t.tries, 1)))
	t.tries = 0
	if finished.truncated == 0 && (finished.code != 0 || finished.index < 0) {
		if t.Crowded {
			t.nextPoll = t.Now() + crowdedPollInterval
		}
		return done, false, failure(finished.code, "waiting for a message")
	}
	done = group.Completion{Request: t.remove(int(finished.index)), Bytes: int(finished.bytes)}
	if finished.withdrawn != 0 {
		done.Bytes = group.Withdrawn
	}
	if finished.truncated != 0 {
		done.Bytes = group.Truncated
		t.collectTruncated()
	}
	return done, true, nil
}

// collectTruncated is for Open MPI, which frees every failed request when it reports one.
func (t *Transport) collectTruncated() {
	null := unsafe.Slice((*byte)(unsafe.Pointer(&C.host.request_null)), C.host.request_bytes)
	for index := len(t.pending) - 1; index >= 0; index-- {
		if bytes.Equal(t.handle(index), null) {
			t.truncated = append(t.truncated, t.remove(index))
		}
	}
}

// post makes room for a request and has begin start it there.
func (t *Transport) post(request group.Request, kind C.uchar, doing string, begin func(handle *C.char) C.int) error {
	if t.library.retired.Load() {
		return errFinalised
	}
	index := len(t.pending)
	t.nextPoll = 0
	t.pending = append(t.pending, request)
	t.kinds = append(t.kinds, kind)
	t.handles = append(t.handles, make([]byte, C.host.request_bytes)...)
	err := failure(begin(address(t.handle(index))), doing)
	if err != nil {
		t.remove(index)
	}
	return err
}

// remove keeps the order of posting, so that Poll reports older requests first.
func (t *Transport) remove(index int) group.Request {
	request, width := t.pending[index], int(C.host.request_bytes)
	t.pending = slices.Delete(t.pending, index, index+1)
	t.kinds = slices.Delete(t.kinds, index, index+1)
	t.handles = slices.Delete(t.handles, index*width, (index+1)*width)
	return request
}

func (t *Transport) handle(index int) []byte {
	width := int(C.host.request_bytes)
	return t.handles[index*width:][:width]
}

func address(data []byte) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(data))) }
