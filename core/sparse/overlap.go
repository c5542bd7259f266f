package sparse

import (
	"cmp"
	"math"
	"slices"

	"vqtc/core/fault"
	"vqtc/core/tensor"
)

// span is the addresses that a block reaches.
type span struct{ low, high, block int }

// spans lists the blocks that have elements, by their lowest address.
func (t *Tensor) spans() []span {
	t.footprint.Do(func() {
		spans := make([]span, 0, len(t.data))
		var tiles, shape, strides tileArray
		for block, data := range t.data {
			array := tensor.Array{Data: data, DType: t.DType, Shape: t.blockShape(t.tilesOf(t.keys[block], &tiles), &shape), Strides: t.stridesOf(block, &strides)}
			if data != nil && tensor.Volume(array.Shape) > 0 {
				low, bytes := array.Stretch(math.MaxInt)
				spans = append(spans, span{low, low + bytes, block})
			}
		}
		slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.low, b.low) })
		t.footprint.spans = spans
	})
	return t.footprint.spans
}

// Overlaps reports whether a block of one tensor may share memory with one of the other.
func (t *Tensor) Overlaps(other *Tensor) bool {
	for a, b := t.spans(), other.spans(); len(a) > 0 && len(b) > 0; {
		switch {
		case a[0].high <= b[0].low:
			a = a[1:]
		case b[0].high <= a[0].low:
			b = b[1:]
		default:
			return true
		}
	}
	return false
}

// CheckWritable refuses a tensor that cannot be an output.
func (t *Tensor) CheckWritable() error {
	t.writable.Do(func() { t.writable.err = t.findClash() })
	return t.writable.err
}

func (t *Tensor) findClash() error {
	spans := t.spans()
	for block := 0; block < len(t.keys) && len(t.missing) > 0; block++ {
		if t.missing[block] {
			return fault.New(fault.Argument, "block %s of out is unavailable", t.keyText(t.Block(block).Key))
		}
	}
	if t.strides == nil || t.dense {
		return nil
	}
	for i, s := range spans {
		this := t.Block(s.block)
		if !this.Array.Distinct() {
			return fault.New(fault.Argument, "the strides %v of block %s of out make its elements overlap", this.Array.Strides, t.keyText(this.Key))
		}
		for j := i + 1; j < len(spans) && spans[j].low < s.high; j++ {
			if other := t.Block(spans[j].block); this.Array.Overlaps(&other.Array) {
				return fault.New(fault.Argument, "blocks %s and %s of out share memory; give each its own", t.keyText(this.Key), t.keyText(other.Key))
			}
		}
	}
	return nil
}
