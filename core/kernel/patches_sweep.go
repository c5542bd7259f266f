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
	tiling                               patchTiling
	// tabled is the stride for which the end of each depth table is filled, and how far.
	tabled [2]struct{ stride, depth int }
	// expected is a queue of the memory that will soon be read.
	expected [16]struct {
		start uintptr
		bytes int
	}
	pushed, fetched int
	advance         int // of a prefetch over one tile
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
	t.leftRows, t.sumRows, t.outRows, t.seedRows = &s.leftRows[0], &s.sumRows[0], &s.outRows[0], &s.seedRows[0]
}

// Expect names memory to prefetch while the next leaves are multiplied.
func (s *sweeper) Expect(data unsafe.Pointer, bytes int) {
	if e := &s.expected[s.pushed%len(s.expected)]; bytes > 0 {
		e.start, e.bytes = uintptr(data), bytes
		s.pushed++
		s.fetched = max(s.fetched, s.pushed-len(s.expected)) // what has waited that long has been read by now
	}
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
		if tabled.depth < run.depth {
			fillSteps(s.depthTable(side).last(run.depth)[:run.depth-tabled.depth], (1-run.depth)*m.Depth, m.Depth)
			tabled.depth = run.depth
		}
		m.Data = unsafe.Add(m.Data, (run.depth-1)*m.Depth)
	}
	s.tile.depth = run.depth
	return operands
}

func fillSteps(table []int, offset, stride int) {
	for ; len(table) >= 4; table, offset = table[4:], offset+4*stride {
		table[0], table[1], table[2], table[3] = offset, offset+stride, offset+2*stride, offset+3*stride
	}
	for k := range table {
		table[k] = offset + k*stride
	}
}

// several sets the depth tables for runs that may lie anywhere.
func (s *sweeper) several(runs []segment, depth int) [2]Matrix {
	for side, base := range runs[0].operands {
		table := s.depthTable(side).last(depth)
		for i := range runs {
			m := &runs[i].operands[side]
			fillSteps(table[:runs[i].depth], int(uintptr(m.Data)-uintptr(base.Data)), m.Depth)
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
	t.seed, t.stride.seed, t.fetches = nil, 0, t.finishes
	for i := 0; i < maxLanes && seed != nil; i++ {
		s.seedRows[i] = i * seed.Free
	}
	if sizes != s.tiling.sizes {
		vectors, lanes := s.set.split(sizes[Right] * s.lanes[Right])
		s.tiling = patchTiling{sizes, shareOut(sizes[Left], f.rows/parts), shareOut(vectors, f.vectors), lanes}
	}
	rows, columns, lastLanes := s.tiling.rows, s.tiling.columns, s.tiling.lastLanes
	s.pace(rows.parts * columns.parts * t.depth)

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
			t.outAhead = t.stride.out
			t.sumOffset, t.stride.sumOffset = row*outParts*pitch+offset, height*outParts*pitch
			if seed != nil {
				t.seed, t.stride.seed = unsafe.Add(seed.Data, row*parts*seed.Free+offset), t.rows*seed.Free
			}
			s.aim(tiles, narrow)
			f.kernels[(t.rows>>(f.rowStep-1)-1)*f.vectors+width-1][edge](t)
		}
		offset += 8 * s.set.lanes * width
	}
}

// patchTiling is how tiles cover a patch of some sizes.
type patchTiling struct {
	sizes         [2]int
	rows, columns shares
	lastLanes     int
}

// shares is a count divided into parts of one size, but for some that are larger by one.
type shares struct{ parts, size, larger int }

// shareOut divides in 32 bits, which is faster.
func shareOut(count, most int) shares {
	parts := uint32(count+most-1) / uint32(most)
	return shares{int(parts), int(uint32(count) / parts), int(uint32(count) % parts)}
}

// pace spreads what is expected over a few sweeps of that many steps, since memory is slow to
// answer a burst.
func (s *sweeper) pace(steps int) {
	const sweeps = 3
	t, backlog := &s.tile, 0
	for i := s.fetched; i < s.pushed; i++ {
		backlog += s.expected[i%len(s.expected)].bytes
	}
	step := min(int(uint32(backlog)/uint32(8*sweeps*s.set.prefetches*steps))+1, len(aheadSteps))
	t.aheadDepth, s.advance = &aheadSteps[step-1][tensor.Leaf], 8*step*t.depth
}

// aim has the next call, of that many tiles, prefetch the oldest memory that is expected. Each of
// its two addresses takes a half.
func (s *sweeper) aim(tiles int, narrow bool) {
	t := &s.tile
	if narrow {
		t.ahead, t.stride.ahead = [2]uintptr{4 * lineBytes, 0}, 0
		return
	}
	if s.fetched == s.pushed {
		own := uintptr(unsafe.Pointer(&t.rightDepth[tensor.Leaf]))
		t.ahead, t.stride.ahead = [2]uintptr{own, own}, 0
		return
	}
	e, half := &s.expected[s.fetched%len(s.expected)], s.advance*tiles
	start := e.start + uintptr(s.advance)
	if e.start, e.bytes = e.start+uintptr(s.set.prefetches*half), e.bytes-s.set.prefetches*half; e.bytes <= 0 {
		start -= uintptr(-e.bytes) // going over it again costs less than running past its end
		s.fetched++
	}
	t.ahead, t.stride.ahead = [2]uintptr{start, start + uintptr(half)}, s.advance
}
