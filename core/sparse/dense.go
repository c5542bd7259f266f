package sparse

import (
	"slices"
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// DenseBytes is about what planning takes for the tiles and blocks into which Dense cuts a layout.
func DenseBytes(layout *tensor.Layout, ranks int) float64 {
	all, own := 0.0, 1.0
	for _, split := range layout.Placement.Used() {
		tiles := ranks
		if split.Block > 0 {
			tiles = ints.CeilDiv(layout.Shape[split.Axis], split.Block)
		}
		all, own = all+float64(tiles), own*float64(ints.CeilDiv(tiles, split.Parts))
	}
	return (all + own) * tableBytes
}

// Dense presents a rank's part of a resolved layout as blocks: its slab, or those that it was dealt.
// The part may have no data yet.
func Dense(layout *tensor.Layout, local *tensor.Array, rank, ranks int) *Tensor {
	t, spread := &Tensor{DType: layout.DType, dense: true}, layout.Spread(ranks)
	t.everywhere = spread.Everywhere
	for _, extent := range layout.Shape {
		t.Domains = append(t.Domains, tiling([]int{0, extent}))
	}
	for _, side := range spread.Sides {
		var starts []int
		for start := 0; start < side.Extent && side.Dealt(); start += side.Cycle() {
			starts = append(starts, start)
		}
		for part := 0; part < side.Parts && !side.Dealt(); part++ {
			starts = append(starts, side.Start(part))
		}
		t.Domains[side.Along] = tiling(append(starts, side.Extent))
	}
	if shape, holds := spread.Local(layout.Shape, rank); !holds || tensor.Volume(shape) == 0 {
		return t
	}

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
func slabs(dtype tensor.DType, shape []int, rank, ranks int) *Tensor {
	layout := tensor.Layout{DType: dtype, Shape: shape, Placement: tensor.Placement{Kind: tensor.Root}}
	if len(shape) > 0 {
		layout.Placement.Kind = tensor.SplitAxis
		layout.Placement.Splits[0] = tensor.AxisSplit{Axis: slices.Index(shape, slices.Max(shape)), Parts: ranks}
	}
	return Dense(&layout, &tensor.Array{}, rank, ranks).like(dtype)
}
