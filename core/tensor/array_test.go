package tensor_test

import (
	"math/rand/v2"
	"testing"
	"unsafe"

	"vqtc/core/tensor"
)

func TestArraysThatShareAnElementOverlap(t *testing.T) {
	room, random := make([]float64, 400), rand.New(rand.NewPCG(1, 2))
	draw := func() (*tensor.Array, map[int]bool) {
		first, shape := 180+random.IntN(40), []int{1 + random.IntN(4), 1 + random.IntN(4)}
		strides, used := []int{random.IntN(25) - 12, random.IntN(25) - 12}, map[int]bool{}
		dtype := []tensor.DType{tensor.Float64, tensor.Complex128}[random.IntN(2)]
		width := dtype.Bytes() / 8
		for n := range shape[0] * shape[1] {
			at := first + width*(n/shape[1]*strides[0]+n%shape[1]*strides[1])
			used[at], used[at+width-1] = true, true
		}
		return &tensor.Array{Data: unsafe.Pointer(&room[first]), DType: dtype, Shape: shape, Strides: strides}, used
	}
	for range 20000 {
		a, inA := draw()
		b, inB := draw()
		for at := range inA {
			if inB[at] && !a.Overlaps(b) {
				t.Fatalf("%+v and %+v share word %d", a, b, at)
			}
		}
	}
}
