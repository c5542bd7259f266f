package cuda

// #include "launch.h"
import "C"

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// digit is a loop, or a part of one.
type digit struct {
	extent int
	stride [3]int
	weight int
}

// index numbers some loops, the fastest digit first. It is launch_index with its digits.
type index struct {
	digits []digit
	limit  int
}

func (x *index) size() int {
	size := 1
	for _, d := range x.digits {
		size *= d.extent
	}
	return size
}

// step is the shortest that a tensor takes along any digit.
func (x *index) step(of int) int {
	shortest := math.MaxInt
	for _, d := range x.digits {
		shortest = min(shortest, d.step(of))
	}
	return shortest
}

func (d *digit) step(of int) int { return cmp.Or(ints.Abs(d.stride[of]), math.MaxInt) }

// merged joins the loops that follow each other in every tensor.
func merged(loops []digit) index {
	loops = slices.DeleteFunc(loops, func(d digit) bool { return d.extent == 1 })
	slices.SortFunc(loops, func(a, b digit) int { return cmp.Compare(a.step(kernel.Out), b.step(kernel.Out)) })
	x := index{digits: loops[:0], limit: math.MaxInt}
	for _, d := range loops {
		if last := len(x.digits) - 1; last >= 0 && d.stride == x.digits[last].times(x.digits[last].extent) {
			x.digits[last].extent *= d.extent
		} else {
			x.digits = append(x.digits, d)
		}
	}
	return x
}

func (d *digit) times(factor int) [3]int {
	return [3]int{d.stride[0] * factor, d.stride[1] * factor, d.stride[2] * factor}
}

// arrange orders the digits for an operand that is read along one of them and an output that is
// written along one. Where those differ, a few indices of the one come before all of the other, at
// the price of some padding: `written` of the output's, or if that is 1, `read` of the operand's.
func (x *index) arrange(operand int, read, written int, mostPadding float64) {
	slices.SortStableFunc(x.digits, func(a, b digit) int {
		return cmp.Compare(min(a.step(operand), a.step(kernel.Out)), min(b.step(operand), b.step(kernel.Out)))
	})
	promoted := 0
	promote := func(of int) {
		at := slices.IndexFunc(x.digits, func(d digit) bool { return d.step(of) == x.step(of) })
		if at >= promoted {
			x.digits = slices.Insert(slices.Delete(slices.Clone(x.digits), at, at+1), promoted, x.digits[at])
			promoted++
		}
	}
	if written > 1 {
		promote(kernel.Out)
	}
	if read > 0 {
		promote(operand)
	}
	if written == 1 {
		promote(kernel.Out)
	}
	low := written
	if written == 1 {
		low = read
	}
	for ; low >= 2 && promoted == 2; low /= 2 {
		if whole := x.digits[0]; float64(ints.RoundUp(whole.extent, low)) <= (1+mostPadding)*float64(whole.extent) {
			x.digits[0], x.limit = digit{low, whole.stride, 1}, whole.extent
			x.digits = slices.Insert(x.digits, 2, digit{ints.CeilDiv(whole.extent, low), whole.times(low), low})
			return
		}
	}
}

// strides is all of a tensor's strides, from one digit on, in one number whose low bits show their alignment.
func (x *index) strides(of, first int) (all int) {
	for _, d := range x.digits[min(first, len(x.digits)):] {
		all |= d.stride[of]
	}
	return all
}

// pairs reports whether each even index and the next are neighbours in a real tensor.
func (x *index) pairs(of int) bool {
	return len(x.digits) > 0 && x.digits[0].stride[of] == 8 && x.digits[0].extent%2 == 0 && (x.digits[0].weight == 0 || x.limit%2 == 0)
}

// depthIndex has at least one digit, with its stride in the place of the left operand's.
func depthIndex(axes tensor.Axes) index {
	x := index{limit: math.MaxInt}
	for _, axis := range slices.Backward(axes) {
		x.digits = append(x.digits, digit{extent: axis.Extent, stride: [3]int{axis.Stride}})
	}
	if len(axes) == 0 {
		x.digits = []digit{{extent: 1}}
	}
	return x
}

// parameters is a launch whose digits are being filled in.
type parameters struct {
	l    *C.launch
	used int
}

// put stores an index, unless the digits run out.
func (p *parameters) put(into *C.launch_index, x *index) {
	*into = C.launch_index{size: C.uint64_t(x.size()), limit: C.uint64_t(x.limit), first: C.int32_t(p.used), count: C.int32_t(len(x.digits))}
	for _, d := range x.digits {
		if p.used++; p.used > C.MAX_DIGITS {
			return
		}
		// With these, (high(n * magic) + n) >> shift is n / extent for any n below 2^63.
		shift := bits.Len(uint(d.extent - 1))
		magic, _ := bits.Div64(1<<shift-uint64(d.extent), 0, uint64(d.extent))
		p.l.digits[p.used-1] = C.launch_digit{
			extent: C.uint64_t(d.extent), magic: C.uint64_t(magic + 1), shift: C.int32_t(shift), weight: C.int32_t(d.weight),
			stride: [3]C.int64_t{C.int64_t(d.stride[0]), C.int64_t(d.stride[1]), C.int64_t(d.stride[2])},
		}
	}
}

// divisor is for numbers below 2^31.
func divisor(extent int) C.launch_divisor {
	shift := bits.Len(uint(extent - 1))
	return C.launch_divisor{extent: C.uint32_t(extent), magic: C.uint32_t((1<<shift-extent)<<32/extent + 1), shift: C.uint32_t(shift)}
}
