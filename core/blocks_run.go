package core

import (
	"cmp"
	"math"

	"vqtc/core/budget"
	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/ints"
	"vqtc/core/node"
	"vqtc/core/plan"
	"vqtc/core/sparse"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// EinsumBlocks is PlanBlocks and then RunBlocks.
func (c *Context) EinsumBlocks(subscripts string, operands []BlocksOperand, out BlocksOutput, e EinsumOptions, o RunOptions) (*Blocks, Report, error) {
	if err := c.usable(); err != nil {
		return nil, Report{}, err
	}
	c.begin(subscripts, o.Poll)
	defer c.end()
	p, err := c.PlanBlocksUnder(o.MemoryLimit, subscripts, operands, out, e, o.Poll)
	if err != nil {
		return nil, Report{}, err
	}
	return c.RunBlocks(p, operands, out, o)
}

// blocksRun is one run of a plan on one rank.
type blocksRun struct {
	*Context
	plan    *BlocksPlan
	options RunOptions
	sparse.Setup
	census budget.Census
	ballot group.Ballot
	report Report
}

// RunBlocks is collective. It sets out to alpha times the plan's einsum plus beta times out, or
// returns new Blocks, which the caller must Release. Of out.Dense it heeds only whether it is set.
func (c *Context) RunBlocks(p *BlocksPlan, operands []BlocksOperand, out BlocksOutput, o RunOptions) (*Blocks, Report, error) {
	if err := c.usable(); err != nil {
		return nil, Report{}, err
	}
	if p == nil {
		return nil, Report{}, c.Decline(fault.New(fault.Argument, "there is no plan"))
	}
	c.begin(p.subscripts, o.Poll)
	defer c.end()
	o.Threads = cmp.Or(o.Threads, c.Threads())
	r := blocksRun{Context: c, plan: p, options: o, Setup: sparse.Setup{Group: c.group, Kernels: c.kernels}}
	allowance := c.allowance(o.MemoryLimit)
	if err := allowance.Spend(func() error { return r.prepare(allowance, operands, &out) }); err != nil {
		return nil, Report{}, c.Decline(err)
	}
	if err := c.admit(&r.ballot); err != nil {
		return nil, Report{}, err
	}
	result, err := r.runStages()
	if err != nil {
		return nil, Report{}, err
	}
	return result, r.report, nil
}

// prepare checks the arguments and the memory, and only then reads the replicated arrays.
func (r *blocksRun) prepare(a *sparse.Allowance, operands []BlocksOperand, out *BlocksOutput) error {
	o, p := &r.options, r.plan
	k, err := r.readBlocksOperands(a, operands)
	if err := cmp.Or(err, checkResources(o.MemoryLimit, o.Threads, o.HeldBytes)); err != nil {
		return err
	}
	if p.rank != r.group.Rank() || p.ranks != r.group.Size() || p.dense != (out.Dense != nil) {
		return fault.New(fault.Argument, "the plan was made for another context or another kind of result; plan again")
	}
	if r.Target = o.target(p.output.DType); out.Complex && out.Blocks == nil && !p.dense {
		r.Target.DType = tensor.Complex128
	}
	if err := r.readBlocksOutput(k, out, Layout{DType: r.Target.DType, Shape: p.output.Shape, Placement: p.output.Placement}, false); err != nil {
		return err
	}
	if r.Operands, r.Out = k.operands, k.out; r.Out == nil && r.Target.Beta != 0 {
		return fault.New(fault.Argument, "beta scales what is in out, so it needs out=")
	} else if r.Out != nil && r.Out.DType > r.Target.DType {
		return fault.New(fault.Argument, "out must be %v, but is %v", r.Target.DType, r.Out.DType)
	} else if r.Out != nil {
		r.Target.DType, err = r.Out.DType, r.Out.CheckWritable()
	}
	if err := cmp.Or(err, p.plan.Check(r.Operands, r.Out)); err != nil {
		return fault.From(err, fault.Argument)
	}
	if err := r.fit(); err != nil {
		return err
	}

	r.ballot.Choices = outputBits(r.Out == nil || o.NewOutput, !p.dense || out.Local.Data != nil, r.Target.DType)
	if p.ranks > 1 {
		r.ballot.Manifest, err = r.describe(k, operands, out)
	}
	return err
}

// describe gives the manifest.
func (r *blocksRun) describe(k *blocksCall, operands []BlocksOperand, out *BlocksOutput) (wire.Manifest, error) {
	p, sums := r.plan, r.checksummer(r.options.Poll)
	m := k.manifest(scalarsManifest(wire.Manifest{}.Text("call", "run on blocks").Int("the plan's call", p.serial), &r.Target), operands, out)
	for i, layout := range k.layouts {
		if operands[i].Blocks == nil && layout.Placement.Kind == tensor.Replicated {
			m = sums.append(m, plan.OperandName(i), &k.locals[i])
		}
	}
	if p.dense && p.output.Placement.Kind == tensor.Replicated && r.Target.Beta != 0 {
		m = sums.append(m, "out", &out.Local)
	}
	return m.Shortened(), sums.err
}

// fit takes the resources that the cap and the node have room for.
func (r *blocksRun) fit() error {
	o, p := &r.options, r.plan
	census := func(resources sparse.Resources) budget.Census {
		return p.census(resources, r.Target.DType, o.HeldBytes, o.NewOutput)
	}
	element := r.Target.DType.Bytes() * ints.Bit(r.Out == nil || o.NewOutput)
	leanest := option{bytes: census(p.plan.Leanest()).Total(), together: plus(p.least, node.Memory{Node: element * p.results.Node, Cgroup: element * p.results.Cgroup})}
	fastest := census(p.plan.Fastest(o.Threads)).Total()
	a := &admission{options: []option{leanest}, most: plus(leanest.together, r.sum(func(int) int { return fastest - leanest.bytes }))}
	n := needs{limit: r.within(cmp.Or(o.MemoryLimit, math.MaxInt))}
	choices, err := r.choices(a, n)
	if err != nil {
		return err
	}
	_, limit := r.chosen(a, choices, n)
	r.Resources = p.plan.Within(o.Threads, limit-leanest.bytes)
	r.census = census(r.Resources)
	return nil
}

// runStages reserves the memory of all stages at once. If out is the caller's, the last one commits.
func (r *blocksRun) runStages() (result *Blocks, err error) {
	p := r.plan.plan
	var binding *sparse.Binding
	if r.Memory, err = r.ledger.Reserve(r.census); err == nil {
		binding = p.Bind(r.Setup)
		r.report = Report{CensusBytes: r.census.Total(), PeakBytes: r.Memory.Peak(), Threads: max(r.Resources.Threads, 1), schedule: p, census: r.census}
		r.recorder.Held(r.report.CensusBytes, r.report.PeakBytes)
		r.recorder.Expect(r.plan.flops())
	}
	for stage := range p.Stages() {
		if stage == p.Stages()-1 && r.ballot.Choices&outputIsNew == 0 {
			if err = r.commit(err); err != nil {
				r.Memory.Release()
				return nil, err
			}
		}
		if err == nil {
			err = r.runStage(binding, stage)
		}
		if err = r.conclude(err, r.Memory); err != nil {
			return nil, err
		}
	}
	if r.Out == nil {
		result = &Blocks{Tensor: binding.Result(), rank: r.plan.rank, ranks: r.plan.ranks, release: r.Memory.Publish()}
		result.Serial = r.group.Round()
	}
	r.Memory.Release()
	return result, nil
}

func (r *blocksRun) runStage(binding *sparse.Binding, stage int) (err error) {
	defer fault.Recover(&err)
	r.recorder.Step(r.plan.plan.Flops(stage))
	run := binding.Start(stage)
	err = r.group.Run(run)
	r.countTraffic(&r.report, run.SentBytes, run.ReceivedBytes)
	return err
}
