package sparse

import (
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

// tableBytes is roughly what planning needs for each piece or block, scratch space included.
const tableBytes = 256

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

// cut visits every piece that has elements.
func (f *frame) cut(n *Network, visit func(piece)) error {
	if f.whole {
		return f.visitBlocks(n, visit)
	}
	labels := len(f.problem.labels)
	c := cutter{frame: f, visit: visit, holder: n.Rank, stored: make([]bool, labels), cells: make([]tensor.Span, labels)}
	c.reaches, c.parts = make([]track, labels), make([]track, labels)
	var storage tileArray
	pieces := 0.0
	for block, key := range f.shape.keys {
		count := c.reach(f.shape.tilesOf(key, &storage))
		pieces += count
		if err := n.room(pieces * tableBytes); err != nil {
			return err
		}
		if c.block = f.shape.number(block); count > 0 {
			c.descend(len(f.labels)-1, 0, 1, piece{bytes: f.shape.DType.Bytes(), width: 1, depth: 1})
		}
	}
	return nil
}

// visitBlocks is cut where there is nothing to cut.
func (f *frame) visitBlocks(n *Network, visit func(piece)) error {
	var tiles, steps tileArray
	for axis, a := range f.axes {
		steps[axis] = 1
		for _, l := range f.labels {
			if l > a.label {
				steps[axis] *= len(f.cuts[l]) - 1
			}
		}
	}
	if err := n.room(float64(f.shape.Len()) * tableBytes); err != nil {
		return err
	}
	for block, key := range f.shape.keys {
		f.shape.tilesOf(key, &tiles)
		p := piece{bytes: f.shape.DType.Bytes(), holder: int32(n.Rank), block: int32(f.shape.number(block)), width: 1, depth: 1}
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
	return nil
}

// reach finds a block's coordinates, and counts the cells that they span.
func (c *cutter) reach(tiles []int) (cells float64) {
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
			cells *= float64(c.cells[l].Len())
		}
	}
	return cells
}

// descend goes through the cells of the labels up to one, each of which adds that much to the key.
func (c *cutter) descend(i, key, step int, p piece) {
	if i < 0 {
		p.key, p.holder, p.block = key, int32(c.holder), int32(c.block)
		c.visit(p)
		return
	}
	l := c.labels[i]
	cuts, cells, role := c.cuts[l], c.cells[l], c.problem.labels[l].role
	if i == 0 && c.divided {
		cells = c.subtrees()
	}
	for cell := cells.First; cell < cells.End; cell++ {
		part, next := &c.parts[l], p
		*part = c.reaches[l]
		if part.clip(cuts[cell], cuts[cell+1]); part.count == 0 {
			continue
		}
		if c.stored[l] {
			next.bytes *= part.count
		}
		if next.spread(role, part.count); i == 0 && c.divided {
			next.depth /= float32(cells.Len())
		}
		c.descend(i-1, key+cell*step, step*(len(cuts)-1), next)
	}
}

// subtrees is those that the current piece may have a k of.
func (c *cutter) subtrees() tensor.Span {
	first, last := 0, 0
	for l, this := range c.problem.labels {
		if this.role == summed {
			first, last = first+c.parts[l].first*this.weight, last+(c.parts[l].end()-1)*this.weight
		}
	}
	return tensor.Span{First: first / c.span, End: last/c.span + 1}
}
