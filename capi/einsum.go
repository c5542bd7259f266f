package main

// #include "guest.h"
import "C"

import (
	"cmp"
	"math"
	"unsafe"

	"vqtc/core"
)

// readEinsum takes NULL options as the defaults.
func readEinsum(subscripts *C.char, from *C.vqtc_einsum_options) (string, core.EinsumOptions, error) {
	var given C.vqtc_einsum_options
	err := checkPointer("subscripts", subscripts)
	if err == nil && from != nil {
		err = readSized("options", from, &given)
	}
	if err != nil {
		return "", core.EinsumOptions{}, err
	}
	return C.GoString(subscripts), core.EinsumOptions{
		Conjugate:   [2]bool{given.conjugate[0] != 0, given.conjugate[1] != 0},
		Compensated: given.compensated != 0, Order: C.GoString(given.order),
	}, nil
}

func readFactor(name string, from *C.double) (factor *complex128, err error) {
	if from != nil {
		if err = checkPointer(name, from); err == nil {
			factor = new(*(*complex128)(unsafe.Pointer(from)))
		}
	}
	return factor, err
}

// readRun takes NULL as the defaults.
func readRun(call *C.guest_call, from *C.vqtc_run_options) (core.RunOptions, error) {
	if from == nil {
		return core.RunOptions{}, nil
	}
	given := &call.run
	if err := readSized("run", from, given); err != nil {
		return core.RunOptions{}, err
	}
	// As bytes, since user need not be a pointer that Go's stack can hold.
	copy(bytesOf(&call.provider.user), bytesOf(&given.user))
	store(&call.provider.poll, given.poll)
	alpha, badAlpha := readFactor("run.alpha", given.alpha)
	beta, badBeta := readFactor("run.beta", given.beta)
	return core.RunOptions{
		Alpha: alpha, Beta: beta, MemoryLimit: int(given.memory_limit), Threads: int(given.threads),
		HeldBytes: int(given.held_bytes), NewOutput: given.new_output != 0, Poll: pollOf(call),
	}, cmp.Or(badAlpha, badBeta)
}

// roughProducts takes the layouts of an einsum's operands and output. It is exact for a matrix
// product, and for a copy gives the number of elements.
func roughProducts(layouts ...core.Layout) float64 {
	sizes := 1.0
	for _, layout := range layouts {
		for _, extent := range layout.Shape {
			sizes *= float64(extent)
		}
	}
	return math.Sqrt(sizes)
}

//export goEinsum
func goEinsum(call *C.guest_call, h handle, text *C.char, left, right, out handle,
	givenOptions *C.vqtc_einsum_options, givenRun *C.vqtc_run_options,
) C.vqtc_status {
	return collectively(h, func(c *context) error {
		subscripts, options, err := readEinsum(text, givenOptions)
		run, badRun := readRun(call, givenRun)
		if err := cmp.Or(err, badRun); err != nil {
			return c.Decline(err)
		}
		var parts []*core.Tensor
		var layouts [3]core.Layout
		for i, part := range [...]handle{out, left, right} {
			name := [...]string{"out", "left", "right"}[i]
			if name == "right" && part == 0 {
				break
			}
			found, err := tensors.find(part)
			if err != nil {
				return c.Decline(within(name, err))
			}
			parts, layouts[i] = append(parts, found.value.Tensor), found.value.Layout
		}
		allowThreads(run.Threads)
		repairSignalsBefore(roughProducts(layouts[:]...))
		_, err = c.Einsum(subscripts, parts[1:], parts[0], options, run)
		return err
	})
}
