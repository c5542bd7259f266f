package main

// #include "guest.h"
import "C"

import (
	"cmp"
	"unsafe"

	"vqtc/core"
	"vqtc/core/fault"
)

// readStreams gives a run the slab callbacks that the host has set.
func readStreams(call *C.guest_call, run *core.RunOptions) {
	if call.run.provide != nil {
		run.Provide = func(slab *core.Slab) error { return provideSlab(call, slab) }
	}
	if call.run.consume != nil {
		run.Consume = func(slab *core.Slab) error { return showSlab(call, slab, "the consumer did not take") }
	}
}

// showSlab calls provide or, for the output, consume.
func showSlab(call *C.guest_call, slab *core.Slab, silence string) error {
	native := C.vqtc_slab{
		stream: C.int64_t(slab.Stream), first: C.int64_t(slab.First), count: C.int64_t(slab.Len()),
		dtype: C.int64_t(slab.DType), axes: C.int64_t(len(slab.Shape)), data: slab.Data,
	}
	for axis, stride := len(slab.Shape)-1, 1; axis >= 0; axis-- {
		native.strides[axis], stride = C.int64_t(stride), stride*slab.Shape[axis]
	}
	if slab.Strides != nil {
		native.strides = shapeOf(slab.Strides)
	}
	store(&call.slab, native)
	call.slab_shape = shapeOf(slab.Shape)
	if C.guest_slab(call); call.slab.done == 0 {
		return fault.New(fault.Provider, "indices %d to %d: %s", slab.First, slab.End-1,
			cmp.Or(textAt(&call.message[0]), silence+" this slab; on success, set done"))
	}
	return nil
}

// provideSlab takes the provider's memory for the slab if that can be read safely.
func provideSlab(call *C.guest_call, slab *core.Slab) error {
	if err := showSlab(call, slab, "the provider did not give"); err != nil {
		return err
	}
	// Go's stack must not hold a wild pointer, so it is read as a number first.
	address, strides := *(*uintptr)(unsafe.Pointer(&call.slab.data)), make([]int, len(slab.Shape))
	if err := checkAddress("slab's data", address, wordBytes); err != nil {
		return fault.New(fault.Provider, "the provider's %v", err)
	}
	bytes := slab.DType.Bytes()
	for axis := range strides {
		strides[axis], bytes = int(call.slab.strides[axis]), bytes*slab.Shape[axis]
	}
	low, high := span(int(address), slab.DType.Bytes(), slab.Shape, strides)
	buffer := int(uintptr(slab.Data))
	if inBuffer := buffer <= int(address) && int(address) < buffer+bytes; low < lowestAddress || high > addressLimit || inBuffer && (low < buffer || high > buffer+bytes) {
		return fault.New(fault.Provider, "the provider's strides %v reach outside its memory or vqtc's buffer", strides)
	}
	slab.Data, slab.Strides = call.slab.data, strides
	return nil
}
