// Package plan is a pure function from an operation, its placement and the agreed choice among
// candidate schedules to one rank's steps and census.
package plan

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"vqtc/core/fault"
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

// Problem is an operation that has been checked, with its defaults filled in.
type Problem struct {
	Operation
	Manifest wire.Manifest
	// Placement divides the rows among the ranks.
	Placement tensor.Split

	v1          wire.Codec
	headerBytes int
}

// NewProblem checks an operation and takes a copy of it.
func NewProblem(op Operation) (*Problem, error) {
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

	p := &Problem{Operation: op, Manifest: op.manifest(), headerBytes: wire.BulkHeaderBytes}
	switch op.Owners {
	case tensor.Cyclic:
		p.Placement = tensor.CyclicSplit(op.Rows, op.Active, 1)
	case tensor.Block:
		p.Placement = tensor.EvenSplit(op.Rows, op.Active)
	case tensor.Counted:
		p.Placement = tensor.SlabSplit(op.RowCounts)
	}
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
	return p, nil
}

// Codec frames the messages of one run, which is told from others by its round.
func (p *Problem) Codec(round int) wire.Codec {
	if p.v1 != nil {
		return p.v1
	}
	return wire.NewBulk(p.Identity, uint64(round))
}

// CheckRank refuses a rank that the operation does not have.
func (p *Problem) CheckRank(rank int) error {
	if rank < 0 || rank >= p.Ranks {
		return fault.New(fault.Argument, "rank is %d, but the operation's ranks are 0 to %d", rank, p.Ranks-1)
	}
	return nil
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
	switch {
	case op.Ranks < 1:
		return fault.New(fault.Argument, "ranks must be at least 1, but is %d", op.Ranks)
	case op.Ranks > MaxRanks:
		return fault.New(fault.Limit, "%d ranks are over the limit of %d", op.Ranks, MaxRanks)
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
	const mostShown = 16
	switch {
	case op.Owners == tensor.Cyclic:
		return "cyclic"
	case op.Owners == tensor.Block:
		return "block"
	case len(op.RowCounts) <= mostShown:
		return fmt.Sprint(op.RowCounts)
	}
	var counts []byte
	for _, count := range op.RowCounts {
		counts = binary.AppendVarint(counts, int64(count))
	}
	return fmt.Sprintf("row counts with SHA-256 %x", sha256.Sum256(counts))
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
