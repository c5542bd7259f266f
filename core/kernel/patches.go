package kernel

import (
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
func packedPitch(bytes int) int { return (ints.CeilDiv(bytes, lineBytes) | 1) * lineBytes }

// The parts of a Patcher's memory, after those in which the two operands are packed.
const (
	partStack = iota + 2
	partChains
	partGathered
	partZeros
	patchParts
)

// chainedRowBytes is the width of a patch up to which it is faster to keep a leaf's chains in memory
// from one run of k to the next than to pack the runs together.
const chainedRowBytes = 1024

func (s *PatchShape) sumBytes() int { return s.Rows * packedPitch(s.Columns*s.elementBytes(Right)) }

func (s *PatchShape) parts() (bytes [patchParts]int) {
	widths := [2]int{s.Rows, s.Columns}
	if s.Lanewise {
		widths[Left] = s.Columns
	}
	for side, width := range widths {
		bytes[side] = min(s.K, tensor.Leaf) * packedPitch(width*s.elementBytes(side))
	}
	if bytes[partStack] = 2 * s.sumBytes(); s.Summation == tensor.Pairwise {
		bytes[partStack] = bits.Len(uint(max(tensor.Leaves(s.K), 1)-1)) * s.sumBytes()
	}
	if s.K > 1 && s.Summation == tensor.Pairwise && !s.Lanewise {
		bytes[partChains] = s.DTypes[Left].Lanes() * s.Rows * packedPitch(min(s.Columns*s.elementBytes(Right), chainedRowBytes))
	}
	if s.Scattered {
		bytes[partChains], bytes[partGathered] = 2*s.sumBytes(), 2*s.sumBytes()
		bytes[partZeros] = packedPitch(s.Columns * s.elementBytes(Right))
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

type segment struct {
	operands [2]Matrix
	depth    int
}

// Patcher sums patches on one thread. The k that it is not given count as exact zeros, so the
// chains and the tree are those of the whole sum.
//
// A patch is Begin, then Leaf and Add or Scatter for each run of k in ascending order, then Finish.
type Patcher struct {
	sweeper
	Mover Mover
	shape PatchShape
	parts [patchParts]unsafe.Pointer

	sizes   [2]int // rows and columns
	pitches [2]int // of the packed operands; the right one is also that of the sums
	// The open leaf, or -1, and what it has so far.
	leaf, depth, count int
	segments           [tensor.Leaf]segment
	// seed is where its chains go on from, if it has been multiplied in part.
	seed   *Matrix
	chains Matrix
	// Each entry of the stack is a subtree, known by one of its leaves.
	height int
	leaves [maxHeight]int
}

// PatcherBytes is the size of the tables that a Patcher keeps on the Go heap.
const PatcherBytes = int(unsafe.Sizeof(Patcher{}))

// Start lays a Patcher out in memory of the shape's size.
func (p *Patcher) Start(set *Set, shape PatchShape, memory []byte) {
	p.Mover.Set, p.shape = set, shape
	p.sweeper.start(set, &p.shape)
	offset := 0
	for part, bytes := range shape.parts() {
		if bytes > 0 {
			p.parts[part], offset = unsafe.Pointer(&memory[offset : offset+bytes][0]), offset+bytes
		}
	}
	clear(values(p.parts[partZeros], 0, shape.parts()[partZeros]/8))
}

// Begin starts a patch.
func (p *Patcher) Begin(rows, columns int) {
	p.sizes, p.leaf, p.height = [2]int{rows, columns}, -1, 0
	p.pitches = [2]int{packedPitch(p.width(Left) * p.shape.elementBytes(Left)), packedPitch(columns * p.shape.elementBytes(Right))}
}

func (p *Patcher) width(side int) int { return p.sizes[max(side, ints.Bit(p.shape.Lanewise))] }

func (p *Patcher) entry(index int) unsafe.Pointer {
	return unsafe.Add(p.parts[partStack], index*p.sizes[Left]*p.pitches[Right])
}

// Leaf says which leaf the next run of k is in.
func (p *Patcher) Leaf(leaf int) {
	if leaf == p.leaf {
		return
	}
	if p.leaf >= 0 {
		p.closeLeaf(bits.Len(uint(leaf^p.leaf)), Matrix{})
	}
	if p.shape.Scattered && (p.leaf < 0 || !p.compensated) {
		clear(values(p.parts[partChains], 0, p.layers()*p.sizes[Left]*p.pitches[Right]/8))
	}
	p.leaf, p.depth, p.count, p.seed = leaf, 0, 0, nil
}

// layers is the rows of state that a row of a scattered patch has: its chains, or its sum and its correction.
func (p *Patcher) layers() int { return max(p.shape.DTypes[Left].Lanes(), 2*ints.Bit(p.compensated)) }

// Room is where the caller may put an operand's next run of k, if its own strides are not even.
func (p *Patcher) Room(side int) Matrix { return p.room(side, p.depth) }

func (p *Patcher) room(side, k int) Matrix {
	return Matrix{unsafe.Add(p.parts[side], k*p.pitches[side]), p.shape.elementBytes(side), p.pitches[side]}
}

func (p *Patcher) pack(side int, m *Matrix, width, k, depth int) {
	room := p.room(side, k)
	steps := [...]Step{{depth, room.Depth, m.Depth}, {width, room.Free, m.Free}}
	p.Mover.Copy(room.Data, m.Data, p.shape.DTypes[side], steps[:])
	*m = room
}

// crowds reports whether the rows at that stride fall into few sets of the caches.
func crowds(stride int) bool { return stride != 0 && stride%1024 == 0 || ints.Abs(stride) > 4096 }

// Add takes a run of k that covers the whole patch. Its values must last until the leaf is over.
func (p *Patcher) Add(left, right Matrix, depth int) {
	const oftenRead = 48
	s := segment{[2]Matrix{left, right}, depth}
	for side := range s.operands {
		m, width := &s.operands[side], p.width(side)
		if width == 1 {
			m.Free = p.shape.elementBytes(side)
		}
		vectorised := side == Right || p.shape.Lanewise
		if vectorised && m.Free != p.shape.elementBytes(side) || p.sizes[1-side] >= oftenRead && crowds(m.Depth) && m.Data != p.Room(side).Data {
			p.pack(side, m, width, p.depth, depth)
		}
	}
	if p.count > 0 && s.operands[Left].Free != p.segments[0].operands[Left].Free && p.sizes[Right]*p.shape.elementBytes(Right) <= chainedRowBytes {
		p.multiplySoFar()
	}
	p.segments[p.count] = s
	p.count, p.depth = p.count+1, p.depth+depth
}

// multiplySoFar takes the open leaf's runs into its chains.
func (p *Patcher) multiplySoFar() {
	if t := &p.tile; p.compensated {
		p.closeLeaf(0, Matrix{})
	} else {
		t.terms, t.paired, t.finishes, p.chains = 0, false, false, Matrix{Data: p.parts[partChains], Free: p.pitches[Right]}
		p.sweep(p.sizes, p.pitches[Right], p.gatherSegments(), p.seed, p.chains)
		p.seed = &p.chains
	}
	p.count = 0
}

// Finish writes the patch's sums to rows of contiguous elements, unless there were no terms.
func (p *Patcher) Finish(to unsafe.Pointer, rowStride int) (written bool) {
	if p.leaf < 0 {
		return false
	}
	p.closeLeaf(math.MaxInt, Matrix{Data: to, Free: rowStride})
	return true
}

// closeLeaf multiplies the open leaf, which meets the next one at that level of the tree. The last
// one writes out.
func (p *Patcher) closeLeaf(level int, out Matrix) {
	t, pitch := &p.tile, p.pitches[Right]
	if t.finishes = out.Data != nil; !p.compensated {
		out = p.joinTree(level, out)
	} else if t.terms, t.sums[0], t.sums[1], p.height = p.height, p.entry(0), p.entry(1), 2; p.shape.Scattered {
		t.terms, t.sums[0], t.sums[1] = 2, p.parts[partChains], unsafe.Add(p.parts[partChains], p.sizes[Left]*pitch)
	}
	if out.Data == nil {
		out.Data = t.sums[0] // which the kernels do not touch
	}
	switch zeros := (Matrix{Data: p.parts[partZeros]}); {
	case !p.shape.Scattered:
		p.sweep(p.sizes, pitch, p.gatherSegments(), p.seed, out)
	case t.finishes || !p.compensated: // a last term of zero takes the sums through the kernels' ending
		p.sweep(p.sizes, pitch, p.single(&segment{[2]Matrix{zeros, zeros}, 1}), &Matrix{Data: p.parts[partChains], Free: pitch}, out)
	}
}

// joinTree has the leaf added to every subtree on the stack that meets it below a level. It returns
// where the sum goes.
func (p *Patcher) joinTree(level int, out Matrix) Matrix {
	t, into := &p.tile, p.height
	for into > 0 && bits.Len(uint(p.leaves[into-1]^p.leaf)) < level {
		into--
	}
	t.terms, t.paired = p.height-into, p.shape.DTypes[Left] == tensor.Complex128
	for i := range t.terms {
		t.sums[i] = p.entry(into + i)
	}
	if p.leaves[into], p.height = p.leaf, into+1; out.Data == nil {
		return Matrix{Data: p.entry(into), Free: p.pitches[Right]}
	}
	return out
}

// gatherSegments makes one deep product of the leaf's runs, which need only agree in the left
// operand's stride from row to row.
func (p *Patcher) gatherSegments() [2]Matrix {
	segments := p.segments[:p.count]
	if len(segments) == 1 {
		return p.single(&segments[0])
	}
	alike, depth := true, 0
	for i := range segments {
		alike, depth = alike && segments[i].operands[Left].Free == segments[0].operands[Left].Free, depth+segments[i].depth
	}
	for i, k := 0, 0; i < len(segments) && !alike; i, k = i+1, k+segments[i].depth {
		if left := &segments[i].operands[Left]; left.Free != p.shape.elementBytes(Left) {
			p.pack(Left, left, p.sizes[Left], k, segments[i].depth)
		}
	}
	return p.several(segments, depth)
}

// Scatter takes a run of k that covers only the listed rows and columns of the patch.
func (p *Patcher) Scatter(left, right Matrix, depth int, rows, columns []int) {
	element, t := p.shape.elementBytes(Right), &p.tile
	if right.Free != element && len(columns) > 1 {
		p.pack(Right, &right, len(columns), 0, depth)
	}
	state, layers, pitch := p.parts[partChains], p.layers(), p.pitches[Right]
	rowStep, layerStep := layers*pitch, pitch
	if p.compensated {
		rowStep, layerStep = pitch, p.sizes[Left]*pitch
	}
	exchange := func(toState bool) {
		for i, row := range rows {
			for layer := range layers {
				whole, part := unsafe.Add(state, row*rowStep+layer*layerStep), unsafe.Add(p.parts[partGathered], i*rowStep+layer*layerStep)
				if element == 8 {
					exchangeColumns[float64](whole, part, columns, toState)
				} else {
					exchangeColumns[complex128](whole, part, columns, toState)
				}
			}
		}
	}
	exchange(false)
	gathered := Matrix{Data: p.parts[partGathered], Free: pitch}
	t.terms, t.paired, t.finishes = 2*ints.Bit(p.compensated), false, false
	t.sums[0], t.sums[1] = gathered.Data, unsafe.Add(gathered.Data, layerStep)
	p.sweep([2]int{len(rows), len(columns)}, pitch, p.single(&segment{[2]Matrix{left, right}, depth}), &gathered, gathered)
	exchange(true)
}

func exchangeColumns[T float64 | complex128](whole, part unsafe.Pointer, columns []int, toWhole bool) {
	wide, narrow := unsafe.Slice((*T)(whole), columns[len(columns)-1]+1), unsafe.Slice((*T)(part), len(columns))
	if toWhole {
		for i, column := range columns {
			wide[column] = narrow[i]
		}
		return
	}
	for i, column := range columns {
		narrow[i] = wide[column]
	}
}

// Crew runs numbered tasks on the calling thread and on the process's helper threads.
type Crew struct{ crew crew }

// Run returns once that many tasks are over.
func (c *Crew) Run(tasks int, task func(index int, onCaller bool)) error {
	if tasks == 1 {
		task(0, true)
		return nil
	}
	c.crew.task = task
	return c.crew.run(tasks)
}
