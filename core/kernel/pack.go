package kernel

import (
	"slices"
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/record"
	"vqtc/core/tensor"
)

// side presents one operand to the micro-kernels, one leaf of a block at a time, as strips of a
// tile's width. A strip is read in place or from a packed copy, in which it is contiguous.
type side struct {
	view
	shape
	buffer     []byte
	tabled     int // the depth up to which the tables that do not vary are filled
	packs      bool
	pitch      int // bytes from one k to the next in a packed strip
	stripBytes int
	free       tensor.Axes // the block's values, two to a complex element
	strips     []strip

	source    offsets      // the operand's by k, while the tile has the packed ones
	positions [maxRows]int // of all values, or of one strip if there are more
	axes      [MaxLoops + 1]tensor.Axis
	storage   [maxStrips]strip
	squares   [tensor.Leaf]depthSquare
}

// view is what a side points to.
type view struct {
	mover    *Mover
	recorder *record.Recorder
	operand  *Operand
	firstK   int      // of the product
	depth    *offsets // the tile's

	leaf   tensor.Span
	origin unsafe.Pointer // of the leaf in the operand
	// held is what the buffer has, so that an operand which does not change is packed once.
	held struct {
		origin        unsafe.Pointer
		k, first, end int
	}
	copying strips
	turning turning
	listed  tensor.Span // the leaf whose squares it has
}

// strip is some values of an operand, the first of them at a byte offset.
type strip struct {
	first, width, offset int
	contiguous           bool
}

// packedRows are the offsets of a packed strip's values.
var packedRows = [maxLanes]int{0, 8, 16, 24, 32, 40, 48, 56}

// bind points the side at one of the current job's operands.
func (s *side) bind(w *worker, of int) {
	s.view = view{mover: &w.mover, recorder: w.recorder, operand: &w.operands[of], firstK: w.product.K.First, depth: &w.tile.leftDepth}
	if of == Right {
		s.depth = &w.tile.rightDepth
	}
	s.tables[0].leaf, s.tables[1].leaf = tensor.Span{}, tensor.Span{}
}

func (s *side) start(w *worker, of int, loops []Loop, lanes, width int) {
	s.tabled, s.listed = 0, tensor.Span{}
	// A real value that multiplies a complex one lane by lane is read twice.
	s.free, s.strips = flatten(s.axes[:0], loops, of).With(lanes, 8*(s.operand.DType.Lanes()-1)), s.storage[:0]
	// The extra line keeps the strips from falling into the same sets of the cache.
	s.pitch, s.stripBytes = 8*width, ints.RoundUp(8*width*min(w.k.Len(), tensor.Leaf), lineBytes)+lineBytes
}

func (s *side) add(first, width int) {
	contiguous := width == 1
	if len(s.free) > 0 {
		inner := s.free[len(s.free)-1]
		contiguous = contiguous || inner.Stride == 8 && first%inner.Extent+width <= inner.Extent
	}
	s.strips = s.strips[:len(s.strips)+1]
	last := &s.strips[len(s.strips)-1]
	last.first, last.width, last.offset, last.contiguous = first, width, s.free.Offset(first), contiguous
}

func (s *side) cutColumns(w *worker, of int, loops []Loop, columns []column) {
	s.start(w, of, loops, w.dtype.Lanes(), columns[0].vectors*w.set.lanes)
	for i := range columns {
		s.add(columns[i].first, columns[i].width)
	}
	if s.packs = w.packs[of]; s.packs && s.free.Len() <= len(s.positions) {
		tabulate(s.free, s.positions[:])
	}
}

func (s *side) cutRows(w *worker, loops []Loop) {
	s.start(w, Left, loops, w.operands[Left].DType.Lanes(), w.stripRows)
	for row := 0; row < w.rows; row += w.stripRows {
		s.add(row, min(w.stripRows, w.rows-row))
	}
	s.packs = w.packs[Left] && len(s.strips)*s.stripBytes+overrunBytes <= len(s.buffer)
	tabulate(s.free, s.positions[:])
}

func (s *side) alike(other *side) bool {
	return s.operand.alike(other.operand) && slices.Equal(s.free, other.free)
}

// capacity is the most strips that can be loaded at once.
func (s *side) capacity() int {
	if s.packs {
		return (len(s.buffer) - overrunBytes) / s.stripBytes
	}
	return maxStrips
}

func (s *side) sourceDepth() *offsets {
	if s.packs {
		return &s.source
	}
	return s.depth
}

