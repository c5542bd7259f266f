package core

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/engine"
	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// RunOptions may change from one run to the next. Alpha and Beta must be the same on every rank.
type RunOptions struct {
	// Alpha and Beta are by default 1 and 0.
	Alpha, Beta *complex128
	// MemoryLimit and Threads are by default the context's.
	MemoryLimit, Threads int
	// HeldBytes is what the caller holds for this call and wants counted.
	HeldBytes int
	// NewOutput says that out was allocated for this call. It is then counted, and a failure leaves it
	// undefined. If on some rank it was not, it is written only after a commit point, past which errors are fatal.
	NewOutput bool
	Poll      func() error
	// Provide makes a slab of a streamed operand, and Consume takes a final one of a streamed output.
	Provide, Consume func(*Slab) error
}

func checkResources(memoryLimit, threads, heldBytes int) error {
	if memoryLimit < 0 {
		return fault.New(fault.Argument, "memory_limit must be positive, but is %d", memoryLimit)
	}
	return cmp.Or(checkThreads(threads), checkHeldBytes(heldBytes))
}

// Einsum is Run on the plan for those tensors.
func (c *Context) Einsum(subscripts string, operands []*Tensor, out *Tensor, e EinsumOptions, o RunOptions) (Report, error) {
	if out == nil || slices.Contains(operands, nil) {
		return Report{}, c.Decline(fault.New(fault.Argument, "an operand or out is missing"))
	}
	layouts, arrays := make([]Layout, len(operands)), make([]Array, len(operands))
	for i, t := range operands {
		layouts[i], arrays[i] = t.Layout, t.Local
	}
	p, err := CachedPlan(subscripts, layouts, out.Layout.Placement.Explicit(out.Layout.Shape, c.group.Size()), c.group.Size(), e)
	if err == nil && !slices.Equal(p.Output().Shape, out.Layout.Shape) {
		err = fault.New(fault.Argument, "out has the shape %v, but the result has %v", out.Layout.Shape, p.Output().Shape)
	}
	if err != nil {
		return Report{}, c.Decline(err)
	}
	return c.Run(p, arrays, out.Local, o)
}

// arguments are those of one run of a plan on one rank.
type arguments struct {
	plan     *Plan
	rank     int
	given    RunOptions
	operands []Array
	out      Array
	target   kernel.Target
	// staged says that the result must be made elsewhere first, in kept: out overlaps an operand, or
	// a provider may yet fail.
	staged bool
	kept   budget.Census
}

// call is a run under way.
type call struct {
	*Context
	arguments
	needs
	report Report
}

// Run sets out to alpha times the plan's einsum plus beta times out. It is collective, and takes this
// rank's part of each array; one that the rank does not hold is not read.
func (c *Context) Run(p *Plan, operands []Array, out Array, o RunOptions) (Report, error) {
	if err := c.usable(); err != nil {
		return Report{}, err
	}
	k := call{Context: c, arguments: arguments{plan: p, rank: c.group.Rank(), given: o, out: out}}
	c.begin(p.name(), o.Poll)
	defer c.end()
	a, ballot, err := k.vote(operands)
	if err != nil {
		return Report{}, c.Decline(err)
	}
	choices, err := k.admit(ballot)
	if err == nil && p.einsum.Single != nil {
		err = k.runSingle(a, choices)
	} else if err == nil {
		err = k.runProgram(a, choices)
	}
	if err != nil {
		return Report{}, err
	}
	return k.report, nil
}

// RequiredBytes is the smallest limit with which Run takes these arguments on a rank. An array that
// is yet to be made may have no data.
func (p *Plan) RequiredBytes(rank int, operands []Array, out Array, o RunOptions) (int, error) {
	if err := cmp.Or(p.einsum.CheckRank(rank), checkHeldBytes(o.HeldBytes)); err != nil {
		return 0, err
	}
	k := arguments{plan: p, rank: rank, given: o, operands: operands, out: out}
	k.readScalars()
	if out.Data != nil {
		if err := out.Check("out"); err != nil {
			return 0, err
		}
	}
	return p.leanest().Bytes(rank, 1) + k.stage(), nil
}

func (k *arguments) readScalars() {
	k.target = kernel.Target{DType: k.plan.einsum.Output.DType, Alpha: *cmp.Or(k.given.Alpha, new(complex128(1))), Beta: *cmp.Or(k.given.Beta, new(complex128))}
	if imag(k.target.Alpha) != 0 || imag(k.target.Beta) != 0 || k.out.DType == tensor.Complex128 && (k.out.Shape != nil || k.out.Data != nil) {
		k.target.DType = tensor.Complex128
	}
}

