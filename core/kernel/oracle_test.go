package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"vqtc/core/internal/oracle"
	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// array is test data with its own idea of strides, so that the oracles share nothing with the nest.
type array struct {
	values    []float64
	start     int          // in float64 values, as are the strides
	strides   map[rune]int // by label
	parts     int
	conjugate bool
}

type cleaner interface{ Cleanup(func()) }

// fenced returns memory that ends at a page which cannot be touched.
func fenced(t cleaner, count int) []float64 {
	const page = 4096
	size := ints.RoundUp(8*count+1, page)
	mapping, err := unix.Mmap(-1, 0, size+page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil {
		err = unix.Mprotect(mapping[size:], unix.PROT_NONE)
	}
	if err != nil {
		panic(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(mapping) })
	return unsafe.Slice((*float64)(unsafe.Pointer(&mapping[size-8*count])), count)
}

// drawArray lays the labels out in a random order, some padded, reversed or, if allowed, repeated.
func drawArray(t cleaner, random *rand.Rand, labels string, extents map[rune]int, parts int, repeats bool) *array {
	a, size, order := &array{strides: map[rune]int{}, parts: parts}, parts, []rune(labels)
	if slices.Reverse(order); random.IntN(3) > 0 {
		random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	}
	for _, label := range order {
		switch random.IntN(16) {
		case 0:
			size *= 2
		case 1:
			size = ints.RoundUp(size, 32)
		case 2:
			a.start, a.strides[label] = a.start+(extents[label]-1)*size, -size
			size *= extents[label]
			continue
		case 3:
			if repeats {
				continue
			}
		}
		a.strides[label], size = size, size*extents[label]
	}
	a.values = fenced(t, size)
	for i := range a.values {
		a.values[i] = math.Ldexp(random.NormFloat64(), random.IntN(40)-20)
	}
	return a
}

// offsets lists where each index of some flattened labels lies.
func (a *array) offsets(labels string, extents map[rune]int) []int {
	offsets := []int{0}
	for _, label := range labels {
		var longer []int
		for _, offset := range offsets {
			for i := range extents[label] {
				longer = append(longer, offset+i*a.strides[label])
			}
		}
		offsets = longer
	}
	return offsets
}

func (a *array) at(offset int) (re, im float64) {
	element := a.values[a.start+offset:]
	if a.parts == 1 {
		return element[0], 0
	} else if a.conjugate {
		return element[0], -element[1]
	}
	return element[0], element[1]
}

func (a *array) dtype() tensor.DType { return tensor.DType(2 - a.parts) }

func (a *array) operand(summed string, extents map[rune]int) Operand {
	o := Operand{Data: unsafe.Pointer(&a.values[a.start]), DType: a.dtype(), Conjugate: a.conjugate}
	for _, label := range summed {
		o.K = o.K.With(extents[label], 8*a.strides[label])
	}
	return o
}

// terms gives the real and imaginary parts of both factors at a k.
type terms func(k int) (x, y, u, v float64)

func pairwiseOracle(depth int, term terms) complex128 {
	var nodes []complex128
	for first := 0; first < depth; first += 256 {
		var rr, ii, ri, ir float64
		for k := first; k < min(first+256, depth); k++ {
			x, y, u, v := term(k)
			rr, ii, ri, ir = math.FMA(x, u, rr), math.FMA(y, v, ii), math.FMA(x, v, ri), math.FMA(y, u, ir)
		}
		nodes = append(nodes, complex(rr-ii, ri+ir))
	}
	for len(nodes) > 1 {
		var level []complex128
		for n := 0; n+1 < len(nodes); n += 2 {
			level = append(level, nodes[n]+nodes[n+1])
		}
		nodes = append(level, nodes[2*len(level):]...)
	}
	return nodes[0]
}

func compensatedOracle(depth int, term terms) complex128 { return oracle.Compensated(depth, term) }
