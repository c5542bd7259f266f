package core

import (
	"cmp"
	"slices"

	"vqtc/core/budget"
	"vqtc/core/fault"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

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
	residence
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

// target is how sums of a dtype enter the output.
func (o *RunOptions) target(dtype tensor.DType) kernel.Target {
	target := kernel.Target{DType: dtype, Alpha: 1}
	if o.Alpha != nil {
		target.Alpha = *o.Alpha
	}
	if o.Beta != nil && *o.Beta != 0 { // ranks may differ in the sign of a zero, which scales nothing
		target.Beta = *o.Beta
	}
	if imag(target.Alpha) != 0 || imag(target.Beta) != 0 {
		target.DType = tensor.Complex128
	}
	return target
}

func (k *arguments) readScalars() {
	if k.target = k.given.target(k.plan.einsum.Output.DType); k.out.DType == tensor.Complex128 && (k.out.Shape != nil || k.out.Data != nil) {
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
	return k.kept.Total() + bytes/e.Output.DType.Bytes()*k.target.DType.Bytes()*ints.Bit(k.given.NewOutput && !k.outOnDevice) + k.given.HeldBytes
}

func stagedItem(bytes int) budget.Item {
	return budget.Item{Name: "result, before it is copied to out", Count: 1, Bytes: bytes}
}

func checkResources(memoryLimit, threads, heldBytes int) error {
	if memoryLimit < 0 {
		return fault.New(fault.Argument, "memory_limit must be positive, but is %d", memoryLimit)
	}
	return cmp.Or(checkThreads(threads), checkHeldBytes(heldBytes))
}

func (k *call) check(operands []Array, out *Array) error {
	o, p := &k.given, k.plan
	switch {
	case p == nil:
		return fault.New(fault.Argument, "there is no plan")
	case p.ranks != k.group.Size():
		return fault.New(fault.Argument, "the plan is for %d ranks, but the context has %d", p.ranks, k.group.Size())
	case len(operands) != len(p.einsum.Operands):
		return fault.New(fault.Argument, "the plan takes %d operands, not %d", len(p.einsum.Operands), len(operands))
	}
	if err := cmp.Or(checkResources(o.MemoryLimit, o.Threads, o.HeldBytes), checkHeldBytes(o.DeviceHeldBytes)); err != nil {
		return err
	}
	k.operands, k.out = make([]Array, len(operands)), k.forms[len(operands)].at(out.Data)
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
	for i := range operands {
		layout := &p.einsum.Operands[i]
		if k.operands[i] = k.forms[i].at(operands[i].Data); p.einsum.Options.Operand(i).Stream == 0 {
			if err := k.checkPart(plan.OperandName(i), &k.operands[i], layout); err != nil {
				return err
			}
		} else if k.operands[i] = (Array{}); o.Provide == nil && layout.LocalBytes(k.rank, p.ranks) > 0 {
			return fault.New(fault.Argument, "it has a part of operand %d, which is a stream, but no provider", i)
		}
	}
	return k.locate()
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
