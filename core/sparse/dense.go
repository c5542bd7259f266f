package sparse

import (
	"slices"
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// Dense presents a rank's part of a resolved layout as blocks: its slab, or those that it was dealt.
// The part may have no data yet.
func Dense(a *Allowance, layout *tensor.Layout, local *tensor.Array, rank, ranks int) *Tensor {
	t, spread, blocks := &Tensor{DType: layout.DType, dense: true}, layout.Spread(ranks), 1
	t.everywhere = spread.Everywhere
	for _, extent := range layout.Shape {
		t.Domains = append(t.Domains, tiling([]int{0, extent}))
	}
	for _, side := range spread.Sides {
		tiles, start := side.Parts, side.Start
		if side.Dealt() {
			tiles, start = ints.CeilDiv(side.Extent, side.Cycle()), func(tile int) int { return tile * side.Cycle() }
		}
		starts := roomFor[int](a, tiles+1)
		for tile := range tiles {
			starts = append(starts, start(tile))
		}
		t.Domains[side.Along], blocks = a.tiling(append(starts, side.Extent)), blocks*ints.CeilDiv(tiles, side.Parts)
	}
	if shape, holds := spread.Local(layout.Shape, rank); !holds || tensor.Volume(shape) == 0 {
		return t
	}

	a.charge(blocks, int(unsafe.Sizeof(span{})))
	t.keys, t.data, t.strides = roomFor[int](a, blocks), roomFor[unsafe.Pointer](a, blocks), roomFor[int](a, blocks*len(layout.Shape))
	var visit func(side, offset int)
	tiles, strides := make([]int, len(layout.Shape)), make([]int, len(layout.Shape))
	for axis := range local.Shape {
		strides[axis] = local.Stride(axis)
	}
	visit = func(side, offset int) {
		if side == len(spread.Sides) {
			t.keys, t.data, t.strides = append(t.keys, t.keyOf(tiles)), append(t.data, unsafe.Add(local.Data, offset)), append(t.strides, strides...)
			return
		}
		s, part := &spread.Sides[side], spread.Part(side, rank)
		for d, tile := t.Domains[s.Along], part; tile < d.Tiles(); tile += s.Parts {
			tiles[s.Along] = tile
			visit(side+1, offset+s.Before(part, d.starts[tile])*strides[s.Along])
		}
	}
	visit(0, 0)
	return t
}

// slabs is a dense tensor without values, split evenly along its longest axis.
func slabs(a *Allowance, dtype tensor.DType, shape []int, rank, ranks int) *Tensor {
	layout := tensor.Layout{DType: dtype, Shape: shape, Placement: tensor.Placement{Kind: tensor.Root}}
	if len(shape) > 0 {
		layout.Placement.Kind = tensor.SplitAxis
		layout.Placement.Splits[0] = tensor.AxisSplit{Axis: slices.Index(shape, slices.Max(shape)), Parts: ranks}
	}
	return Dense(a, &layout, &tensor.Array{}, rank, ranks).like(dtype)
}
