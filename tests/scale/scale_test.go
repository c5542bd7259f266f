// Package scale holds the planner's schedules for thousands of ranks to the traffic of the best
// grid algorithm. Nothing is run: the figures are counted. `go test -v` prints the rows of
// the table in docs/scale.md.
package scale

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"vqtc/core"
	"vqtc/core/tensor"
)

const (
	memoryLimit = 2 << 30
	wordBytes   = 8
)

type job struct {
	name       string
	ranks      int
	subscripts string
	operands   []core.Layout
	output     core.Placement
	product
}

func layout(placement core.Placement, shape ...int) core.Layout {
	return core.Layout{DType: tensor.Float64, Shape: shape, Placement: placement}
}

func onGrid(side, firstAxis, secondAxis int) core.Placement {
	splits := [2]tensor.AxisSplit{{Axis: firstAxis, Parts: side}, {Axis: secondAxis, Parts: side}}
	return core.Placement{Kind: tensor.Grid, Splits: splits}
}

func longSum(ranks int) job {
	const k, width = 100_000_000, 100
	slabs, parts := layout(core.Placement{Kind: tensor.SplitAxis}, k, width), triple{1, 1, float64(ranks)}
	return job{
		name: "long sum", ranks: ranks, subscripts: "ki,kj->ij",
		operands: []core.Layout{slabs, slabs},
		output:   core.Placement{Kind: tensor.Root},
		product:  product{triple{width, width, k}, parts, parts, triple{1, 1, 1}},
	}
}

func square(side int) job {
	const n = 65536
	blocks, s := layout(onGrid(side, 0, 1), n, n), float64(side)
	return job{
		name: "square", ranks: side * side, subscripts: "ik,kj->ij",
		operands: []core.Layout{blocks, blocks},
		output:   blocks.Placement,
		product:  product{triple{n, n, n}, triple{s, 1, s}, triple{1, s, s}, triple{s, s, 1}},
	}
}

// ladder has its amplitudes split over their virtual axes, and its integrals over a and one more.
func ladder(side int, second rune) job {
	const occupied, virtual = 100, 1000
	s := float64(side)
	integrals := triple{1, s * s, 1}
	if second == 'c' {
		integrals = triple{1, s, s}
	}
	return job{
		name: "ladder, a and " + string(second), ranks: side * side, subscripts: "ijcd,abcd->ijab",
		operands: []core.Layout{
			layout(onGrid(side, 2, 3), occupied, occupied, virtual, virtual),
			layout(onGrid(side, 0, int(second-'a')), virtual, virtual, virtual, virtual),
		},
		output: onGrid(side, 2, 3),
		product: product{
			triple{occupied * occupied, virtual * virtual, virtual * virtual},
			triple{1, 1, s * s}, integrals, triple{1, s * s, 1},
		},
	}
}

func jobs() (all []job) {
	for _, side := range []int{8, 32, 64} {
		all = append(all, longSum(side*side), square(side), ladder(side, 'b'), ladder(side, 'c'))
	}
	return all
}

func (j job) String() string { return fmt.Sprintf("%s on %d", j.name, j.ranks) }

func (j job) plan(tb testing.TB) *core.Plan {
	plan, err := core.NewPlan(j.subscripts, j.operands, j.output, j.ranks, core.EinsumOptions{})
	if err != nil {
		tb.Fatal(err)
	}
	return plan
}

func censusOf(tb testing.TB, plan *core.Plan, rank int) core.Census {
	census, err := plan.Census(core.Question{Rank: rank, MemoryLimit: memoryLimit, Threads: 1})
	if err != nil || !census.Fits {
		tb.Fatalf("rank %d needs %d bytes; error: %v", rank, census.RequiredBytes, err)
	}
	return census
}

// sampled has every rank of a small job. Of a large one it has the ends, the powers of two, which
// merge the most of a tree, and a few at random.
func sampled(ranks int) (sample []int) {
	random := rand.New(rand.NewPCG(1, uint64(ranks)))
	for rank := range ranks {
		if ranks <= 64 || rank&(rank-1) == 0 || rank == ranks-1 || random.IntN(ranks) < 6 {
			sample = append(sample, rank)
		}
	}
	return sample
}

func TestBusiestRank(t *testing.T) {
	for _, j := range jobs() {
		t.Run(j.String(), func(t *testing.T) {
			plan := j.plan(t)
			var words, flops float64
			var bytes int
			for _, rank := range sampled(j.ranks) {
				census := censusOf(t, plan, rank)
				words = max(words, float64(max(census.SentBytes, census.ReceivedBytes))/wordBytes)
				flops, bytes = max(flops, census.Flops), max(bytes, census.CensusBytes)
			}
			grid, fewest := j.bestGrid(j.ranks, memoryLimit/wordBytes)
			allowed := 2*fewest + j.treeWords(grid)
			balance := flops / (2 * j.extent.m * j.extent.n * j.extent.k / float64(j.ranks))
			t.Log(censusOf(t, plan, 0).Route)
			t.Logf("| %s | %d | %.3g | %g×%g×%g | %.2f | %.2f | %.3f | %d |",
				j.name, j.ranks, words, grid.m, grid.n, grid.k, words/fewest, allowed/fewest, balance, bytes>>20)
			if words > allowed {
				t.Errorf("the busiest rank moves %.3g words; at most %.3g are allowed", words, allowed)
			}
			if balance < 1 || balance > 1.15 {
				t.Errorf("the busiest rank has %.3f times the mean flops", balance)
			}
		})
	}
}

// BenchmarkPlanning times what one rank does before it can run. It gives no limit, which would have
// this one process check every rank's census.
func BenchmarkPlanning(b *testing.B) {
	for _, j := range jobs() {
		b.Run(j.String(), func(b *testing.B) {
			for b.Loop() {
				if _, err := j.plan(b).Census(core.Question{Rank: j.ranks / 2}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
