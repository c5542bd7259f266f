// Package kernel does the arithmetic: packing from any strides, the loop nest, the micro-kernels
// and their dispatch. Every set of micro-kernels gives the same bits.
package kernel

import (
	"math"
	"sync"
	"unsafe"

	"vqtc/core/tensor"
)

//go:generate go run -C _asm . -pkg kernel -out ../kernels_amd64.s

const (
	maxLanes    = 8 // in a vector
	maxTileRows = 2 * maxLanes
	maxHeight   = 96 // of a stack of partial sums; twice the levels of the tallest tree
)

// offsets holds a leaf's byte offsets by k. They end at index Leaf, so that the loop over k can
// count up to zero. Packing looks a few entries further, for addresses that it only prefetches.
type offsets [tensor.Leaf + 8]int

func (o *offsets) last(depth int) []int { return o[tensor.Leaf-depth : tensor.Leaf] }

// lanes is a constant vector, or a vector's worth of flags.
type lanes [maxLanes]float64

func pairs(first, second float64) (l lanes) {
	for i := 0; i < len(l); i += 2 {
		l[i], l[i+1] = first, second
	}
	return l
}

// clean reports whether no kernel has poisoned the lanes with a NaN, and resets them.
func (l *lanes) clean() bool {
	sum := 0.0
	for _, lane := range l {
		sum += lane
	}
	*l = lanes{}
	return !math.IsNaN(sum)
}

// tile is a micro-kernel's argument and its contract.
//
// Complex operands are read as real ones of twice the width. With all offsets in bytes, the value
// of row i at depth k is at left+leftRows[i]+leftDepth[k], and the tile's columns at depth k are
// contiguous from right+rightDepth[k]. Packed and unpacked operands differ only in these tables.
// No kernel touches memory outside the tile.
//
// A pairwise kernel forms one chain of fused multiply-adds from zero for each element. If paired,
// it combines rows 2i and 2i+1 into complex row i. Then it adds sums[terms-1], ..., sums[0], in
// that order, and writes row i to out+outRows[i]. In the lanewise family, each column has its own
// left values, which are contiguous like the right ones. In the families of dots, each element of the
// left operand has its own right one, rightRows[i] further on.
//
// A compensated kernel goes on from the sum in sums[0] and the correction in sums[1], or from zero if
// there are no terms. It puts them back or, if it finishes, writes their total as a pairwise one does.
//
// Either then does the same again for that many more tiles, each a stride past the last.
type tile struct {
	// The combination of an even row e and an odd row o, with each pair of o's lanes swapped, is
	// e*ownSigns + o*crossSigns. The signs carry the conjugations.
	ownSigns, crossSigns lanes
	poison               lanes
	spill                [4]lanes //nolint:unused // only the assembly uses it
	one                  float64

	left, right, out                      unsafe.Pointer
	leftRows, rightRows, sumRows, outRows *int
	depth                                 int // at least 1
	rows                                  int
	lanes                                 int // in the last vector
	paired                                bool
	// streams writes out past the caches, in whole vectors. They are aligned or, if they straddle
	// lines, at multiples of 16 bytes.
	streams, straddles bool
	finishes           bool
	// watches leaves a NaN in poison if a sum is not finite. It goes with neither of those two.
	watches bool

	again  int
	stride stride

	// If seed is not nil, the chains of row i go on from the values at seed+seedRows[i].
	seed     unsafe.Pointer
	seedRows *int

	// Row i of the tile lies at sumOffset+sumRows[i] in each partial sum.
	terms, sumOffset int

	fetches bool
	items
	// If queue is not nil, each further tile takes its items from there, and advances it.
	queue *items

	sums                  [maxHeight]unsafe.Pointer
	leftDepth, rightDepth offsets
}

// items is what a tile prefetches.
type items struct {
	// At each k the kernel prefetches from both addresses, plus an offset from a table given by its end.
	// A narrow one instead prefetches its own rows of each operand, that many bytes further on.
	ahead      [2]uintptr
	aheadDepth *int
	// If the tile fetches, it also prefetches the rows of out, that many bytes further on.
	outAhead int
}

// stride is the bytes that are added to a tile's fields of the same names.
type stride struct{ left, right, out, seed, ahead, sumOffset, leftRows, rightRows, outRows, sumRows, seedRows int }

// conjugate sets the signs for a product of complex operands, at most one of them conjugated.
func (t *tile) conjugate(left, right bool) {
	t.one, t.ownSigns, t.crossSigns = 1, pairs(1, 1), pairs(-1, 1)
	if left {
		t.crossSigns = pairs(1, -1)
	} else if right {
		t.ownSigns, t.crossSigns = pairs(1, -1), pairs(1, 1)
	}
}

