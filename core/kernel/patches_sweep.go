package kernel

import (
	"math/bits"
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// sweeper covers one leaf of a patch with tiles.
type sweeper struct {
	tile        tile
	set         *Set
	family      *family
	compensated bool
	// lanewise masks the offset of a column, which counts in the left operand only if it is all ones.
	lanewise int
	lanes    [2]int // of each operand's elements

	leftRows, rightRows, sumRows, outRows, seedRows [maxLanes]int
	left, right                                     unsafe.Pointer // from which the depth tables count
	leftStride, rightStride                         int
	tiling                                          patchTiling
	// tabled is the stride for which the end of each depth table is filled, and how far.
	tabled [2]struct{ stride, depth int }
	expectations
	// inRounds says that each row goes on in a later round.
	inRounds bool
}

func (s *sweeper) start(set *Set, shape *PatchShape) {
	s.set, s.lanewise, s.lanes = set, -ints.Bit(shape.Lanewise), [2]int{shape.DTypes[Left].Lanes(), shape.DTypes[Right].Lanes()}
	s.compensated, s.family = shape.Summation == tensor.Compensated, set.familyFor(shape.Summation, shape.Lanewise, shape.DTypes[Left])
	t := &s.tile
	t.conjugate(shape.Conjugate[Left], shape.Conjugate[Right])
	t.leftRows, t.rightRows, t.sumRows, t.outRows, t.seedRows = &s.leftRows[0], &s.rightRows[0], &s.sumRows[0], &s.outRows[0], &s.seedRows[0]
}

func (s *sweeper) depthTable(side int) *offsets {
	if side == Left {
		return &s.tile.leftDepth
	}
	return &s.tile.rightDepth
}

// tabulate sets a depth table for one run of k. It counts back from the run's end, so that it serves
// again for any run with that stride.
func (s *sweeper) tabulate(side, stride, depth int) {
	tabled := &s.tabled[side]
	if tabled.stride != stride {
		tabled.stride, tabled.depth = stride, 0
	}
	if tabled.depth < depth {
		fillSteps(s.depthTable(side).last(depth)[:depth-tabled.depth], (1-depth)*stride, stride)
		tabled.depth = depth
	}
}

// single points the tile at one run of k.
func (s *sweeper) single(left, right Matrix, depth int) {
	s.tabulate(Left, left.Depth, depth)
	s.tabulate(Right, right.Depth, depth)
	s.left, s.right = unsafe.Add(left.Data, (depth-1)*left.Depth), unsafe.Add(right.Data, (depth-1)*right.Depth)
	s.leftStride, s.rightStride, s.tile.depth = left.Free, right.Free, depth
}

func fillSteps(table []int, offset, stride int) {
	for ; len(table) >= 4; table, offset = table[4:], offset+4*stride {
		table[0], table[1], table[2], table[3] = offset, offset+stride, offset+2*stride, offset+3*stride
	}
	for k := range table {
		table[k] = offset + k*stride
	}
}

// several points the tile at runs that may lie anywhere.
func (s *sweeper) several(runs []segment, depth int) {
	first, lefts, rights := &runs[0], s.tile.leftDepth.last(depth), s.tile.rightDepth.last(depth)
	for i := range runs {
		run := &runs[i]
		fillSteps(lefts[:run.depth], int(uintptr(run.left.Data)-uintptr(first.left.Data)), run.left.Depth)
		fillSteps(rights[:run.depth], int(uintptr(run.right.Data)-uintptr(first.right.Data)), run.right.Depth)
		lefts, rights = lefts[run.depth:], rights[run.depth:]
	}
	s.left, s.right, s.leftStride, s.rightStride, s.tile.depth = first.left.Data, first.right.Data, first.left.Free, first.right.Free, depth
	s.tabled[Left].depth, s.tabled[Right].depth = 0, 0
}

func fillRows(rows *[maxLanes]int, stride int) {
	rows[1], rows[2], rows[3], rows[4], rows[5], rows[6], rows[7] = stride, 2*stride, 3*stride, 4*stride, 5*stride, 6*stride, 7*stride
}

// cover says how many rows and columns the next sweeps have.
func (s *sweeper) cover(rows, columns int) {
	set, f, values := s.set, s.family, columns*s.lanes[Right]
	vectors := (values + set.lanes - 1) >> bits.TrailingZeros(uint(set.lanes))
	switch {
	case f != &set.outer:
	case values == 1:
		f = &set.narrow[0][0]
	case set.suitsWide(rows*s.lanes[Left], vectors):
		f = &set.wide
	}
	t := &s.tiling
	t.family, t.rows, t.columns = f, shareOut(rows, min(f.rows, maxLanes)>>(s.lanes[Left]-1)), shareOut(vectors, f.vectors)
	t.lastLanes, t.rowBytes, t.narrow, t.dots = values-(vectors-1)*set.lanes, 8*values, f == &set.narrow[0][0], false
}

// coverWithDots is cover for one row of sums, each of its own two vectors.
func (s *sweeper) coverWithDots(columns int) {
	f := &s.set.narrow[1][s.lanes[Left]+s.lanes[Right]-2]
	rows := shareOut(columns, min(f.rows, maxLanes)/s.lanes[Left])
	s.tiling = patchTiling{family: f, rows: rows, columns: shares{parts: 1, size: 1}, lastLanes: s.lanes[Right], narrow: true, dots: true}
}

// sweep multiplies the operands, a strip of columns at a time. The partial sums have rows of that
// pitch, and seed, if it has data, and out give theirs as Free.
func (s *sweeper) sweep(pitch int, seed, out Matrix) {
	t, f, parts := &s.tile, s.tiling.family, s.lanes[Left]
	if s.tiling.dots { // its rows are the patch's columns
		pitch = 8 * s.lanes[Right]
		seed.Free, out.Free = pitch, pitch
	}
	// The sums and out have a row for each pair of chains, unless those are left unfinished.
	outParts := parts >> ints.Bit(parts == 2 && (t.paired || s.compensated))
	if fillRows(&s.leftRows, s.leftStride); parts == 2 {
		for i := range s.leftRows {
			s.leftRows[i] = i>>1*s.leftStride + i&1*8
		}
	}
	fillRows(&s.sumRows, pitch)
	fillRows(&s.outRows, out.Free)
	// Tiles prefetch their rows of out only where it is too scattered or too long to be expected.
	t.fetches = t.finishes && (out.Free != s.tiling.rowBytes || s.tiling.rows.parts == 1)
	if t.seed = nil; seed.Data != nil {
		fillRows(&s.seedRows, seed.Free)
	}
	rows, columns, vectorBytes := &s.tiling.rows, &s.tiling.columns, 8*s.set.lanes
	s.pace(rows.parts * columns.parts * t.depth)

	for strip, offset := 0, 0; strip < columns.parts; {
		// A kernel goes on by itself down a strip or, if that is one tile, along those that are alike.
		width, strips, edge := columns.size+ints.Bit(strip < columns.larger), 1, 0
		if t.lanes = s.set.lanes; strip == columns.parts-1 {
			t.lanes, edge = s.tiling.lastLanes, s.set.edge(s.tiling.lastLanes)
		} else if rows.parts == 1 && strip < columns.larger {
			strips = columns.larger - strip
		} else if rows.parts == 1 {
			strips = columns.parts - 1 - strip
		}
		for row, height, tiles, rest := 0, rows.size+1, rows.larger, rows.parts; rest > 0; row, height, tiles, rest = row+height*tiles, rows.size, rest-tiles, rest-tiles {
			if tiles == 0 {
				continue
			}
			down, across, step := height, 0, &t.stride
			if strips > 1 {
				down, across = 0, width*vectorBytes
			}
			t.rows, t.again = height*parts, tiles*strips-1
			t.left, step.left = unsafe.Add(s.left, row*s.leftStride+offset&s.lanewise), down*s.leftStride+across&s.lanewise
			t.right, step.right = unsafe.Add(s.right, offset), across
			t.out, step.out = unsafe.Add(out.Data, row*outParts*out.Free+offset), down*outParts*out.Free+across
			t.sumOffset, step.sumOffset = row*outParts*pitch+offset, down*outParts*pitch+across
			if t.outAhead, step.seed = step.out+8*across, 0; seed.Data != nil {
				t.seed, step.seed = unsafe.Add(seed.Data, row*parts*seed.Free+offset), down*parts*seed.Free+across
			}
			if s.tiling.narrow {
				s.aimNarrow(row, down)
			} else {
				s.aim(tiles * strips)
			}
			f.kernels[(t.rows>>(f.rowStep-1)-1)*f.vectors+width-1][edge](t)
		}
		strip, offset = strip+strips, offset+strips*width*vectorBytes
	}
}

// aimNarrow gives dots their rows of the right operand. Narrow tiles prefetch their own rows: further
// along if the next round goes on there, and otherwise those of a later tile.
func (s *sweeper) aimNarrow(row, height int) {
	const tilesAhead = 2
	t := &s.tile
	if t.ahead[Left], t.ahead[Right], t.stride.ahead = 4*lineBytes, 4*lineBytes, 0; !s.inRounds {
		t.ahead[Left], t.ahead[Right] = uintptr(tilesAhead*height*s.leftStride), uintptr(tilesAhead*height*s.rightStride)
	}
	if s.tiling.dots {
		fillRows(&s.rightRows, s.rightStride)
		t.right, t.stride.right = unsafe.Add(s.right, row*s.rightStride), height*s.rightStride
	}
}

// patchTiling is how tiles cover a patch.
type patchTiling struct {
	family              *family
	rows, columns       shares
	lastLanes, rowBytes int
	// Narrow tiles are one element wide. In dots, each row also has its own right operand.
	narrow, dots bool
}

// shares is a count divided into parts of one size, but for some that are larger by one.
type shares struct{ parts, size, larger int }

// shareOut divides in 32 bits, which is faster.
func shareOut(count, most int) shares {
	parts := uint32(count+most-1) / uint32(most)
	return shares{int(parts), int(uint32(count) / parts), int(uint32(count) % parts)}
}
