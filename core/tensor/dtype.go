// Package tensor describes data without holding any: element types, strided views, placement,
// and the identity of tensors apart from where they lie.
package tensor

// DType is an element type. The numbers are those of the C header.
type DType int

// The element types.
const (
	Complex128 DType = 0
	Float64    DType = 1
)

// Lanes is the number of float64 values in one element.
func (d DType) Lanes() int {
	if d == Complex128 {
		return 2
	}
	return 1
}

// Bytes is the size of one element.
func (d DType) Bytes() int { return 8 * d.Lanes() }

func (d DType) String() string {
	if d == Complex128 {
		return "complex128"
	}
	return "float64"
}