// strips is the argument of a packing kernel. For each k it copies count runs of values, fromStep
// apart, from from+depthOffsets[k] to to+k*pitch, toStep apart.
type strips struct {
	from, to                unsafe.Pointer
	depthOffsets            *int
	depth, count            int
	lanes                   int // in a run's last vector
	fromStep, toStep, pitch int
}

// turning is the argument of the kernels that pack one vector of a strip from rows that are contiguous
// along k. The entries for missing rows repeat the first. Each square writes all its values of k, a
// pitch apart, and leaves those that it did not read for the next one to overwrite.
type turning struct {
	from, to            unsafe.Pointer
	rows                [maxLanes]int
	squares             *depthSquare
	count, lanes, pitch int
	ahead               int // where the rows to prefetch lie, from those in use
}

// depthSquare is that many values of each row.
type depthSquare struct{ from, to, lanes int }

// runs is the argument of the kernels that copy rows of contiguous values, row i from
// from+fromRows[i] to to+toRows[i].
type runs struct {
	from, to         unsafe.Pointer
	fromRows, toRows *int
	rows             int
	vectors, lanes   int // lanes of the last vector
	bytes            int // of a row, which the kernel that streams takes instead
	// The kernel that scales writes alpha*value and, if it reads, adds beta*old to that, unfused. It
	// prefetches toAhead bytes further on.
	toAhead     int
	alpha, beta float64
	reads       bool
}

// squares is the argument of the kernels that transpose count squares, each as wide as a vector.
// Element j of the row at from+fromRows[i] becomes element i of the row at to+toRows[j]. At an edge,
// fewer lanes are read or written, and the entries for the missing rows repeat the first.
type squares struct {
	from, to         unsafe.Pointer
	fromRows, toRows *int
	count            int
	// The steps are the bytes from one square's from, to and fromRows to the next one's.
	fromStep, toStep, fromRowsStep int
	fromLanes, toLanes             int
	fromAhead, toAhead             int // where the rows to prefetch lie, from those in use
	streams                        bool
}

// addition is the argument of the kernel that adds a run of values into another.
type addition struct {
	poison         lanes
	into, from     unsafe.Pointer
	vectors, lanes int // lanes of the last vector
}

// family is the micro-kernels of one summation, for every tile up to the largest.
type family struct {
	rows, rowStep, vectors int
	// kernels go by rows, then vectors.
	kernels [][2]func(*tile)
}

// narrowFamilies have tiles that are one element wide: a column, dots, and the dots of one array with
// itself. Each is for real, mixed and complex operands.
type narrowFamilies [3][3]family

// Set is the kernels of one instruction set. The second of a pair allows a partial last vector.
type Set struct {
	name       string
	lanes      int
	prefetches int // lines at each k

	outer, lanewise                                          family
	compensatedReal, compensatedComplex, compensatedLanewise family
	// These do what outer does, faster where the left operand is a vector, and where the right one
	// has just a few vectors more than outer's tiles. A set need not have wide ones.
	flat, wide family
	// turned does what narrow does, faster, if the chains start from zero and each operand that has
	// rows is contiguous along k.
	narrow, turned *narrowFamilies
	chains         *chainKernels

	copyStrips                      [][2]func(*strips)   // by vectors in a run
	turnStrip                       [2]func(*turning)    // real, then complex
	transpose                       [2][2]func(*squares) // likewise
	copyRuns, streamRuns, scaleRuns func(*runs)
	add                             func(*addition)

	// checked guards flaw, which names the first kernel that failed its known answer.
	checked sync.Once
	flaw    string
}

// Name is "portable", "avx2", "avx512" or "neon".
func (s *Set) Name() string { return s.name }

// split counts the vectors that hold some values, and the lanes used in the last one.
func (s *Set) split(values int) (vectors, lastLanes int) {
	vectors = (values + s.lanes - 1) / s.lanes
	return vectors, values - (vectors-1)*s.lanes
}

// edge picks the kernel of a pair.
func (s *Set) edge(lastLanes int) int {
	if lastLanes < s.lanes {
		return 1
	}
	return 0
}

// familyFor has the tiles that are a vector or more wide.
func (s *Set) familyFor(summation tensor.Summation, lanewise bool, left tensor.DType) *family {
	switch {
	case lanewise && summation == tensor.Pairwise:
		return &s.lanewise
	case lanewise:
		return &s.compensatedLanewise
	case summation == tensor.Pairwise:
		return &s.outer
	case left == tensor.Complex128:
		return &s.compensatedComplex
	}
	return &s.compensatedReal
}

// suitsWide reports whether the wide tiles cover that many rows and vectors better than the outer ones.
func (s *Set) suitsWide(rows, vectors int) bool {
	return rows > s.outer.rows && (vectors == s.wide.vectors || vectors == 2*s.wide.vectors)
}
