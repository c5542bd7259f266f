package sim_test

import (
	"fmt"
	"testing"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/sim"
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
	for seed := range uint64(100) {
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

// sumOnTwoRanks is ki,kj->ij with k split, for an output of that side.
func sumOnTwoRanks(t *testing.T, side int, newOutput bool) *einsum {
	e := &einsum{ranks: 2, alpha: 1, newOutput: newOutput, limits: make([]int, 2)}
	e.extents['i'], e.extents['j'], e.extents['k'] = side, side, 512
	e.operands, e.out = []operand{{labels: "ki", values: noise(1)}, {labels: "kj", values: noise(2)}}, operand{labels: "ij", values: noise(3)}
	for i := range e.operands {
		e.operands[i].layout = core.Layout{Shape: e.shapeOf(e.operands[i].labels), Placement: core.Placement{
			Kind: tensor.SplitAxis, Splits: [2]tensor.AxisSplit{{Parts: 2}}}}
	}
	must(t, e.makePlan(core.Placement{}))
	e.sums = e.product()
	return e
}

func TestTheCommitTakesAnAgreementOnlyWhereRanksReservedForDifferentOptions(t *testing.T) {
	const creation = 2
	for lean, agreements := range map[bool]int{false: 2, true: 3} {
		e := sumOnTwoRanks(t, 90, false)
		if lean {
			e.limits[1] = e.census(1, 0).RequiredBytes
		}
		j, first, second := newJob(2, 1), newEinsumCall(e), newEinsumCall(e)
		votes := j.count(between(1, 0, isNote(vote)))
		must(t, j.runCalls(first, second))
		succeeded(t, first)
		succeeded(t, second)
		if must(t, j.checkClean()); *votes != creation+2*agreements {
			t.Errorf("with a lean rank %v, two calls took %d agreements", lean, *votes-creation)
		}
	}
}

// The kind of the note before a short message, and its length.
const short, shortHeading = 11, 29

func TestATinyProductNeedsNoCredits(t *testing.T) {
	j, c := newJob(2, 1), newEinsumCall(sumOnTwoRanks(t, 2, false))
	shorts, credits, data := j.count(isNote(short)), j.count(isNote(credit)), j.count(isData)
	must(t, j.runCalls(c))
	if succeeded(t, c); *shorts == 0 || *credits+*data != 0 {
		t.Errorf("it took %d short messages, %d credits and %d long messages", *shorts, *credits, *data)
	}
}

func TestADamagedShortMessageIsRefusedLikeALongOne(t *testing.T) {
	for name, damage := range map[string]sim.Tamper{
		"its header": sim.Corrupt(8 * (shortHeading + 20)), "its payload": sim.Corrupt(8 * (shortHeading + 130)),
		"cut": sim.Truncate(shortHeading + 140), "longer": sim.Extend(8),
	} {
		t.Run(name, func(t *testing.T) {
			j, first := newJob(2, 1), newEinsumCall(sumOnTwoRanks(t, 2, true))
			second, third := first.again(), first.again()
			j.Tamper = sim.Once(func(m *sim.Message) bool { return isNote(short)(m) && first.endings[m.From].returned }, damage)
			must(t, j.runCalls(first, second, third))
			succeeded(t, first)
			failed(t, second, fault.Message, "damaged")
			succeeded(t, third)
			must(t, j.checkClean())
		})
	}
}
