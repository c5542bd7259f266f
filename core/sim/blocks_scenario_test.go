package sim_test

import (
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"vqtc/core"
	"vqtc/core/sparse"
	"vqtc/core/tensor"
)

// blocked is a tensor of blocks on all ranks.
type blocked struct {
	dtype  tensor.DType
	shape  []int
	axes   []core.BlockAxis
	blocks []ownedBlock
}

type ownedBlock struct {
	key   []int
	owner int
}

// blockPlaces lists a block's elements by their row-major places in the dense tensor, by the header's definition.
func blockPlaces(axes []core.BlockAxis, shape, key []int) []int {
	places := []int{0}
	for axis, a := range axes {
		list, first := key[axis], 0
		if a.Kind == sparse.Dependent {
			list = key[a.Parent]
		}
		for _, size := range a.Sizes[:list] {
			first += size
		}
		var inner []int
		for _, place := range places {
			for i := range a.Sizes[list] {
				switch {
				case a.Coordinates != nil:
					inner = append(inner, place*shape[axis]+a.Coordinates[first+i])
				case a.Kind == sparse.Tiled:
					inner = append(inner, place*shape[axis]+first+i)
				default:
					inner = append(inner, place*shape[axis]+i)
				}
			}
		}
		places = inner
	}
	return places
}

func (d dice) tiling(extent int) core.BlockAxis {
	tiles := d.from(1, min(extent, 1<<d.IntN(6))+1)
	return core.BlockAxis{Sizes: d.rowCounts(operation{Rows: extent, Ranks: tiles, Active: tiles})}
}

// irregularAxis has lists of coordinates, or lengths that follow from the label alone so that operands agree.
func (d dice) irregularAxis(extent int, label byte, parent core.BlockAxis) core.BlockAxis {
	a, lists := core.BlockAxis{Kind: sparse.Dependent, Extent: extent, Coordinates: []int{}}, len(parent.Sizes)
	if d.oneIn(3) {
		for tile := range lists {
			a.Sizes, a.Coordinates = append(a.Sizes, (tile+int(label))*7%(extent+1)), nil
		}
		return a
	} else if d.oneIn(2) {
		a.Kind, lists = sparse.Selected, 1
	}
	for range lists {
		list := d.Perm(extent)[:d.IntN(extent+1)]
		if d.oneIn(2) {
			slices.Sort(list)
		}
		a.Sizes, a.Coordinates = append(a.Sizes, len(list)), append(a.Coordinates, list...)
	}
	return a
}

// blocked draws the axes and the blocks of a tensor, each block with that chance in 100.
func (d dice) blocked(e *einsum, o *operand, irregular bool, percent int) *blocked {
	b, keys := &blocked{dtype: o.layout.DType, shape: o.layout.Shape}, [][]int{{}}
	for axis, extent := range b.shape {
		a, label := d.tiling(extent), o.labels[axis]
		if irregular && axis > 0 && extent > 1 && strings.Count(o.labels, string(label)) == 1 && d.oneIn(2) {
			a = d.irregularAxis(extent, label, b.axes[0])
		}
		var longer [][]int
		for _, key := range keys {
			for tile := 0; tile == 0 || a.Kind == sparse.Tiled && tile < len(a.Sizes); tile++ {
				longer = append(longer, append(slices.Clone(key), tile))
			}
		}
		b.axes, keys = append(b.axes, a), longer
	}
	owners := d.from(1, e.ranks)
	for _, key := range keys {
		if d.IntN(100) < percent {
			b.blocks = append(b.blocks, ownedBlock{key, d.IntN(owners)})
		}
	}
	return b
}

// mask makes an operand zero outside the blocks.
func (b *blocked) mask(o *operand) {
	present, values := make([]bool, elements(b.shape)), o.values
	for _, block := range b.blocks {
		places := blockPlaces(b.axes, b.shape, block.key)
		for _, place := range places {
			present[place] = true
		}
	}
	o.values = func(side, place, column int) complex128 {
		if !present[place] {
			return 0
		}
		return values(side, place, column)
	}
}

