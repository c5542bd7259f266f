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
}

func checkResources(memoryLimit, threads, heldBytes int) error {
	if memoryLimit < 0 {
		return fault.New(fault.Argument, "memory_limit must be positive, but is %d", memoryLimit)
	}
	return cmp.Or(checkThreads(threads), checkHeldBytes(heldBytes))
}

// Einsum is Run on a plan from the context's cache.
func (c *Context) Einsum(subscripts string, operands []*Tensor, out *Tensor, e EinsumOptions, o RunOptions) (Report, error) {
	if out == nil || slices.Contains(operands, nil) {
		return Report{}, c.Decline(fault.New(fault.Argument, "an operand or out is missing"))
	}
	key, layouts, arrays := fmt.Appendf(nil, "%q %v %v", subscripts, e, out.Layout.Placement), []Layout{}, []Array{}
	for _, t := range operands {
		key, layouts, arrays = fmt.Append(key, t.Layout), append(layouts, t.Layout), append(arrays, t.Local)
	}
	p, err := cached(&c.plans, string(key), func() (*Plan, error) {
		return NewPlan(subscripts, layouts, out.Layout.Placement.Explicit(out.Layout.Shape, c.group.Size()), c.group.Size(), e)
	})
	if err == nil && !slices.Equal(p.Output().Shape, out.Layout.Shape) {
		err = fault.New(fault.Argument, "out has the shape %v, but the result has %v", out.Layout.Shape, p.Output().Shape)
	}
	if err != nil {
		return Report{}, c.Decline(err)
	}
	return c.Run(p, arrays, out.Local, o)
}

// call is one run of a plan on one rank.
type call struct {
	*Context
	plan     *Plan
	options  RunOptions
	operands [2]Array
	out      Array
	target   kernel.Target
	// staged says that out overlaps an operand, so that the result must be made elsewhere first.
	staged bool
	// kept is what the call holds throughout its stages.
	kept   budget.Census
	memory *budget.Bundle
	needs
	report Report
}

// Run sets out to alpha times the plan's einsum plus beta times out. It is collective, and takes this
// rank's part of each array; one that the rank does not hold is not read.
func (c *Context) Run(p *Plan, operands []Array, out Array, o RunOptions) (Report, error) {
	if err := c.usable(); err != nil {
		return Report{}, err
	}
	k := call{Context: c, plan: p, options: o, out: out}
	c.begin(p.name(), o.Poll)
	defer c.end()
	defer func() { k.memory.Release() }() // the transport only ever sees the stages' own memory

	manifest, err := k.prepare(operands)
	if err != nil {
		return Report{}, c.Decline(err)
	}
	for stage := range p.einsum.Stages {
		if err := k.runStage(stage, manifest); err != nil {
			return Report{}, err
		}
		manifest = nil
	}
	return k.report, nil
}

// prepare checks the arguments and the least memory, and then reads the replicated arrays.
func (k *call) prepare(operands []Array) (manifest wire.Manifest, err error) {
	defer fault.Recover(&err)
	if err := k.check(operands); err != nil {
		return nil, err
	}
	o, rank := &k.options, k.group.Rank()
	k.kept = k.plan.intermediates(rank)
	outBytes := tensor.Volume(k.out.Shape) * k.out.DType.Bytes() * ints.Bit(k.out.Data != nil)
	if k.staged {
		k.kept = append(k.kept, budget.Item{Name: "result, as out overlaps an operand", Count: 1, Bytes: outBytes})
	}
	k.limit, k.held = k.within(cmp.Or(o.MemoryLimit, math.MaxInt)), k.kept.Total()+outBytes*ints.Bit(o.NewOutput)+o.HeldBytes
	least := 0
	for stage := range k.plan.einsum.Stages {
		a := k.admission(stage)
		if least = max(least, a.options[len(a.options)-1].bytes); stage < len(k.kept) || o.NewOutput && outBytes > 0 {
			k.fresh = plus(k.fresh, a.outputs)
		}
	}
	if err := checkCap(least+k.held, k.limit); err != nil || k.group.Size() == 1 {
		return nil, err
	}

	manifest = append(make(wire.Manifest, 0, 2*len(k.plan.einsum.Manifest)), k.plan.einsum.Manifest...).
		Text("alpha and beta", fmt.Sprint(k.target.Alpha, k.target.Beta))
	for i, layout := range k.plan.einsum.Operands {
		if layout.Placement.Kind == tensor.Replicated {
			manifest = checksumManifest(manifest, plan.OperandName(i), &k.operands[i], k.kernels)
		}
	}
	if k.plan.einsum.Output.Placement.Kind == tensor.Replicated && k.target.Beta != 0 {
		manifest = checksumManifest(manifest, "out", &k.out, k.kernels)
	}
	return manifest, nil
}

