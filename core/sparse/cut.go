package sparse

import (
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// piece is the part of a block that lies in one cell.
type piece struct {
	key, bytes    int
	holder, block int32
	// width counts its elements along the rows or columns, and depth those along its other labels.
	width, depth float32
}

func (p *piece) spread(role kernel.Role, length int) {
	if role == summed || role == kernel.Batch {
		p.depth *= float32(length)
	} else {
		p.width *= float32(length)
	}
}

// cutter goes through the pieces of a rank's blocks.
type cutter struct {
	*frame
	visit   func(piece)
	holder  int
	block   int
	reaches []track // the block's, by label
	parts   []track // the piece's
	cells   []tensor.Span
	stored  []bool
}

func (f *frame) newCutter() cutter {
	labels := len(f.problem.labels)
	return cutter{frame: f, reaches: make([]track, labels), parts: make([]track, labels), cells: make([]tensor.Span, labels), stored: make([]bool, labels)}
}

// count bounds the pieces, unless they are divided among subtrees.
func (f *frame) count() int {
	if f.uncut {
		return f.shape.Len()
	}
	c, pieces := f.newCutter(), 0
	var storage tileArray
	for _, key := range f.shape.keys {
		pieces = min(pieces+c.reach(f.shape.tilesOf(key, &storage)), MaxElements)
	}
	return pieces
}

// cut visits every piece that has elements. They are that rank's.
func (f *frame) cut(rank int, visit func(piece)) {
	if f.whole {
		f.visitBlocks(rank, visit)
		return
	}
	c := f.newCutter()
	c.visit, c.holder = visit, rank
	var storage tileArray
	for block, key := range f.shape.keys {
		if c.block = f.shape.number(block); c.reach(f.shape.tilesOf(key, &storage)) > 0 {
			c.descend(len(f.labels)-1, 0, 1, piece{bytes: f.shape.DType.Bytes(), width: 1, depth: 1})
		}
	}
}

// visitBlocks is cut where there is nothing to cut.
func (f *frame) visitBlocks(rank int, visit func(piece)) {
	var tiles, steps tileArray
	for axis, a := range f.axes {
		steps[axis] = 1
		for _, l := range f.labels {
			if l > a.label {
				steps[axis] *= len(f.cuts[l]) - 1
			}
		}
	}
	for block, key := range f.shape.keys {
		f.shape.tilesOf(key, &tiles)
		p := piece{bytes: f.shape.DType.Bytes(), holder: int32(rank), block: int32(f.shape.number(block)), width: 1, depth: 1}
		for axis := range f.axes {
			a := &f.axes[axis]
			length := a.length(axis, &tiles)
			p.key, p.bytes = p.key+tiles[axis]*steps[axis], p.bytes*length
			p.spread(f.problem.labels[a.label].role, length)
		}
		if p.bytes > 0 {
			visit(p)
		}
	}
}

// reach finds a block's coordinates, and counts the cells that they may be in.
func (c *cutter) reach(tiles []int) (cells int) {
	for _, l := range c.labels {
		c.reaches[l], c.cells[l] = track{count: c.problem.labels[l].extent}, tensor.Span{End: len(c.cuts[l]) - 1}
	}
	for axis := range c.axes {
		a := &c.axes[axis]
		reach := a.reach(axis, tiles)
		if a.label >= 0 && a.repeats {
			reach.clip(c.reaches[a.label].first, c.reaches[a.label].end())
		}
		switch {
		case reach.count == 0:
			return 0
		case a.label < 0:
			continue
		case a.only < 0 && a.tiles == nil && !a.repeats:
			c.cells[a.label] = tensor.Span{First: tiles[axis], End: tiles[axis] + 1}
		default:
			c.cells[a.label] = tensor.Span{First: intervalOf(c.cuts[a.label], reach.first), End: intervalOf(c.cuts[a.label], reach.end()-1) + 1}
		}
		c.reaches[a.label], c.stored[a.label] = reach, true
	}
	cells = 1
	for i, l := range c.labels {
		if i > 0 || !c.divided {
			cells *= min(c.cells[l].Len(), c.reaches[l].count)
		}
	}
	return cells
}

// descend goes through the cells of the labels up to one, each of which adds that much to the key.
func (c *cutter) descend(i, key, step int, p piece) {
	if i < ints.Bit(c.divided) {
		if p.key, p.holder, p.block = key, int32(c.holder), int32(c.block); c.divided {
			c.visitSubtrees(step, p)
		} else {
			c.visit(p)
		}
		return
	}
	l := c.labels[i]
	cuts, cells, role := c.cuts[l], c.cells[l], c.problem.labels[l].role
	for cell := cells.First; cell < cells.End; cell++ {
		part, next := &c.parts[l], p
		*part = c.reaches[l]
		if part.clip(cuts[cell], cuts[cell+1]); part.count == 0 {
			continue
		}
		if c.stored[l] {
			next.bytes *= part.count
		}
		next.spread(role, part.count)
		c.descend(i-1, key+cell*step, step*(len(cuts)-1), next)
	}
}
