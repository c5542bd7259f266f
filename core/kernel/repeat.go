package kernel

import (
	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// briefCycles is the most that a tile takes for which a call from Go would be a large part.
const briefCycles = 200

// repetition is how a kernel goes from one tile to the next by itself.
type repetition struct {
	// brief tiles leave prefetching to the processor.
	brief bool
	// outIsLarge says that they do prefetch the output, which the cache cannot hold.
	outIsLarge bool
	// along is the role of the loop that it follows, if the tiles are brief, and otherwise Column.
	along Role
	// atOnce is how many strips of rows, or positions of the batch, a call takes.
	atOnce int
	// position is that of the block's batch, from which the nest is at that many positions at once.
	position, positions int
}

// planRepetition follows the loop that has the most tiles in a row. A step of the loops outside it
// stays within the first-level cache.
func (w *worker) planRepetition(strips []column) {
	depth, tiles := w.k.Len(), len(strips)*w.rowStrips
	// A tile of twice the length also counts where the operands are too small to need prefetching.
	cycles := depth * max(w.stripRows*strips[0].vectors/2, 4) >> ints.Bit(min(w.rows, w.right.free.Len()) >= 8*depth)
	w.along, w.brief = Column, w.narrow || w.stepDepth < tensor.Leaf || cycles <= briefCycles
	w.outIsLarge = volume(w.loops)*w.dtype.Bytes() > caches.second/2
	runs, apart := len(strips), spacing{}
	for i := len(strips) - 1; i >= 0; i-- {
		c := &strips[i]
		if c.run = 1; i+1 < len(strips) && c.width == strips[i+1].width {
			last := apart
			if apart = w.spacing(i); strips[i+1].run == 1 || apart == last {
				c.run, runs = strips[i+1].run+1, runs-1
			}
		}
	}
	most := len(strips) / runs
	if !w.brief || most >= 4 || w.stepDepth < tensor.Leaf { // the chains between steps go by column only
		return
	}
	rows, columns := w.rows, w.right.free.Len()
	if full := w.rows / w.stripRows; full > most && !w.symmetric {
		w.along, most, w.atOnce = Row, full, max(caches.first/2/(8*w.stripRows*(depth+columns)), 4)
	}
	if batch := byRole(w.block.loops, Batch); depth <= tensor.Leaf && len(batch) > 0 && batch[len(batch)-1].Extent > most && !w.left.packs && !w.right.packs {
		w.along, w.atOnce = Batch, max(caches.first/2/(8*(depth*(rows+columns)+rows*columns)), 4)
	}
	if tiles == 1 || w.along == Row && len(strips) == 1 { // no other call comes back to the same lines
		w.atOnce *= 64
	}
}

// spacing leads from a strip of columns to the next.
type spacing struct {
	left, right int
	places      [3]int
}

func (w *worker) spacing(i int) (s spacing) {
	if s.right = w.right.apart(i); w.lanewise {
		s.left = w.left.apart(i)
	}
	for kind := range s.places {
		s.places[kind] = w.columns[i+1].offsets[kind] - w.columns[i].offsets[kind]
	}
	return s
}

// repeat has the tile's kernel go on from a strip of columns, where the group ends at another, or
// else along that many strips of rows or along the batch. It returns the strips of columns taken.
func (w *worker) repeat(column, end, rowStrips, row int, from, to place) (columns int) {
	t, columns := &w.tile, 1
	switch w.along {
	case Column:
		if c := &w.columns[column]; !w.symmetric || w.block.side != 0 || c.first >= row { // clear of the diagonal
			columns = min(c.run, end-column)
		}
		if !w.brief {
			columns = min(columns, len(w.queue)-1)
		}
		if t.again = columns - 1; t.again > 0 {
			s := w.spacing(column)
			t.stride = stride{left: s.left, right: s.right, out: s.places[to.kind], sumOffset: s.places[inSums]}
			t.stride.seed = s.places[from.kind] * ints.Bit(from.base != nil)
		}
	case Row:
		table := 8 * w.stripRows >> (w.operands[Left].DType.Lanes() - 1)
		if t.again, t.stride = rowStrips-1, (stride{leftRows: 8 * w.stripRows, rightRows: table, outRows: table, sumRows: table, seedRows: table}); w.left.packs {
			t.stride.left, t.stride.leftRows = w.left.stripBytes, 0
		}
	case Batch:
		batch := &w.block.loops[len(byRole(w.block.loops, Batch))-1].Stride
		if t.again, t.stride = w.positions-1, (stride{left: batch[Left], right: batch[Right], out: batch[Out], sumOffset: w.positionBytes}); w.stack == w.sums {
			t.stride.sumOffset = batch[Out]
		}
		t.stride.seed = [...]int{inSums: t.stride.sumOffset, inOutput: batch[Out]}[from.kind] * ints.Bit(from.base != nil)
	}
	if to.kind == inSums {
		t.stride.out = t.stride.sumOffset
	}
	return columns
}
