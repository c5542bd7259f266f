package tensor

import "unsafe"

// View addresses a matrix in memory that someone else owns. Strides count elements and may be
// zero or negative.
type View struct {
	Data      unsafe.Pointer
	RowStride int
	Stride    int
}

// ViewOf views a row-major slice with that many columns.
func ViewOf[T float64 | complex128](values []T, columns int) View {
	return View{Data: unsafe.Pointer(unsafe.SliceData(values)), RowStride: columns, Stride: 1}
}

// At returns the address of an element.
func (v View) At(row, column int, dtype DType) unsafe.Pointer {
	return unsafe.Add(v.Data, (row*v.RowStride+column*v.Stride)*dtype.Bytes())
}
