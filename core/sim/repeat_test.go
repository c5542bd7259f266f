package sim_test

import (
	"fmt"
	"testing"

	"vqtc/core"
	"vqtc/core/tensor"
)

// withOtherValues is an einsum with the same plan and the same strides.
func (e einsum) withOtherValues(d dice) *einsum {
	e.operands, e.memories = append([]operand{}, e.operands...), make([]*memory, e.ranks)
	for i := range e.operands {
		if e.operands[i].values = noise(d.Uint64()); e.sameArray && i == 1 {
			e.operands[i].values = e.operands[0].values
		}
	}
	if d.oneIn(2) {
		e.alpha *= 3
	}
	e.sums = e.product()
	return &e
}

// A kept call must leave nothing of its last run in the next, whatever came between the two.
func TestKeptCallsTakeOtherValues(t *testing.T) {
	for seed := range uint64(60) {
		d := newDice(seed, 3)
		ranks := d.from(1, 4)
		einsums := []*einsum{d.einsum(ranks), d.einsum(ranks)}
		var calls []*call
		for _, which := range []int{0, 0, 1, 0, 1} {
			calls = append(calls, newEinsumCall(einsums[which].withOtherValues(d)))
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			j := newJob(ranks, seed)
			must(t, j.runCalls(calls...))
			for _, c := range calls {
				succeeded(t, c)
			}
			must(t, j.checkClean())
		})
	}
}

func TestTheCommitTakesAnAgreementOnlyWhereRanksReservedForDifferentOptions(t *testing.T) {
	const creation = 2
	for lean, agreements := range map[bool]int{false: 2, true: 3} {
		e := &einsum{ranks: 2, alpha: 1, limits: make([]int, 2)}
		e.extents['i'], e.extents['j'], e.extents['k'] = 90, 90, 600
		e.operands, e.out = []operand{{labels: "ki", values: noise(1)}, {labels: "kj", values: noise(2)}}, operand{labels: "ij", values: noise(3)}
		for i := range e.operands {
			e.operands[i].layout = core.Layout{Shape: e.shapeOf(e.operands[i].labels), Placement: splitAlong(0, 2)}
		}
		must(t, e.makePlan(core.Placement{}))
		if e.sums = e.product(); lean {
			e.limits[1] = e.census(1, 0).RequiredBytes
		}
		j, first, second := newJob(2, 1), newEinsumCall(e), newEinsumCall(e)
		votes := j.count(isNote(vote))
		must(t, j.runCalls(first, second))
		succeeded(t, first)
		succeeded(t, second)
		if must(t, j.checkClean()); *votes != creation+2*agreements {
			t.Errorf("with a lean rank %v, two calls took %d agreements", lean, *votes-creation)
		}
	}
}

func splitAlong(axis, parts int) core.Placement {
	return core.Placement{Kind: tensor.SplitAxis, Splits: [2]tensor.AxisSplit{{Axis: axis, Parts: parts}}}
}
