package core

import (
	"cmp"
	"fmt"
	"math"
	"slices"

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

// BlocksPlan is one rank's part of an einsum that has Blocks among its tensors. It serves for any
// tensors with the same blocks on the same ranks, and keeps none of their values.
type BlocksPlan struct {
	plan       *sparse.Plan
	subscripts string
	path       string
	serial     int
	// output has no placement unless the result is dense.
	output         Layout
	dense, complex bool
	rank, ranks    int
	operandBytes   int
	// tableBytes is what planning took, and what a run takes to present dense tensors as blocks.
	tableBytes int
	// Of the ranks that share memory: the least that they need, and the elements of their new results.
	least, results node.Memory
}

// Output is the layout of the result. Its placement means nothing unless that is dense.
func (p *BlocksPlan) Output() Layout { return p.output }

// Path lists the pairs that are contracted, in opt_einsum's form.
func (p *BlocksPlan) Path() string { return p.path }

// blocksCall is the tensors of one call as the planner takes them.
type blocksCall struct {
	allowance *sparse.Allowance
	layouts   []Layout
	locals    []Array
	operands  []*sparse.Tensor
	out       *sparse.Tensor
}

func (c *Context) readBlocksOperands(a *sparse.Allowance, operands []BlocksOperand) (*blocksCall, error) {
	if err := cmp.Or(c.checkHost(), plan.CheckOperandCount(len(operands))); err != nil {
		return nil, err
	}
	k := &blocksCall{allowance: a}
	for i, o := range operands {
		var t *sparse.Tensor
		layout, err := c.resolve(plan.OperandName(i), &o)
		if o.Blocks != nil {
			t = o.Blocks.Tensor
		} else if err == nil {
			t, err = c.asBlocks(a, plan.OperandName(i), &layout, &o.Local)
		}
		if err != nil {
			return nil, err
		}
		k.layouts, k.locals, k.operands = append(k.layouts, layout), append(k.locals, o.Local), append(k.operands, t)
	}
	return k, nil
}

// readBlocksOutput takes the layout of the result. A dense one that is only planned for may have no part yet.
func (c *Context) readBlocksOutput(k *blocksCall, out *BlocksOutput, layout Layout, planning bool) (err error) {
	switch {
	case out.Blocks != nil && out.Dense != nil:
		return fault.New(fault.Argument, "out is made of blocks, so the result cannot also be dense or have a placement")
	case out.Masked && out.Blocks == nil:
		return fault.New(fault.Argument, "masked computes only the blocks that out has, so it needs an out that is made of blocks")
	case out.Blocks != nil && !slices.Equal(out.Blocks.Shape(), layout.Shape):
		return fault.New(fault.Argument, "out has the shape %v, but the result has %v", out.Blocks.Shape(), layout.Shape)
	case out.Blocks != nil:
		k.out = out.Blocks.Tensor
		return c.checkSeat("out", out.Blocks)
	case out.Dense != nil && planning && out.Local.Shape == nil && out.Local.Data == nil:
		k.out = sparse.Dense(k.allowance, &layout, &out.Local, c.group.Rank(), c.group.Size())
	case out.Dense != nil:
		if out.Local.DType == tensor.Complex128 {
			layout.DType = tensor.Complex128
		}
		if k.out, err = c.asBlocks(k.allowance, "out", &layout, &out.Local); err == nil && !out.Local.Distinct() {
			err = fault.New(fault.Argument, "the strides %v of out make its elements overlap or interleave", out.Local.Strides)
		}
	}
	return err
}

// manifest names the tensors, by their serials if they are Blocks.
func (k *blocksCall) manifest(m wire.Manifest, operands []BlocksOperand, out *BlocksOutput) wire.Manifest {
	for i, o := range operands {
		if name := plan.OperandName(i); o.Blocks != nil {
			m = m.Text(name, fmt.Sprint("the blocks of call ", o.Blocks.Serial))
		} else {
			m = plan.LayoutManifest(m.Text(name, "dense"), name, k.layouts[i])
		}
	}
	switch {
	case out.Blocks != nil:
		return m.Text("the result", fmt.Sprint("the blocks of call ", out.Blocks.Serial)).Int("masked", ints.Bit(out.Masked))
	case out.Dense != nil:
		return m.Text("the result", "dense")
	}
	return m.Text("the result", "new blocks")
}

// PlanBlocks is collective, since the ranks must tell each other where their blocks are. It reads no values.
func (c *Context) PlanBlocks(subscripts string, operands []BlocksOperand, out BlocksOutput, e EinsumOptions, poll func() error) (*BlocksPlan, error) {
	return c.PlanBlocksUnder(0, subscripts, operands, out, e, poll)
}

// PlanBlocksUnder is PlanBlocks with a memory limit of its own, unless that is zero.
func (c *Context) PlanBlocksUnder(memoryLimit int, subscripts string, operands []BlocksOperand, out BlocksOutput, e EinsumOptions, poll func() error) (*BlocksPlan, error) {
	if err := c.usable(); err != nil {
		return nil, err
	}
	c.begin(subscripts, poll)
	defer c.end()
	p := &BlocksPlan{subscripts: subscripts, dense: out.Dense != nil, complex: out.Complex, rank: c.group.Rank(), ranks: c.group.Size()}
	var request *sparse.Request
	var manifest wire.Manifest
	allowance := c.allowance(memoryLimit)
	err := allowance.Spend(func() (err error) {
		request, manifest, err = c.blocksRequest(p, allowance, operands, &out, e)
		return cmp.Or(checkResources(memoryLimit, 1, 0), err)
	})
	if err != nil {
		return nil, c.Decline(err)
	}
	p.tableBytes = allowance.Spent
	if _, err := c.group.Admit("planning", group.Ballot{Manifest: manifest.Shortened()}, nil); err != nil {
		return nil, err
	}
	p.serial = c.group.Round()
	err = c.confer(allowance, func(n *sparse.Network) (err error) {
		if p.plan, err = sparse.NewPlan(n, request); err != nil {
			return err
		}
		least := allowance.Spent + p.plan.Census(p.plan.Leanest(), p.output.DType).Total() - p.plan.ResultElements()*p.output.DType.Bytes()
		all, err := n.Survey(least, p.resultElements())
		if err == nil {
			p.least, p.results = c.sum(func(rank int) int { return all[rank][0] }), c.sum(func(rank int) int { return all[rank][1] })
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	p.tableBytes += allowance.Spent
	return p, nil
}

func (c *Context) blocksRequest(p *BlocksPlan, a *sparse.Allowance, operands []BlocksOperand, out *BlocksOutput, e EinsumOptions) (r *sparse.Request, m wire.Manifest, err error) {
	k, err := c.readBlocksOperands(a, operands)
	if err != nil {
		return nil, nil, err
	}
	r = &sparse.Request{Operands: k.operands, Masked: out.Masked, Threads: c.Threads(), Summation: tensor.Summation(ints.Bit(!e.Compensated))}
	if r.Chain, p.output, err = plan.ReadChain(p.subscripts, k.layouts, e, out.Dense, p.ranks); err != nil {
		return nil, nil, err
	}
	if err := c.readBlocksOutput(k, out, p.output, true); err != nil {
		return nil, nil, err
	}
	for i, t := range k.operands {
		if r.Conjugate = append(r.Conjugate, e.Operand(i).Conjugate && t.DType == tensor.Complex128); !slices.Contains(k.operands[:i], t) {
			p.operandBytes += t.Bytes()
		}
	}
	m = r.Chain.Describe(wire.Manifest{}.Text("call", "einsum on blocks")).Text("conj", fmt.Sprint(r.Conjugate)).Text("summation", r.Summation.String())
	if m, r.Out = k.manifest(m, operands, out), k.out; p.dense {
		m = plan.LayoutManifest(m, "the output", p.output)
	}
	p.path = r.Chain.Path
	return r, m, nil
}

func (p *BlocksPlan) resultElements() int {
	if p.dense {
		return p.output.LocalBytes(p.rank, p.ranks) / p.output.DType.Bytes()
	}
	return p.plan.ResultElements()
}

// census is that of a run with a result of that type.
func (p *BlocksPlan) census(r sparse.Resources, dtype tensor.DType, heldBytes int, newOutput bool) budget.Census {
	return append(p.plan.Census(r, dtype), budget.Item{Name: "block tables", Storage: budget.Declared, Count: 1, Bytes: p.tableBytes},
		budget.Item{Name: "held by the caller", Storage: budget.Declared, Count: 1, Bytes: heldBytes},
		budget.Item{Name: "result", Storage: budget.Declared, Count: ints.Bit(newOutput && p.dense), Bytes: p.resultElements() * dtype.Bytes()})
}

// Census says what this rank needs and does. The traffic is the least: a rank with a small window
// fetches some pieces again.
func (p *BlocksPlan) Census(q Question) (Census, error) {
	if q.Rank != p.rank {
		return Census{}, fault.New(fault.Argument, "a plan on blocks knows only its own rank, %d; ask on rank %d", p.rank, q.Rank)
	}
	q.Threads = cmp.Or(q.Threads, 1)
	if err := checkResources(q.MemoryLimit, q.Threads, q.HeldBytes); err != nil {
		return Census{}, err
	}
	dtype, limit := min(p.output.DType, tensor.DType(ints.Bit(!p.complex))), cmp.Or(q.MemoryLimit, math.MaxInt)
	census := func(r sparse.Resources) budget.Census { return p.census(r, dtype, q.HeldBytes, q.NewOutput) }
	c := Census{
		Rank: p.rank, RequiredBytes: census(p.plan.Leanest()).Total(), PreferredBytes: census(p.plan.Fastest(q.Threads)).Total(),
		OperandBytes: p.operandBytes, Route: p.plan.String(),
	}
	c.SentBytes, c.ReceivedBytes = p.plan.Traffic()
	chosen := census(p.plan.Within(q.Threads, max(limit-c.RequiredBytes, 0)))
	c.Fits, c.CensusBytes, c.Census, c.Flops = c.RequiredBytes <= limit, chosen.Total(), chosen.String(), p.flops()
	return c, nil
}

func (p *BlocksPlan) flops() (flops float64) {
	for stage := range p.plan.Stages() {
		flops += p.plan.Flops(stage)
	}
	return flops
}
