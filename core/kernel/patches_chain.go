package kernel

import (
	"math"
	"unsafe"
)

// chainRun is the argument of the kernels that take the chains of one pairwise sum through a run of
// k. They go on from sums, which has one for each part of the left operand and of the right one.
type chainRun struct {
	sums [2][2]float64
	data [2]unsafe.Pointer
	// steps lead from one k to the next, and ahead to what is prefetched, in bytes.
	steps, ahead [2]int
	depth        int
}

// chainKernels are for real, mixed and complex operands.
type chainKernels [3]func(*chainRun)

var chainsPortable = chainKernels{chainPortable(1, 1), chainPortable(1, 2), chainPortable(2, 2)}

func chainPortable(leftParts, rightParts int) func(*chainRun) {
	return func(c *chainRun) {
		for k := range c.depth {
			for i, x := range values(c.data[Left], k*c.steps[Left], leftParts) {
				for j, y := range values(c.data[Right], k*c.steps[Right], rightParts) {
					c.sums[i][j] = math.FMA(x, y, c.sums[i][j])
				}
			}
		}
	}
}

// chains checks those kernels against the portable ones, which are scalar arithmetic.
func (c *checker) chains() bool {
	for dtypes, kernel := range c.set.chains {
		got := chainRun{sums: [2][2]float64{{1, 2}, {3, 4}}, data: [2]unsafe.Pointer{address(c.values[:]), address(c.values[1:])}, steps: [2]int{16, 24}, depth: narrowDepth}
		want := got
		kernel(&got)
		if chainsPortable[dtypes](&want); got != want {
			return false
		}
	}
	return true
}
