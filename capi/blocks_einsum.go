package main

// #include "guest.h"
import "C"

import (
	"cmp"
	"fmt"
	"math"
	"unsafe"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/plan"
)

// blocksPlan is immutable, so that threads may share it.
type blocksPlan struct {
	*core.BlocksPlan
	output C.vqtc_layout
	loans
}

var blocksPlans = newTable[*blocksPlan]("plan on blocks")

// findBlocks reads a handle from a struct's field as a number, and takes NULL as none.
func findBlocks(field **C.vqtc_blocks) (*core.Blocks, error) {
	h := *(*handle)(unsafe.Pointer(field))
	if h == 0 {
		return nil, nil
	}
	found, err := blockTensors.find(h)
	if err != nil {
		return nil, err
	}
	return found.value.Blocks, nil
}

func readBlocksOperand(from *C.vqtc_blocks_operand, ranks int) (o core.BlocksOperand, err error) {
	if o.Blocks, err = findBlocks(&from.blocks); o.Blocks != nil || err != nil {
		return o, err
	}
	if from.layout != nil {
		o.Layout, err = readLayout("layout", from.layout, ranks)
	}
	if err == nil && (from.local != nil || from.layout == nil) {
		o.Local, err = readArray("local", from.local)
	}
	return o, err
}

func readBlocksOutput(from *C.vqtc_blocks_output, ranks int) (out core.BlocksOutput, err error) {
	if from == nil {
		return out, nil
	}
	// As words, since Go's stack must not hold a handle as a pointer.
	var words [unsafe.Sizeof(*from) / wordBytes]uint64
	if err := readSized("output", (*[len(words)]uint64)(unsafe.Pointer(from)), &words); err != nil {
		return out, err
	}
	given := (*C.vqtc_blocks_output)(unsafe.Pointer(&words))
	out.Masked, out.Complex = given.masked != 0, given.make_complex != 0
	if out.Blocks, err = findBlocks(&given.blocks); err == nil && given.local != nil {
		out.Local, err = readArray("local", given.local)
	}
	if err == nil && (given.local != nil || given.placement != nil) {
		out.Dense = new(core.Placement)
		*out.Dense, err = readPlacement("placement", given.placement, ranks)
	}
	if err != nil {
		return out, within("output", err)
	}
	return out, nil
}

// blocksArguments are what every einsum on blocks takes.
type blocksArguments struct {
	operands []core.BlocksOperand
	out      core.BlocksOutput
	run      core.RunOptions
}

func readBlocksArguments(call *C.guest_call, c *context, operands *C.vqtc_blocks_operand, count C.int64_t,
	output *C.vqtc_blocks_output, run *C.vqtc_run_options,
) (a blocksArguments, err error) {
	ranks := c.Info().Ranks
	given, err := array("operands", operands, int(count))
	if err := cmp.Or(plan.CheckOperandCount(int(count)), err); err != nil {
		return a, err
	}
	a.operands = make([]core.BlocksOperand, count)
	for i := range given {
		if a.operands[i], err = readBlocksOperand(&given[i], ranks); err != nil {
			return a, within(fmt.Sprintf("operands[%d]", i), err)
		}
	}
	if a.out, err = readBlocksOutput(output, ranks); err == nil {
		a.run, err = readRun(call, run)
	}
	return a, err
}

// deliver runs an einsum, having made sure that its report and its result have somewhere to go.
func (a *blocksArguments) deliver(c *context, reportOut *C.vqtc_report, result *handle, run func() (*core.Blocks, core.Report, error)) (err error) {
	if reportOut != nil {
		_, err = sizedBytes("report", reportOut)
	}
	if result != nil || a.out.Blocks == nil && a.out.Dense == nil {
		err = cmp.Or(err, checkPointer("result", result))
	}
	if err != nil {
		return c.Decline(err)
	}
	allowThreads(a.run.Threads)
	repairSignalsBefore(a.roughProducts())
	made, report, err := run()
	if made != nil {
		*result = addBlocks(made)
	}
	if reportOut == nil || err != nil {
		return err
	}
	report.Route, report.Census = report.Describe()
	return answerSized("report", reportOut, func() (C.vqtc_report, error) { return reportOf(report), nil })
}

// roughProducts is an upper bound, as if the operands were dense.
func (a *blocksArguments) roughProducts() (products float64) {
	for _, o := range a.operands {
		layout := core.Layout{Shape: o.Local.Shape}
		if o.Blocks != nil {
			layout.Shape = o.Blocks.Shape()
		}
		products = max(products, math.Pow(roughProducts(layout), 3))
	}
	return products
}

