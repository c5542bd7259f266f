package main

// #include "guest.h"
import "C"

import "vqtc/core"

// result keeps its own description, so that reading it cannot race with its release.
type result struct {
	matrix  C.vqtc_matrix
	value   C.vqtc_value_ref
	release func()
}

var results = newTable[*result]("result")

// publish gives NULL for no result.
func publish(r *core.Result, err error) (handle, error) {
	if r == nil || err != nil {
		return 0, err
	}
	return results.add(&result{
		matrix: C.vqtc_matrix{
			data: r.Data, rows: C.int64_t(r.Rows), columns: C.int64_t(r.Columns), dtype: C.int64_t(r.DType),
		},
		value:   valueRefOf(r.Value),
		release: r.Release,
	}), nil
}

func describeResult[T any](h handle, name string, out *T, part func(*result) T) C.vqtc_status {
	return guard(func() error {
		return results.share(h, func(r *result) error {
			return answer(name, out, func() (T, error) { return part(r), nil })
		})
	})
}

//export goResultMatrix
func goResultMatrix(h handle, out *C.vqtc_matrix) C.vqtc_status {
	return describeResult(h, "matrix", out, func(r *result) C.vqtc_matrix { return r.matrix })
}

//export goResultValue
func goResultValue(h handle, out *C.vqtc_value_ref) C.vqtc_status {
	return describeResult(h, "value", out, func(r *result) C.vqtc_value_ref { return r.value })
}

//export goResultDestroy
func goResultDestroy(h handle) C.vqtc_status {
	return guard(func() error { return results.destroy(h, func(r *result) { r.release() }) })
}