// seek moves to a leaf of the block that starts at a byte offset. Even offsets are counted back from
// the last k, so that one table serves every depth.
func (s *side) seek(offset int, leaf tensor.Span) {
	o, depth := s.operand, leaf.Len()
	step, _ := o.step()
	fresh := s.tabled == 0
	if depth > s.tabled {
		if s.tabled = depth; s.packs {
			tensor.Axes{{Stride: s.pitch}}.Fill(1-depth, s.depth.last(depth))
		}
		if o.even() {
			tensor.Axes{{Stride: step}}.Fill(1-depth, s.sourceDepth().last(depth))
		}
	}
	if o.even() {
		offset += (o.Origin + leaf.End - 1 - s.firstK) * step
	} else if fresh || leaf != s.leaf {
		o.fill(leaf.First-s.firstK, s.sourceDepth().last(depth))
	}
	s.leaf, s.origin = leaf, unsafe.Add(o.Data, offset)
}

// load packs those of some strips that the buffer does not hold yet, if the side is packed.
func (s *side) load(first, end int) {
	if !s.packs {
		return
	}
	if s.held.origin != s.origin || s.held.k != s.leaf.First || s.held.first != first {
		s.held.origin, s.held.k, s.held.first, s.held.end = s.origin, s.leaf.First, first, first
	}
	if s.held.end < end {
		_ = s.buffer[(end-first)*s.stripBytes+overrunBytes-1]
		s.recorder.StartPacking((end - s.held.end) * s.stripBytes)
		s.pack(s.held.end, end)
		s.recorder.StopPacking()
		s.held.end = end
	}
}

func (s *side) pack(i, end int) {
	for i < end {
		this, count := &s.strips[i], 1
		if !this.contiguous {
			s.packScattered(s.packed(i), this)
			i++
			continue
		}
		// Strips that are alike and evenly spaced are copied in one sweep along each row.
		for step := 0; i+count < end; count++ {
			next := &s.strips[i+count]
			if count == 1 {
				step = next.offset - this.offset
			}
			if !next.contiguous || next.width != this.width || next.offset != this.offset+count*step {
				break
			}
		}
		s.copyStrips(s.packed(i), this.offset, this.width, count, s.strips[min(i+1, end-1)].offset-this.offset)
		i += count
	}
}

func (s *side) copyStrips(to unsafe.Pointer, offset, width, count, step int) {
	set, depth := s.mover.Set, s.source.last(s.leaf.Len())
	vectors, lanes := set.split(width)
	s.copying = strips{
		from: unsafe.Add(s.origin, offset), to: to, depthOffsets: &depth[0], depth: len(depth), count: count, lanes: lanes,
		fromStep: step, toStep: s.stripBytes, pitch: s.pitch,
	}
	set.copyStrips[vectors-1][set.edge(lanes)](&s.copying)
}

// packScattered packs a strip whose values are not all contiguous.
func (s *side) packScattered(to unsafe.Pointer, this *strip) {
	positions, inner := s.positions[:this.width], s.free[len(s.free)-1]
	if last := &s.strips[len(s.strips)-1]; last.first+last.width <= len(s.positions) {
		positions = s.positions[this.first:][:this.width]
	} else {
		s.free.Fill(this.first, positions)
	}
	switch step, steps := s.operand.step(); {
	case inner.Stride == 8 && inner.Extent >= shortestRun:
		for i := 0; i < len(positions); {
			width := min(len(positions)-i, inner.Extent-(this.first+i)%inner.Extent)
			s.copyStrips(unsafe.Add(to, 8*i), positions[i], width, 1, 0)
			i += width
		}
	case step == s.operand.DType.Bytes() && steps >= shortestRun && (inner.Stride != 0 || inner.Extent != 2):
		s.transpose(to, positions, steps)
	default:
		for k, offset := range s.source.last(s.leaf.Len()) {
			gather[float64](unsafe.Add(to, k*s.pitch), unsafe.Add(s.origin, offset), positions)
		}
	}
}

func (s *side) packed(index int) unsafe.Pointer {
	return unsafe.Pointer(&s.buffer[(index-s.held.first)*s.stripBytes])
}

// packedEnd is a packed strip's last k.
func (s *side) packedEnd(index int) unsafe.Pointer {
	return unsafe.Add(s.packed(index), (s.leaf.Len()-1)*s.pitch)
}

// rows locates a strip of the left operand, which starts at a row.
func (s *side) rows(index, row int) (base unsafe.Pointer, rows *int) {
	if s.packs {
		return s.packedEnd(index), &packedRows[0]
	}
	return s.origin, &s.positions[row]
}

// apart is the bytes from one strip to the next.
func (s *side) apart(index int) int {
	if s.packs {
		return s.stripBytes
	}
	return s.strips[index+1].offset - s.strips[index].offset
}

// columns locates a strip of columns.
func (s *side) columns(index int) unsafe.Pointer {
	if s.packs {
		return s.packedEnd(index)
	}
	return unsafe.Add(s.origin, s.strips[index].offset)
}

func (w *worker) side(of int) *side { return [...]*side{&w.left, &w.right}[of] }
