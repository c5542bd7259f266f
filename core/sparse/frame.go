package sparse

import (
	"slices"
	"unsafe"

	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// frame is how one term lies on a grid. A piece's key is its cells along the term's labels as one
// number, and its coordinates follow from that key on any rank.
type frame struct {
	*grid
	shape  *Tensor
	labels []int
	axes   []frameAxis
	// divided says that the first label numbers subtrees, which the term has no axis for.
	divided bool
}

type frameAxis struct {
	*Domain
	label int // -1 if it broadcasts
	// tiles has the tile of each cell, unless the two are the same. An axis with one tile in use has that.
	tiles []int32
	only  int
	// repeats says that an earlier axis has the same label.
	repeats bool
}

func (a *frameAxis) tileAt(cell int) int {
	switch {
	case a.only >= 0:
		return a.only
	case a.tiles != nil:
		return int(a.tiles[cell])
	}
	return cell
}

func newFrame(g *grid, of int, labels []int) frame {
	t := &g.terms[of]
	f := frame{grid: g, shape: t.Tensor, labels: labels, divided: g.span > 0 && of != out}
	for axis, d := range t.Domains {
		a := frameAxis{Domain: d, label: g.labelAt(of, axis), only: -1, repeats: slices.Contains(t.names[:axis], t.names[axis])}
		switch {
		case a.label < 0 || d.Kind != Tiled:
			a.only = d.tileOf(0)
		case !slices.Equal(d.starts, g.cuts[a.label]):
			tile := 0
			for _, start := range g.cuts[a.label][:len(g.cuts[a.label])-1] {
				for d.starts[tile+1] <= start {
					tile++
				}
				a.tiles = append(a.tiles, int32(tile))
			}
		}
		f.axes = append(f.axes, a)
	}
	return f
}

// view is a piece in memory. It has a track for each label of the problem, and uses its term's.
type view struct {
	data   unsafe.Pointer
	tracks []track
}

// locator has the scratch space for finding pieces.
type locator struct {
	cells [2*tensor.MaxArrayAxes + 2]int
	tiles tileArray
}

// locate gives a view the coordinates of a piece and, if the tensor is not nil, its place in a block.
func (c *locator) locate(f *frame, v *view, key int, t *Tensor, block int) {
	for i := len(f.labels) - 1; i >= 0; i-- {
		l, cell := f.labels[i], key
		cuts := f.cuts[l]
		if i > 0 {
			key, cell = key/(len(cuts)-1), key%(len(cuts)-1)
		}
		c.cells[l], v.tracks[l] = cell, track{first: cuts[cell], count: cuts[cell+1] - cuts[cell]}
	}
	for axis := range f.axes {
		a := &f.axes[axis]
		c.tiles[axis] = a.tileAt(c.cells[max(a.label, 0)])
	}
	for axis := range f.axes { // a diagonal has only what all its axes have
		if a := &f.axes[axis]; a.Kind != Tiled {
			reach := a.reach(axis, c.tiles[:])
			v.tracks[a.label].clip(reach.first, reach.end())
		}
	}
	offset, stride := 0, 0
	if t != nil {
		stride = t.DType.Bytes()
	}
	for axis := len(f.axes) - 1; axis >= 0; axis-- {
		a := &f.axes[axis]
		if a.label < 0 {
			continue
		}
		if t != nil && t.strides != nil {
			stride = t.strides[block*len(f.axes)+axis]
		}
		this, length := &v.tracks[a.label], 0
		if tile := c.tiles[axis]; a.Kind == Tiled {
			offset, length = offset+(this.first-a.starts[tile])*stride, a.Sizes[tile]
		} else {
			reach := a.reach(axis, c.tiles[:])
			reach.stride, length = this.stride, reach.count
			offset += reach.clip(this.first, this.end()) * stride
			*this = reach
		}
		this.stride, stride = this.stride+stride, stride*length
	}
	if t != nil {
		v.data = unsafe.Add(t.data[block], offset)
	}
}

// pack makes a view that of the piece as messages carry it: dense, with its term's order of axes and
// ascending coordinates. It returns the size.
func (f *frame) pack(v *view, data unsafe.Pointer) (bytes int) {
	v.data, bytes = data, f.shape.DType.Bytes()
	for _, a := range slices.Backward(f.axes) {
		if a.label >= 0 && !a.repeats {
			t := &v.tracks[a.label]
			t.ordinals, t.stride, bytes = nil, bytes, bytes*t.count
		}
	}
	return bytes
}

// piece is the part of a block that lies in one cell.
type piece struct {
	key, bytes    int
	holder, block int32
	// width counts its elements along the rows or columns, and depth those along its other labels.
	width, depth float32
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

// cut visits every piece that has elements. A block that is unavailable has the number -1.
func (f *frame) cut(n *Network, visit func(piece)) error {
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
		if c.block = block; len(f.shape.missing) > 0 && f.shape.missing[block] {
			c.block = -1
		}
		if count > 0 {
			c.descend(len(f.labels)-1, 0, 1, piece{bytes: f.shape.DType.Bytes(), width: 1, depth: 1})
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
		if role == summed || role == kernel.Batch {
			next.depth *= float32(part.count)
		} else {
			next.width *= float32(part.count)
		}
		if i == 0 && c.divided {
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
