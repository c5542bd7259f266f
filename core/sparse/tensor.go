package sparse

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"vqtc/core/fault"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// Block is one of a rank's blocks.
type Block struct {
	// Key has a tile for each axis, and 0 for an axis that is not tiled.
	Key []int
	// Array may leave out its Shape, which follows from the key.
	Array tensor.Array
	// Unavailable declares a block whose values are not at hand. Using it is an error.
	Unavailable bool
}

// Tensor is the domains, which all ranks share, and one rank's blocks.
type Tensor struct {
	DType   tensor.DType
	Domains []*Domain
	// Serial tells the tensor from the others of its context.
	Serial int

	keys    []int // each block's tiles as one number
	data    []unsafe.Pointer
	strides []int // in bytes, by block and axis; nil if all blocks are row-major
	missing map[int]bool
	// A dense tensor's tiles only follow its placement. If everywhere, every rank has all of it.
	dense, everywhere bool

	footprint struct {
		sync.Once
		spans []span
	}
	writable struct {
		sync.Once
		err error
	}
}

type tileArray = [tensor.MaxArrayAxes]int

// NewTensor checks a rank's own blocks, and does not copy their values.
func NewTensor(axes []Axis, dtype tensor.DType, blocks []Block) (*Tensor, error) {
	if len(axes) > tensor.MaxArrayAxes {
		return nil, fault.New(fault.Limit, "the tensor has %d axes, over the limit of %d", len(axes), tensor.MaxArrayAxes)
	}
	t, elements := &Tensor{DType: dtype, Domains: make([]*Domain, len(axes)), missing: map[int]bool{}}, 1.0
	for axis, a := range axes {
		d, err := newDomain(a)
		if err == nil && a.Kind == Dependent {
			err = checkParent(axes, a)
		}
		if err != nil {
			return nil, fault.New(fault.Argument, "axis %d %v", axis, err)
		}
		t.Domains[axis], elements = d, elements*float64(max(d.Extent, d.Tiles(), 1))
	}
	if elements > MaxElements {
		return nil, fault.New(fault.Limit, "the shape %v is over the limit of 2^60 elements", t.Shape())
	}
	t.keys, t.data, t.strides = make([]int, len(blocks)), make([]unsafe.Pointer, len(blocks)), make([]int, len(blocks)*len(axes))
	var storage tileArray
	for i := range blocks {
		if err := t.adopt(i, &blocks[i], &storage); err != nil {
			failure := fault.From(err, fault.Argument)
			return nil, fault.New(failure.Code, "block %s: %s", t.keyText(blocks[i].Key), failure.Text)
		}
	}
	return t, nil
}

func checkParent(axes []Axis, a Axis) error {
	if a.Parent < 0 || a.Parent >= len(axes) || axes[a.Parent].Kind != Tiled {
		return fmt.Errorf("depends on axis %d, but its parent must be one of the tensor's tiled axes", a.Parent)
	}
	if tiles := len(axes[a.Parent].Sizes); tiles != len(a.Sizes) {
		return fmt.Errorf("has %d lengths or lists, but needs one for each of the %d tiles of axis %d", len(a.Sizes), tiles, a.Parent)
	}
	return nil
}

func (t *Tensor) adopt(i int, b *Block, storage *tileArray) error {
	if len(b.Key) != len(t.Domains) {
		return fmt.Errorf("its key must have %d entries", len(t.Domains))
	}
	for axis, d := range t.Domains {
		if b.Key[axis] < 0 || b.Key[axis] >= d.Tiles() {
			return fmt.Errorf("axis %d has %d tiles, so there is no tile %d", axis, d.Tiles(), b.Key[axis])
		}
	}
	t.keys[i] = t.keyOf(b.Key)
	array, shape := b.Array, t.blockShape(b.Key, storage)
	if b.Unavailable && tensor.Volume(shape) > 0 {
		t.missing[i] = true
		return nil
	}
	if array.Shape != nil && !slices.Equal(array.Shape, shape) && !b.Unavailable {
		return fmt.Errorf("it has the shape %v, but the axes call for %v", array.Shape, shape)
	}
	switch array.Shape = shape; {
	case tensor.Volume(shape) == 0:
		return nil
	case array.DType != t.DType:
		return fmt.Errorf("it is %v, but the tensor is %v", array.DType, t.DType)
	}
	if err := array.Check("the array"); err != nil {
		return err
	}
	t.data[i] = array.Data
	for axis := range t.Domains {
		t.strides[i*len(t.Domains)+axis] = array.Stride(axis)
	}
	return nil
}

