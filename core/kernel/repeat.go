package kernel

import (
	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// briefCycles is the most that a tile takes for which a call from Go would be a large part.
const briefCycles = 200

// repetition is how a kernel goes from one brief tile to the next by itself.
type repetition struct {
	brief bool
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
	w.along, w.brief = Column, w.k.First%tensor.Leaf == 0 && depth*max(w.stripRows*strips[0].vectors/2, 4) <= briefCycles
	runs := len(strips)
	for i := len(strips) - 1; i >= 0; i-- {
		c := &strips[i]
		if c.run = 1; w.brief && !w.symmetric && i+1 < len(strips) && c.width == strips[i+1].width &&
			(strips[i+1].run == 1 || w.columnStride(i) == w.columnStride(i+1)) {
			c.run, runs = strips[i+1].run+1, runs-1
		}
	}
	most := len(strips) / runs
	if !w.brief || most >= 4 {
		return
	}
	rows, columns := w.rows, w.right.free.Len()
	if full := w.rows / w.stripRows; full > most && !w.symmetric {
		w.along, most, w.atOnce = Row, full, max(caches.first/2/(8*w.stripRows*(depth+columns)), 4)
	}
	if batch := byRole(w.block.loops, Batch); len(batch) > 0 && batch[len(batch)-1].Extent > most && !w.left.packs && !w.right.packs {
		w.along, w.atOnce = Batch, max(caches.first/2/(8*(depth*(rows+columns)+rows*columns)), 4)
	}
	w.atOnce <<= 6 * ints.Bit(tiles == 1 || w.along == Row && len(strips) == 1)
}

// columnStride leads from a strip of columns to the next.
func (w *worker) columnStride(i int) stride {
	this, next := &w.columns[i], &w.columns[i+1]
	s := stride{right: w.right.apart(i), sumOffset: next.offsets[inSums] - this.offsets[inSums], out: next.offsets[inOutput] - this.offsets[inOutput]}
	if w.lanewise {
		s.left = w.left.apart(i)
	}
	return s
}

// repeat has the tile's kernel go on from a strip of columns, where the group ends at another, or
// else along that many strips of rows or along the batch. It returns the strips of columns taken.
func (w *worker) repeat(column, end, rowStrips int, to placeKind) (columns int) {
	t, columns := &w.tile, 1
	switch w.along {
	case Column:
		columns = min(w.columns[column].run, end-column)
		if t.again = columns - 1; t.again > 0 {
			t.stride = w.columnStride(column)
		}
	case Row:
		table := 8 * w.stripRows / w.operands[Left].DType.Lanes()
		if t.again, t.stride = rowStrips-1, (stride{leftRows: 8 * w.stripRows, outRows: table, sumRows: table}); w.left.packs {
			t.stride.left, t.stride.leftRows = w.left.stripBytes, 0
		}
	case Batch:
		batch := &w.block.loops[len(byRole(w.block.loops, Batch))-1].Stride
		if t.again, t.stride = w.positions-1, (stride{left: batch[Left], right: batch[Right], out: batch[Out], sumOffset: w.positionBytes}); w.stack == w.sums {
			t.stride.sumOffset = batch[Out]
		}
	}
	if to == inSums {
		t.stride.out = t.stride.sumOffset
	}
	return columns
}
