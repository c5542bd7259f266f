package kernel

import (
	"math"
	"unsafe"

	"vqtc/core/tensor"
)

// side presents one operand to the micro-kernels, a block of one leaf at a time, as strips of a
// tile's width. A strip is read in place or from a packed copy, in which it is contiguous.
type side struct {
	set     *Set
	operand *Operand
	firstK  int // of the product
	buffer  []byte
	packs   bool

	width, blockValues int
	pitch              int // bytes from one k to the next in a packed strip

	// The current block.
	block      tensor.Span
	origin     unsafe.Pointer // of the leaf in the operand
	stripBytes int

	depth     *offsets // the tile's
	source    offsets  // the operand's, while the tile has the packed ones
	tabled    int      // the depth for which the tables that do not vary are filled
	positions [stripValues]int
	strips    strips
}

// packedRows are the offsets of a packed strip's values.
var packedRows = [maxLanes]int{0, 8, 16, 24, 32, 40, 48, 56}

func (s *side) prepare(set *Set, operand *Operand, firstK int, depth *offsets, width, values, limit int) {
	s.set, s.operand, s.firstK, s.depth, s.width, s.tabled = set, operand, firstK, depth, width, 0
	s.pitch = 8 * width
	// Equal blocks, since a small last one would cost a whole pass over the other operand.
	limit = max(limit/width, 1) * width
	blocks := (values + limit - 1) / limit
	s.blockValues = roundUp((values+blocks-1)/blocks, width)
}

func (s *side) blocks(values tensor.Span) func(yield func(tensor.Span) bool) {
	return func(yield func(tensor.Span) bool) {
		for first := values.First; first < values.End; first += s.blockValues {
			if !yield(tensor.Span{First: first, End: min(first+s.blockValues, values.End)}) {
				return
			}
		}
	}
}

func (s *side) contiguous() bool {
	free := s.operand.Free
	return len(free) == 0 || len(free) == 1 && free[0].Stride == 8
}

// leafBytes is the stretch of memory that a leaf spans, where its rows simply follow each other.
func (s *side) leafBytes() int {
	if s.operand.Depth != nil || s.operand.Step < 0 || !s.contiguous() {
		return math.MaxInt / 4
	}
	return s.operand.Step * tensor.Leaf
}

// scattered reports whether a strip read in place would strain the cache: its rows lie in many
// pages, or at a distance that maps them to few of the cache's sets.
func (s *side) scattered() bool {
	step := max(s.operand.Step, -s.operand.Step)
	return s.operand.Depth != nil || step*tensor.Leaf > cacheBytes/2 || step >= 512 && step%256 == 0
}

// load makes a block of a leaf the current one.
func (s *side) load(block, leaf tensor.Span) {
	o, depth := s.operand, leaf.Len()
	source := s.depth
	if s.packs {
		source = &s.source
	}
	if s.tabled != depth {
		s.tabled = depth
		tensor.Axes{{Extent: depth, Stride: s.pitch}}.Fill(0, s.depth.last(depth))
		tensor.Axes{{Extent: depth, Stride: o.Step}}.Fill(0, source.last(depth))
	}
	s.block, s.origin = block, o.Data
	if o.Depth != nil {
		o.Depth.Fill(leaf.First-s.firstK, source.last(depth))
	} else {
		s.origin = unsafe.Add(o.Data, (leaf.First-s.firstK)*o.Step)
	}
	if s.packs {
		s.pack(source.last(depth))
	}
}

func (s *side) pack(depth []int) {
	// The extra line takes the end of the last whole vector, and keeps the strips from falling into
	// the same sets of the cache.
	s.stripBytes = roundUp(len(depth)*s.pitch, lineBytes) + lineBytes
	whole, rest := s.block.Len()/s.width, s.block.Len()%s.width
	_ = s.buffer[(whole+min(rest, 1))*s.stripBytes-1]
	if s.contiguous() {
		s.copyStrips(depth, 0, whole, s.width)
		s.copyStrips(depth, whole, min(rest, 1), rest)
		return
	}
	for strip, first := 0, s.block.First; first < s.block.End; strip, first = strip+1, first+s.width {
		positions := s.positions[:min(s.width, s.block.End-first)]
		s.operand.Free.Fill(first, positions)
		for k, offset := range depth {
			row := values(unsafe.Pointer(&s.buffer[0]), strip*s.stripBytes+k*s.pitch, len(positions))
			for i, position := range positions {
				row[i] = *(*float64)(unsafe.Add(s.origin, offset+position))
			}
		}
	}
}

func (s *side) copyStrips(depth []int, first, count, width int) {
	if count == 0 {
		return
	}
	vectors, lanes := s.set.split(width)
	s.strips = strips{
		from: unsafe.Add(s.origin, 8*(s.block.First+first*s.width)), to: unsafe.Pointer(&s.buffer[first*s.stripBytes]),
		depthOffsets: &depth[0], depth: len(depth), count: count, lanes: lanes,
		fromStep: 8 * s.width, toStep: s.stripBytes, pitch: s.pitch,
	}
	s.set.copyStrips[vectors-1](&s.strips)
}

func (s *side) packed(first int) unsafe.Pointer {
	return unsafe.Pointer(&s.buffer[(first-s.block.First)/s.width*s.stripBytes])
}

// strip locates the strip of the left operand that starts at a position.
func (s *side) strip(first int) (base unsafe.Pointer, rows *int) {
	if s.packs {
		return s.packed(first), &packedRows[0]
	}
	s.operand.Free.Fill(first, s.positions[:min(s.width, s.block.End-first)])
	return s.origin, &s.positions[0]
}

// columns locates the strip of the right operand that starts at a position.
func (s *side) columns(first int) unsafe.Pointer {
	if s.packs {
		return s.packed(first)
	}
	return unsafe.Add(s.origin, s.operand.Free.Offset(first))
}
