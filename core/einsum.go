package core

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"unsafe"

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
	// HeldBytes is what the caller holds for this call and wants counted, and DeviceHeldBytes that
	// on the device.
	HeldBytes, DeviceHeldBytes int
	// NewOutput says that out was allocated for this call. It is then counted, and a failure leaves it
	// undefined. If on some rank it was not, it is written only after a commit point, past which errors are fatal.
	NewOutput bool
	// Described asks for the report's Route and Census, which a kept call words only once.
	Described bool
	Poll      func() error
	// Provide makes a slab of a streamed operand, and Consume takes a final one of a streamed output.
	Provide, Consume func(*Slab) error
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

// call is a run under way. All that it has worked out holds for another run whose arguments have the
// same forms, so the context may keep it.
type call struct {
	*Context
	arguments
	needs
	options *admission
	// eligible has the bits of a vote that do not depend on memory.
	eligible uint64
	// manifest has those scalars in its first fixed bytes, which the checksums of replicas follow.
	manifest wire.Manifest
	scalars  [2]complex128
	fixed    int

	// It is one of these two.
	single  single
	program *performance
	memo
	report Report
}

// Run sets out to alpha times the plan's einsum plus beta times out. It is collective, and takes this
// rank's part of each array; one that the rank does not hold is not read.
func (c *Context) Run(p *Plan, operands []Array, out Array, o RunOptions) (Report, error) {
	if err := c.usable(); err != nil {
		return Report{}, err
	}
	c.begin(p.name(), o.Poll)
	defer c.end()
	o.Threads = cmp.Or(o.Threads, c.Threads())
	var ballot group.Ballot
	k, err := c.vote(p, operands, &out, &o, &ballot)
	switch {
	case err != nil:
		return Report{}, c.Decline(err)
	case p.einsum.Single != nil:
		err = k.runSingle(&ballot)
	default:
		if err = k.admit(&ballot); err == nil {
			err = k.runProgram(k.options, ballot.Choices)
		}
	}
	if err != nil {
		return Report{}, err
	}
	if o.Described {
		k.report.Route, k.report.Census = k.report.Describe()
	}
	c.keep(k)
	return k.report, nil
}

// vote checks the arguments and the memory, and then reads the replicated arrays.
func (c *Context) vote(p *Plan, operands []Array, out *Array, o *RunOptions, ballot *group.Ballot) (k *call, err error) {
	defer fault.Recover(&err)
	if k = c.recall(p, operands, out, o); k == nil {
		k = &call{Context: c, arguments: arguments{plan: p, rank: c.group.Rank(), given: *o}}
		if err := k.prepare(operands, out); err != nil {
			return nil, err
		}
	}
	if ballot.Choices, err = c.choices(k.options, k.needs); err != nil {
		return nil, err
	}
	if ballot.Choices = (ballot.Choices | outputMask) & k.eligible; c.group.Size() > 1 {
		ballot.Manifest, err = k.describe()
	}
	return k, err
}

func (k *call) prepare(operands []Array, out *Array) error {
	k.forms = formsOf(operands, out)
	if err := k.check(operands, out); err != nil {
		return err
	}
	for i := range operands {
		k.twins = append(k.twins, twinOf(operands, i))
	}
	k.limit, k.held, k.options = k.within(cmp.Or(k.given.MemoryLimit, math.MaxInt)), k.stage(), k.admission()
	for range ints.Bit(k.staged) + ints.Bit(k.given.NewOutput && k.out.Data != nil && !k.outOnDevice) {
		k.fresh = plus(k.fresh, k.options.outputs)
	}
	k.eligible = ^(k.unsuited() | outputMask) | outputBits(k.given.NewOutput, k.out.Data != nil, k.out.DType)
	return nil
}

// describe gives the manifest.
func (k *call) describe() (wire.Manifest, error) {
	e, scalars := k.plan.einsum, [2]complex128{k.target.Alpha, k.target.Beta}
	// As bytes, which tell 0 from -0 as the manifest does.
	if k.manifest == nil || *(*[32]byte)(unsafe.Pointer(&scalars)) != *(*[32]byte)(unsafe.Pointer(&k.scalars)) {
		k.manifest = scalarsManifest(append(k.manifest[:0], e.Manifest...), &k.target)
		k.scalars, k.fixed = scalars, len(k.manifest)
	}
	m, sums := k.manifest[:k.fixed], k.checksummer(k.given.Poll)
	for i := range e.Operands {
		if e.Operands[i].Placement.Kind == tensor.Replicated {
			m = sums.append(m, plan.OperandName(i), &k.operands[i])
		}
	}
	if e.Output.Placement.Kind == tensor.Replicated && k.target.Beta != 0 {
		m = sums.append(m, "out", &k.out)
	}
	k.manifest = slices.Grow(m, len(digestField)+16)
	return k.manifest.Shortened().Int(digestField, k.options.digest), sums.err
}

func scalarsManifest(m wire.Manifest, target *kernel.Target) wire.Manifest {
	return m.Text("alpha and beta", strconv.FormatComplex(target.Alpha, 'g', -1, 128)+" "+strconv.FormatComplex(target.Beta, 'g', -1, 128))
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
	outputMask = outputIsNew | outputIsReal | outputIsComplex
)

func outputBits(isNew, hasPart bool, dtype tensor.DType) uint64 {
	if !hasPart {
		return outputMask
	}
	return outputIsNew*uint64(ints.Bit(isNew)) | outputIsComplex>>dtype
}

// admit turns a ballot with the bits of its output into the verdict.
func (c *Context) admit(ballot *group.Ballot) error {
	own := ballot.Choices
	err := c.group.Decide("admission", ballot, nil)
	if err == nil && ballot.Choices&(outputIsReal|outputIsComplex) == 0 {
		if own&outputIsComplex == 0 {
			err = fault.New(fault.Disagreement, "dtype of out is float64 here but complex128 on another rank; every rank must pass the same")
		}
		_, err = c.group.Admit("admission", group.Ballot{}, err) // so that all name the same rank
	}
	return err
}

var constants = map[plan.Input]Array{plan.One: {Data: unsafe.Pointer(new(1.0))}, plan.Zero: {Data: unsafe.Pointer(new(0.0))}}

// store enters one array into another of its shape.
func (c *Context) store(to, from Array, target kernel.Target) {
	target.Data = to.Data
	c.device.Move(&c.mover, &target, 0, from.Data, from.DType, engine.CopySteps(&to, &from))
}
