package kernel

import (
	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// A call is worth that many tiles that are alike, and takes up to queuedTiles of those that prefetch.
const enoughAlike, queuedTiles = 4, 16

// repetition is how a kernel goes from one tile to the next by itself.
type repetition struct {
	// outIsLarge says that brief tiles prefetch the output, which the cache cannot hold.
	outIsLarge bool
	// along is the role of the loop that it follows, if the tiles are brief, and otherwise Column.
	along Role
	// atOnce is how many strips, or positions of the batch, a call takes.
	atOnce int
	// position is that of the block's batch, from which the nest is at that many positions at once.
	position, positions int
}

// planRepetition follows the loop that has the most tiles in a row. A step of the loops outside it
// stays within the first-level cache.
func (w *worker) planRepetition(strips []column) {
	depth, tiles := w.k.Len(), len(strips)*w.rowStrips
	w.along = Column
	w.outIsLarge = volume(w.loops)*w.dtype.Bytes() > caches.second/2
	if w.atOnce = len(strips); !w.brief {
		w.atOnce = queuedTiles
	}
	runs := len(strips)
	for i := len(strips) - 1; i >= 0; i-- {
		c := &strips[i]
		if c.run = 1; i+1 < len(strips) && c.width == strips[i+1].width {
			if w.measureSpacing(i); strips[i+1].run == 1 || c.spacing == strips[i+1].spacing {
				c.run, runs = strips[i+1].run+1, runs-1
			}
		}
	}
	most := len(strips) / runs
	if !w.brief || most >= enoughAlike || w.stepDepth < tensor.Leaf || !w.narrow && chainCycles*depth > 2*briefCycles {
		return
	}
	rows, columns := w.rows, w.right.free.Len()
	room := caches.first / 2 / 8
	if len(strips) == 1 { // no other call comes back to the same rows
		room *= 64
	}
	if full, atOnce := w.rows/w.stripRows, max(room/(w.stripRows*(depth+columns)), 4); min(full, atOnce) > most && !w.symmetric {
		w.along, most, w.atOnce = Row, min(full, atOnce), atOnce
	}
	if tiles > 1 {
		room = caches.first / 2 / 8
	}
	if w.batchLoops > 0 && depth <= tensor.Leaf && !w.left.packs && !w.right.packs {
		if atOnce := max(room/(depth*(rows+columns)+rows*columns), 4); min(w.block.loops[w.batchLoops-1].Extent, atOnce) > most {
			w.along, w.atOnce = Batch, atOnce
		}
	}
}

// spacing leads from a strip of columns to the next.
type spacing struct {
	left, right int
	places      [3]int
}

func (w *worker) measureSpacing(i int) {
	s := &w.columns[i].spacing
	if s.left, s.right = 0, w.right.apart(i); w.lanewise {
		s.left = w.left.apart(i)
	}
	for kind := range s.places {
		s.places[kind] = w.columns[i+1].offsets[kind] - w.columns[i].offsets[kind]
	}
}

// strideOn sets the strides that lead along the rows or the batch, which hold for a whole leaf.
func (w *worker) strideOn(from, to place) {
	s := &w.tile.stride
	switch *s = (stride{}); w.along {
	case Row:
		table := 8 * w.stripRows >> (w.operands[Left].DType.Lanes() - 1)
		tables := [...]int{inSums: table, inOutput: table, inChains: 8 * w.stripRows}
		if s.leftRows, s.rightRows, s.sumRows, s.outRows, s.seedRows = 8*w.stripRows, table, table, tables[to.kind], tables[from.kind]; w.left.packs {
			s.left, s.leftRows = w.left.stripBytes, 0
		}
	case Batch:
		batch := &w.block.loops[w.batchLoops-1].Stride
		places := [...]int{inSums: w.positionBytes, inOutput: batch[Out]}
		if w.stack == w.sums {
			places[inSums] = batch[Out]
		}
		s.left, s.right = batch[Left], batch[Right]
		s.sumOffset, s.out, s.seed = places[inSums], places[to.kind], places[from.kind]*ints.Bit(from.base != nil)
	}
}

// repeat has the tile's kernel go on from a strip of columns, where the group ends at another, or
// else along that many strips of rows or along the batch. It returns the strips of columns taken.
//
// Between tiles, fields are written one by one. Copying a struct that was just filled waits until
// all earlier stores are done, and those may be streaming to memory.
func (w *worker) repeat(column, end, rowStrips, row int, from, to place) (columns int) {
	t, c, columns := &w.tile, &w.columns[column], 1
	switch w.along {
	case Column:
		if !w.symmetric || w.block.side != 0 || c.first >= row { // clear of the diagonal
			columns = min(c.run, end-column, w.atOnce)
		}
		s, places := &t.stride, &c.spacing.places
		t.again, s.left, s.right = columns-1, c.spacing.left, c.spacing.right
		s.sumOffset, s.out, s.seed = places[inSums], places[to.kind], places[from.kind]*ints.Bit(from.base != nil)
	case Row:
		t.again = rowStrips - 1
	case Batch:
		t.again = w.positions - 1
	}
	return columns
}
