package sim_test

import (
	"slices"
	"testing"
	"time"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/sim"
	"vqtc/core/tensor"
)

// productCall is out = ik,kj->ij + beta*out on three ranks, where k is split in one operand and
// the other is replicated, so that data must move.
func productCall(t *testing.T, newOutput bool) *call { return productOfSides(t, newOutput, 5, 4) }

// longProductCall has sums that are too large for short messages.
func longProductCall(t *testing.T, newOutput bool) *call { return productOfSides(t, newOutput, 32, 31) }

func productOfSides(t *testing.T, newOutput bool, i, j int) *call {
	e := &einsum{ranks: 3, alpha: 1, beta: 2, newOutput: newOutput, limits: make([]int, 3)}
	if newOutput {
		e.beta = 0
	}
	e.extents['i'], e.extents['j'], e.extents['k'] = i, j, 900
	e.operands = []operand{{labels: "ik", values: noise(1)}, {labels: "kj", values: noise(2)}}
	e.operands[0].layout = core.Layout{Shape: e.shapeOf("ik"), Placement: core.Placement{
		Kind: tensor.SplitAxis, Splits: [2]tensor.AxisSplit{{Axis: 1, Parts: 3}}}}
	e.operands[1].layout = core.Layout{Shape: e.shapeOf("kj")}
	e.out = operand{labels: "ij", values: noise(3)}
	must(t, e.makePlan(core.Placement{}))
	e.sums = e.product()
	return newEinsumCall(e)
}

func TestDamageIsRecoverableOnlyForANewOutput(t *testing.T) {
	j, c := newJob(3, 1), longProductCall(t, true)
	j.Tamper = sim.Once(isData, sim.Corrupt(1100))
	j.runAndRecover(t, c)
	failed(t, c, fault.Message, "damaged")

	j, c = newJob(3, 1), longProductCall(t, false)
	next := c.again()
	j.Tamper = sim.Once(isData, sim.Corrupt(1100))
	must(t, j.runCalls(c, next))
	failed(t, c, fault.Transport, "damaged", "partly written")
	failed(t, next, fault.Transport)
	must(t, j.checkClean())
}

func TestCancellationWaitsForTheEndOncePastTheCommitPoint(t *testing.T) {
	for _, test := range []struct{ newOutput, lateRank, cancelled bool }{{false, false, false}, {true, false, true}, {false, true, true}} {
		j, c := newJob(3, 1), longProductCall(t, test.newOutput)
		if test.lateRank {
			c.prepareRun = func(h *host, _ *memory, _ *core.RunOptions) error { delayRank(2, 300*time.Millisecond)(h); return nil }
		} else {
			j.After(300*time.Millisecond, j.Hold(sim.Delivery, isData).Release)
		}
		c.poll = func(*host) error { return errHost }
		if j.runAndRecover(t, c); test.cancelled {
			failed(t, c, fault.Cancelled)
		} else {
			succeeded(t, c)
		}
	}
}

func TestReplicasThatDifferLeaveOutUntouched(t *testing.T) {
	for name, spoil := range map[string]func(*memory) *float64{
		"operand 1": func(m *memory) *float64 { return &m.arena[m.operands[1].lanes[7]] },
		"out":       func(m *memory) *float64 { return &m.arena[m.out.lanes[7]] },
	} {
		c := productCall(t, false)
		c.prepareRun = func(h *host, m *memory, _ *core.RunOptions) error {
			if h.id == 2 {
				*spoil(m) *= 2
				m.before = slices.Clone(m.arena)
			}
			return nil
		}
		newJob(3, 1).runAndRecover(t, c)
		failed(t, c, fault.Disagreement, "rank 2", name, "split=")
	}
}
