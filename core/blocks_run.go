package core

import (
	"cmp"
	"fmt"
	"math"

	"vqtc/core/budget"
	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/ints"
	"vqtc/core/kernel"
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
	verdict, err := c.group.Admit("admission", r.ballot, nil)
	if err != nil {
		return nil, Report{}, err
	}
	if verdict&(votesReal|votesComplex) == 0 {
		_, err = agreedDType(verdict, tensor.DType(ints.Bit(r.ballot.Choices&votesComplex == 0)), "the result")
		_, err = c.group.Admit("admission", group.Ballot{}, err)
		return nil, Report{}, err
	}
	result, err := r.runStages(verdict&votesNew == 0)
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
	r.Target = kernel.Target{DType: p.output.DType, Alpha: *cmp.Or(o.Alpha, new(complex128(1))), Beta: *cmp.Or(o.Beta, new(complex128))}
	if imag(r.Target.Alpha) != 0 || imag(r.Target.Beta) != 0 || out.Complex && out.Blocks == nil && !p.dense {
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

	if r.ballot.Choices = dtypeVote(r.Target.DType) | votesNew*uint64(ints.Bit(r.Out == nil || o.NewOutput)); p.dense && out.Local.Data == nil {
		r.ballot.Choices = dtypeVote(AnyDType) | votesNew
	}
	if p.ranks == 1 {
		return nil
	}
	m := wire.Manifest{}.Text("call", "run on blocks").Int("the plan's call", p.serial).Text("alpha and beta", fmt.Sprint(r.Target.Alpha, r.Target.Beta))
	m = k.manifest(m, operands, out)
	for i, layout := range k.layouts {
		if operands[i].Blocks == nil && layout.Placement.Kind == tensor.Replicated {
			m = checksumManifest(m, plan.OperandName(i), &k.locals[i], r.kernels)
		}
	}
	if p.dense && p.output.Placement.Kind == tensor.Replicated && r.Target.Beta != 0 {
		m = checksumManifest(m, "out", &out.Local, r.kernels)
	}
	r.ballot.Manifest = m.Shortened()
	return nil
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
func (r *blocksRun) runStages(commits bool) (result *Blocks, err error) {
	p := r.plan.plan
	var binding *sparse.Binding
	if r.Memory, err = r.ledger.Reserve(r.census); err == nil {
		binding = p.Bind(r.Setup)
		r.report = Report{
			CensusBytes: r.census.Total(), PeakBytes: r.Memory.Peak(), Threads: max(r.Resources.Threads, 1), Route: p.String(), Census: r.census.String(),
		}
		r.recorder.Held(r.report.CensusBytes, r.report.PeakBytes)
		r.recorder.Expect(r.plan.flops())
	}
	settled := true
	for stage := range p.Stages() {
		if commits && stage == p.Stages()-1 {
			if _, err = r.group.Admit("the commit", group.Ballot{}, err); err != nil {
				break
			}
			r.group.Commit()
		}
		if err == nil {
			err = r.runStage(binding, stage)
		}
		if settled, err = r.group.Conclude(err); err != nil {
			break
		}
	}
	if !settled {
		r.stranded = r.Memory
		return nil, err
	}
	if err == nil && r.Out == nil {
		result = &Blocks{Tensor: binding.Result(), rank: r.plan.rank, ranks: r.plan.ranks, release: r.Memory.Publish()}
		result.Serial = r.group.Round()
	}
	r.Memory.Release()
	return result, err
}

func (r *blocksRun) runStage(binding *sparse.Binding, stage int) (err error) {
	defer fault.Recover(&err)
	r.recorder.Step(r.plan.plan.Flops(stage))
	run := binding.Start(stage)
	err = r.group.Run(run)
	r.countTraffic(&r.report, run.SentBytes, run.ReceivedBytes)
	return err
}
