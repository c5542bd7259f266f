package main

// #include "guest.h"
import "C"

import (
	"cmp"
	"fmt"
	"sync"
	"unsafe"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/sparse"
	"vqtc/core/tensor"
)

// blockTensor is immutable, so that calls may share it.
type blockTensor struct {
	*core.Blocks
	// list is made when it is first asked for, since a result may only ever be an operand.
	list func() C.vqtc_block_list
	loans
}

var blockTensors = newTable[*blockTensor]("tensor of blocks")

func addBlocks(blocks *core.Blocks) handle {
	t := &blockTensor{Blocks: blocks}
	t.list = sync.OnceValue(t.describe)
	return blockTensors.add(t)
}

// maxListed keeps a wrong count from exhausting the Go heap.
const maxListed = 1 << 28

// listOf views that many groups of integers.
func listOf(name string, first *C.int64_t, count, each int) ([]int, error) {
	if count < 0 {
		return nil, fault.New(fault.Argument, "%s cannot have %d entries", name, count)
	} else if count > maxListed {
		return nil, fault.New(fault.Limit, "%s has %d entries, over the limit of 2^28", name, count)
	}
	return array(name, (*int)(unsafe.Pointer(first)), count*each)
}

func readAxis(from *C.vqtc_axis) (a core.BlockAxis, err error) {
	a = core.BlockAxis{Kind: sparse.AxisKind(from.kind), Parent: int(from.parent), Extent: int(from.extent)}
	if a.Sizes, err = listOf("sizes", from.sizes, int(from.count), 1); err != nil || from.coordinates == nil {
		return a, err
	}
	total := 0
	for _, size := range a.Sizes {
		total += min(max(size, 0), maxListed+1)
	}
	a.Coordinates, err = listOf("coordinates", from.coordinates, total, 1)
	return a, err
}

func readBlockList(from *C.vqtc_block_list) (axes []core.BlockAxis, dtype tensor.DType, blocks []core.Block, err error) {
	var given C.vqtc_block_list
	if err = readSized("list", from, &given); err == nil {
		err = checkAxes("list", given.axes)
	}
	if err != nil {
		return nil, 0, nil, err
	}
	width, count, dtype := int(given.axes), int(given.count), tensor.DType(given.dtype)
	described, err := array("list.axis", given.axis, width)
	if err != nil {
		return nil, 0, nil, err
	}
	axes = make([]core.BlockAxis, width)
	for i := range axes {
		if axes[i], err = readAxis(&described[i]); err != nil {
			return nil, 0, nil, within(fmt.Sprintf("list.axis[%d]", i), err)
		}
	}
	var tables [3][]int
	for i, first := range [...]*C.int64_t{given.keys, given.shapes, given.strides} {
		if err == nil && (i == 0 || first != nil) {
			tables[i], err = listOf([...]string{"list.keys", "list.shapes", "list.strides"}[i], first, count, width)
		}
	}
	// As numbers, since Go must not hold a wild pointer.
	addresses, badData := array("list.data", (*uintptr)(unsafe.Pointer(given.data)), count)
	if err := cmp.Or(err, badData); err != nil {
		return nil, 0, nil, err
	}
	blocks = make([]core.Block, count)
	for i, address := range addresses {
		row := func(table []int) []int {
			if table == nil {
				return nil
			}
			return table[i*width:][:width]
		}
		b := &blocks[i]
		b.Key, b.Array, b.Unavailable = row(tables[0]), core.Array{DType: dtype, Shape: row(tables[1]), Strides: row(tables[2])}, address == 0
		if address >= lowestAddress && address < addressLimit {
			b.Array.Data = unsafe.Slice(given.data, count)[i]
		}
	}
	return axes, dtype, blocks, nil
}

//export goBlocksCreate
func goBlocksCreate(h handle, list *C.vqtc_block_list, out *handle) C.vqtc_status {
	badOut := clearHandle("blocks", out)
	return collectively(h, func(c *context) error {
		axes, dtype, blocks, err := readBlockList(list)
		if err := cmp.Or(badOut, err); err != nil {
			return c.Decline(err)
		}
		created, err := c.Blocks(axes, dtype, blocks)
		if err == nil {
			*out = addBlocks(created)
		}
		return err
	})
}

func (t *blockTensor) describe() C.vqtc_block_list {
	list := C.vqtc_block_list{dtype: C.int64_t(t.DType), axes: C.int64_t(len(t.Domains)), count: C.int64_t(t.Len())}
	var axes, keys, shapes, strides, addresses []int
	for _, d := range t.Domains {
		axis := C.vqtc_axis{
			kind: C.int64_t(d.Kind), count: C.int64_t(len(d.Sizes)), sizes: t.lend(d.Sizes), coordinates: t.lend(d.Coordinates),
			parent: C.int64_t(d.Parent), extent: C.int64_t(d.Extent),
		}
		axes = append(axes, unsafe.Slice((*int)(unsafe.Pointer(&axis)), unsafe.Sizeof(axis)/wordBytes)...)
	}
	for i := range t.Len() {
		b := t.Block(i)
		keys, shapes, strides = append(keys, b.Key...), append(shapes, b.Array.Shape...), append(strides, b.Array.Strides...)
		addresses = append(addresses, int(uintptr(b.Array.Data)))
	}
	list.axis, list.data = (*C.vqtc_axis)(unsafe.Pointer(t.lend(axes))), (*unsafe.Pointer)(unsafe.Pointer(t.lend(addresses)))
	list.keys, list.shapes, list.strides = t.lend(keys), t.lend(shapes), t.lend(strides)
	return list
}

//export goBlocksDescribe
func goBlocksDescribe(h handle, list *C.vqtc_block_list) C.vqtc_status {
	return guard(func() error {
		return blockTensors.share(h, func(t *blockTensor) error {
			return answerSized("list", list, func() (C.vqtc_block_list, error) { return t.list(), nil })
		})
	})
}

//export goBlocksDestroy
func goBlocksDestroy(h handle) C.vqtc_status {
	return guard(func() error {
		return blockTensors.destroy(h, func(t *blockTensor) {
			t.Unpin()
			t.Release()
		})
	})
}
