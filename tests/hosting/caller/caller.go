// Package caller plays a careless host for the fuzz test in capi: it calls the public C functions
// in any order, with any values and handles. Its pointers are valid or NULL.
package caller

/*
#cgo CFLAGS: -I${SRCDIR}/../../../include
#include "handles.h"

void callerProvide(void *user, vqtc_rows *rows);
void callerPoll(void *user, int32_t *cancel);
*/
import "C"

import (
	"fmt"
	"runtime"
	"unsafe"
)

const (
	maxCalls    = 64
	maxRequests = 16
	maxBytes    = 1 << 22 // the cap on what one call may map
	maxColumns  = 4096
)

type kind int

const (
	contextKind kind = iota
	sessionKind
	resultKind
	registryKind
	tensorKind
	planKind
	kinds
)

type object struct {
	handle C.uintptr_t
	kind   kind
	dead   bool
	// For a session: its extents, and its progress through the steps.
	left, right, row C.int64_t
	// For a plan.
	einsum einsum
}

// Tally counts each function's calls by whether they succeeded.
type Tally map[string]map[bool]int

type host struct {
	script
	tally   Tally
	objects []*object
	// invalid is set if the current call was given a handle that it must refuse.
	invalid  bool
	requests int
	nested   bool
	// Copies of the latest packet and manifest.
	packet, manifest []byte
	// pool is the data of every array.
	pool []complex128
}

// current is the host whose callbacks are running.
var current *host

// Run makes the calls that the bytes describe, then destroys what is left. It panics if the
// library breaks a rule of its header.
func Run(bytes []byte, tally Tally) {
	runtime.LockOSThread() // the last error belongs to a thread
	defer runtime.UnlockOSThread()
	h := &host{script: script{bytes: bytes}, tally: tally}
	current = h
	defer h.free()
	for calls := 0; calls < maxCalls && len(h.bytes) > 0; calls++ {
		h.callAny()
	}
	for _, o := range h.objects {
		if !o.dead && h.end(o.kind, o) != C.VQTC_OK {
			panic(fmt.Sprintf("an object of kind %d cannot be ended", o.kind))
		}
	}
}

func (h *host) callAny() {
	outer := h.invalid
	h.invalid = false
	call := calls[h.choose(len(calls))]
	status := call.make(h)
	last := C.vqtc_last_error()
	message := C.GoString(&last.message[0])
	switch {
	case status == C.VQTC_OK && h.invalid:
		panic(call.name + " accepted a stale or foreign handle")
	case status == C.VQTC_OK:
	case status < 0 || status >= C.VQTC_ERROR_FORKED && status != C.VQTC_ERROR_DEVICE || last.status != status || message == "":
		panic(fmt.Sprintf("%s returned %d with the error %d, %q", call.name, status, last.status, message))
	}
	if h.tally[call.name] == nil {
		h.tally[call.name] = map[bool]int{}
	}
	h.tally[call.name][status == C.VQTC_OK]++
	h.invalid = outer
}

// pick is usually the newest live object of the kind, and otherwise any object, or NULL.
func (h *host) pick(wanted kind) *object {
	picked := &object{}
	for _, o := range h.objects {
		if o.kind == wanted && !o.dead {
			picked = o
		}
	}
	if choice := h.choose(64); choice == 63 {
		picked = &object{handle: C.uintptr_t(1<<50 + h.choose(256)), dead: true}
	} else if choice >= 56 && len(h.objects) > 0 {
		picked = h.objects[h.choose(len(h.objects))]
	}
	h.invalid = h.invalid || picked.handle != 0 && (picked.dead || picked.kind != wanted)
	return picked
}

func (h *host) context() *C.vqtc_context   { return C.as_vqtc_context(h.pick(contextKind).handle) }
func (h *host) session() *C.vqtc_session   { return C.as_vqtc_session(h.pick(sessionKind).handle) }
func (h *host) result() *C.vqtc_result     { return C.as_vqtc_result(h.pick(resultKind).handle) }
func (h *host) registry() *C.vqtc_registry { return C.as_vqtc_registry(h.pick(registryKind).handle) }

// keep records the handle that a call stores.
func keep[Handle any](h *host, o object, call func(*Handle) C.vqtc_status) C.vqtc_status {
	slot := out[C.uintptr_t](&h.script)
	status := call((*Handle)(unsafe.Pointer(slot)))
	if slot != nil && *slot != 0 {
		if status != C.VQTC_OK {
			panic("a call that failed returned a handle")
		}
		o.handle = *slot
		h.objects = append(h.objects, &o)
	}
	return status
}

func (h *host) end(as kind, o *object) (status C.vqtc_status) {
	switch as {
	case contextKind:
		status = C.vqtc_context_close(C.as_vqtc_context(o.handle), nil)
	case sessionKind:
		status = C.vqtc_session_destroy(C.as_vqtc_session(o.handle))
	case resultKind:
		status = C.vqtc_result_destroy(C.as_vqtc_result(o.handle))
	case registryKind:
		status = C.vqtc_registry_destroy(C.as_vqtc_registry(o.handle))
	case tensorKind:
		status = C.vqtc_tensor_destroy(C.as_vqtc_tensor(o.handle))
	case planKind:
		status = C.vqtc_plan_destroy(C.as_vqtc_plan(o.handle))
	}
	o.dead = o.dead || status == C.VQTC_OK
	return status
}

func (h *host) provider() *C.vqtc_provider {
	h.requests = 0
	provider := C.vqtc_provider{max_rows: h.number(0), poll: (*[0]byte)(C.callerPoll)}
	if !h.rarely() {
		provider.provide = (*[0]byte)(C.callerProvide)
	}
	return sized(&h.script, provider)
}

// callerProvide leaves vqtc's buffers as they are, so any strides that vqtc accepts are safe.
//
//export callerProvide
func callerProvide(_ unsafe.Pointer, rows *C.vqtc_rows) {
	h := current
	if h.requests++; h.requests > maxRequests {
		return
	}
	if !h.nested && h.choose(8) == 7 {
		h.nested = true
		h.callAny()
		h.nested = false
	}
	rows.provided = h.number(int(rows.count))
	for _, stride := range []*C.int64_t{&rows.left_row_stride, &rows.left_stride, &rows.right_row_stride, &rows.right_stride} {
		*stride = h.number(int(*stride))
	}
	if h.rarely() {
		rows.right = nil
	}
}

//export callerPoll
func callerPoll(_ unsafe.Pointer, cancel *C.int32_t) { *cancel = 1 }
