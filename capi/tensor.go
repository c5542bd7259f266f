package main

// #include "guest.h"
import "C"

import (
	"cmp"

	"vqtc/core"
)

// agreedTensor is immutable, so that calls may share it.
type agreedTensor struct {
	*core.Tensor
	layout C.vqtc_layout
	local  C.vqtc_array
	loans
}

var tensors = newTable[*agreedTensor]("tensor")

//export goTensorCreate
func goTensorCreate(call *C.guest_call, h handle, given *C.vqtc_array, where *C.vqtc_placement, givenRun *C.vqtc_run_options, out *handle) C.vqtc_status {
	badOut := clearHandle("tensor", out)
	return collectively(h, func(c *context) error {
		var local *core.Array
		var badLocal error
		if given != nil {
			local = new(core.Array)
			*local, badLocal = readArray("local", given)
		}
		placement, err := readPlacement("placement", where, sizesUnread)
		run, badRun := readRun(call, givenRun)
		if err := cmp.Or(badOut, badLocal, err, badRun); err != nil {
			return c.Decline(err)
		}
		created, err := c.PolledTensor(local, placement, run.Poll)
		if err != nil {
			return err
		}
		t, part := &agreedTensor{Tensor: created}, created.Local
		t.layout = t.layoutOf(created.Layout)
		t.local = C.vqtc_array{
			data: part.Data, dtype: t.layout.dtype, axes: C.int64_t(len(part.Shape)),
			shape: t.lend(part.Shape), strides: t.lend(part.Strides),
		}
		*out = tensors.add(t)
		return nil
	})
}

// answerIfAsked is answer for an output that may be NULL.
func answerIfAsked[T any](name string, out, value *T) error {
	if out == nil {
		return nil
	}
	return answer(name, out, func() (T, error) { return *value, nil })
}

//export goTensorDescribe
func goTensorDescribe(h handle, layout *C.vqtc_layout, local *C.vqtc_array) C.vqtc_status {
	return guard(func() error {
		return tensors.share(h, func(t *agreedTensor) error {
			return cmp.Or(answerIfAsked("layout", layout, &t.layout), answerIfAsked("local", local, &t.local))
		})
	})
}

//export goTensorDestroy
func goTensorDestroy(h handle) C.vqtc_status {
	return guard(func() error { return tensors.destroy(h, (*agreedTensor).Unpin) })
}
