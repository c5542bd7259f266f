package main

// #include "guest.h"
import "C"

import (
	"cmp"
	"strings"

	"vqtc/core/fault"
)

//export goContract
func goContract(call *C.guest_call, h, session handle, given *C.vqtc_provider, out *handle) C.vqtc_status {
	badOut := clearHandle("result", out)
	return collectively(h, func(c *context) error {
		acquired, err := sessions.acquire(session)
		if err != nil {
			return c.Decline(err)
		}
		defer acquired.release()
		op := acquired.value.Operation()
		provider, err := readProvider(call, given, op)
		if err := cmp.Or(badOut, err); err != nil {
			return c.Decline(err)
		}
		repairSignalsBefore(float64(op.Rows) * float64(op.Left) * float64(op.Right))
		*out, err = publish(c.Contract(acquired.value, provider))
		return err
	})
}

//export goContractDecline
func goContractDecline(h handle, why *C.vqtc_error) C.vqtc_status {
	return collectively(h, func(c *context) error { return c.Decline(readError(why)) })
}

// readError drops the rank, since the error is now this rank's whatever its origin.
func readError(from *C.vqtc_error) error {
	if err := checkPointer("why", from); err != nil {
		return err
	}
	why := &fault.Error{
		Code: fault.Code(from.status), Rank: int(from.rank), Row: max(int(from.row), fault.None),
		RequiredBytes: int(from.required_bytes), Cap: int(from.cap),
	}
	if why.Code < fault.Argument || why.Code > fault.Device {
		return fault.New(fault.Argument, "why.status is %d, which is not a VQTC_ERROR code", from.status)
	}
	place := why.Cause() // as vqtc_last_error() puts it before the text
	why.Text = cmp.Or(strings.TrimPrefix(textAt(&from.message[0]), place), "declined without a message")
	why.Rank = fault.None
	return why
}
