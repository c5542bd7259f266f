package sim_test

import (
	"math/rand/v2"
	"slices"

	"vqtc/core"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// scenario is the program that a seed stands for: a number of ranks and a few calls.
type scenario struct {
	seed  uint64
	ranks int
	calls []*call
}

type dice struct{ *rand.Rand }

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

func (d dice) oneIn(n int) bool         { return d.IntN(n) == 0 }
func (d dice) from(least, most int) int { return least + d.IntN(most-least+1) }

// treeFanIn is the number of children at which the agreement tree gains a level.
const treeFanIn = 64

func newScenario(seed uint64) *scenario {
	d := newDice(seed, 1)
	s := &scenario{seed: seed, ranks: d.from(1, 7)}
	switch roll := d.IntN(200); {
	case roll == 0:
		s.ranks = treeFanIn + d.from(2, 12)
	case roll <= 4:
		s.ranks = d.from(17, 64)
	case roll <= 20:
		s.ranks = d.from(8, 16)
	}
	var previous *call
	for index := range d.from(2, 3) {
		switch {
		case previous != nil && d.oneIn(3): // the same shape again gives stale messages their best chance
			if previous.einsum != nil {
				previous = newEinsumCall(previous.einsum)
			} else {
				previous = d.rowCall(previous.op, index)
			}
		case d.oneIn(2):
			previous = newEinsumCall(d.einsum(s.ranks))
		default:
			previous = d.rowCall(d.operation(s.ranks), index)
		}
		s.calls = append(s.calls, previous)
	}
	return s
}

func (d dice) rowCall(op operation, index int) *call {
	if op.Executor == plan.Owner {
		// A v1 packet has no operation number, so only its epoch tells it from an earlier call's.
		op.Identity = tensor.DefaultIdentity(op.Rows, op.Left, op.Right, op.DType, op.Adjoint)
		op.Identity.ValueEpoch += uint64(index)
	}
	c := newCall(op, noise(d.Uint64()))
	c.lend, c.prepare = d.oneIn(3), d.caps(op)
	if d.oneIn(2) {
		c.maxRows = 1 + d.IntN(1<<d.IntN(10))
	}
	return c
}

func (d dice) operation(ranks int) operation {
	op := operation{
		Ranks: ranks, Active: ranks, OutputOwner: d.IntN(ranks), Adjoint: d.oneIn(2),
		Left: d.from(1, 4), Right: d.from(1, 4), Rows: d.IntN(1 << d.from(2, 12)),
	}
	if d.oneIn(3) {
		op.Active = d.from(1, ranks)
	}
	switch d.IntN(40) {
	case 0:
		op.Left = 0
	case 1:
		op.Right = 0
	case 2: // enough work that the output is divided, and a sum needs several fragments
		op.Left, op.Right, op.Rows = d.from(30, 70), d.from(30, 70), d.IntN(600)
	case 3, 4, 5, 6, 7:
		op.Left, op.Right, op.Rows = d.from(1, 24), d.from(1, 24), d.IntN(900)
	}
	if d.oneIn(4) {
		op.Executor, op.Rows = plan.Owner, op.Rows%(2*ranks+8)
		if d.oneIn(2) {
			op.ExecutorShift = d.IntN(ranks)
		}
		return op
	}
	op.DType, op.Summation, op.Owners = tensor.DType(d.IntN(2)), tensor.Summation(min(d.IntN(3), 1)), tensor.Owners(d.IntN(3))
	if op.Owners == tensor.Counted {
		op.RowCounts = d.rowCounts(op)
	}
	return op
}

// rowCounts favours empty ranks and cuts on a leaf's edge.
func (d dice) rowCounts(op operation) []int {
	cuts := []int{0, op.Rows}
	for range op.Active - 1 {
		cut := d.from(0, op.Rows)
		cuts = append(cuts, []int{cut, cut, cut - cut%256, cuts[d.IntN(len(cuts))]}[d.IntN(4)])
	}
	slices.Sort(cuts)
	counts := make([]int, op.Ranks)
	for rank := range op.Active {
		counts[rank] = cuts[rank+1] - cuts[rank]
	}
	return counts
}

// caps gives no cap, or on each rank just enough for the leanest schedule or for some other one.
func (d dice) caps(op operation) func(*host, *operation, *core.SessionOptions) error {
	rows, err := plan.NewRows(op)
	if err != nil {
		panic(err)
	}
	schedules, uncapped, providerBytes := rows.Problem.Candidates(), d.oneIn(3), d.IntN(1000)
	leanest, chosen := schedules[len(schedules)-1], schedules[d.IntN(len(schedules))]
	return func(h *host, _ *operation, options *core.SessionOptions) error {
		if options.ProviderBytes = providerBytes; !uncapped {
			options.Cap = max(leanest.Bytes(h.id, 1), chosen.Bytes(h.id, 1)) + providerBytes
		}
		return nil
	}
}
