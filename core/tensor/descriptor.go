package tensor

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"vqtc/core/fault"
)

// MaxAxes is the most axes that a descriptor may have.
const MaxAxes = 8

// Descriptor says what a tensor is, wherever its values lie. Tensor.Revision is the revision of
// its structure.
type Descriptor struct {
	Tensor, Source, Metric, Frame Token
	DType                         DType
	Domains                       []Domain
}

// BlockKey names a block by half-open ranges of ordinals. It holds no rank, address or epoch.
type BlockKey struct {
	Tensor                        Token
	Axes                          int
	ParentCoordinates, Begin, End [MaxAxes]uint64
}

// ValueRef names one immutable version of a block's values.
type ValueRef struct {
	BlockKey
	ValueEpoch, SourceRevision uint64
}

// Check refuses a descriptor that is invalid or gives one ID two meanings.
func (d *Descriptor) Check() error {
	var catalog Catalog
	_, err := catalog.Add(d)
	return err
}

func (d *Descriptor) checkFields() error {
	err := cmp.Or(d.Tensor.Check(KindTensor), d.Source.Check(KindSource),
		d.Metric.Check(KindMetric), d.Frame.Check(KindFrame))
	if err != nil {
		return err
	}
	if d.DType != Complex128 && d.DType != Float64 {
		return fault.New(fault.Argument, "dtype %d is unknown; use complex128 or float64", int(d.DType))
	}
	if len(d.Domains) > MaxAxes {
		return fault.New(fault.Limit, "%d axes pass a descriptor's limit of %d", len(d.Domains), MaxAxes)
	}
	for axis := range d.Domains {
		if err := d.Domains[axis].Check(); err != nil {
			return within(fmt.Sprintf("axis %d", axis), err)
		}
	}
	return d.checkSize()
}

func (d *Descriptor) checkSize() error {
	room := uint64(math.MaxInt64)
	for axis := range d.Domains {
		if d.Domains[axis].Extent == 0 {
			return nil
		}
		room /= d.Domains[axis].Extent
	}
	if room == 0 {
		return fault.New(fault.Limit, "the product of the extents passes the limit of 2^63-1 elements")
	}
	return nil
}

// Clone returns a copy that shares no memory with d.
func (d *Descriptor) Clone() Descriptor {
	clone := *d
	clone.Domains = slices.Clone(d.Domains)
	for axis := range clone.Domains {
		clone.Domains[axis].Selected = slices.Clone(d.Domains[axis].Selected)
	}
	return clone
}

// Block checks the descriptor and one range of ordinals per axis, and names that block's value.
func (d *Descriptor) Block(begin, end []uint64, valueEpoch uint64) (ValueRef, error) {
	if err := cmp.Or(d.Check(), checkEpoch("value", valueEpoch)); err != nil {
		return ValueRef{}, err
	}
	if len(begin) != len(d.Domains) || len(end) != len(d.Domains) {
		return ValueRef{}, fault.New(fault.Argument, "a block of %d axes needs one range each, but got %d begins and %d ends",
			len(d.Domains), len(begin), len(end))
	}
	key := BlockKey{Tensor: d.Tensor, Axes: len(d.Domains)}
	for axis := range d.Domains {
		domain := &d.Domains[axis]
		if begin[axis] > end[axis] || end[axis] > domain.Extent {
			return ValueRef{}, fault.New(fault.Argument, "axis %d: [%d, %d) is not a range within its %d ordinals",
				axis, begin[axis], end[axis], domain.Extent)
		}
		key.ParentCoordinates[axis], key.Begin[axis], key.End[axis] = domain.ParentCoordinate, begin[axis], end[axis]
	}
	return ValueRef{BlockKey: key, ValueEpoch: valueEpoch, SourceRevision: d.Source.Revision}, nil
}
