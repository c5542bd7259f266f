package main

// #include "guest.h"
import "C"

import (
	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/record"
)

//export goContextRecord
func goContextRecord(h handle, out *C.vqtc_record) C.vqtc_status {
	return onContext(h, func(c *context) error { return answerSized("record", out, c.record) })
}

func (c *context) record() (C.vqtc_record, error) {
	r := c.Record()
	if r.Calls == 0 {
		return C.vqtc_record{}, fault.New(fault.State, "this context has no record yet; run an operation on it first")
	}
	seconds := func(phase record.Phase) C.double { return C.double(r.Time[phase].Seconds()) }
	out := C.vqtc_record{
		failed: flag(r.Failures > 0), seconds: C.double(r.Elapsed().Seconds()),
		provider_seconds: seconds(record.Provider), packing_seconds: seconds(record.Packing),
		arithmetic_seconds: seconds(record.Arithmetic), waiting_seconds: seconds(record.Waiting), other_seconds: seconds(record.Other),
		flops: C.double(r.Flops), sent_bytes: C.int64_t(r.SentBytes), received_bytes: C.int64_t(r.ReceivedBytes),
		census_bytes: C.int64_t(r.CensusBytes), peak_bytes: C.int64_t(r.PeakBytes),
		total_flops: C.double(r.All.Flops), imbalance: C.double(r.All.Imbalance()), busiest_rank: C.int64_t(r.All.Busiest),
	}
	putText(out.operation[:], r.Operation)
	return out, nil
}

// goContextSetProgress takes both pointers as numbers, since user may be anything.
//
//export goContextSetProgress
func goContextSetProgress(h handle, callback, user C.uintptr_t) C.vqtc_status {
	return onContext(h, func(c *context) error {
		if callback == 0 {
			c.OnProgress(nil)
			return nil
		}
		if err := checkAddress("callback", uintptr(callback), 1); err != nil {
			return err
		}
		var operation [len(C.vqtc_record{}.operation)]C.char
		c.OnProgress(func(p core.Progress) {
			putText(operation[:], p.Operation)
			C.guest_report_progress(callback, user, C.vqtc_progress{
				struct_size: C.sizeof_vqtc_progress, done_flops: C.double(p.Done), total_flops: C.double(p.Total),
				seconds: C.double(p.Elapsed.Seconds()), ended: flag(p.Ended), failed: flag(p.Failed),
			}, &operation[0])
		})
		return nil
	})
}

//export goContextAvailableBytes
func goContextAvailableBytes(h handle, out *C.int64_t) C.vqtc_status {
	return onContext(h, func(c *context) error {
		return answer("bytes", out, func() (C.int64_t, error) {
			bytes, err := c.AvailableBytes()
			return C.int64_t(bytes), err
		})
	})
}