func (t *Tensor) keyOf(tiles []int) (key int) {
	for axis, d := range t.Domains {
		key = key*d.Tiles() + tiles[axis]
	}
	return key
}

func (t *Tensor) tilesOf(key int, storage *tileArray) []int {
	for axis := len(t.Domains) - 1; axis > 0; axis-- {
		if tiles := t.Domains[axis].Tiles(); tiles == 1 {
			storage[axis] = 0
		} else {
			key, storage[axis] = key/tiles, key%tiles
		}
	}
	storage[0] = key
	return storage[:len(t.Domains)]
}

func (t *Tensor) blockShape(tiles []int, storage *tileArray) []int {
	for axis, d := range t.Domains {
		storage[axis] = d.reach(axis, tiles).count
	}
	return storage[:len(t.Domains)]
}

func (t *Tensor) blockBytes(block int, tiles *tileArray) (bytes int) {
	t.tilesOf(t.keys[block], tiles)
	bytes = t.DType.Bytes()
	for axis, d := range t.Domains {
		bytes *= d.length(axis, tiles)
	}
	return bytes
}

// number is how a piece names its block: by its place, or as -1 if it is unavailable.
func (t *Tensor) number(block int) int {
	if len(t.missing) > 0 && t.missing[block] {
		return -1
	}
	return block
}

// Bytes is the size of this rank's blocks.
func (t *Tensor) Bytes() (bytes int) {
	var tiles tileArray
	for block := range t.keys {
		bytes += t.blockBytes(block, &tiles)
	}
	return bytes
}

// keyText shows the tiles of a key along the tiled axes.
func (t *Tensor) keyText(tiles []int) string {
	var entries []string
	for axis, tile := range tiles {
		if axis >= len(t.Domains) || t.Domains[axis].Kind == Tiled || tile != 0 {
			entries = append(entries, fmt.Sprint(tile))
		}
	}
	return "(" + strings.Join(entries, ", ") + ")"
}

// Shape is that of the dense tensor for which this one stands.
func (t *Tensor) Shape() []int {
	shape := make([]int, len(t.Domains))
	for axis, d := range t.Domains {
		shape[axis] = d.Extent
	}
	return shape
}

// Len is the number of this rank's blocks.
func (t *Tensor) Len() int { return len(t.keys) }

// Block is one of them, by its place in the list that made the tensor.
func (t *Tensor) Block(index int) Block {
	var tiles, shape tileArray
	b := Block{Key: slices.Clone(t.tilesOf(t.keys[index], &tiles)), Unavailable: t.missing[index]}
	b.Array = tensor.Array{Data: t.data[index], DType: t.DType, Shape: slices.Clone(t.blockShape(b.Key, &shape))}
	b.Array.Strides = slices.Clone(t.stridesOf(index, &shape))
	return b
}

// stridesOf gives a block's strides in elements, or nil if all blocks are row-major.
func (t *Tensor) stridesOf(block int, storage *tileArray) []int {
	if t.strides == nil {
		return nil
	}
	for axis := range t.Domains {
		storage[axis] = t.strides[block*len(t.Domains)+axis] / t.DType.Bytes()
	}
	return storage[:len(t.Domains)]
}

// Manifest appends what the ranks must share.
func (t *Tensor) Manifest(m wire.Manifest) wire.Manifest {
	for axis, d := range t.Domains {
		m = m.Text(fmt.Sprint("axis ", axis), d.String())
	}
	return m.Int("the number of axes", len(t.Domains))
}

// like is a tensor with the same blocks but no values yet.
func (t *Tensor) like(dtype tensor.DType) *Tensor {
	return &Tensor{DType: dtype, Domains: t.Domains, keys: t.keys, missing: t.missing, dense: t.dense, everywhere: t.everywhere}
}

// Alike reports whether a plan for one tensor serves for the other.
func (t *Tensor) Alike(other *Tensor) bool {
	return t.dense == other.dense && t.everywhere == other.everywhere && slices.Equal(t.keys, other.keys) && maps.Equal(t.missing, other.missing) &&
		slices.EqualFunc(t.Domains, other.Domains, func(a, b *Domain) bool { return a.same(b) && a.Parent == b.Parent })
}

// CheckOwners is collective. It refuses a block that is given twice, on one rank or on two.
func (t *Tensor) CheckOwners(n *Network) error {
	clash, err := n.findClash(t.keys)
	if clash == nil {
		return err
	}
	first, second := min(clash[0].rank, clash[1].rank), max(clash[0].rank, clash[1].rank)
	return fault.New(fault.Argument, "block %s is given on rank %d and on rank %d; each block has one owner",
		t.keyText(t.tilesOf(clash[0].key, new(tileArray))), first, second).On(second)
}
