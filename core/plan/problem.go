// Package plan is a pure function from an operation, its placement and the agreed choice among
// candidate schedules to one rank's steps and census.
package plan

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"vqtc/core/fault"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// The tensors of a problem.
const (
	Left  = kernel.Left
	Right = kernel.Right
	Out   = kernel.Out
)

// Broadcast is the label of an axis of extent 1 that stands for a longer one.
const Broadcast = -1

// Label is one index of a contraction.
type Label struct {
	Name   rune
	Extent int
	Role   kernel.Role // unless it is summed
}

// Tensor is an operand or the output.
type Tensor struct {
	Labels    []int // by axis
	DType     tensor.DType
	Conjugate bool
	// Spread names its sides by label, and Axes gives the axis of each.
	tensor.Spread
	Axes [2]int
	// Feed is nil for a tensor that is in memory.
	Feed *Feed
	has  uint64
}

// Has reports whether one of the tensor's axes has the label.
func (t *Tensor) Has(label int) bool { return t.has>>label&1 != 0 }

// Problem is one contraction of two operands, in which every summed label counts as shared.
type Problem struct {
	// Labels has the Free ones first, by role, and then the summed ones in the order of k.
	Labels  []Label
	Free    int
	K       int
	Tensors [3]Tensor
	Ranks   int

	Summation tensor.Summation
	// Copies says that there is no right operand and no arithmetic.
	Copies bool
	// Symmetry is what holds if both operands turn out to be one array.
	Symmetry kernel.Symmetry

	// Streamed operands come from a provider, once and in the order of k, and must be finite. They
	// share one spread, and the output is a new array.
	Streamed bool
	Executor Executor
	Shift    int

	// feeds has each feed once, a maker's before that of what it makes.
	feeds       []fed
	fedAlongSum bool
	// outer is the free label whose tiles change most slowly. The others follow in their order.
	outer int

	Manifest    wire.Manifest
	identity    *tensor.Identity
	v1          wire.Codec
	headerBytes int
}

func (p *Problem) complete() {
	p.K, p.headerBytes = 1, wire.BulkHeaderBytes
	for _, label := range p.Labels[p.Free:] {
		p.K *= label.Extent
	}
	for of := range p.Tensors {
		for _, label := range p.Tensors[of].Labels {
			if label != Broadcast {
				p.Tensors[of].has |= 1 << label
			}
		}
	}
}

// Operands is the number of operands.
func (p *Problem) Operands() int { return 2 - ints.Bit(p.Copies) }

// DType is the type of the sums.
func (p *Problem) DType() tensor.DType { return p.Tensors[Out].DType }

// Stream is how the rows of streamed operands are divided among the ranks.
func (p *Problem) Stream() *tensor.Split { return &p.Tensors[Left].Sides[0].Split }

// Codec frames the messages of one run, which is told from others by its round.
func (p *Problem) Codec(round int) wire.Codec {
	if p.v1 != nil {
		return p.v1
	}
	return wire.NewBulk(p.identity, uint64(round))
}

// CheckRank refuses a rank that the problem does not have.
func (p *Problem) CheckRank(rank int) error {
	if rank < 0 || rank >= p.Ranks {
		return fault.New(fault.Argument, "rank is %d, but the operation's ranks are 0 to %d", rank, p.Ranks-1)
	}
	return nil
}

func checkRanks(ranks int) error {
	if ranks < 1 {
		return fault.New(fault.Argument, "ranks must be at least 1, but is %d", ranks)
	} else if ranks > MaxRanks {
		return fault.New(fault.Limit, "%d ranks are over the limit of %d", ranks, MaxRanks)
	}
	return nil
}

// Inner is the number of values of k for each index of a summed label.
func (p *Problem) Inner(label int) int {
	count := 1
	for _, inner := range p.Labels[label+1:] {
		count *= inner.Extent
	}
	return count
}

// nests reports whether the tiles along one free label change faster than those along another.
func (p *Problem) nests(inner, outer int) bool {
	return inner != p.outer && (outer == p.outer || inner > outer)
}

// Twin is the column label that pairs with a row label under symmetry, or the other way round.
func (p *Problem) Twin(label int) int {
	pairs := 0
	for _, l := range p.Labels[:p.Free] {
		pairs += ints.Bit(l.Role == kernel.Row)
	}
	return label + pairs*[...]int{0, 1, -1}[p.Labels[label].Role]
}

// sizesText shows a list of one size per rank in a manifest, which has no room for a long one.
func sizesText(sizes []int) string {
	const mostShown = 16
	if len(sizes) <= mostShown {
		return fmt.Sprint(sizes)
	}
	var encoded []byte
	for _, size := range sizes {
		encoded = binary.AppendVarint(encoded, int64(size))
	}
	return fmt.Sprintf("sizes with SHA-256 %x", sha256.Sum256(encoded))
}
