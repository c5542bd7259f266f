// Package mpi is a group.Transport on the MPI that the host has loaded and initialised. It binds
// at run time to Open MPI, the MPICH family or the standard ABI, and never loads an MPI itself.
package mpi

/*
#cgo LDFLAGS: -ldl
#include "host.h"
#include <unistd.h>

enum { USABLE, FINALISED, OTHER_THREAD };

static int usability(void) {
	int finalised = 0, on_main = 0;
	host.Finalized(&finalised);
	if (finalised) {
		return FINALISED;
	}
	host.Is_thread_main(&on_main);
	return on_main ? USABLE : OTHER_THREAD;
}

static void error_string(int code, char *text) {
	int length;
	host.Error_string(code, text, &length);
}

static void abort_job(int code) {
	host.Abort(host.world, code);
	_exit(code); // MPICH returns, and lets the host run on until its launcher kills it
}
*/
import "C"

import (
	"strings"
	"sync"
	"sync/atomic"

	"vqtc/core/fault"
)

// Library is the host's MPI. A process has at most one.
type Library struct {
	// Version is the first line of MPI_Get_library_version.
	Version string
	retired atomic.Bool
}

var (
	binding sync.Mutex
	bound   *Library

	errFinalised = fault.New(fault.State, "MPI has been finalised; make the call before MPI_Finalize, or use a serial context")
)

// Bind finds the host's MPI. After a failure it can be tried again.
func Bind() (*Library, error) {
	binding.Lock()
	defer binding.Unlock()
	if bound != nil {
		return bound, nil
	}
	search := C.host_bind()
	line, _, _ := strings.Cut(C.GoString(&C.host.version[0]), "\n")
	version := strings.Join(strings.Fields(line), " ")
	switch {
	case search == C.HOST_ABSENT:
		return nil, fault.New(fault.State, "no MPI library is loaded in this process; "+
			"link and initialise a shared MPI, or use a serial context")
	case search == C.HOST_UNINITIALISED:
		return nil, fault.New(fault.State, "MPI is not initialised; call MPI_Init first, or use a serial context")
	case C.host.missing != nil:
		return nil, fault.New(fault.Unsupported, "the MPI library does not export %s; "+
			"vqtc needs MPI 3.0, and a static MPI must be linked with -rdynamic and -Wl,-u for each function",
			C.GoString(C.host.missing))
	case C.host.abi == C.HOST_UNKNOWN:
		return nil, fault.New(fault.Unsupported,
			"%q is not Open MPI, one of the MPICH family, or an MPI with the standard ABI; use one of those", version)
	}
	bound = &Library{Version: version}
	return bound, nil
}

// Check reports whether the calling thread may use MPI now.
func (l *Library) Check() error {
	switch usability := C.usability(); {
	case usability == C.FINALISED || l.retired.Load():
		return errFinalised
	case usability == C.OTHER_THREAD:
		return fault.New(fault.State, "this is not MPI's main thread; call vqtc from the thread that initialised MPI")
	}
	return nil
}

// Retire records that MPI_Finalize is under way. No transport calls MPI afterwards.
func (l *Library) Retire() { l.retired.Store(true) }

// Abort ends the job. It names MPI_COMM_WORLD, since MPICH loses the code on other communicators.
func (l *Library) Abort(code int) { C.abort_job(C.int(code)) }

// failure turns an MPI return code into an error; success is nil.
func failure(code C.int, doing string) error {
	if code == 0 {
		return nil
	}
	text := make([]C.char, C.HOST_TEXT_BYTES)
	C.error_string(code, &text[0])
	return fault.New(fault.Transport, "MPI failed while %s: %s", doing,
		strings.Join(strings.Fields(C.GoString(&text[0])), " "))
}
