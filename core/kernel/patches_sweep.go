package kernel

import (
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// sweeper covers one leaf of a patch with tiles.
type sweeper struct {
	tile                  tile
	set                   *Set
	family                *family
	lanewise, compensated bool
	lanes                 [2]int // of each operand's elements

	leftRows, sumRows, outRows, seedRows [maxLanes]int
	rowStrides                           [3]int // for which the first three are filled
	// tabled is the stride for which the end of each depth table is filled, and how far.
	tabled [2]struct{ stride, depth int }
	// expected is the memory that the next leaf will read.
	expected [2]struct {
		start uintptr
		bytes int
	}
}

// aheadSteps has tables that advance by 8, 16, ... and 64 bytes at each k.
var aheadSteps = func() (tables [lineBytes / 8]offsets) {
	for i := range tables {
		for k := range tensor.Leaf {
			tables[i][k] = (k - tensor.Leaf) * 8 * (i + 1)
		}
	}
	return tables
}()

func (s *sweeper) start(set *Set, shape *PatchShape) {
	s.set, s.lanewise, s.lanes = set, shape.Lanewise, [2]int{shape.DTypes[Left].Lanes(), shape.DTypes[Right].Lanes()}
	s.compensated, s.rowStrides = shape.Summation == tensor.Compensated, [3]int{-1}
	switch {
	case shape.Lanewise && s.compensated:
		s.family = &set.compensatedLanewise
	case shape.Lanewise:
		s.family = &set.lanewise
	case shape.Summation == tensor.Pairwise:
		s.family = &set.outer
	case shape.DTypes[Left] == tensor.Complex128:
		s.family = &set.compensatedComplex
	default:
		s.family = &set.compensatedReal
	}
	t := &s.tile
	t.conjugate(shape.Conjugate[Left], shape.Conjugate[Right])
	t.fetches = true
	t.leftRows, t.sumRows, t.outRows, t.seedRows = &s.leftRows[0], &s.sumRows[0], &s.outRows[0], &s.seedRows[0]
}

// Expect names memory to prefetch during the next leaf that is multiplied.
func (s *sweeper) Expect(side int, data unsafe.Pointer, bytes int) {
	s.expected[side].start, s.expected[side].bytes = uintptr(data), bytes
}

func (s *sweeper) depthTable(side int) *offsets {
	if side == Left {
		return &s.tile.leftDepth
	}
	return &s.tile.rightDepth
}

// single sets the depth tables for one run of k. They count back from its end, so that they serve
// again for any run with the same strides.
func (s *sweeper) single(run *segment) [2]Matrix {
	operands := run.operands
	for side := range operands {
		m, tabled := &operands[side], &s.tabled[side]
		if tabled.stride != m.Depth {
			tabled.stride, tabled.depth = m.Depth, 0
		}
		for table := s.depthTable(side); tabled.depth < run.depth; tabled.depth++ {
			table[tensor.Leaf-1-tabled.depth] = -tabled.depth * m.Depth
		}
		m.Data = unsafe.Add(m.Data, (run.depth-1)*m.Depth)
	}
	s.tile.depth = run.depth
	return operands
}

// several sets the depth tables for runs that may lie anywhere.
func (s *sweeper) several(runs []segment, depth int) [2]Matrix {
	for side, base := range runs[0].operands {
		table := s.depthTable(side).last(depth)
		for i := range runs {
			m := &runs[i].operands[side]
			offset, stride := int(uintptr(m.Data)-uintptr(base.Data)), m.Depth
			for k := range table[:runs[i].depth] {
				table[k], offset = offset, offset+stride
			}
			table = table[runs[i].depth:]
		}
		s.tabled[side].depth = 0
	}
	s.tile.depth = depth
	return runs[0].operands
}

// sweep multiplies the operands, a strip of columns at a time. The partial sums have rows of that
// pitch, and seed and out give theirs as Free.
func (s *sweeper) sweep(sizes [2]int, pitch int, operands [2]Matrix, seed *Matrix, out Matrix) {
	t, f, parts := &s.tile, s.family, s.lanes[Left]
	narrow := f == &s.set.outer && sizes[Right]*s.lanes[Right] == 1
	if narrow {
		f = &s.set.narrow[0][0]
	}
	// The sums and out have a row for each pair of chains, unless those are left unfinished.
	outParts := parts >> ints.Bit(parts == 2 && (t.paired || s.compensated))
	if strides := [...]int{operands[Left].Free, pitch, out.Free}; strides != s.rowStrides {
		s.rowStrides = strides
		for i := range maxLanes {
			s.leftRows[i], s.sumRows[i], s.outRows[i] = i>>(parts-1)*strides[0]+i&(parts-1)*8, i*pitch, i*out.Free
		}
	}
	t.seed, t.stride.seed = nil, 0
	for i := 0; i < maxLanes && seed != nil; i++ {
		s.seedRows[i] = i * seed.Free
	}
	vectors, lastLanes := s.set.split(sizes[Right] * s.lanes[Right])
	rows, columns := shareOut(sizes[Left], f.rows/parts), shareOut(vectors, f.vectors)
	s.planAhead(rows.parts*columns.parts, narrow)

	for strip, offset := 0, 0; strip < columns.parts; strip++ {
		width, edge := columns.size+ints.Bit(strip < columns.larger), 0
		if t.lanes = s.set.lanes; strip == columns.parts-1 {
			t.lanes, edge = lastLanes, s.set.edge(lastLanes)
		}
		t.right = unsafe.Add(operands[Right].Data, offset)
		for row, height, tiles := 0, rows.size+1, rows.larger; row < sizes[Left]; row, height, tiles = row+height*tiles, rows.size, rows.parts-tiles {
			if tiles == 0 {
				continue
			}
			t.rows, t.again = height*parts, tiles-1
			t.left, t.stride.left = unsafe.Add(operands[Left].Data, row*operands[Left].Free+offset*ints.Bit(s.lanewise)), height*operands[Left].Free
			t.out, t.stride.out = unsafe.Add(out.Data, row*outParts*out.Free+offset), height*outParts*out.Free
			t.sumOffset, t.stride.sumOffset = row*outParts*pitch+offset, height*outParts*pitch
			if seed != nil {
				t.seed, t.stride.seed = unsafe.Add(seed.Data, row*parts*seed.Free+offset), t.rows*seed.Free
			}
			f.kernels[(t.rows>>(f.rowStep-1)-1)*f.vectors+width-1][edge](t)
			t.ahead[0], t.ahead[1] = t.ahead[0]+uintptr(t.stride.ahead), t.ahead[1]+uintptr(t.stride.ahead)
		}
		offset += 8 * s.set.lanes * width
	}
	s.expected[Left].bytes, s.expected[Right].bytes = 0, 0
}

// shares is a count divided into parts of one size, but for some that are larger by one.
type shares struct{ parts, size, larger int }

// shareOut divides in 32 bits, which is faster.
func shareOut(count, most int) shares {
	parts := uint32(count+most-1) / uint32(most)
	return shares{int(parts), int(uint32(count) / parts), int(uint32(count) % parts)}
}

// planAhead spreads the prefetches over that many tiles.
func (s *sweeper) planAhead(tiles int, narrow bool) {
	t := &s.tile
	first, second := s.expected[Right], s.expected[Left]
	if first.bytes < second.bytes {
		first, second = second, first
	}
	if 2*second.bytes < first.bytes { // both prefetches go to the larger
		first.bytes /= 2
		second.start = first.start + uintptr(first.bytes)
	}
	step := min(first.bytes/(8*tiles*t.depth)+1, len(aheadSteps))
	t.aheadDepth, t.stride.ahead = &aheadSteps[step-1][tensor.Leaf], 8*step*t.depth
	t.ahead = [2]uintptr{first.start + uintptr(t.stride.ahead), second.start + uintptr(t.stride.ahead)}
	if own := uintptr(unsafe.Pointer(&t.rightDepth[tensor.Leaf])); narrow {
		t.ahead, t.stride.ahead = [2]uintptr{4 * lineBytes, 0}, 0
	} else if first.bytes == 0 {
		t.ahead, t.stride.ahead = [2]uintptr{own, own}, 0
	}
}
