package sim_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/plan"
	"vqtc/core/sim"
	"vqtc/core/tensor"
)

func TestTheRoutesAreTheOnesNamed(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route, c *call) {
		newJob(routeRanks, 1).runAndRecover(t, c)
		succeeded(t, c)
		contains(t, c.endings[0].report.Route, r.text)
	})
}

func TestOnlyTheAdjointFlagConjugates(t *testing.T) {
	for _, layout := range []operation{
		{Ranks: 1}, {Ranks: 2}, {Ranks: 3}, {Ranks: 4}, {Ranks: 3, Active: 2}, {Ranks: 3, Active: 2, OutputOwner: 2},
	} {
		for _, executor := range []operation{
			{Executor: plan.Owner}, {Executor: plan.Owner, ExecutorShift: 1}, {}, {Summation: tensor.Pairwise},
		} {
			for adjoint, want := range map[bool][]float64{false: fixtureT, true: fixtureH} {
				op := layout
				op.Rows, op.Left, op.Right, op.Adjoint = 3, 2, 3, adjoint
				op.Executor, op.ExecutorShift, op.Summation = executor.Executor, executor.ExecutorShift, executor.Summation
				c := newCall(op, fixtureValues)
				newJob(op.Ranks, 1).runAndRecover(t, c)
				if succeeded(t, c); !slices.Equal(c.endings[op.OutputOwner].lanes, want) {
					t.Errorf("%+v gives %v", op, c.endings[op.OutputOwner].lanes)
				}
			}
		}
	}
}

func TestAFailingProviderStopsEveryRank(t *testing.T) {
	onEachRoute(t, func(t *testing.T, _ route, c *call) {
		j, alarmed := newJob(routeRanks, 1), map[int]bool{}
		j.count(func(m *sim.Message) bool { // a rank passes an alarm on as soon as it hears of it
			alarmed[m.From] = alarmed[m.From] || isNote(alarm)(m)
			return false
		})
		c.maxRows, c.onRows = 1, func(h *host, rows *core.Rows) error {
			if alarmed[h.id] {
				t.Errorf("rank %d asked for row %d after the alarm", h.id, rows.First)
			}
			if h.id == 1 {
				return errHost
			}
			h.Sleep(time.Second)
			return nil
		}
		j.runAndRecover(t, c)
		failed(t, c, fault.Provider, fmt.Sprintf("rank 1: row %d: %v", ownedRows(c.op, 1)[0], errHost))
		if len(c.endings[1].rows) != 1 || c.rowsRead() > 8 {
			t.Errorf("%d rows were read, on rank 1 %v", c.rowsRead(), c.endings[1].rows)
		}
	})
}

func TestANonFiniteRowIsNamedWhereverItIsMultiplied(t *testing.T) {
	onEachRoute(t, func(t *testing.T, _ route, c *call) {
		bad, values := ownedRows(c.op, 2)[2], c.values
		c.values = func(side, row, column int) complex128 {
			if side == 1 && row == bad && column == 2 {
				return complex(1, math.Inf(1))
			}
			return values(side, row, column)
		}
		newJob(routeRanks, 1).runAndRecover(t, c)
		failed(t, c, fault.NonFinite, fmt.Sprintf("rank 2: row %d: the right row", bad))
	})
}

func TestOverflowOfFiniteRowsIsRefused(t *testing.T) {
	onEachRoute(t, func(t *testing.T, _ route, c *call) {
		// No rank's own rows overflow, so only a receiver can notice.
		large := math.Sqrt(1.1 * (math.MaxFloat64 / float64(c.op.Rows)))
		c.values = func(int, int, int) complex128 { return complex(large, 0) }
		newJob(routeRanks, 1).runAndRecover(t, c)
		failed(t, c, fault.NonFinite, "overflowed")
	})
}

func TestTheExactCapIsAdmittedAndOneByteLessIsNot(t *testing.T) {
	onEachRoute(t, func(t *testing.T, _ route, exact *call) {
		for short := range routeRanks {
			c := exact.again()
			c.prepare = func(h *host, op *operation, options *core.SessionOptions) error {
				options.ProviderBytes = 80
				err := leastCap(h, op, options)
				if h.id == short {
					options.Cap--
				}
				return err
			}
			j, next := newJob(routeRanks, 1), exact.again()
			must(t, j.runCalls(c, next))
			must(t, j.checkClean())
			succeeded(t, next)
			failure, required := failureOf(t, c, fault.Admission), next.endings[short].cap+80
			if failure.Rank != short || failure.RequiredBytes != required || failure.Cap != required-1 || c.rowsRead() != 0 {
				t.Errorf("%#v after %d rows, where rank %d needs %d", failure, c.rowsRead(), short, required)
			}
		}
	})
}

