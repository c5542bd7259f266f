package main

// #include "guest.h"
import "C"

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"

	"vqtc/core"
	"vqtc/core/plan"
)

// einsumPlan may be shared by threads.
type einsumPlan struct {
	*core.Plan
	ranks    int
	operands []core.Layout
	options  core.EinsumOptions
	products float64
	output   C.vqtc_layout
	loans
	// lastHoldings spares each run from working them out.
	lastHoldings atomic.Pointer[holdings]
}

var plans = newTable[*einsumPlan]("plan")

var operandNames = func() (names [C.VQTC_MAX_OPERANDS]string) {
	for i := range names {
		names[i] = fmt.Sprintf("operands[%d]", i)
	}
	return names
}()

func onPlan(h handle, body func(*einsumPlan) error) C.vqtc_status {
	return guard(func() error { return plans.share(h, body) })
}

func readOperands(first *C.vqtc_layout, count, ranks int) ([]core.Layout, error) {
	if err := plan.CheckOperandCount(count); err != nil {
		return nil, err
	}
	given, err := array("operands", first, count)
	layouts := make([]core.Layout, count)
	for i := 0; i < count && err == nil; i++ {
		layouts[i], err = readLayout(operandNames[i], &given[i], ranks)
	}
	return layouts, err
}

//export goPlanCreate
func goPlanCreate(text *C.char, layouts *C.vqtc_layout, count C.int64_t, where *C.vqtc_placement, ranks C.int64_t,
	givenOptions *C.vqtc_einsum_options, out *handle,
) C.vqtc_status {
	return guard(func() error {
		return create("plan", out, func() (handle, error) {
			operands, badOperands := readOperands(layouts, int(count), int(ranks))
			subscripts, options, err := readPlanned(text, givenOptions, len(operands))
			placement, badPlacement := readPlacement("output", where, int(ranks))
			if err := cmp.Or(err, badOperands, badPlacement); err != nil {
				return 0, err
			}
			p := &einsumPlan{ranks: int(ranks), operands: operands, options: options}
			if p.Plan, err = core.CachedPlan(subscripts, operands, placement, p.ranks, options); err != nil {
				return 0, err
			}
			p.products = roughProducts(operands...) * roughProducts(p.Output())
			p.output = p.layoutOf(p.Output())
			return plans.add(p), nil
		})
	})
}

//export goPlanDestroy
func goPlanDestroy(h handle) C.vqtc_status {
	return guard(func() error { return plans.destroy(h, (*einsumPlan).Unpin) })
}

//export goPlanOutput
func goPlanOutput(h handle, out *C.vqtc_layout) C.vqtc_status {
	return onPlan(h, func(p *einsumPlan) error {
		return answer("layout", out, func() (C.vqtc_layout, error) { return p.output, nil })
	})
}

//export goPlanPath
func goPlanPath(h handle, out *C.char) C.vqtc_status {
	return onPlan(h, func(p *einsumPlan) error { return answerPath(out, p.Path()) })
}

func answerPath(out *C.char, path string) error {
	return answer("path", (*[C.VQTC_TEXT_BYTES]C.char)(unsafe.Pointer(out)), func() (text [C.VQTC_TEXT_BYTES]C.char, _ error) {
		putText(text[:], path)
		return text, nil
	})
}

func readQuestion(from, into *C.vqtc_census) (core.Question, error) {
	err := readSized("census", from, into)
	return core.Question{
		Rank: int(into.rank), MemoryLimit: int(into.memory_limit), Threads: int(into.threads),
		HeldBytes: int(into.held_bytes), NewOutput: into.new_output != 0, SameArray: into.same_array != 0,
	}, err
}

//export goPlanCensus
func goPlanCensus(h handle, given *C.vqtc_census) C.vqtc_status {
	return onPlan(h, func(p *einsumPlan) error { return answerCensus(given, p.Census) })
}

func answerCensus(given *C.vqtc_census, ask func(core.Question) (core.Census, error)) error {
	return answerSized("census", given, func() (reply C.vqtc_census, _ error) {
		question, err := readQuestion(given, &reply)
		if err != nil {
			return reply, err
		}
		c, err := ask(question)
		reply.rank, reply.fits, reply.flops = C.int64_t(c.Rank), flag(c.Fits), C.double(c.Flops)
		reply.required_bytes, reply.preferred_bytes = C.int64_t(c.RequiredBytes), C.int64_t(c.PreferredBytes)
		reply.census_bytes, reply.operand_bytes = C.int64_t(c.CensusBytes), C.int64_t(c.OperandBytes)
		reply.sent_bytes, reply.received_bytes = C.int64_t(c.SentBytes), C.int64_t(c.ReceivedBytes)
		putText(reply.route[:], c.Route)
		putText(reply.census[:], c.Census)
		return reply, err
	})
}

