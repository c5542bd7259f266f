package sparse

import (
	"slices"
	"unsafe"

	"vqtc/core/ints"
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
	// uncut says that each block is one cell, with an axis for each label, and whole that it is also one piece.
	uncut, whole bool
	// listed says that some axis has lists of coordinates.
	listed bool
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
			a.tiles = roomFor[int32](g.allowance, len(g.cuts[a.label])-1)
			for _, start := range g.cuts[a.label][:len(g.cuts[a.label])-1] {
				for d.starts[tile+1] <= start {
					tile++
				}
				a.tiles = append(a.tiles, int32(tile))
			}
		}
		f.axes, f.listed = append(f.axes, a), f.listed || d.Coordinates != nil
	}
	f.uncut = len(f.axes) == len(labels)-ints.Bit(f.divided) && !slices.ContainsFunc(f.axes, func(a frameAxis) bool {
		return a.label < 0 || a.repeats || a.tiles != nil || a.Tiles() != len(g.cuts[a.label])-1
	})
	f.whole = f.uncut && !f.divided
	return f
}

// view is a piece in memory. It has a track for each label of the problem, and uses its term's.
type view struct {
	data   unsafe.Pointer
	tracks []track
}

// locator has the scratch space for finding pieces.
type locator struct {
	cellOf [3 * tensor.MaxArrayAxes]int // by label
	tiles  tileArray
}

// locate gives a view the coordinates of a piece and, if the tensor is not nil, its place in a block.
func (c *locator) locate(f *frame, v *view, key int, t *Tensor, block int) {
	if f.whole && t != nil && !f.listed {
		c.locateBlock(f, v, t, block)
		return
	}
	for i := len(f.labels) - 1; i >= 0; i-- {
		l, cell := f.labels[i], key
		cuts := f.cuts[l]
		if i > 0 {
			key, cell = key/(len(cuts)-1), key%(len(cuts)-1)
		}
		c.cellOf[l], v.tracks[l] = cell, track{first: cuts[cell], count: cuts[cell+1] - cuts[cell]}
	}
	if f.divided {
		f.clipToSubtree(&v.tracks[f.outermost], c.cellOf[0])
	}
	for axis := range f.axes {
		a := &f.axes[axis]
		c.tiles[axis] = a.tileAt(c.cellOf[max(a.label, 0)])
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
		this, length := &v.tracks[a.label], a.length(axis, &c.tiles)
		if tile := c.tiles[axis]; a.Kind == Tiled {
			offset += (this.first - a.starts[tile]) * stride
		} else {
			reach := a.reach(axis, c.tiles[:])
			reach.stride = this.stride
			offset += reach.clip(this.first, this.end()) * stride
			*this = reach
		}
		this.stride, stride = this.stride+stride, stride*length
	}
	if t != nil {
		v.data = unsafe.Add(t.data[block], offset)
	}
}

// locateBlock is locate for a piece that is a whole block, with consecutive coordinates.
func (c *locator) locateBlock(f *frame, v *view, t *Tensor, block int) {
	t.tilesOf(t.keys[block], &c.tiles)
	for axis, stride := len(f.axes)-1, t.DType.Bytes(); axis >= 0; axis-- {
		a := &f.axes[axis]
		if t.strides != nil {
			stride = t.strides[block*len(f.axes)+axis]
		}
		this := &v.tracks[a.label]
		this.first, this.count, this.stride = a.starts[c.tiles[axis]], a.length(axis, &c.tiles), stride
		this.coordinates, this.ordinals, stride = nil, nil, stride*this.count
	}
	v.data = t.data[block]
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
