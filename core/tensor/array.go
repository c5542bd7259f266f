package tensor

import (
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"vqtc/core/fault"
)

// Limits that keep every count and byte size within 64 bits.
const (
	// MaxArrayAxes is the most axes of an operand or an output.
	MaxArrayAxes = 32
	// MaxArrayElements bounds a whole tensor, and the elements that one rank's strides may span.
	MaxArrayElements = 1 << 48
)

// Array is a rank's own part of a tensor, in memory that someone else owns.
type Array struct {
	Data  unsafe.Pointer
	DType DType
	Shape []int
	// Strides count elements and may be zero or negative. Nil means row-major.
	Strides []int
}

// ArrayOf views a slice as a row-major array.
func ArrayOf[T float64 | complex128](values []T, shape ...int) Array {
	a := Array{Data: unsafe.Pointer(unsafe.SliceData(values)), DType: Complex128, Shape: shape}
	if unsafe.Sizeof(values[0]) == 8 {
		a.DType = Float64
	}
	return a
}

// Volume is the product of some extents that CheckShape has passed.
func Volume(shape []int) int {
	count := 1
	for _, extent := range shape {
		count *= extent
	}
	return count
}

// CheckShape refuses a shape or an element type that no tensor can have.
func CheckShape(name string, dtype DType, shape []int) error {
	if dtype != Complex128 && dtype != Float64 {
		return fault.New(fault.Argument, "%s has dtype %d, which is neither complex128 nor float64", name, dtype)
	}
	if len(shape) > MaxArrayAxes {
		return fault.New(fault.Limit, "%s has %d axes, over the limit of %d", name, len(shape), MaxArrayAxes)
	}
	count := uint64(1)
	for _, extent := range shape {
		if extent < 0 {
			return fault.New(fault.Argument, "%s has a negative extent in its shape %v", name, shape)
		}
		var high uint64
		if high, count = bits.Mul64(count, uint64(max(extent, 1))); high != 0 || count > MaxArrayElements {
			return fault.New(fault.Limit, "the shape %v of %s is over the limit of 2^48 elements", shape, name)
		}
	}
	return nil
}

// Check refuses an array that cannot be read.
func (a *Array) Check(name string) error {
	if err := CheckShape(name, a.DType, a.Shape); err != nil {
		return err
	}
	switch {
	case a.Strides != nil && len(a.Strides) != len(a.Shape):
		return fault.New(fault.Argument, "%s has %d axes but %d strides", name, len(a.Shape), len(a.Strides))
	case Volume(a.Shape) == 0:
		return nil
	case a.Data == nil || uintptr(a.Data)%8 != 0:
		return fault.New(fault.Argument, "the data of %s must be a pointer aligned to 8 bytes, but is %p", name, a.Data)
	}
	for axis, stride := range a.Strides {
		if steps := a.Shape[axis] - 1; steps > 0 && (stride > MaxArrayElements/steps || stride < -MaxArrayElements/steps) {
			return fault.New(fault.Limit, "the strides %v of %s span more than the limit of 2^48 elements", a.Strides, name)
		}
	}
	return nil
}

// Stride is an axis's stride in bytes, which is zero if the axis has one index.
func (a *Array) Stride(axis int) int {
	switch {
	case a.Shape[axis] == 1:
		return 0
	case a.Strides == nil:
		return Volume(a.Shape[axis+1:]) * a.DType.Bytes()
	}
	return a.Strides[axis] * a.DType.Bytes()
}

// Slice is a view of the indices of an axis that lie within a span. With none, it is the zero Array.
func (a Array) Slice(axis int, span Span) Array {
	if span.End = min(span.End, a.Shape[axis]); span.Len() <= 0 {
		return Array{}
	}
	view := Array{Data: unsafe.Add(a.Data, span.First*a.Stride(axis)), DType: a.DType, Shape: slices.Clone(a.Shape), Strides: a.Strides}
	for i := 0; a.Strides == nil && i < len(a.Shape); i++ {
		view.Strides = append(view.Strides, Volume(a.Shape[i+1:]))
	}
	view.Shape[axis] = span.Len()
	return view
}

// Overlaps reports whether two arrays may share memory. It tells apart arrays that lie one after the
// other, and those that take turns at some stride, as two blocks of a matrix's columns do.
func (a *Array) Overlaps(other *Array) bool {
	if Volume(a.Shape) == 0 || Volume(other.Shape) == 0 || a.apart(other, math.MaxInt) {
		return false
	}
	for axis := range a.Shape {
		if period := max(a.Stride(axis), -a.Stride(axis)); period > 0 && a.apart(other, period) {
			return false
		}
	}
	return true
}

// Stretch is the lowest address that the array reaches and the bytes from there, leaving out the axes
// whose strides are multiples of a period.
func (a *Array) Stretch(period int) (low, bytes int) {
	low, bytes = int(uintptr(a.Data)), a.DType.Bytes()
	for axis, extent := range a.Shape {
		if reach := (extent - 1) * a.Stride(axis); a.Stride(axis)%period != 0 {
			low, bytes = low+min(reach, 0), bytes+max(reach, -reach)
		}
	}
	return low, bytes
}

// apart reports whether two arrays' addresses, modulo a period, lie in separate stretches.
func (a *Array) apart(other *Array, period int) bool {
	low, bytes := a.Stretch(period)
	otherLow, otherBytes := other.Stretch(period)
	gap := (otherLow - low) % period
	if gap < 0 {
		gap += period
	}
	return gap >= bytes && otherBytes <= period-gap
}

// Same reports whether two arrays are one.
func (a *Array) Same(other *Array) bool {
	same := a.DType == other.DType && slices.Equal(a.Shape, other.Shape)
	if !same || Volume(a.Shape) == 0 {
		return same
	}
	for axis := range a.Shape {
		same = same && a.Stride(axis) == other.Stride(axis)
	}
	return same && a.Data == other.Data
}

// Distinct reports whether each axis steps over all that the finer ones span, as those of any slice
// or transpose of an array do. Then no two elements share memory.
func (a *Array) Distinct() bool {
	var storage [MaxArrayAxes]Axis
	axes := storage[:0]
	for axis, extent := range a.Shape {
		if extent > 1 {
			axes = append(axes, Axis{extent, max(a.Stride(axis), -a.Stride(axis))})
		}
	}
	slices.SortFunc(axes, func(x, y Axis) int { return x.Stride - y.Stride })
	reach := a.DType.Bytes()
	for _, axis := range axes {
		if axis.Stride < reach {
			return Volume(a.Shape) == 0
		}
		reach += (axis.Extent - 1) * axis.Stride
	}
	return true
}
