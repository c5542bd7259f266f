// Command capi is libvqtc: the functions of include/vqtc.h, built with -buildmode=c-shared.
// entry.c holds the public symbols, which call the go... functions of this package.
package main

/*
#include "guest.h"
*/
import "C"

import "vqtc/core/fault"

func main() {}

// guard runs the body of an entry point, and records its error or panic for vqtc_last_error.
func guard(body func() error) C.vqtc_status {
	failure := fault.From(recovering(body), fault.Internal)
	if failure == nil {
		return C.VQTC_OK
	}
	record := C.vqtc_error{
		status:         C.vqtc_status(failure.Code),
		rank:           C.int32_t(failure.Rank),
		row:            C.int64_t(failure.Row),
		required_bytes: C.int64_t(failure.RequiredBytes),
		cap:            C.int64_t(failure.Cap),
	}
	putText(record.message[:], failure.Error())
	store(C.guest_error(), record)
	return record.status
}

func recovering(body func() error) (err error) {
	defer fault.Recover(&err)
	return body()
}
