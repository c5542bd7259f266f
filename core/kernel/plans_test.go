package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"pgregory.net/rapid"
)

// The estimate picks few of the plans for products this small, so each is forced in turn.
func TestEveryPlanGivesTheDefinedBits(t *testing.T) {
	overSets(t, func(t *rapid.T, random *rand.Rand, set *Set) {
		e := drawExample(t, random, set, true)
		defer e.team.Disband()
		out := e.arrays[Out]
		target := Target{Data: unsafe.Pointer(&out.values[out.start]), DType: out.dtype(), Alpha: 1, Streams: random.IntN(2) == 0}
		old := slices.Clone(out.values)
		e.team.take(&e.product, &target, nil)
		j := e.team.job
		j.signature.count = 0 // no later product may take a forced plan
		candidates := j.candidates(nil)
		j.adopt(candidates[random.IntN(len(candidates))].choice)
		for i, loop := range j.loops {
			if random.IntN(3) == 0 && !j.follows(i) {
				j.resize(i, 1+random.IntN(loop.Extent))
			}
		}
		j.fit(1)
		j.count, j.claim, j.threads, j.byLeaves, j.plans = j.blocks(), 1, len(e.team.workers), false, j.plans+1
		if err := e.team.run(summing); err != nil {
			t.Fatalf("%v in %s", err, e.describe)
		}
		e.check(t, old, func(sum, _ complex128) complex128 { return sum })
	})
}

// Only planning is done, so the products can be of any size.
func TestEveryPlanFitsItsWorkspace(t *testing.T) {
	overSets(t, func(t *rapid.T, random *rand.Rand, set *Set) {
		e := drawExample(t, random, set, true)
		e.team.Disband()
		p, sides := &e.product, [...]int{1, e.product.Operands[Left].DType.Lanes(), e.product.DType().Lanes()}
		factor := 1 + random.IntN(int(math.Pow(1e7, 1/float64(1+len(p.Loops)))))
		for i := range p.Loops {
			p.Loops[i].Extent *= factor
			sides[p.Loops[i].Role] = min(sides[p.Loops[i].Role]*p.Loops[i].Extent, 1<<18)
		}
		shape := Shape{Batch: sides[Batch], Rows: sides[Row], Columns: sides[Column], Depth: p.K.End, Whole: true}
		threads, j := 1+random.IntN(16), &job{product: p, target: &Target{DType: p.DType(), Alpha: 1}}
		j.set, j.caches, j.workspace, j.planning = set, caches, shape.Workspace(threads, random.IntN(2) == 0), new(planning)
		if j.plan(threads); j.fullness() > 1 {
			t.Fatalf("blocks of %v do not fit, in %+v", j.size[:len(j.loops)], *p)
		}
	})
}
