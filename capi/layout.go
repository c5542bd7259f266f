package main

// #include "guest.h"
import "C"

import (
	"cmp"
	"runtime"
	"slices"
	"unicode"
	"unsafe"

	"vqtc/core/fault"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// The readers here check only what they must to read safely. The core checks the values.

func checkAxes(name string, axes C.int64_t) error {
	if axes > C.VQTC_MAX_AXES {
		return fault.New(fault.Limit, "%s has %d axes; the limit is %d", name, axes, C.VQTC_MAX_AXES)
	}
	if axes < 0 {
		return fault.New(fault.Argument, "%s cannot have %d axes", name, axes)
	}
	return nil
}

// within says which argument an error in one of its fields belongs to.
func within(name string, err error) error {
	inner := fault.From(err, fault.Argument)
	return fault.New(inner.Code, "%s: %s", name, inner.Text)
}

func readArray(name string, from *C.vqtc_array) (a tensor.Array, err error) {
	err = viewArray(name, from, &a)
	a.Shape, a.Strides = slices.Clone(a.Shape), slices.Clone(a.Strides)
	return a, err
}

// viewArray leaves the shape and the strides in the caller's memory.
func viewArray(name string, from *C.vqtc_array, a *tensor.Array) (err error) {
	if err := checkPointer(name, from); err != nil {
		return err
	}
	if err := checkAxes(name, from.axes); err != nil {
		return err
	}
	a.DType = tensor.DType(from.dtype)
	if a.Shape, err = array("shape", (*int)(unsafe.Pointer(from.shape)), int(from.axes)); err == nil && from.strides != nil {
		a.Strides, err = array("strides", (*int)(unsafe.Pointer(from.strides)), int(from.axes))
	}
	if err != nil {
		return within(name, err)
	}
	// An empty array's pointer may be anything, but Go's stack must not hold a wild one.
	address := uintptr(from.data)
	if address < lowestAddress || slices.ContainsFunc(a.Shape, func(extent int) bool { return extent <= 0 }) {
		return nil
	}
	if low, high := span(int(address), a.DType.Bytes(), a.Shape, a.Strides); low < lowestAddress || high > addressLimit {
		return fault.New(fault.Argument, "%s: the shape %v with strides %v reaches outside memory", name, a.Shape, a.Strides)
	}
	a.Data = from.data
	return nil
}

// sizesUnread, as a number of ranks, leaves the sizes of slabs unread.
const sizesUnread = 0

// readPlacement takes NULL as replicated.
func readPlacement(name string, from *C.vqtc_placement, ranks int) (p tensor.Placement, err error) {
	if from == nil {
		return p, nil
	}
	if err := checkPointer(name, from); err != nil {
		return p, err
	}
	p.Kind = tensor.PlacementKind(from.kind)
	switch from.kind {
	case C.VQTC_ROOT:
		p.Root = int(from.root)
	case C.VQTC_SPLIT:
		p.Splits[0], err = readSplit(&from.split[0], ranks, ranks)
	case C.VQTC_GRID:
		for side := 0; side < len(p.Splits) && err == nil; side++ {
			p.Splits[side], err = readSplit(&from.split[side], ranks, 0)
		}
	}
	if err != nil {
		return p, within(name, err)
	}
	return p, nil
}

func readSplit(from *C.vqtc_split, ranks, defaultParts int) (split tensor.AxisSplit, err error) {
	if from.label < 0 || from.label > unicode.MaxRune {
		return split, fault.New(fault.Argument, "label %d is not a character; give one such as 'P', or 0", from.label)
	}
	split = tensor.AxisSplit{
		Axis: int(from.axis), Label: rune(from.label), Parts: int(from.parts), Block: int(from.block), Source: int(from.source),
	}
	switch parts := cmp.Or(split.Parts, defaultParts); {
	case from.sizes == nil || split.Block != 0 || ranks <= 0 || ranks > plan.MaxRanks || parts < 0 || parts > ranks:
	case parts == 0:
		err = fault.New(fault.Argument, "a side of a grid that has sizes must also give its number of parts")
	default:
		split.Sizes, err = integers("sizes", from.sizes, parts)
	}
	return split, err
}

func readLayout(name string, from *C.vqtc_layout, ranks int) (l tensor.Layout, err error) {
	if err := checkPointer(name, from); err != nil {
		return l, err
	}
	if err := checkAxes(name, from.axes); err != nil {
		return l, err
	}
	l.DType = tensor.DType(from.dtype)
	if l.Shape, err = integers(name, &from.shape[0], int(from.axes)); err == nil {
		l.Placement, err = readPlacement(name, &from.placement, ranks)
	}
	return l, err
}

// loans are arrays that C may point into until the object that lent them is destroyed.
type loans struct{ runtime.Pinner }

// lend gives NULL for an empty array.
func (l *loans) lend(values []int) *C.int64_t {
	if len(values) == 0 {
		return nil
	}
	first := &slices.Clone(values)[0]
	l.Pin(first)
	return (*C.int64_t)(unsafe.Pointer(first))
}

func (l *loans) layoutOf(layout tensor.Layout) C.vqtc_layout {
	p := layout.Placement
	out := C.vqtc_layout{
		dtype: C.int64_t(layout.DType), axes: C.int64_t(len(layout.Shape)),
		placement: C.vqtc_placement{kind: C.int64_t(p.Kind), root: C.int64_t(p.Root)},
	}
	out.shape = shapeOf(layout.Shape)
	for side, split := range p.Splits {
		out.placement.split[side] = C.vqtc_split{
			axis: C.int64_t(split.Axis), label: C.int64_t(split.Label), parts: C.int64_t(split.Parts),
			block: C.int64_t(split.Block), source: C.int64_t(split.Source), sizes: l.lend(split.Sizes),
		}
	}
	return out
}

type shapeArray = [C.VQTC_MAX_AXES]C.int64_t

func shapeOf(extents []int) (shape shapeArray) {
	for axis, extent := range extents {
		shape[axis] = C.int64_t(extent)
	}
	return shape
}

//export goLayoutLocal
func goLayoutLocal(given *C.vqtc_layout, rank, ranks C.int64_t, shape, holds *C.int64_t) C.vqtc_status {
	return guard(func() error {
		layout, err := readLayout("layout", given, int(ranks))
		if err := cmp.Or(err, checkPointer("holds", holds)); err != nil {
			return err
		}
		return answer("shape", (*shapeArray)(unsafe.Pointer(shape)), func() (shapeArray, error) {
			extents, held, err := layout.Local(int(rank), int(ranks))
			*holds = flag(held)
			return shapeOf(extents), err
		})
	})
}
