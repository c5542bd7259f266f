package kernel

import (
	"cmp"
	"math"
	"math/bits"
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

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
	// The processor follows a longer run by itself, and the kernel of a dot any run.
	if p.isDot, p.burst = shape.isDot(), 32<<10; p.isDot {
		p.dot.kernel, p.burst = set.chains[p.lanes[Left]+p.lanes[Right]-2], 1<<10
	}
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
		p.finishDot(to)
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
