package main

// #include "guest.h"
import "C"

import (
	"cmp"
	"math"
	"unsafe"

	"vqtc/core"
	"vqtc/core/fault"
)

// readEinsum takes NULL options as the defaults. It refuses those that only a plan can have.
func readEinsum(subscripts *C.char, from *C.vqtc_einsum_options) (string, core.EinsumOptions, error) {
	text, options, err := readPlanned(subscripts, from, 0)
	if err == nil && (options.Operands != nil || options.StreamedOutput) {
		err = fault.New(fault.Argument, "options.operands and options.streamed_output are for vqtc_plan_create only")
	}
	return text, options, err
}

// readPlanned is readEinsum for a plan with that many operands.
func readPlanned(subscripts *C.char, from *C.vqtc_einsum_options, count int) (text string, o core.EinsumOptions, err error) {
	var given C.vqtc_einsum_options
	if err = checkPointer("subscripts", subscripts); err == nil && from != nil {
		err = readSized("options", from, &given)
	}
	var operands []C.vqtc_operand_options
	if err == nil && given.operands != nil {
		operands, err = array("options.operands", given.operands, count)
		o.Operands = []core.OperandOptions{}
	}
	if err != nil {
		return "", o, err
	}
	for _, operand := range operands {
		o.Operands = append(o.Operands, core.OperandOptions{
			Conjugate: operand.conjugate != 0, Stream: int(operand.stream), SinglePass: operand.single_pass != 0, MaxSlab: int(operand.max_slab),
		})
	}
	o.Conjugate, o.Compensated = [2]bool{given.conjugate[0] != 0, given.conjugate[1] != 0}, given.compensated != 0
	o.Order, o.Path = C.GoString(given.order), C.GoString(given.path)
	o.StreamedOutput, o.MaxSlab, o.CopiedSlabs = given.streamed_output != 0, int(given.max_slab), given.copied_slabs != 0
	return C.GoString(subscripts), o, nil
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
	run := core.RunOptions{
		Alpha: alpha, Beta: beta, MemoryLimit: int(given.memory_limit), Threads: int(given.threads),
		HeldBytes: int(given.held_bytes), DeviceHeldBytes: int(given.device_held_bytes), NewOutput: given.new_output != 0, Poll: pollOf(call),
	}
	readStreams(call, &run)
	return run, cmp.Or(badAlpha, badBeta)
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
