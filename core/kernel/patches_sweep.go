package kernel

import (
	"math/bits"
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// sweeper covers one leaf of a patch with tiles.
type sweeper struct {
	tile     tile
	set      *Set
	family   *family
	lanewise bool
	lanes    [2]int // of each operand's elements

	leftRows, sumRows, outRows, seedRows [maxLanes]int
	// tabled is the stride for which the end of each depth table is filled, and how far.
	tabled [2]struct{ stride, depth int }
	// expected is the memory that the next leaf will read.
	expected [2]struct {
		start uintptr
		bytes int
	}
}

// aheadSteps has tables that advance by 8, 16, 32 and 64 bytes at each k.
var aheadSteps = func() (tables [4]offsets) {
	for i := range tables {
		for k := range tensor.Leaf {
			tables[i][k] = (k - tensor.Leaf) * 8 << i
		}
	}
	return tables
}()

func (s *sweeper) start(set *Set, shape *PatchShape) {
	s.set, s.lanewise, s.lanes = set, shape.Lanewise, [2]int{shape.DTypes[Left].Lanes(), shape.DTypes[Right].Lanes()}
	switch {
	case shape.Lanewise && shape.Summation == tensor.Compensated:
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

// sweep multiplies the operands tile by tile. The partial sums have rows of that pitch, and seed
// and out give theirs as Free.
func (s *sweeper) sweep(sizes [2]int, pitch int, operands [2]Matrix, seed *Matrix, out Matrix) {
	t, f, lanes, parts := &s.tile, s.family, s.set.lanes, s.lanes[Left]
	rows, columns := sizes[Left]*parts, sizes[Right]*s.lanes[Right]
	if f == &s.set.outer && columns == 1 {
		f = &s.set.narrow[0][0]
	}
	// The sums and out have a row for each pair of chains, unless those are left unfinished.
	pairs := ints.Bit(parts == 2 && (t.paired || f.rowStep == 2))
	for i := range maxLanes {
		s.leftRows[i], s.sumRows[i], s.outRows[i] = i>>(parts-1)*operands[Left].Free+i&(parts-1)*8, i*pitch, i*out.Free
	}
	t.seed = nil
	for i := 0; i < maxLanes && seed != nil; i++ {
		s.seedRows[i] = i * seed.Free
	}
	rowStrips := ints.CeilDiv(rows, f.rows)
	vectors, lastLanes := s.set.split(columns)
	strips := ints.CeilDiv(vectors, f.vectors)
	narrow, wider := vectors/strips, vectors%strips
	advance := s.planAhead(rowStrips * strips)

	for row, left := 0, rowStrips; row < rows; row, left = row+t.rows, left-1 {
		t.rows = min(ints.CeilDiv(rows-row, left*parts)*parts, rows-row)
		kernels := f.kernels[(t.rows>>(f.rowStep-1)-1)*f.vectors:]
		t.left = unsafe.Add(operands[Left].Data, row>>(parts-1)*operands[Left].Free)
		for strip, offset := 0, 0; strip < strips; strip++ {
			width, edge := narrow+ints.Bit(strip < wider), 0
			if t.lanes = lanes; strip == strips-1 {
				t.lanes, edge = lastLanes, s.set.edge(lastLanes)
			}
			if s.lanewise {
				t.left = unsafe.Add(operands[Left].Data, offset)
			}
			if seed != nil {
				t.seed = unsafe.Add(seed.Data, row*seed.Free+offset)
			}
			t.right, t.sumOffset = unsafe.Add(operands[Right].Data, offset), row>>pairs*pitch+offset
			t.out = unsafe.Add(out.Data, row>>pairs*out.Free+offset)
			for side := range s.expected {
				if e := &s.expected[side]; e.bytes > 0 {
					e.start, e.bytes = e.start+uintptr(advance), e.bytes-advance
					t.ahead[1-side] = e.start
				}
			}
			kernels[width-1][edge](t)
			offset += 8 * lanes * width
		}
	}
	s.expected[Left].bytes, s.expected[Right].bytes = 0, 0
}

// planAhead spreads the prefetches over that many tiles, and returns the bytes that each covers.
func (s *sweeper) planAhead(tiles int) (advance int) {
	t := &s.tile
	perStep := max(s.expected[Left].bytes, s.expected[Right].bytes) / (8 * tiles * t.depth)
	table := min(bits.Len(uint(perStep)), len(aheadSteps)-1)
	own := uintptr(unsafe.Pointer(&t.rightDepth[tensor.Leaf]))
	t.aheadDepth, t.ahead = &aheadSteps[table][tensor.Leaf], [2]uintptr{own, own}
	return t.depth * 8 << table
}
