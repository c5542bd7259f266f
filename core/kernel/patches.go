package kernel

import (
	"cmp"
	"math"
	"math/bits"
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// PatchShape bounds the patches that a Patcher sums. A patch is a small matrix of the output, to
// which only some of the k contribute.
type PatchShape struct {
	// DTypes are the operands'. If the left one is complex, so is the right one.
	DTypes    [2]tensor.DType
	Conjugate [2]bool
	Summation tensor.Summation
	// Rows and Columns count elements, and K is the length of the whole sum.
	Rows, Columns, K int
	// Lanewise patches have one row, and a left value for each column, as wide as the right one.
	Lanewise bool
	// Scattered patches take their terms from Scatter.
	Scattered bool
}

// elementBytes is the size of an operand's element, as the kernels read it.
func (s *PatchShape) elementBytes(side int) int {
	if s.Lanewise {
		side = Right
	}
	return s.DTypes[side].Bytes()
}

// packedPitch is an odd number of lines, which keeps the rows out of each other's cache sets.
func packedPitch(bytes int) int { return (bytes+lineBytes-1)&-lineBytes | lineBytes }

// The parts of a Patcher's memory, after those in which the two operands are packed.
const (
	partStack = iota + 2
	partChains
	partGathered
	partZeros
	partRows
	patchParts
)

// chainedRowBytes is the width of a patch up to which it is faster to keep a leaf's chains in memory
// from one run of k to the next than to pack the runs together.
const chainedRowBytes = 1024

func (s *PatchShape) sumBytes() int { return s.Rows * packedPitch(s.Columns*s.elementBytes(Right)) }

// levels is the height of the tree.
func (s *PatchShape) levels() int { return meeting(max(tensor.Leaves(s.K), 1)-1, 0) }

func (s *PatchShape) parts() (bytes [patchParts]int) {
	widths := [2]int{s.Rows, s.Columns}
	if s.Lanewise {
		widths[Left] = s.Columns
	}
	for side, width := range widths {
		bytes[side] = min(s.K, tensor.Leaf) * packedPitch(width*s.elementBytes(side))
	}
	if bytes[partStack] = 2 * s.sumBytes(); s.Summation == tensor.Pairwise {
		bytes[partStack] = (s.levels() + ints.Bit(s.Scattered)) * s.sumBytes()
	}
	if rowBytes := s.Columns * s.elementBytes(Right); s.K > 1 && s.Summation == tensor.Pairwise {
		if !s.Lanewise {
			rowBytes = min(rowBytes, chainedRowBytes)
		}
		bytes[partChains] = s.DTypes[Left].Lanes() * s.Rows * packedPitch(rowBytes)
	}
	if s.Scattered {
		bytes[partChains], bytes[partGathered] = 2*s.sumBytes(), 2*s.sumBytes()
		bytes[partZeros], bytes[partRows] = packedPitch(s.Columns*s.elementBytes(Right)), ints.RoundUp(8*s.Rows*s.rowWords(), lineBytes)
	}
	return bytes
}

// Bytes is the size of a Patcher's memory.
func (s *PatchShape) Bytes() (total int) {
	for _, bytes := range s.parts() {
		total += bytes
	}
	return total
}

// Matrix is an operand's values for some consecutive k, with the byte strides along the patch's
// rows or columns and along k.
type Matrix struct {
	Data        unsafe.Pointer
	Free, Depth int
}

// Series is a term with one run of consecutive k in each of some rounds.
type Series struct {
	// Operands and K are those of the first round. Next and Period lead from a round to the next.
	Operands  [2]Matrix
	Next      [2]int
	K, Period int
	Depth     int
	Rounds    tensor.Span
}

// run is what a round has of some k, and its offsets in the operands.
func (s *Series) run(round int, within tensor.Span) (k, end, left, right int) {
	past := round - s.Rounds.First
	first := s.K + past*s.Period
	if k = max(first, within.First); past >= 0 && round < s.Rounds.End {
		end = min(first+s.Depth, within.End)
	}
	return k, end, past*s.Next[Left] + (k-first)*s.Operands[Left].Depth, past*s.Next[Right] + (k-first)*s.Operands[Right].Depth
}

type segment struct {
	left, right Matrix
	depth       int
}

// Patcher sums patches on one thread. The k that it is not given count as exact zeros, so the
// chains and the tree are those of the whole sum.
//
// A patch is Begin, then its terms by ascending k, then Finish. A term is given to Add or else, a
// leaf at a time, to Leaf and then AddRun or Scatter. Its values must last until the patch is over.
type Patcher struct {
	sweeper
	Mover    Mover
	shape    PatchShape
	parts    [patchParts]unsafe.Pointer
	elements [2]int // their bytes
	isDot    bool

	sizes   [2]int // rows and columns
	ks      tensor.Span
	pitches [2]int // of the packed operands; the right one is also that of the sums
	// The open leaf, or -1, and what it has so far.
	leaf, depth, count int
	segments           [tensor.Leaf]segment
	// seed is where its chains go on from, if it has been multiplied in part.
	seed Matrix
	// Each entry of the stack is a subtree, known by one of its leaves.
	height int
	leaves [maxHeight]int
	dot    dot
}

// PatcherBytes is the size of the tables that a Patcher keeps on the Go heap.
const PatcherBytes = int(unsafe.Sizeof(Patcher{}))

// Start lays a Patcher out in memory of the shape's size.
func (p *Patcher) Start(set *Set, shape PatchShape, memory []byte) {
	p.Mover.Set, p.shape = set, shape
	p.start(set, &p.shape)
	offset := 0
	for part, bytes := range shape.parts() {
		if bytes > 0 {
			p.parts[part], offset = unsafe.Pointer(&memory[offset : offset+bytes][0]), offset+bytes
		}
	}
	clear(values(p.parts[partZeros], 0, shape.parts()[partZeros]/8))
	p.elements = [2]int{shape.elementBytes(Left), shape.elementBytes(Right)}
	p.isDot = shape.isDot()
}

// Begin starts a patch, which sums those k.
func (p *Patcher) Begin(rows, columns int, ks tensor.Span) {
	if p.shape.Scattered {
		clear(values(p.parts[partRows], 0, rows*p.shape.rowWords()))
	}
	p.sizes[Left], p.sizes[Right], p.ks, p.leaf, p.height = rows, columns, ks, -1, 0
	p.pitches[Left], p.pitches[Right] = packedPitch(p.width(Left)*p.elements[Left]), packedPitch(columns*p.elements[Right])
	p.cover(rows, columns)
}

func (p *Patcher) width(side int) int { return p.sizes[max(side, ints.Bit(p.shape.Lanewise))] }

func (p *Patcher) entry(index int) unsafe.Pointer {
	return unsafe.Add(p.parts[partStack], index*p.sizes[Left]*p.pitches[Right])
}

// Leaf says which leaf the next run of k is in.
func (p *Patcher) Leaf(leaf int) {
	if leaf != p.leaf {
		p.openLeaf(leaf)
	}
}

func (p *Patcher) openLeaf(leaf int) {
	switch {
	case p.leaf < 0 || p.shape.Scattered:
	case p.isDot:
		p.closeDot(leaf)
	default:
		p.closeLeaf(meeting(leaf, p.leaf), Matrix{})
	}
	p.leaf, p.depth, p.count, p.seed.Data = leaf, 0, 0, nil
}

// Room is where the caller may put an operand's next run of k, if its own strides are not even.
func (p *Patcher) Room(side int) Matrix { return p.room(side, p.depth) }

func (p *Patcher) room(side, k int) Matrix {
	return Matrix{unsafe.Add(p.parts[side], k*p.pitches[side]), p.elements[side], p.pitches[side]}
}

func (p *Patcher) pack(side int, m Matrix, width, k, depth int) Matrix {
	room := p.room(side, k)
	steps := [...]Step{{depth, room.Depth, m.Depth}, {width, room.Free, m.Free}}
	p.Mover.Copy(room.Data, m.Data, p.shape.DTypes[side], steps[:])
	return room
}

// crowds reports whether an operand is read often, and its k fall into few sets of the caches.
func (p *Patcher) crowds(side int, m Matrix) bool {
	const oftenRead = 48
	return (m.Depth&1023 == 0 && m.Depth != 0 || ints.Abs(m.Depth) > 4096) && p.sizes[1-side] >= oftenRead && m.Depth != p.pitches[side]
}

// Add takes some rounds of terms that cover the whole patch. In each round, the terms take turns.
func (p *Patcher) Add(all []Series, rounds tensor.Span) {
	if p.isDot {
		p.addToDot(all, rounds)
		return
	}
	p.inRounds = all[0].Period > 0
	for round := rounds.First; round < rounds.End; round++ {
		for n := range all {
			left, right := all[n].Operands[Left], all[n].Operands[Right]
			for k, end, i, j := all[n].run(round, p.ks); k < end; {
				depth := min(end, k|(tensor.Leaf-1)+1) - k
				p.Leaf(int(uint(k) / tensor.Leaf))
				p.AddRun(left.at(i), right.at(j), depth)
				k, i, j = k+depth, i+depth*left.Depth, j+depth*right.Depth
			}
		}
	}
}

func (m Matrix) at(offset int) Matrix { return Matrix{unsafe.Add(m.Data, offset), m.Free, m.Depth} }

// AddRun takes a run of k in the open leaf.
func (p *Patcher) AddRun(left, right Matrix, depth int) {
	if once := (tensor.Span{End: 1}); p.isDot {
		p.addToDot([]Series{{Operands: [2]Matrix{left, right}, K: p.leaf * tensor.Leaf, Depth: depth, Rounds: once}}, once)
		return
	}
	if p.shape.Lanewise && p.height+p.depth == 0 && !p.compensated && depth >= maxLanes && left.Free != p.elements[Left] && right.Free != p.elements[Right] {
		p.coverWithDots(p.sizes[Right])
	}
	if p.width(Left) == 1 {
		left.Free = p.elements[Left]
	}
	dots := p.shape.Lanewise && p.tiling.narrow
	if !dots && (p.shape.Lanewise && left.Free != p.elements[Left] || p.crowds(Left, left)) {
		left = p.pack(Left, left, p.width(Left), p.depth, depth)
	}
	if !dots && (p.sizes[Right] > 1 && right.Free != p.elements[Right] || p.crowds(Right, right)) {
		right = p.pack(Right, right, p.sizes[Right], p.depth, depth)
	}
	if first := &p.segments[0]; p.count > 0 && (left.Free != first.left.Free && (dots || p.sizes[Right]*p.elements[Right] <= chainedRowBytes) || dots && right.Free != first.right.Free) {
		p.multiplySoFar()
	}
	s := &p.segments[p.count]
	s.left, s.right, s.depth = left, right, depth
	p.count, p.depth = p.count+1, p.depth+depth
}

// multiplySoFar takes the open leaf's runs into its chains.
func (p *Patcher) multiplySoFar() {
	if t := &p.tile; p.compensated {
		p.closeLeaf(0, Matrix{})
	} else {
		chains := Matrix{Data: p.parts[partChains], Free: p.pitches[Right]}
		t.terms, t.paired, t.finishes = 0, false, false
		p.gatherSegments()
		p.sweep(p.pitches[Right], p.seed, chains)
		p.seed = chains
	}
	p.count = 0
}

// Finish writes the patch's sums to rows of contiguous elements, unless there were no terms.
func (p *Patcher) Finish(to unsafe.Pointer, rowStride int) (written bool) {
	switch {
	case p.leaf < 0:
		return false
	case p.shape.Scattered:
		p.finishRows(to, rowStride)
	case p.isDot:
		p.closeDot(math.MaxInt)
		copy(values(to, 0, p.lanes[Right]), values(unsafe.Pointer(&p.dot.stack), 0, 2))
	default:
		p.closeLeaf(math.MaxInt, Matrix{Data: to, Free: rowStride})
	}
	return true
}

// closeLeaf multiplies the open leaf, which meets the next one at that level of the tree. The last
// one writes out.
func (p *Patcher) closeLeaf(level int, out Matrix) {
	t := &p.tile
	switch t.finishes = out.Data != nil; {
	case p.compensated:
		t.terms, t.sums[0], t.sums[1], p.height = p.height, p.entry(0), p.entry(1), 2
		out.Data = cmp.Or(out.Data, t.sums[0])
	default:
		into := joined(p.leaves[:p.height], p.leaf, level)
		t.terms, t.paired = p.height-into, p.shape.DTypes[Left] == tensor.Complex128
		for i := range t.terms {
			t.sums[i] = p.entry(into + i)
		}
		if p.leaves[into], p.height = p.leaf, into+1; !t.finishes {
			out = Matrix{Data: p.entry(into), Free: p.pitches[Right]}
		}
	}
	p.gatherSegments()
	p.sweep(p.pitches[Right], p.seed, out)
}

// joined is the entry of a stack from which on the subtrees meet a leaf below some level of the tree.
func joined(stack []int, leaf, level int) (entry int) {
	for entry = len(stack); entry > 0 && meeting(stack[entry-1], leaf) < level; {
		entry--
	}
	return entry
}

// meeting is the level of the tree at which two leaves are added.
func meeting(a, b int) int { return bits.Len(uint(a ^ b)) }

// gatherSegments makes one deep product of the leaf's runs, which need only agree in the left
// operand's stride from row to row.
func (p *Patcher) gatherSegments() {
	segments := p.segments[:p.count]
	if len(segments) == 1 {
		p.single(segments[0].left, segments[0].right, segments[0].depth)
		return
	}
	alike, depth := true, 0
	for i := range segments {
		alike, depth = alike && segments[i].left.Free == segments[0].left.Free, depth+segments[i].depth
	}
	for i, k := 0, 0; i < len(segments) && !alike; i, k = i+1, k+segments[i].depth {
		if left := &segments[i].left; left.Free != p.elements[Left] {
			*left = p.pack(Left, *left, p.sizes[Left], k, segments[i].depth)
		}
	}
	p.several(segments, depth)
}
