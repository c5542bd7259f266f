package sim_test

import (
	"math"

	scalar "vqtc/core/internal/oracle"
	"vqtc/core/tensor"
)

// matrices gives the element of L (side 0) or of R (side 1). A real run takes the real part.
type matrices func(side, row, column int) complex128

// noise has so wide a range that a sum's bits show its order and every one of its terms.
func noise(seed uint64) matrices {
	lane := func(key uint64) float64 {
		key = (key ^ seed*0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9
		key = (key ^ key>>29) * 0x94d049bb133111eb
		key ^= key >> 32
		return float64(int64(key)) * float64(int(1)<<(key%16)) * 0x1p-70
	}
	return func(side, row, column int) complex128 {
		key := uint64(row<<24 | column<<2 | side<<1)
		return complex(lane(key), lane(key+1))
	}
}

// oracle computes the output's lanes one element at a time, straight from docs/arithmetic.md.
func oracle(op operation, values matrices) []float64 {
	columns := func(side, count int) [][]complex128 {
		all := make([][]complex128, count)
		for column := range all {
			for row := range op.Rows {
				value := values(side, row, column)
				if op.DType == tensor.Float64 {
					value = complex(real(value), 0)
				} else if side == 0 && op.Adjoint {
					value = complex(real(value), -imag(value))
				}
				all[column] = append(all[column], value)
			}
		}
		return all
	}
	dot := compensatedDot
	if op.Summation == tensor.Pairwise {
		dot = pairwiseDot
	}
	lanes, rights := []float64{}, columns(1, op.Right)
	for _, left := range columns(0, op.Left) {
		for _, right := range rights {
			sum := dot(left, right)
			lanes = append(lanes, []float64{real(sum), imag(sum)}[:op.DType.Lanes()]...)
		}
	}
	return lanes
}

func compensatedDot(left, right []complex128) complex128 {
	return scalar.Compensated(len(left), func(k int) (x, y, u, v float64) {
		return real(left[k]), imag(left[k]), real(right[k]), imag(right[k])
	})
}

func pairwiseDot(left, right []complex128) complex128 {
	const leafRows = 256
	if len(left) > leafRows {
		half := leafRows // the largest whole subtree that leaves something over
		for 2*half < len(left) {
			half *= 2
		}
		return pairwiseDot(left[:half], right[:half]) + pairwiseDot(left[half:], right[half:])
	}
	var xu, yv, xv, yu float64
	for k := range left {
		x, y, u, v := real(left[k]), imag(left[k]), real(right[k]), imag(right[k])
		xu, yv, xv, yu = math.FMA(x, u, xu), math.FMA(y, v, yv), math.FMA(x, v, xv), math.FMA(y, u, yu)
	}
	return complex(xu-yv, xv+yu)
}
