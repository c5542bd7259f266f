package mpi

/*
#include "host.h"
#include <stdlib.h>

static int start_duplicate(host_handle comm, host_handle *duplicate, char *request) {
	return host.Comm_idup(comm, duplicate, request);
}

static void adopt(host_handle comm) { host.Comm_set_errhandler(comm, host.errors_return); }

static void locate(host_handle comm, int *rank, int *size) {
	host.Comm_rank(comm, rank);
	host.Comm_size(comm, size);
}

static void free_comm(host_handle comm) { host.Comm_free(&comm); }
*/
import "C"

import (
	"fmt"
	"time"
	"unsafe"

	"vqtc/core/fault"
)

const warnAfter = time.Minute

// Duplicate is collective. It returns a transport on a private duplicate of c, or fails once the
// timeout has passed (0: never).
func (c Comm) Duplicate(timeout time.Duration, warn func(line string)) (*Transport, error) {
	var rank, size C.int
	C.locate(c.handle, &rank, &size)
	t := &Transport{library: c.library, rank: int(rank), size: int(size), start: time.Now()}

	// A duplication cannot be withdrawn, so after a failure MPI keeps this slot.
	slot := (*C.host_handle)(C.calloc(1, C.sizeof_host_handle))
	if slot == nil {
		return nil, fault.New(fault.Transport, "out of memory while duplicating the communicator; end the job").On(t.rank)
	}
	err := t.post(0, other, "duplicating the communicator", func(request *C.char) C.int {
		return C.start_duplicate(c.handle, slot, request)
	})
	if err == nil {
		err = t.awaitDuplicate(timeout, warn)
	}
	if err != nil {
		return nil, fault.From(err, fault.Transport).On(t.rank)
	}
	t.comm = *slot
	C.free(unsafe.Pointer(slot))
	C.adopt(t.comm)
	return t, nil
}

func (t *Transport) awaitDuplicate(timeout time.Duration, warn func(line string)) error {
	warned := false
	for polls := 1; ; polls++ {
		if _, done, err := t.Poll(); done || err != nil {
			return err
		}
		waited := t.Now()
		if timeout > 0 && waited > timeout {
			return fault.New(fault.Timeout, "creating the context: not all of the %d ranks arrived within %v; "+
				"end the job, and check that every rank creates the context",
				t.size, timeout)
		}
		if waited > warnAfter && !warned {
			warned = true
			warn(fmt.Sprintf("rank %d has waited %v for all %d ranks to create the context", t.rank, warnAfter, t.size))
		}
		t.Idle(polls, waited)
	}
}

// Free releases the duplicate, unless a request is still in flight on it.
func (t *Transport) Free() {
	if len(t.pending) == 0 && !t.library.retired.Load() {
		C.free_comm(t.comm)
	}
}