func TestOneRanksBadRequestIsRefusedBeforeAnyRowIsRead(t *testing.T) {
	type id = tensor.Identity
	withIdentity := func(change func(*id)) func(*operation) {
		return func(op *operation) {
			op.Identity = op.Identity.Clone()
			change(op.Identity)
		}
	}
	onEachRoute(t, func(t *testing.T, _ route, good *call) {
		for _, bad := range []struct {
			code   fault.Code
			phrase string
			change func(*operation)
		}{
			{fault.Argument, "source token", withIdentity(func(id *id) { id.Left.Source.Serial = 0 })},
			{fault.Conflict, "already known", withIdentity(func(id *id) { id.Right.Domains[0].Begin = 1 })},
			{fault.Limit, "2^64-1", withIdentity(func(id *id) { id.Left.Domains[0].Step = 1 << 63 })},
			{fault.Limit, "work limit", func(op *operation) { op.WorkLimit = uint64(op.Rows*(op.Left*op.Right+1) - 1) }},
			{fault.Unsupported, "wire v1", func(op *operation) { op.Executor, op.Summation = plan.Owner, tensor.Pairwise }},
			{fault.Disagreement, "value epoch is 6", withIdentity(func(id *id) { id.ValueEpoch-- })},
			{fault.Disagreement, "left frame", withIdentity(func(id *id) { id.Left.Frame.Serial++ })},
			{fault.Disagreement, "adjoint", func(op *operation) { op.Adjoint = true }},
		} {
			for _, culprit := range []int{1, emptyRank} {
				c := good.again()
				c.prepare = func(h *host, op *operation, _ *core.SessionOptions) error {
					if h.id == culprit {
						bad.change(op)
					}
					return nil
				}
				newJob(routeRanks, 1).runAndRecover(t, c)
				if failure := failureOf(t, c, bad.code, bad.phrase); failure.Rank != culprit || c.rowsRead() != 0 {
					t.Errorf("%v after %d rows", failure, c.rowsRead())
				}
			}
		}
	})
}

func raggedIdentity(parent uint64, coordinates ...uint64) *tensor.Identity {
	id := tensor.DefaultIdentity(3, len(coordinates), 3, tensor.Complex128, false)
	child := &id.Left.Domains[1]
	child.Parent = tensor.Token{NamespaceLow: 1, Serial: 1, Revision: 1}
	child.ParentCoordinate, child.Selected = parent, append([]uint64{}, coordinates...)
	id.Output.Domains[0] = *child
	return id
}

func TestRaggedKeysSurviveRepartition(t *testing.T) {
	keys := map[tensor.ValueRef]int{}
	for parent, coordinates := range [][]uint64{{4, 6}, {}, {1, 5, 3}} {
		for _, op := range []operation{{Ranks: 1}, {Ranks: 2, Executor: plan.Owner}, {Ranks: 4, Owners: tensor.Block, OutputOwner: 3}} {
			op.Rows, op.Left, op.Right, op.Identity = 3, len(coordinates), 3, raggedIdentity(uint64(parent), coordinates...)
			c := newCall(op, noise(1))
			newJob(op.Ranks, 1).runAndRecover(t, c)
			succeeded(t, c) // with exactly the child's length, and so no padding
			keys[c.endings[op.OutputOwner].value]++
		}
	}
	if len(keys) != 3 {
		t.Errorf("the keys are %v", keys)
	}

	c := newCall(operation{Rows: 3, Left: 3, Right: 3, Ranks: 2, Identity: raggedIdentity(2, 1, 5, 3)}, noise(1))
	c.prepare = func(h *host, op *operation, _ *core.SessionOptions) error {
		if h.id == 1 {
			op.Identity = raggedIdentity(2, 1, 3, 5)
		}
		return nil
	}
	newJob(2, 1).runAndRecover(t, c)
	failed(t, c, fault.Disagreement, "left axis 1 selection is 1, 3, 5")
}

func TestASerialContextNeedsNoTransport(t *testing.T) {
	context, err := core.NewContext(nil, core.Options{Threads: 1})
	must(t, err)
	h := newJob(1, 1).hosts[0] // whose transport is never used
	h.context = context
	for _, executor := range []plan.Executor{plan.Auto, plan.Owner} {
		good := newCall(operation{Rows: 3, Left: 2, Right: 3, Ranks: 1, Executor: executor}, fixtureValues)
		short, broken := good.again(), good.again()
		short.prepare = func(h *host, op *operation, options *core.SessionOptions) error {
			defer func() { options.Cap-- }()
			return leastCap(h, op, options)
		}
		good.prepare, broken.onRows = leastCap, func(*host, *core.Rows) error { return errHost }
		for _, c := range []*call{short, broken, good} {
			h.contract(c)
		}
		failed(t, short, fault.Admission)
		failed(t, broken, fault.Provider)
		if succeeded(t, good); !slices.Equal(good.endings[0].lanes, fixtureT) {
			t.Errorf("got %v", good.endings[0].lanes)
		}
	}
	if !context.Close().Clean {
		t.Error("the close was not clean")
	}
}
