package scale

import "math"

// A contraction is the matrix product C[m,n] = A[m,k] B[k,n]. A triple has a number for each of
// m, n and k: their extents, or the parts into which they are cut.
type triple struct{ m, n, k float64 }

// product is a contraction with the cuts that its three matrices lie in.
type product struct {
	extent  triple
	a, b, c triple
}

// block gives the words in one block of a matrix under a grid, and how many of them a rank may
// own already if the matrix lies in other cuts.
func block(rows, columns float64, grid, cuts [2]float64) (words, owned float64) {
	whole := rows * columns
	return whole / grid[0] / grid[1], whole / max(grid[0], cuts[0]) / max(grid[1], cuts[1])
}

// wordsOn counts what a rank receives in the textbook algorithm on a 3D grid, which is 2D where a
// side is 1: it gathers its blocks of A and B, takes part in a reduce-scatter of its block of C,
// and collects the part of C that it is to hold. Panels of A and B are taken to need no memory.
func (p product) wordsOn(grid triple) (received, memory float64) {
	e := p.extent
	a, ownA := block(e.m, e.k, [2]float64{grid.m, grid.k}, [2]float64{p.a.m, p.a.k})
	b, ownB := block(e.k, e.n, [2]float64{grid.k, grid.n}, [2]float64{p.b.k, p.b.n})
	c, ownC := block(e.m, e.n, [2]float64{grid.m, grid.n}, [2]float64{p.c.m, p.c.n})
	reduced, held := c/grid.k, e.m*e.n/p.c.m/p.c.n
	if grid.k > 1 || ownC < c {
		memory = c // otherwise the sums are made in the caller's output
	}
	return (a - ownA) + (b - ownB) + (c - reduced) + (held - min(ownC, reduced)), memory
}

// bestGrid tries every grid of that many ranks that fits the memory, which is in words.
func (p product) bestGrid(ranks int, memory float64) (best triple, fewest float64) {
	fewest = math.Inf(1)
	for m := 1; m <= ranks; m++ {
		for n := 1; m*n <= ranks; n++ {
			if ranks%(m*n) != 0 {
				continue
			}
			grid := triple{float64(m), float64(n), float64(ranks / (m * n))}
			if words, needed := p.wordsOn(grid); needed < memory && words < fewest {
				best, fewest = grid, words
			}
		}
	}
	return best, fewest
}

// treeWords is what the fixed order of additions may move on top where a grid cuts k: two blocks of
// C for each level of a rank's subtrees, and the one leaf of rows that straddles two ranks.
func (p product) treeWords(grid triple) float64 {
	if grid.k == 1 {
		return 0
	}
	const leaf = 256
	rows, columns := p.extent.m/grid.m, p.extent.n/grid.n
	return 2*math.Log2(p.extent.k/grid.k/leaf)*rows*columns + leaf*(rows+columns)
}