//export goPlanFewestRanks
func goPlanFewestRanks(h handle, given *C.vqtc_census, out *C.int64_t) C.vqtc_status {
	return onPlan(h, func(p *einsumPlan) error {
		return answer("ranks", out, func() (C.int64_t, error) {
			question, err := readQuestion(given, new(C.vqtc_census))
			if err != nil {
				return 0, err
			}
			ranks, err := p.FewestRanks(question)
			return C.int64_t(ranks), err
		})
	})
}

// holding says whether a rank's part of a tensor is read.
type holding int

const (
	notHeld holding = iota
	heldEmpty
	held
)

// holdings are a rank's, of the operands and then the output.
type holdings struct {
	rank int
	of   []holding
}

// holdingsOf gives none to a rank outside the plan, which is left for the core to refuse.
func (p *einsumPlan) holdingsOf(rank int) []holding {
	if known := p.lastHoldings.Load(); known != nil && known.rank == rank {
		return known.of
	}
	of := make([]holding, len(p.operands)+1)
	for i, layout := range append(slices.Clone(p.operands), p.Output()) {
		streamed := i < len(p.operands) && p.options.Operand(i).Stream != 0 || i == len(p.operands) && p.options.StreamedOutput
		if shape, holds, _ := layout.Local(rank, p.ranks); holds && !streamed {
			if of[i] = held; slices.Contains(shape, 0) {
				of[i] = heldEmpty
			}
		}
	}
	p.lastHoldings.Store(&holdings{rank, of})
	return of
}

// read reads element index of an array of parts.
func (h holding) read(name string, parts *C.vqtc_array, index int, into *core.Array) error {
	if h == notHeld || h == heldEmpty && parts == nil {
		return nil
	}
	if err := checkPointer(name, parts); err != nil {
		return err
	}
	return viewArray(name, &unsafe.Slice(parts, index+1)[index], into)
}

// readParts fills in an array for each operand, and out.
func (p *einsumPlan) readParts(rank int, givenOperands, givenOut *C.vqtc_array, operands []core.Array, out *core.Array) error {
	holdings := p.holdingsOf(rank)
	err := holdings[len(operands)].read("out", givenOut, 0, out)
	for i := 0; i < len(operands) && err == nil; i++ {
		err = holdings[i].read(operandNames[i], givenOperands, i, &operands[i])
	}
	return err
}

//export goPlanRequiredBytes
func goPlanRequiredBytes(call *C.guest_call, h handle, rank C.int64_t, givenOperands, givenOut *C.vqtc_array,
	givenRun *C.vqtc_run_options, bytes *C.int64_t,
) C.vqtc_status {
	return onPlan(h, func(p *einsumPlan) error {
		return answer("bytes", bytes, func() (C.int64_t, error) {
			run, badRun := readRun(call, givenRun)
			operands, out := make([]core.Array, len(p.operands)), core.Array{}
			err := p.readParts(int(rank), givenOperands, givenOut, operands, &out)
			if err := cmp.Or(badRun, err); err != nil {
				return 0, err
			}
			required, err := p.RequiredBytes(int(rank), operands, out, run)
			return C.int64_t(required), err
		})
	})
}

//export goPlanRun
func goPlanRun(call *C.guest_call, h, planned handle, givenOperands, givenOut *C.vqtc_array,
	givenRun *C.vqtc_run_options, reportOut *C.vqtc_report,
) C.vqtc_status {
	return collectively(h, func(c *context) error {
		found, err := plans.find(planned)
		if err != nil {
			return c.Decline(err)
		}
		p := found.value
		run, badRun := readRun(call, givenRun)
		var pair [2]core.Array // on the stack
		operands, out := slices.Grow(pair[:0], len(p.operands))[:len(p.operands)], core.Array{}
		err = p.readParts(c.rank, givenOperands, givenOut, operands, &out)
		if reportOut != nil && err == nil {
			_, err = sizedBytes("report", reportOut)
		}
		if err := cmp.Or(badRun, err); err != nil {
			return c.Decline(err)
		}
		allowThreads(run.Threads)
		repairSignalsBefore(p.products)
		run.Described = reportOut != nil
		report, err := c.Run(p.Plan, operands, out, run)
		if reportOut == nil || err != nil {
			return err
		}
		return answerSized("report", reportOut, func() (C.vqtc_report, error) { return reportOf(report), nil })
	})
}
