package kernel

import (
	"unsafe"

	"vqtc/core/tensor"
)

// prefetchLines asks for the lines of some bytes, and for at least one.
func prefetchLines(start uintptr, bytes int)

// Region is memory that has few gaps.
type Region struct {
	Start uintptr
	Bytes int
}

// TermsAhead is how long before its turn a term should be expected.
const TermsAhead = 4

// expectations is a queue of the memory that will soon be read. Tiles prefetch it as they multiply.
type expectations struct {
	regions         [3 * TermsAhead]Region
	pushed, fetched uint
	bytes           int // that are yet to be fetched
	burst           int // the most bytes of a region that are prefetched at once
	advance         int // of a prefetch over one tile
}

// Expect names the memory of a later term. What the tiles have left of a term that is now half as
// far off is prefetched at once: a product with little arithmetic has too few steps for its lines.
func (q *expectations) Expect(left, right, out Region) {
	for ; q.pushed-q.fetched > 3*(TermsAhead/2); q.fetched++ {
		if r := q.at(q.fetched); r.Bytes > 0 {
			prefetchLines(r.Start, min(r.Bytes, q.burst))
			q.bytes -= r.Bytes
		}
	}
	*q.at(q.pushed), *q.at(q.pushed + 1), *q.at(q.pushed + 2) = left, right, out
	q.pushed, q.bytes = q.pushed+3, q.bytes+left.Bytes+right.Bytes+out.Bytes
}

func (q *expectations) at(number uint) *Region { return &q.regions[number%uint(len(q.regions))] }

// aheadSteps has tables that advance by 8, 16, ... and 64 bytes at each k.
var aheadSteps = func() (tables [lineBytes / 8]offsets) {
	for i := range tables {
		for k := range tensor.Leaf {
			tables[i][k] = (k - tensor.Leaf) * 8 * (i + 1)
		}
	}
	return tables
}()

// pace spreads what is expected over a few sweeps of that many steps, since memory is slow to
// answer a burst.
func (s *sweeper) pace(steps int) {
	const sweeps = 2
	step := min(int(uint32(s.bytes)/uint32(8*sweeps*s.set.prefetches*steps))+1, len(aheadSteps))
	s.tile.aheadDepth, s.advance = &aheadSteps[step-1][tensor.Leaf], 8*step*s.tile.depth
}

// aim has the next call, of that many tiles, prefetch the oldest memory that is expected. Each of
// its two addresses takes a half.
func (s *sweeper) aim(tiles int) {
	t := &s.tile
	if s.bytes == 0 {
		own := uintptr(unsafe.Pointer(&t.rightDepth[tensor.Leaf]))
		t.ahead[0], t.ahead[1], t.stride.ahead = own, own, 0
		return
	}
	for s.at(s.fetched).Bytes == 0 {
		s.fetched++
	}
	r, half := s.at(s.fetched), s.advance*tiles
	bytes := min(s.set.prefetches*half, r.Bytes)
	r.Start, r.Bytes, s.bytes = r.Start+uintptr(bytes), r.Bytes-bytes, s.bytes-bytes
	// Going over some lines again costs less than running past the end.
	start := r.Start - uintptr(s.set.prefetches*half-s.advance)
	t.ahead[0], t.ahead[1], t.stride.ahead = start, start+uintptr(half), s.advance
}