// stage decides whether the result is staged, and returns what the call holds beside its program.
func (k *arguments) stage() (held int) {
	e, bytes := k.plan.einsum, 0
	if k.out.Data != nil || k.given.NewOutput {
		bytes = k.plan.outputBytes(k.rank)
	}
	overlaps := func(operand Array) bool { return operand.Data != nil && k.out.Overlaps(&operand) }
	if k.staged = k.out.Data != nil && (e.Provided() && !k.given.NewOutput || slices.ContainsFunc(k.operands, overlaps)); k.staged {
		k.kept = budget.Census{stagedItem(bytes)}
	}
	return k.kept.Total() + bytes/e.Output.DType.Bytes()*k.target.DType.Bytes()*ints.Bit(k.given.NewOutput) + k.given.HeldBytes
}

func stagedItem(bytes int) budget.Item {
	return budget.Item{Name: "result, before it is copied to out", Count: 1, Bytes: bytes}
}

// vote checks the arguments and the memory, and then reads the replicated arrays.
func (k *call) vote(operands []Array) (a *admission, ballot group.Ballot, err error) {
	defer fault.Recover(&err)
	if err := k.check(operands); err != nil {
		return nil, ballot, err
	}
	k.limit, k.held, a = k.within(cmp.Or(k.given.MemoryLimit, math.MaxInt)), k.stage(), k.admission()
	for range ints.Bit(k.staged) + ints.Bit(k.given.NewOutput && k.out.Data != nil) {
		k.fresh = plus(k.fresh, a.outputs)
	}
	if ballot.Choices, err = k.choices(a, k.needs); err != nil {
		return nil, ballot, err
	}
	if ballot.Choices = ballot.Choices&^k.unsuited() | k.outputBits(); k.group.Size() == 1 {
		return a, ballot, nil
	}

	e := k.plan.einsum
	manifest := append(make(wire.Manifest, 0, 2*len(e.Manifest)), e.Manifest...).Text("alpha and beta", fmt.Sprint(k.target.Alpha, k.target.Beta))
	sums := checksummer{mover: kernel.Mover{Set: k.kernels}, poll: k.given.Poll}
	for i, layout := range e.Operands {
		if layout.Placement.Kind == tensor.Replicated {
			manifest = sums.append(manifest, plan.OperandName(i), &k.operands[i])
		}
	}
	if e.Output.Placement.Kind == tensor.Replicated && k.target.Beta != 0 {
		manifest = sums.append(manifest, "out", &k.out)
	}
	ballot.Manifest = manifest.Shortened().Int(digestField, a.digest)
	return a, ballot, sums.err
}

func (k *call) check(operands []Array) error {
	o, p := &k.given, k.plan
	o.Threads = cmp.Or(o.Threads, k.Threads())
	switch {
	case p == nil:
		return fault.New(fault.Argument, "there is no plan")
	case p.ranks != k.group.Size():
		return fault.New(fault.Argument, "the plan is for %d ranks, but the context has %d", p.ranks, k.group.Size())
	case len(operands) != len(p.einsum.Operands):
		return fault.New(fault.Argument, "the plan takes %d operands, not %d", len(p.einsum.Operands), len(operands))
	}
	if err := checkResources(o.MemoryLimit, o.Threads, o.HeldBytes); err != nil {
		return err
	}
	k.readScalars()
	output := p.einsum.Output
	if output.DType = k.target.DType; p.einsum.Options.StreamedOutput {
		if err := k.checkConsumer(); err != nil {
			return err
		}
	} else if err := k.checkPart("out", &k.out, &output); err != nil {
		return err
	} else if !k.out.Distinct() {
		return fault.New(fault.Argument, "the strides %v of out make its elements overlap or interleave", k.out.Strides)
	}
	k.operands = slices.Clone(operands)
	for i := range operands {
		layout := &p.einsum.Operands[i]
		if p.einsum.Options.Operand(i).Stream == 0 {
			if err := k.checkPart(plan.OperandName(i), &k.operands[i], layout); err != nil {
				return err
			}
		} else if k.operands[i] = (Array{}); o.Provide == nil && layout.LocalBytes(k.rank, p.ranks) > 0 {
			return fault.New(fault.Argument, "it has a part of operand %d, which is a stream, but no provider", i)
		}
	}
	return nil
}

func (k *call) checkConsumer() error {
	output := &k.plan.einsum.Output
	spread := output.Spread(k.plan.ranks)
	switch {
	case k.given.Consume == nil && spread.Holds(k.rank):
		return fault.New(fault.Argument, "the output is streamed, but it has no consumer")
	case k.out.Data != nil || k.target.Beta != 0:
		return fault.New(fault.Argument, "a streamed output takes neither out nor beta")
	case k.target.DType != output.DType:
		return fault.New(fault.Argument, "the streamed output is real, so alpha must be too")
	}
	return nil
}