func (k *call) check(operands []Array) error {
	o, p := &k.options, k.plan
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
	k.target = kernel.Target{Alpha: *cmp.Or(o.Alpha, new(complex128(1))), Beta: *cmp.Or(o.Beta, new(complex128))}
	output := p.einsum.Output
	if imag(k.target.Alpha) != 0 || imag(k.target.Beta) != 0 || k.out.DType == tensor.Complex128 {
		output.DType = tensor.Complex128
	}
	if err := k.checkPart("out", &k.out, &output); err != nil {
		return err
	}
	if !k.out.Distinct() {
		return fault.New(fault.Argument, "the strides %v of out make its elements overlap or interleave", k.out.Strides)
	}
	for i := range operands {
		k.operands[i] = operands[i]
		if err := k.checkPart(plan.OperandName(i), &k.operands[i], &p.einsum.Operands[i]); err != nil {
			return err
		}
		k.staged = k.staged || k.out.Data != nil && k.operands[i].Data != nil && k.out.Overlaps(&k.operands[i])
	}
	k.target.DType = output.DType
	return nil
}

// checkPart holds an array to this rank's part of a layout, and clears it if that has no elements.
func (k *call) checkPart(name string, array *Array, layout *Layout) error {
	spread := layout.Spread(k.plan.ranks)
	shape, holds := spread.Local(layout.Shape, k.group.Rank())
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

func (k *call) admission(stage int) *admission {
	if k.group.Size() == 1 {
		return k.plan.alone()[stage]
	}
	a, _ := cached(&k.stages, k.plan.einsum.Stages[stage].Problem, func() (*admission, error) {
		return k.newAdmission(k.group.Rank(), k.plan.candidates()[stage]), nil
	})
	return a
}

// streamedBytes is the size from which an output is written past the caches.
const streamedBytes = 32 << 20

// The bits of a vote above the candidates'. Each survives if it holds of every rank's part of out, so
// a rank without one sets them all.
const (
	outputIsNew = 1 << (plan.MaxCandidates + iota)
	outputIsReal
	outputIsComplex
)

func (k *call) outputBits() (bits uint64) {
	if k.options.NewOutput {
		bits = outputIsNew
	}
	if k.out.Data == nil {
		return outputIsNew | outputIsReal | outputIsComplex
	}
	return bits | outputIsComplex>>k.out.DType
}

// runStage admits and runs one stage. The first one's manifest stands for the whole call.
func (k *call) runStage(index int, manifest wire.Manifest) error {
	stage, a := &k.plan.einsum.Stages[index], k.admission(index)
	last := index == len(k.plan.einsum.Stages)-1
	choices, err := k.choices(a, k.needs)
	same := len(k.plan.einsum.Stages) == 1 && k.operands[0].Same(&k.operands[1])
	for i := range a.options {
		choices &^= uint64(ints.Bit(a.options[i].schedule.Triangular && !same)) << i
	}
	choices |= k.outputBits()
	if choices, err = k.group.Admit("admission", group.Ballot{Manifest: manifest.Int(digestField, a.digest), Choices: choices}, err); err != nil {
		return err
	}
	if choices&(outputIsReal|outputIsComplex) == 0 {
		if k.outputBits()&outputIsComplex == 0 {
			err = fault.New(fault.Disagreement, "dtype of out is float64 here but complex128 on another rank; every rank must pass the same")
		}
		_, err = k.group.Admit("admission", group.Ballot{}, err) // so that all name the same rank
		return err
	}

	schedule, limit := k.chosen(a, choices, k.needs)
	setup := engine.Setup{Threads: k.options.Threads, Target: kernel.Target{DType: stage.DType(), Alpha: 1}}
	if index == 0 {
		k.memory, err = k.ledger.Reserve(k.kept)
	}
	if err == nil {
		err = reserve(&setup, &k.ledger, schedule.Part(k.group.Rank()), k.held, limit, &k.report)
	}
	if err == nil {
		k.bindArrays(&setup, index, last)
	}
	if last && choices&outputIsNew == 0 {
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
	setup.Memory.Release()
	if !last {
		k.operands[stage.Operand] = setup.Arrays[plan.Out]
	} else if k.staged {
		k.target.Data = k.out.Data
		mover := kernel.Mover{Set: k.kernels}
		mover.Store(&k.target, 0, setup.Arrays[plan.Out].Data, stage.DType(), copySteps(&k.out, &setup.Arrays[plan.Out]))
	}
	return nil
}

var constants = map[plan.Input]*float64{plan.One: new(1.0), plan.Zero: new(0.0)}

func (k *call) bindArrays(setup *engine.Setup, index int, last bool) {
	stage := &k.plan.einsum.Stages[index]
	for side, input := range stage.Inputs {
		if setup.Arrays[side].Data = unsafe.Pointer(constants[input]); input >= 0 {
			setup.Arrays[side] = k.operands[input]
		}
	}
	if last && !k.staged {
		setup.Arrays[plan.Out], setup.Target = k.out, k.target
		setup.Target.Streams = tensor.Volume(k.out.Shape)*k.out.DType.Bytes() >= streamedBytes
		return
	}
	spread := stage.Result.Spread(k.plan.ranks)
	shape, _ := spread.Local(stage.Result.Shape, k.group.Rank())
	setup.Arrays[plan.Out] = Array{Data: unsafe.Pointer(unsafe.SliceData(k.memory.Buffer(index, 0))), DType: stage.DType(), Shape: shape}
}

func copySteps(to, from *Array) []kernel.Step {
	steps := make([]kernel.Step, len(from.Shape))
	for axis, extent := range from.Shape {
		steps[axis] = kernel.Step{Extent: extent, To: to.Stride(axis), From: from.Stride(axis)}
	}
	return steps
}
