package plan

import (
	"math/bits"
	"slices"

	"vqtc/core/fault"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// Limits that keep every count and byte size within 64 bits.
const (
	MaxRanks    = 1 << 20
	MaxRows     = 1 << 48
	MaxElements = 1 << 44 // of the output, and of one row
)

// Executor says who multiplies a row. The numbers are the C header's.
type Executor int

// The executors.
const (
	Auto  Executor = 0 // whoever the planner picks
	Owner Executor = 1 // its owner, or a shift of it, who sends the product in wire v1
)

// Operation is out[a,b] = sum over p of L[p,a]*R[p,b], and where its rows and output lie.
type Operation struct {
	Rows, Left, Right int
	Ranks             int
	Adjoint           bool // conjugate L
	DType             tensor.DType
	Summation         tensor.Summation

	Owners      tensor.Owners
	Active      int   // the first ranks, which own rows; 0 for all
	RowCounts   []int // by rank, for tensor.Counted
	OutputOwner int

	Executor      Executor
	ExecutorShift int
	WorkLimit     uint64           // on products plus row visits; 0 for none
	Identity      *tensor.Identity // nil for the default
}

// Rows is a row contraction that has been checked, with its defaults filled in. It is the einsum
// "pa,pb->ab" on streamed operands.
type Rows struct {
	Operation
	Problem *Problem
	// Placement divides the rows among the ranks.
	Placement *tensor.Split
}

// NewRows checks an operation and takes a copy of it.
func NewRows(op Operation) (*Rows, error) {
	if op.Active == 0 {
		op.Active = op.Ranks
	}
	for _, check := range [...]func() error{op.checkShape, op.checkPlacement, op.checkExecutor, op.checkWork} {
		if err := check(); err != nil {
			return nil, err
		}
	}
	op.RowCounts, op.ExecutorShift = slices.Clone(op.RowCounts), (op.ExecutorShift%op.Ranks+op.Ranks)%op.Ranks
	if op.Identity == nil {
		op.Identity = tensor.DefaultIdentity(op.Rows, op.Left, op.Right, op.DType, op.Adjoint)
	} else if err := op.Identity.Check(op.Rows, op.Left, op.Right, op.DType); err != nil {
		return nil, err
	} else {
		op.Identity = op.Identity.Clone()
	}

	p := op.problem()
	if op.Executor == Owner {
		var err error
		p.v1, err = wire.NewV1(op.Identity, wire.Layout{
			Ranks: op.Ranks, Active: op.Active, Shift: op.ExecutorShift,
			OutputOwner: op.OutputOwner, WorkLimit: op.WorkLimit, Adjoint: op.Adjoint,
		})
		if err != nil {
			return nil, err
		}
		p.headerBytes = p.v1.HeaderBytes()
	}
	return &Rows{Operation: op, Problem: p, Placement: p.Stream()}, nil
}

func (op *Operation) problem() *Problem {
	const a, b, k = 0, 1, 2
	owners := tensor.Side{Along: k, Stride: 1}
	switch op.Owners {
	case tensor.Cyclic:
		owners.Split = tensor.CyclicSplit(op.Rows, op.Active, 1)
	case tensor.Block:
		owners.Split = tensor.EvenSplit(op.Rows, op.Active)
	case tensor.Counted:
		owners.Split = tensor.SlabSplit(op.RowCounts)
	}
	rows := tensor.Spread{Ranks: op.Ranks, Sides: []tensor.Side{owners}}
	p := &Problem{
		Labels: []Label{{'a', op.Left, kernel.Row}, {'b', op.Right, kernel.Column}, {Name: 'p', Extent: op.Rows}}, Free: 2,
		Tensors: [3]Tensor{
			{Labels: []int{k, a}, DType: op.DType, Conjugate: op.Adjoint && op.DType == tensor.Complex128, Spread: rows},
			{Labels: []int{k, b}, DType: op.DType, Spread: rows},
			{Labels: []int{a, b}, DType: op.DType, Spread: tensor.Spread{Base: op.OutputOwner, Ranks: op.Ranks}},
		},
		Ranks: op.Ranks, Summation: op.Summation, Streamed: true, Executor: op.Executor, Shift: op.ExecutorShift,
		Manifest: op.manifest(), identity: op.Identity,
	}
	p.complete()
	return p
}

func (op *Operation) checkShape() error {
	high, elements := bits.Mul64(uint64(op.Left), uint64(op.Right))
	switch {
	case op.Rows < 0 || op.Left < 0 || op.Right < 0:
		return fault.New(fault.Argument, "rows, left and right must not be negative, but are %d, %d and %d", op.Rows, op.Left, op.Right)
	case op.Rows > MaxRows:
		return fault.New(fault.Limit, "%d rows are over the limit of 2^48", op.Rows)
	case high != 0 || max(elements, uint64(op.Left), uint64(op.Right)) > MaxElements:
		return fault.New(fault.Limit, "an output of %d by %d is over the limit of 2^44 elements", op.Left, op.Right)
	case op.DType != tensor.Complex128 && op.DType != tensor.Float64:
		return fault.New(fault.Argument, "dtype %d is neither complex128 nor float64", op.DType)
	case op.Summation != tensor.Compensated && op.Summation != tensor.Pairwise:
		return fault.New(fault.Argument, "summation %d is neither compensated nor pairwise", op.Summation)
	}
	return nil
}

func (op *Operation) checkPlacement() error {
	if err := checkRanks(op.Ranks); err != nil {
		return err
	}
	switch {
	case op.Active < 1 || op.Active > op.Ranks:
		return fault.New(fault.Argument, "active must be from 1 to ranks (%d), but is %d", op.Ranks, op.Active)
	case op.OutputOwner < 0 || op.OutputOwner >= op.Ranks:
		return fault.New(fault.Argument, "output_owner must be from 0 to %d, but is %d", op.Ranks-1, op.OutputOwner)
	case op.Owners < tensor.Cyclic || op.Owners > tensor.Counted:
		return fault.New(fault.Argument, "owners %d is not cyclic, block or row counts", op.Owners)
	case op.Owners != tensor.Counted && op.RowCounts != nil:
		return fault.New(fault.Argument, "row counts are given, but owners asks for cyclic or block")
	case op.Owners != tensor.Counted:
		return nil
	case len(op.RowCounts) != op.Ranks:
		return fault.New(fault.Argument, "owners needs one row count for each of %d ranks, but has %d", op.Ranks, len(op.RowCounts))
	}
	left := op.Rows
	for rank, count := range op.RowCounts {
		switch {
		case count < 0 || count > left:
			return fault.New(fault.Argument, "the row counts must add up to rows (%d), but rank %d has %d with %d left", op.Rows, rank, count, left)
		case count > 0 && rank >= op.Active:
			return fault.New(fault.Argument, "rank %d has %d rows, but active is %d", rank, count, op.Active)
		}
		left -= count
	}
	if left > 0 {
		return fault.New(fault.Argument, "the row counts add up to %d, but rows is %d", op.Rows-left, op.Rows)
	}
	return nil
}

func (op *Operation) checkExecutor() error {
	switch {
	case op.Executor == Auto && op.ExecutorShift != 0:
		return fault.New(fault.Argument, `executor_shift needs executor "owner"`)
	case op.Executor == Auto:
		return nil
	case op.Executor != Owner:
		return fault.New(fault.Argument, "executor %d is neither auto nor owner", op.Executor)
	case op.Summation != tensor.Compensated || op.DType != tensor.Complex128 || op.Owners != tensor.Cyclic:
		return fault.New(fault.Unsupported, `executor "owner" uses wire v1, which needs compensated summation, complex128 `+
			`and cyclic owners, not %v, %v and %s; use executor "auto"`, op.Summation, op.DType, op.ownersText())
	}
	return nil
}

func (op *Operation) checkWork() error {
	high, work := bits.Mul64(uint64(op.Rows), uint64(op.Left*op.Right+1))
	if op.WorkLimit != 0 && (high != 0 || work > op.WorkLimit) {
		return fault.New(fault.Limit, "%d rows of %d products and one visit each are over the work limit of %d",
			op.Rows, op.Left*op.Right, op.WorkLimit)
	}
	return nil
}

func (op *Operation) ownersText() string {
	if op.Owners == tensor.Counted {
		return sizesText(op.RowCounts)
	}
	return [...]string{"cyclic", "block"}[op.Owners]
}

func (op *Operation) manifest() wire.Manifest {
	executor, adjoint := [...]string{"auto", "owner"}[op.Executor], "false"
	if op.Adjoint {
		adjoint = "true"
	}
	return make(wire.Manifest, 0, 2048).Text("call", "contract").
		Int("rows", op.Rows).Int("left", op.Left).Int("right", op.Right).Int("ranks", op.Ranks).
		Text("adjoint", adjoint).Text("dtype", op.DType.String()).Text("summation", op.Summation.String()).
		Text("owners", op.ownersText()).Int("active", op.Active).Int("output_owner", op.OutputOwner).
		Text("executor", executor).Int("executor_shift", op.ExecutorShift).Int("work_limit", int(op.WorkLimit)).
		Identity(op.Identity)
}