// checkPart holds an array to this rank's part of a layout, and clears it if that has no elements.
func (c *Context) checkPart(name string, array *Array, layout *Layout) error {
	spread := layout.Spread(c.group.Size())
	shape, holds := spread.Local(layout.Shape, c.group.Rank())
	if !holds || tensor.Volume(shape) == 0 && array.Shape == nil {
		*array = Array{}
		return nil
	}
	switch err := array.Check(name); {
	case err != nil:
		return err
	case !slices.Equal(array.Shape, shape):
		return fault.New(fault.Argument, "%s must have the shape %v here, but has %v", name, shape, array.Shape)
	case tensor.Volume(shape) == 0:
		*array = Array{}
	case array.DType != layout.DType:
		return fault.New(fault.Argument, "%s must be %v, but is %v", name, layout.DType, array.DType)
	}
	return nil
}

func (k *call) admission() *admission {
	if k.group.Size() == 1 {
		return k.plan.alone()
	}
	a, _ := cached(&k.stages, k.plan.leanest().Stages[0].Problem, func() (*admission, error) {
		return k.programAdmission(k.rank, k.plan), nil
	})
	return a
}

// streamedBytes is the size from which an output is written past the caches.
const streamedBytes = 32 << 20

func streamed(out *Array) bool { return tensor.Volume(out.Shape)*out.DType.Bytes() >= streamedBytes }

// The bits of a vote above the candidates'. Each survives if it holds of every rank's part of out, so
// a rank without one sets them all.
const (
	outputIsNew = 1 << (plan.MaxCandidates + iota)
	outputIsReal
	outputIsComplex
)

func (k *call) outputBits() (bits uint64) {
	if k.given.NewOutput {
		bits = outputIsNew
	}
	if k.out.Data == nil {
		return outputIsNew | outputIsReal | outputIsComplex
	}
	return bits | outputIsComplex>>k.out.DType
}

// admit returns the choices that suit all ranks.
func (k *call) admit(ballot group.Ballot) (uint64, error) {
	choices, err := k.group.Admit("admission", ballot, nil)
	if err == nil && choices&(outputIsReal|outputIsComplex) == 0 {
		if k.outputBits()&outputIsComplex == 0 {
			err = fault.New(fault.Disagreement, "dtype of out is float64 here but complex128 on another rank; every rank must pass the same")
		}
		_, err = k.group.Admit("admission", group.Ballot{}, err) // so that all name the same rank
	}
	return choices, err
}

// runSingle runs an einsum that is one stage from memory to memory.
func (k *call) runSingle(a *admission, choices uint64) error {
	stage := k.plan.einsum.Single
	schedule, limit := k.chosen(a, choices, k.needs)
	setup := engine.Setup{Threads: k.given.Threads, Arrays: [3]Array{plan.Out: k.out}, Target: k.target}
	setup.Target.Streams = streamed(&k.out)
	for side, input := range stage.Inputs {
		if input >= 0 {
			setup.Arrays[side] = k.operands[input]
		} else {
			setup.Arrays[side] = constants[input]
		}
	}
	kept, err := k.ledger.Reserve(k.kept)
	defer kept.Release() // the transport only ever sees the stage's own memory
	if err == nil && k.staged {
		setup.Arrays[plan.Out], setup.Target = arrayIn(kept.Buffer(0, 0), &stage.Result, k.rank, k.plan.ranks), kernel.Target{DType: stage.DType(), Alpha: 1}
	}
	if err == nil {
		err = reserve(&setup, &k.ledger, schedule.Part(k.rank), k.held, limit, &k.report)
	}
	if choices&outputIsNew == 0 {
		// Past the commit point out changes, so no rank may still be about to fail for want of memory.
		if _, err = k.group.Admit("the commit", group.Ballot{}, err); err != nil {
			setup.Memory.Release()
			return err
		}
		k.group.Commit()
	}
	if err = k.execute(setup, err, &k.report); err != nil {
		return err
	}
	if setup.Memory.Release(); k.staged {
		k.store(k.out, setup.Arrays[plan.Out], k.target)
	}
	return nil
}

var constants = map[plan.Input]Array{plan.One: {Data: unsafe.Pointer(new(1.0))}, plan.Zero: {Data: unsafe.Pointer(new(0.0))}}

// store enters one array into another of its shape.
func (c *Context) store(to, from Array, target kernel.Target) {
	target.Data = to.Data
	c.device.Move(&kernel.Mover{Set: c.kernels}, &target, 0, from.Data, from.DType, engine.CopySteps(&to, &from))
}
