package core

import (
	"encoding/binary"
	"slices"

	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/ints"
	"vqtc/core/plan"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// Tensor is a layout on which the ranks have agreed, and this rank's part, which is not copied.
type Tensor struct {
	Layout Layout
	// Local is the zero Array where the rank holds nothing.
	Local Array
}

// description is what a rank says of its part: whether it has one, its dtype, axes and shape.
type description [3 + tensor.MaxArrayAxes]int64

func (d *description) shape() (shape []int) {
	for _, extent := range d[3 : 3+d[2]] {
		shape = append(shape, int(extent))
	}
	return shape
}

// Tensor is collective. The whole shape and the slabs' sizes follow from the ranks' parts, and local
// may be nil on a rank that holds nothing. Replicated copies are compared now.
func (c *Context) Tensor(local *Array, placement Placement) (*Tensor, error) {
	return c.PolledTensor(local, placement, nil)
}

// PolledTensor is Tensor with the Poll of a run's options, whose error cancels it.
func (c *Context) PolledTensor(local *Array, placement Placement, poll func() error) (*Tensor, error) {
	if err := c.usable(); err != nil {
		return nil, err
	}
	c.group.Watch(poll)
	defer c.group.Watch(nil)
	c.device.Follow(c.producer)
	t := &Tensor{Layout: Layout{Shape: make([]int, tensor.MaxArrayAxes), Placement: placement}}
	for i := range placement.Splits {
		t.Layout.Placement.Splits[i].Sizes = nil
	}
	var mine description
	// The shape is not known yet, so only the placement is checked.
	layout, err := t.Layout.Resolved("the tensor", c.group.Size())
	if err != nil {
		return nil, c.Decline(err)
	}
	spread := layout.Spread(c.group.Size())
	if local != nil && spread.Holds(c.group.Rank()) {
		err, t.Local = local.Check("the array"), Array{Data: local.Data, DType: local.DType, Shape: slices.Clone(local.Shape), Strides: slices.Clone(local.Strides)}
		mine[0], mine[1], mine[2] = 1, int64(local.DType), int64(len(local.Shape))
		for axis, extent := range local.Shape[:len(local.Shape)*ints.Bit(err == nil)] {
			mine[3+axis] = int64(extent)
		}
	} else if spread.Everywhere {
		err = fault.New(fault.Argument, "a replicated tensor needs its array on every rank; use root= for one that is on one rank")
	}
	if err != nil {
		return nil, c.Decline(err)
	}

	layout.Shape = nil
	if spread.Everywhere {
		layout.DType, layout.Shape = local.DType, t.Local.Shape
	}
	manifest := plan.LayoutManifest(wire.Manifest{}.Text("call", "tensor"), "the array", layout)
	if layout.Placement.Kind == tensor.Replicated && c.group.Size() > 1 {
		sums := c.checksummer(poll)
		if manifest = sums.append(manifest, "the array", local); sums.err != nil {
			return nil, c.Decline(sums.err)
		}
	}
	if _, err := c.group.Admit("making a tensor", group.Ballot{Manifest: manifest}, nil); err != nil {
		return nil, err
	}
	if t.Layout = layout; spread.Everywhere {
		t.Layout.Placement.Kind = tensor.Verified
		return t, nil
	}

	c.group.Watch(nil)                                      // every rank is here, and a gather cannot be withdrawn
	record, _ := binary.Append(nil, binary.BigEndian, mine) // fails only for types of no fixed size
	records, err := c.group.Gather("making a tensor", record)
	if err != nil {
		return nil, err
	}
	all := make([]description, c.group.Size())
	_, _ = binary.Decode(records, binary.BigEndian, all)
	if t.Layout, err = assemble(layout, spread, all); err != nil {
		return nil, err // every rank has the same descriptions, so it finds the same
	}
	return t, nil
}

// assemble works out the whole tensor from its parts, and checks that each is where it belongs.
func assemble(layout Layout, spread tensor.Spread, parts []description) (Layout, error) {
	first := slices.IndexFunc(parts, func(d description) bool { return d[0] != 0 })
	if first < 0 {
		return layout, fault.New(fault.Argument, "no rank that should hold a part of the tensor has passed an array").On(spread.Base)
	}
	layout.DType, layout.Shape = tensor.DType(parts[first][1]), parts[first].shape()
	for side := range spread.Sides {
		split, sizes := &layout.Placement.Splits[side], make([]int, spread.Sides[side].Parts)
		if split.Axis >= len(layout.Shape) {
			return layout, fault.New(fault.Argument, "the array is to be split along axis %d, but has %d axes", split.Axis, len(layout.Shape)).On(first)
		}
		for rank, d := range slices.Backward(parts) {
			if d[0] != 0 {
				sizes[spread.Part(side, rank)] = int(d[3+split.Axis])
			}
		}
		layout.Shape[split.Axis] = 0
		for _, size := range sizes {
			layout.Shape[split.Axis] = min(layout.Shape[split.Axis]+size, 2*tensor.MaxArrayElements)
		}
		if split.Block == 0 {
			split.Sizes = sizes
		}
	}
	layout, err := layout.Resolved("the tensor", len(parts))
	if err != nil {
		return layout, err
	}
	spread = layout.Spread(len(parts))
	for rank, d := range parts {
		switch shape, holds := spread.Local(layout.Shape, rank); {
		case d[0] == 0 && holds && tensor.Volume(shape) > 0:
			return layout, fault.New(fault.Disagreement, "it passed no array, but its part has the shape %v", shape).On(rank)
		case d[0] == 0:
		case !slices.Equal(d.shape(), shape):
			return layout, fault.New(fault.Disagreement, "its part has the shape %v, but the other ranks' parts call for %v", d.shape(), shape).On(rank)
		case d[1] != parts[first][1]:
			return layout, fault.New(fault.Disagreement, "dtype is %v here but %v on rank %d", tensor.DType(d[1]), layout.DType, first).On(rank)
		}
	}
	return layout, nil
}
