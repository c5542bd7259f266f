package sim_test

import (
	"flag"
	"testing"
	"time"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/sim"
	"vqtc/core/tensor"
)

var briefSeeds = flag.Uint64("brief-seeds", 340, "how many seeds TestEveryTroubleOnBriefRepeats runs")

// briefProduct is ki,kj->ij on a few numbers. Split along i, it needs no messages.
func briefProduct(t *testing.T, ranks, depth int, split byte, output core.Placement, newOutput bool) *einsum {
	e := &einsum{ranks: ranks, alpha: 1, newOutput: newOutput, limits: make([]int, ranks)}
	e.extents['i'], e.extents['j'], e.extents['k'] = ranks, 2, depth
	e.operands, e.out = []operand{{labels: "ki", values: noise(1)}, {labels: "kj", values: noise(2)}}, operand{labels: "ij", values: noise(3)}
	along := func(axis int) core.Placement {
		return core.Placement{Kind: tensor.SplitAxis, Splits: [2]tensor.AxisSplit{{Axis: axis, Parts: ranks}}}
	}
	placements := [2]core.Placement{along(0), along(0)}
	if split == 'i' {
		placements, output = [2]core.Placement{along(1)}, along(0)
	}
	for i := range e.operands {
		e.operands[i].layout = core.Layout{Shape: e.shapeOf(e.operands[i].labels), Placement: placements[i]}
	}
	must(t, e.makePlan(output))
	e.sums = e.product()
	return e
}

func repeats(e *einsum, count int) (calls []*call) {
	for range count {
		calls = append(calls, newEinsumCall(e))
	}
	return calls
}

func TestABriefRepeatTakesOneAgreementUnlessItSendsData(t *testing.T) {
	for _, test := range []struct {
		ranks      int
		split      byte
		newOutput  bool
		agreements int
	}{
		{2, 'i', true, 1}, {2, 'k', false, 2}, {2, 'k', true, 2},
		{smallGroup, 'k', false, 2}, {smallGroup + 1, 'k', false, 2}, {smallGroup + 1, 'i', false, 1},
	} {
		j, calls := newJob(test.ranks, 1), repeats(briefProduct(t, test.ranks, 256*test.ranks, test.split, core.Placement{}, test.newOutput), 2)
		repeated := func(m *sim.Message) bool { return calls[0].endings[m.From].returned }
		votes := j.count(func(m *sim.Message) bool { return between(1, 0, isNote(vote))(m) && repeated(m) })
		verdicts := j.count(func(m *sim.Message) bool { return isNote(verdict)(m) && repeated(m) })
		must(t, j.runCalls(calls...))
		if succeeded(t, calls[1]); *votes != test.agreements || (*verdicts == 0) != (test.ranks <= smallGroup) {
			t.Errorf("%+v: it took %d votes and %d verdicts", test, *votes, *verdicts)
		}
		must(t, j.checkClean())
	}
}

// The late rank finds every other's vote, and none of them has a failure in it.
func TestARankThatComesTooLateForABriefRepeatFailsLikeTheOthers(t *testing.T) {
	for seed := range uint64(20) {
		ranks := 2 + int(seed)%3
		j, calls := newJob(ranks, seed), repeats(briefProduct(t, ranks, 8, 'i', core.Placement{}, false), 2)
		j.setTimeout(time.Second)
		calls[1].prepareRun = func(h *host, _ *memory, _ *core.RunOptions) error { delayRank(1, 3*time.Second)(h); return nil }
		must(t, j.runCalls(calls...))
		succeeded(t, calls[0])
		failed(t, calls[1], fault.Timeout, "rank 1 did not answer")
	}
}

// Here ranks are in the next call, or have closed, while others are still in the last.
func TestEveryTroubleOnBriefRepeats(t *testing.T) {
	count := *briefSeeds
	if testing.Short() {
		count = min(count, 60)
	}
	for seed := range count {
		d := newDice(seed, 4)
		ranks, output := d.from(2, smallGroup+1), core.Placement{}
		if d.oneIn(2) {
			output = core.Placement{Kind: tensor.Root, Root: d.IntN(ranks)}
		}
		e := briefProduct(t, ranks, d.from(1, 256*ranks), "kki"[d.IntN(3)], output, d.oneIn(4))
		s := &scenario{seed: seed, ranks: ranks, calls: repeats(e, 4)}
		if err := s.run(map[string]int{}); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}