func clearResult(result *handle) {
	_ = clearHandle("result", result) // deliver reports a bad pointer
}

func readBlocksEinsum(text *C.char, from *C.vqtc_einsum_options, count int) (string, core.EinsumOptions, error) {
	subscripts, options, err := readPlanned(text, from, count)
	streamed := options.StreamedOutput
	for _, o := range options.Operands {
		streamed = streamed || o.Stream != 0
	}
	if err == nil && streamed {
		err = fault.New(fault.Unsupported, "an einsum on blocks takes no streams; contract the streams in a call of their own")
	}
	return subscripts, options, err
}

//export goBlocksEinsum
func goBlocksEinsum(call *C.guest_call, h handle, text *C.char, operands *C.vqtc_blocks_operand, count C.int64_t,
	output *C.vqtc_blocks_output, givenOptions *C.vqtc_einsum_options, run *C.vqtc_run_options, report *C.vqtc_report, result *handle,
) C.vqtc_status {
	clearResult(result)
	return collectively(h, func(c *context) error {
		a, err := readBlocksArguments(call, c, operands, count, output, run)
		subscripts, options, badOptions := readBlocksEinsum(text, givenOptions, len(a.operands))
		if err := cmp.Or(err, badOptions); err != nil {
			return c.Decline(err)
		}
		return a.deliver(c, report, result, func() (*core.Blocks, core.Report, error) {
			return c.EinsumBlocks(subscripts, a.operands, a.out, options, a.run)
		})
	})
}

//export goBlocksPlanCreate
func goBlocksPlanCreate(call *C.guest_call, h handle, text *C.char, operands *C.vqtc_blocks_operand, count C.int64_t,
	output *C.vqtc_blocks_output, givenOptions *C.vqtc_einsum_options, run *C.vqtc_run_options, out *handle,
) C.vqtc_status {
	badOut := clearHandle("plan", out)
	return collectively(h, func(c *context) error {
		a, err := readBlocksArguments(call, c, operands, count, output, run)
		subscripts, options, badOptions := readBlocksEinsum(text, givenOptions, len(a.operands))
		if err := cmp.Or(badOut, err, badOptions); err != nil {
			return c.Decline(err)
		}
		p := new(blocksPlan)
		if p.BlocksPlan, err = c.PlanBlocksUnder(a.run.MemoryLimit, subscripts, a.operands, a.out, options, a.run.Poll); err != nil {
			return err
		}
		p.output = p.layoutOf(p.Output())
		*out = blocksPlans.add(p)
		return nil
	})
}

//export goBlocksPlanDestroy
func goBlocksPlanDestroy(h handle) C.vqtc_status {
	return guard(func() error { return blocksPlans.destroy(h, (*blocksPlan).Unpin) })
}

//export goBlocksPlanOutput
func goBlocksPlanOutput(h handle, out *C.vqtc_layout) C.vqtc_status {
	return guard(func() error {
		return blocksPlans.share(h, func(p *blocksPlan) error {
			return answer("layout", out, func() (C.vqtc_layout, error) { return p.output, nil })
		})
	})
}

//export goBlocksPlanPath
func goBlocksPlanPath(h handle, out *C.char) C.vqtc_status {
	return guard(func() error {
		return blocksPlans.share(h, func(p *blocksPlan) error { return answerPath(out, p.Path()) })
	})
}

//export goBlocksPlanCensus
func goBlocksPlanCensus(h handle, given *C.vqtc_census) C.vqtc_status {
	return guard(func() error {
		return blocksPlans.share(h, func(p *blocksPlan) error { return answerCensus(given, p.Census) })
	})
}

//export goBlocksPlanRun
func goBlocksPlanRun(call *C.guest_call, h, planned handle, operands *C.vqtc_blocks_operand, count C.int64_t,
	output *C.vqtc_blocks_output, run *C.vqtc_run_options, report *C.vqtc_report, result *handle,
) C.vqtc_status {
	clearResult(result)
	return collectively(h, func(c *context) error {
		p, err := blocksPlans.find(planned)
		a, badArguments := readBlocksArguments(call, c, operands, count, output, run)
		if err := cmp.Or(err, badArguments); err != nil {
			return c.Decline(err)
		}
		return a.deliver(c, report, result, func() (*core.Blocks, core.Report, error) {
			return c.RunBlocks(p.value.BlocksPlan, a.operands, a.out, a.run)
		})
	})
}