// on is collective, and fills this rank's blocks from an operand.
func (b *blocked) on(h *host, o *operand) (*core.Blocks, error) {
	var own []core.Block
	for _, block := range b.blocks {
		if block.owner == h.id {
			places := blockPlaces(b.axes, b.shape, block.key)
			var lanes []float64
			for _, place := range places {
				lanes = append(lanes, []float64{real(o.valueAt(place)), imag(o.valueAt(place))}[:b.dtype.Lanes()]...)
			}
			own = append(own, core.Block{Key: block.key, Array: core.Array{Data: unsafe.Pointer(unsafe.SliceData(lanes)), DType: b.dtype}})
		}
	}
	return h.context.Blocks(b.axes, b.dtype, own)
}

// eachValue visits the elements of a rank's blocks, which are row-major.
func eachValue(t *core.Blocks, visit func(place int, value complex128)) {
	var axes []core.BlockAxis
	for _, d := range t.Domains {
		axes = append(axes, d.Axis)
	}
	for i := range t.Len() {
		b := t.Block(i)
		places := blockPlaces(axes, t.Shape(), b.Key)
		for j, place := range places {
			visit(place, valueIn(unsafe.Add(b.Array.Data, j*t.DType.Bytes()), t.DType))
		}
	}
}

func valueIn(at unsafe.Pointer, dtype tensor.DType) complex128 {
	if dtype == tensor.Float64 {
		return complex(*(*float64)(at), 0)
	}
	return *(*complex128)(at)
}

// blocksEinsum is an einsum some of whose tensors are made of blocks.
type blocksEinsum struct {
	*einsum
	operands []*blocked // nil where dense
	// The result is dense, or goes into out, or else is new blocks.
	dense, masked bool
	out           *blocked
	// inPlace makes out the first operand too.
	inPlace bool
	// slack is what each rank's limit leaves above the least, or -1 for no limit.
	slack []int
}

func (d dice) blocksEinsum(ranks int) *blocksEinsum {
	e := &blocksEinsum{einsum: d.einsum(ranks), dense: d.oneIn(3), masked: d.oneIn(2)}
	for e.provided() || e.options.StreamedOutput {
		e.einsum = d.einsum(ranks)
	}
	e.sameArray, e.overlaps = false, false
	irregular, percents := d.oneIn(3), []int{0, 20, 50, 50, 80, 100, 100, 100}
	for i := range e.einsum.operands {
		var b *blocked
		if o := &e.einsum.operands[i]; !d.oneIn(4) {
			b = d.blocked(e.einsum, o, irregular, percents[d.IntN(len(percents))])
			b.mask(o)
		}
		e.operands = append(e.operands, b)
	}
	first, out := &e.einsum.operands[0], &e.einsum.out
	switch e.sums = e.product(); {
	case e.dense:
	case e.operands[0] != nil && slices.Equal(first.layout.Shape, out.layout.Shape) && first.layout.DType == out.layout.DType:
		e.out, e.masked, e.inPlace, out.values = e.operands[0], true, true, first.values
	case d.oneIn(2):
		e.beta = 0
	case e.masked:
		e.out = d.blocked(e.einsum, out, irregular, 60)
	default:
		e.out = d.blocked(e.einsum, out, false, 100)
	}
	e.masked, e.newOutput = e.masked && e.out != nil, e.newOutput && e.dense || !e.dense && e.out == nil
	for range ranks {
		e.slack = append(e.slack, []int{-1, 0, 0, d.IntN(5000)}[d.IntN(4)])
	}
	return e
}

// shrinkLimits sends small problems down the routes of large ones.
func (d dice) shrinkLimits() {
	l := &sparse.Limits
	l.SlackFlops, l.SubtreeBytes, l.GroupBytes = float64(d.IntN(2)*1000), 1<<d.from(6, 12), 1<<d.from(6, 14)
	l.MessageBytes, l.BatchBytes, l.WindowBytes = 1<<d.from(8, 14), 1<<d.from(8, 14), 1<<d.from(10, 18)
	l.ThreadCells, l.PauseTerms = d.from(1, 2), 1<<d.from(6, 21)
	if d.oneIn(2) {
		l.Side, l.Area, l.Run = d.from(4, 70), 1<<d.from(7, 12), d.from(10, 300)
	}
}

func (e *blocksEinsum) String() string {
	text := fmt.Sprintf("%v\n    dense %v masked %v in place %v slack %v", e.einsum, e.dense, e.masked, e.inPlace, e.slack)
	for _, b := range append(slices.Clone(e.operands), e.out) {
		text += fmt.Sprintf("\n    %.500s", fmt.Sprint(b))
	}
	return text
}
