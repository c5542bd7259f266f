package sim_test

import (
	"strings"
	"testing"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// The 3-row fixture, and its products T = L^T R and H = L^H R, all in Gaussian integers.
var (
	fixtureRows = [2][3][]complex128{
		{{1 + 2i, 3 - 1i}, {-2 + 1i, 4 + 3i}, {2 - 3i, -1 + 2i}},
		{{2 - 1i, -3 + 2i, 1 + 4i}, {1 + 3i, 2 - 2i, -4 + 1i}, {3 + 2i, -1 - 4i, 2 + 1i}},
	}
	fixtureT = []float64{11, -7, -23, -3, 7, -4, -7, 14, 16, 9, -16, 6}
	fixtureH = []float64{1, 1, 5, -1, 19, 12, 21, 0, -16, -5, -14, 24}
)

func fixtureValues(side, row, column int) complex128 { return fixtureRows[side][row][column] }

// route is an operation on four ranks, the last of which owns no row and no output.
type route struct {
	name string
	op   operation
	// text is how the report of the admitted plan starts.
	text string
	// tag is the stream on which rank 1 sends several messages to one peer.
	tag int
}

const (
	routeRanks = 4
	emptyRank  = 3
)

var routes = []route{
	{"owner", operation{Rows: 9, Left: 2, Right: 3, Executor: plan.Owner}, "one wire v1 packet", sumsTag},
	{"shifted", operation{Rows: 9, Left: 2, Right: 3, Executor: plan.Owner, ExecutorShift: 1}, "one wire v1 packet", rowsTag},
	{"rows", operation{Rows: 600, Left: 1, Right: 3}, "rows to the output's owner", rowsTag},
	{"blocks", operation{Rows: 400, Left: 64, Right: 48}, "rows to the owners of", rowsTag},
	{"tree", operation{Rows: 6144, Left: 12, Right: 3, Summation: tensor.Pairwise, Owners: tensor.Counted,
		RowCounts: []int{2304, 1792, 2048, 0}}, "partials up the tree", sumsTag},
}

// call returns the route's operation at value epoch 7 and placement epoch 2, under the least caps.
func (r route) call() *call {
	op := r.op
	op.Ranks, op.Active = routeRanks, emptyRank
	op.Identity = tensor.DefaultIdentity(op.Rows, op.Left, op.Right, op.DType, op.Adjoint)
	op.Identity.ValueEpoch, op.Identity.PlacementEpoch = 7, 2
	c := newCall(op, noise(1))
	c.prepare = leastCap
	return c
}

func leastCap(h *host, op *operation, options *core.SessionOptions) (err error) {
	options.Cap, err = core.RequiredBytes(*op, h.id, options.ProviderBytes)
	return err
}

func onEachRoute(t *testing.T, test func(t *testing.T, r route, c *call)) {
	for _, r := range routes {
		t.Run(r.name, func(t *testing.T) { test(t, r, r.call()) })
	}
}

func succeeded(t *testing.T, c *call) {
	t.Helper()
	if failure := outcomeOf(t, c); failure != nil {
		t.Fatalf("the call failed: %v", failure)
	}
}

// failed requires one error on all ranks that returned, with that code and those phrases.
func failed(t *testing.T, c *call, code fault.Code, phrases ...string) {
	t.Helper()
	_ = failureOf(t, c, code, phrases...)
}

func failureOf(t *testing.T, c *call, code fault.Code, phrases ...string) *fault.Error {
	t.Helper()
	failure := outcomeOf(t, c)
	if failure == nil || failure.Code != code {
		t.Fatalf("got %#v, want code %d", failure, code)
	}
	contains(t, failure.Error(), phrases...)
	return failure
}

func outcomeOf(t *testing.T, c *call) *fault.Error {
	t.Helper()
	failure, err := c.agreed(nil)
	must(t, err)
	for _, e := range c.endings {
		if e.returned {
			return failure
		}
	}
	t.Fatal("no rank returned from the call")
	return nil
}

func contains(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q lacks %q", text, phrase)
		}
	}
}

// runAndRecover makes the call, and then requires that the same context still works, closes
// cleanly and leaves no memory behind.
func (j *job) runAndRecover(t *testing.T, c *call) {
	t.Helper()
	next := newCall(operation{Rows: 20, Left: 2, Right: 2, Ranks: len(j.hosts)}, noise(2))
	must(t, j.runCalls(c, next))
	succeeded(t, next)
	must(t, j.checkClean())
}

func (c *call) rowsRead() (count int) {
	for _, e := range c.endings {
		count += len(e.rows)
	}
	return count
}
