package core

import (
	"cmp"
	"fmt"
	"math"

	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/node"
	"vqtc/core/sparse"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// The types that describe a tensor of blocks.
type (
	BlockAxis = sparse.Axis
	Block     = sparse.Block
)

// AnyDType leaves the type of a tensor of blocks to the other ranks. If all do, it is float64.
const AnyDType tensor.DType = -1

// Blocks is a block-sparse or ragged tensor: the axes on which the ranks have agreed, and this
// rank's blocks. It stands for the dense tensor that is zero outside all ranks' blocks.
type Blocks struct {
	*sparse.Tensor
	rank, ranks int
	release     func()
}

// Release frees the values of a result. Those that a caller gave stay the caller's.
func (b *Blocks) Release() {
	if b != nil && b.release != nil {
		b.release()
	}
}

// Blocks is collective. It makes one tensor of the blocks that the ranks give, without copying them.
func (c *Context) Blocks(axes []BlockAxis, dtype tensor.DType, blocks []Block) (*Blocks, error) {
	if err := c.usable(); err != nil {
		return nil, err
	}
	var t *sparse.Tensor
	err := c.checkHost()
	if err == nil && dtype != AnyDType {
		err = tensor.CheckShape("the tensor", dtype, nil)
	}
	if err == nil {
		t, err = sparse.NewTensor(axes, dtype, blocks)
	}
	if err != nil {
		return nil, c.Decline(err)
	}
	ballot := group.Ballot{Manifest: t.Manifest(wire.Manifest{}.Text("call", "blocks")).Shortened(), Choices: outputBits(false, dtype != AnyDType, dtype)}
	verdict, err := c.group.Admit("making blocks", ballot, nil)
	if err != nil {
		return nil, err
	}
	if t.Serial, t.DType = c.group.Round(), tensor.Complex128; verdict&outputIsReal != 0 {
		t.DType = tensor.Float64
	}
	err = c.confer(c.allowance(0), func(n *sparse.Network) error {
		if verdict&(outputIsReal|outputIsComplex) == 0 && dtype == tensor.Float64 {
			return fault.New(fault.Disagreement, "the tensor is float64 here but complex128 on another rank; give every rank the same dtype")
		}
		return t.CheckOwners(n)
	})
	if err != nil {
		return nil, err
	}
	return &Blocks{Tensor: t, rank: c.group.Rank(), ranks: c.group.Size()}, nil
}

func (c *Context) checkHost() error {
	if c.device != nil {
		return fault.New(fault.Unsupported, `block-sparse and ragged tensors are contracted on the CPU only; use a context with device="cpu" for them`)
	}
	return nil
}

// confer runs some collective planning as one round, which ends alike on every rank.
func (c *Context) confer(allowance *sparse.Allowance, plan func(*sparse.Network) error) error {
	n := &sparse.Network{Group: c.group, Rank: c.group.Rank(), Ranks: c.group.Size(), Ledger: &c.ledger, Allowance: allowance}
	failure := allowance.Spend(func() error { return plan(n) })
	return c.conclude(failure, n.InFlight) // only an exchange that has failed still has memory
}

// allowance holds the tables of planning to a call's limit, and to what the node has: exhausting the
// Go heap would end the process.
func (c *Context) allowance(memoryLimit int) *sparse.Allowance {
	// A small plan is finished under any cap, so that its refusal can name all that it needs.
	const trifleBytes = 1 << 20
	limit := c.within(cmp.Or(memoryLimit, math.MaxInt))
	return &sparse.Allowance{Ask: func(bytes int) (granted int, err error) {
		if bytes > max(limit, trifleBytes) {
			return 0, refusal(fmt.Sprintf("needs %d bytes for its tables of blocks, and more once it has planned, but its cap is %d; raise the cap or use larger blocks", bytes, limit), bytes, limit)
		}
		need := node.Memory{Node: bytes * len(c.onNode), Cgroup: bytes * len(c.inCgroup)}
		available, err := c.availableFor(need)
		if err == nil && (need.Node > available.Node || need.Cgroup > available.Cgroup) {
			share := min(available.Node/len(c.onNode), available.Cgroup/len(c.inCgroup))
			err = refusal("planning needs more memory for its tables of blocks than the node has; use larger blocks or more nodes", bytes, share)
		}
		return min(bytes+bytes/4, max(limit, trifleBytes)), err
	}}
}

// BlocksOperand is an operand of an einsum on blocks: Blocks, or else this rank's part of a dense
// tensor. A Layout without a Shape stands for an array that every rank has.
type BlocksOperand struct {
	Blocks *Blocks
	Layout Layout
	Local  Array
}

// BlocksOutput says where the result of an einsum on blocks goes. The zero value asks for new Blocks.
type BlocksOutput struct {
	// Blocks must have every element that the result reaches, unless Masked asks for no others.
	Blocks *Blocks
	Masked bool
	// Dense is the placement of a dense result, and Local this rank's part. A plan needs Local only
	// to see whether it overlaps an operand.
	Dense *Placement
	Local Array
	// Complex makes new Blocks complex even if the result is real.
	Complex bool
}

func (c *Context) checkSeat(name string, b *Blocks) error {
	if b.rank != c.group.Rank() || b.ranks != c.group.Size() {
		return fault.New(fault.Argument, "%s was made on rank %d of %d, but this is rank %d of %d; use a context on its communicator",
			name, b.rank, b.ranks, c.group.Rank(), c.group.Size())
	}
	return nil
}

// resolve gives an operand's whole layout. That of Blocks has no placement.
func (c *Context) resolve(name string, o *BlocksOperand) (Layout, error) {
	switch {
	case o.Blocks != nil:
		return Layout{DType: o.Blocks.DType, Shape: o.Blocks.Shape()}, c.checkSeat(name, o.Blocks)
	case o.Layout.Shape == nil && o.Layout.Placement.Kind == tensor.Replicated:
		return Layout{DType: o.Local.DType, Shape: o.Local.Shape}.Resolved(name, c.group.Size())
	}
	return o.Layout.Resolved(name, c.group.Size())
}

// asBlocks presents a rank's part of a dense tensor as blocks, and clears it if it has no elements.
func (c *Context) asBlocks(a *sparse.Allowance, name string, layout *Layout, local *Array) (*sparse.Tensor, error) {
	if err := c.checkPart(name, local, layout); err != nil {
		return nil, err
	}
	return sparse.Dense(a, layout, local, c.group.Rank(), c.group.Size()), nil
}
