package main

// #include "guest.h"
import "C"

import (
	"cmp"
	"unsafe"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/tensor"
)

// readProvider takes NULL for a provider with no callbacks.
func readProvider(call *C.guest_call, given *C.vqtc_provider, op core.Operation) (provider core.Provider, _ error) {
	if given == nil {
		return provider, nil
	}
	if err := readSized("provider", given, &call.provider); err != nil {
		return provider, err
	}
	provider.MaxRows = int(call.provider.max_rows)
	if call.provider.provide != nil {
		left, right, dtype := op.Left, op.Right, op.DType
		provider.Provide = func(rows *core.Rows) error { return provide(call, rows, left, right, dtype) }
	}
	provider.Poll = pollOf(call)
	return provider, nil
}

// pollOf is nil if the host gave no poll callback.
func pollOf(call *C.guest_call) func() error {
	if call.provider.poll == nil {
		return nil
	}
	return func() error {
		if C.guest_poll(call) != 0 {
			return fault.New(fault.Cancelled, "the host cancelled the contraction")
		}
		return nil
	}
}

func provide(call *C.guest_call, rows *core.Rows, left, right int, dtype tensor.DType) error {
	reply := &call.rows
	store(reply, C.vqtc_rows{
		first: C.int64_t(rows.First), count: C.int64_t(rows.Count), step: C.int64_t(rows.Step),
		left: rows.Left.Data, left_row_stride: C.int64_t(rows.Left.RowStride), left_stride: C.int64_t(rows.Left.Stride),
		right: rows.Right.Data, right_row_stride: C.int64_t(rows.Right.RowStride), right_stride: C.int64_t(rows.Right.Stride),
	})
	C.guest_provide(call)
	switch provided := int(reply.provided); {
	case provided > rows.Count:
		return fault.New(fault.Provider, "the provider reports %d rows, but was asked for %d", provided, rows.Count)
	case provided < rows.Count:
		why := cmp.Or(textAt(&call.message[0]), "the provider did not give this row; on success, set provided to count")
		return fault.New(fault.Provider, "%s", why).At(rows.First + max(provided, 0)*rows.Step)
	}
	err := panel{"left", rows.Count, left, dtype}.adopt(&rows.Left, &reply.left, reply.left_row_stride, reply.left_stride)
	if err != nil {
		return err
	}
	return panel{"right", rows.Count, right, dtype}.adopt(&rows.Right, &reply.right, reply.right_row_stride, reply.right_stride)
}

// panel is the shape of one side of a request.
type panel struct {
	name          string
	rows, columns int
	dtype         tensor.DType
}

// adopt replaces view, which is vqtc's buffer, with the provider's if that can be read safely.
// data comes by reference because Go's stack must not hold a wild pointer.
func (p panel) adopt(view *tensor.View, data *unsafe.Pointer, rowStride, stride C.int64_t) error {
	if p.columns == 0 {
		return nil
	}
	address := uintptr(*data)
	if err := checkAddress(p.name, address, wordBytes); err != nil {
		return fault.New(fault.Provider, "the provider's %v", err)
	}
	// The stride of an axis of one element is never used, and may be anything.
	given := tensor.View{RowStride: view.RowStride, Stride: view.Stride}
	if p.rows > 1 {
		given.RowStride = int(rowStride)
	}
	if p.columns > 1 {
		given.Stride = int(stride)
	}
	low, high := p.span(int(address), given)
	if low < lowestAddress || high > addressLimit {
		return fault.New(fault.Provider, "the provider's %s strides of %d and %d elements reach outside memory",
			p.name, rowStride, stride)
	}
	bufferLow, bufferHigh := p.span(int(uintptr(view.Data)), *view)
	inBuffer := bufferLow <= int(address) && int(address) < bufferHigh
	if inBuffer && (low < bufferLow || high > bufferHigh) {
		return fault.New(fault.Provider, "the provider's %s strides of %d and %d elements reach outside vqtc's buffer",
			p.name, rowStride, stride)
	}
	given.Data = *data
	*view = given
	return nil
}

func (p panel) span(address int, strides tensor.View) (low, high int) {
	return span(address, p.dtype.Bytes(), []int{p.rows, p.columns}, []int{strides.RowStride, strides.Stride})
}
