package cuda

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"vqtc/core/device"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/sim"
	"vqtc/core/tensor"
)

// bench is a GPU, or the emulator that `make test-go` puts in its place, with memory that both sides reach.
type bench struct {
	*driver
	*rand.Rand
	arena   []float64
	used    int
	scratch device.Span
}

func newBench(t *testing.T) *bench {
	opened, _, err := Open(device.Choice{Neighbours: 1})
	if err != nil {
		t.Fatalf("%v\n`make test-go` runs this test on the emulator", err)
	}
	const arenaBytes, scratchBytes = 32 << 20, 8 << 20
	memory, err := opened.Allocate(device.Pinned, arenaBytes+scratchBytes)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		opened.Free(device.Pinned, memory)
		opened.Close()
	})
	return &bench{driver: opened.(*driver), arena: unsafe.Slice((*float64)(memory), arenaBytes/8), scratch: device.Span{Data: unsafe.Add(memory, arenaBytes), Bytes: scratchBytes}}
}

func (b *bench) oneIn(n int) bool { return b.IntN(n) == 0 }

// extents gives up to three whose product is about a total.
func (b *bench) extents(total int) (extents []int) {
	for total > 1 && len(extents) < 2 && b.oneIn(2) {
		extent := min([]int{2, 3, 4, 7, 8, 16}[b.IntN(6)], total)
		extents, total = append(extents, extent), ints.CeilDiv(total, extent)
	}
	return append(extents, total)
}

// array lays out random values along some axes in any order, at times with gaps, reversed or off
// the boundary of 16 bytes.
func (b *bench) array(dtype tensor.DType, extents []int) (data unsafe.Pointer, strides []int) {
	plain, span := b.oneIn(2), dtype.Lanes()
	first := ints.RoundUp(b.used, 2) + ints.Bit(!plain && b.oneIn(2))
	origin, strides := first, make([]int, len(extents))
	for _, axis := range b.Perm(len(extents)) {
		if !plain && b.oneIn(4) {
			span += dtype.Lanes()
		}
		if strides[axis] = 8 * span; !plain && b.oneIn(4) {
			strides[axis], origin = -8*span, origin+(extents[axis]-1)*span
		}
		span *= extents[axis]
	}
	for ; b.used < first+span; b.used++ {
		b.arena[b.used] = b.Float64() - 0.5
	}
	return unsafe.Pointer(&b.arena[origin]), strides
}

// product draws one with up to so many rows and columns, and about so many values of k.
func (b *bench) product(rows, columns, depth int, summation tensor.Summation) device.Work {
	b.used = 0
	w := device.Work{Product: kernel.Product{Summation: summation}, Scratch: b.scratch}
	dtypes, symmetric := [2]tensor.DType{tensor.DType(ints.Bit(!b.oneIn(3))), tensor.DType(ints.Bit(!b.oneIn(3)))}, b.oneIn(4)
	roles := [][]int{b.extents(1 + b.IntN(2)*b.IntN(3)), b.extents(1 + b.IntN(rows)), b.extents(1 + b.IntN(columns))}
	if symmetric {
		dtypes[1], roles[kernel.Column], w.Symmetry = dtypes[0], roles[kernel.Row], kernel.Symmetric
	}
	for role, extents := range roles {
		for _, extent := range extents {
			w.Loops = append(w.Loops, kernel.Loop{Role: kernel.Role(role), Extent: extent})
		}
	}
	depths := b.extents(depth)
	origin := b.IntN(2) * b.IntN(tensor.Volume(depths)/4+1)
	w.K.End = tensor.Volume(depths) - origin
	for side := range w.Operands {
		o, own := &w.Operands[side], slices.Concat(roles[kernel.Batch], roles[side+1])
		var strides []int
		o.DType, o.Origin = dtypes[side], origin
		o.Data, strides = b.array(o.DType, slices.Concat(own, depths))
		for i := range w.Loops {
			if role := w.Loops[i].Role; role == kernel.Batch || role == kernel.Role(side+1) {
				w.Loops[i].Stride[side], strides = strides[0], strides[1:]
			}
		}
		for i, extent := range depths {
			o.K = o.K.With(extent, strides[i])
		}
	}
	if symmetric {
		w.Operands[kernel.Right] = w.Operands[kernel.Left]
		for i, loop := range w.Loops {
			if loop.Role != kernel.Column {
				w.Loops[i+len(roles[kernel.Row])*int(loop.Role)].Stride[kernel.Right] = loop.Stride[kernel.Left]
			}
		}
	}
	if dtypes == [2]tensor.DType{} && b.oneIn(2) {
		w.Operands[b.IntN(2)].Conjugate, w.Symmetry = true, 2*w.Symmetry
	}
	b.aim(&w, slices.Concat(roles...))
	return w
}

func (b *bench) aim(w *device.Work, extents []int) {
	t := &w.Target
	t.DType, t.Alpha = w.DType(), 1
	// The planner makes a real operand the left one, and the CPU goes on only from such sums.
	left := w.Operands[kernel.Left].DType
	if w.Summation == tensor.Compensated && left >= w.Operands[kernel.Right].DType || w.K.End < tensor.Leaf && left == tensor.Float64 {
		w.Resumes, w.Suspends = b.oneIn(3), w.Summation == tensor.Compensated && b.oneIn(3)
	}
	if w.Resumes || w.Suspends {
		w.Symmetry = kernel.General
	} else if b.oneIn(2) {
		t.DType, t.Conjugate = min(t.DType, tensor.DType(b.IntN(2))), b.oneIn(3)
		t.Alpha, t.Beta = complex(b.Float64(), float64(b.IntN(2)*(1-int(t.DType)))), complex(float64(b.IntN(3)), 0)
	}
	var strides []int
	t.Data, strides = b.array(t.DType, append(extents, 2))
	for i := range w.Loops {
		w.Loops[i].Stride[kernel.Out] = strides[i]
	}
	w.Corrections = unsafe.Add(t.Data, strides[len(extents)])
}

// compare requires that a launch leaves all memory as the CPU does.
func (b *bench) compare(t *testing.T, w device.Work, launch func()) {
	t.Helper()
	arena := b.arena[:b.used+64]
	before := slices.Clone(arena)
	sim.Multiply(w)
	want := slices.Clone(arena)
	copy(arena, before)
	launch()
	if err := b.Settle(); err != nil {
		t.Fatalf("%v\n%+v", err, w)
	}
	for i := range arena {
		if math.Float64bits(arena[i]) != math.Float64bits(want[i]) {
			t.Fatalf("value %d went from %v to %v, not %v\n%+v", i, before[i], arena[i], want[i], w)
		}
	}
}

// all has nil for the kernels in which a thread has one element.
func (b *bench) all() (tilings []*tiling) {
	for i := range b.tilings {
		tilings = append(tilings, &b.tilings[i])
	}
	return append(tilings, nil)
}

func TestEveryKernelGivesTheCPUsBits(t *testing.T) {
	b := newBench(t)
	for _, tile := range b.all() {
		shape := cmp.Or(tile, &tiling{entry: b.chains, rows: 16, columns: 16})
		for seed := range 1 << 16 / max(shape.rows*shape.columns/2, 2<<10) {
			t.Run(fmt.Sprint(shape.name, "/", seed), func(t *testing.T) {
				b.Rand = rand.New(rand.NewPCG(uint64(seed), uint64(shape.rows+shape.columns)))
				summation := tensor.Summation(ints.Bit(shape.arithmetic != compensated && (tile != nil || seed%2 == 0)))
				// Several tiles with a short sum, or about one with many leaves.
				rows, columns, depth := 5*shape.rows/2, 3*shape.columns/2, 1+b.IntN(70)
				if seed%3 == 0 {
					rows, columns, depth = shape.rows/2, shape.columns/3, 200+b.IntN(1<<23/shape.rows/max(shape.columns, 64))
				}
				if seed == 0 { // every level up to the third is added and kept
					rows, columns, depth = 9, 9, 11*tensor.Leaf
				}
				w := b.product(rows, columns, depth, summation)
				w.Resumes = w.Resumes && (tile == nil || summation == tensor.Compensated)
				c := choice{tiling: tile, swapped: b.oneIn(2), run: w.K.End, blocks: 1 + b.IntN(3)}
				if summation == tensor.Pairwise && seed > 0 && b.oneIn(2) {
					c.run = min(tensor.Leaf<<b.IntN(3), c.run)
				}
				c.runs = ints.CeilDiv(w.K.End, c.run)
				b.compare(t, w, func() { b.multiply(b.streams[device.Compute], w, c) })
			})
		}
	}
}

func TestThePlannedKernelFitsTheLeastScratch(t *testing.T) {
	b := newBench(t)
	for seed := range 12 {
		b.Rand = rand.New(rand.NewPCG(uint64(seed), 1))
		side := []int{1, 3, 50}[seed%3]
		w := b.product(side, side, 100_000/side/side+700, tensor.Pairwise)
		// At the very end of the allocation, where the emulator sees any excess.
		w.Scratch = device.Span{Data: unsafe.Add(b.scratch.Data, b.scratch.Bytes-device.LeastScratch), Bytes: device.LeastScratch}
		b.compare(t, w, func() { b.Launch(device.Compute, &w) })
	}
}

func TestZerosThatFillAStageKeepANegativeZero(t *testing.T) {
	b := newBench(t)
	b.Rand, b.used = rand.New(rand.NewPCG(1, 2)), 3
	for _, tile := range b.all() {
		copy(b.arena, []float64{1e-200, -1e-200, 1})
		w := device.Work{Product: kernel.Product{K: tensor.Span{End: 3}, Summation: tensor.Pairwise}}
		for side := range w.Operands {
			w.Operands[side] = kernel.Operand{Data: unsafe.Pointer(&b.arena[side]), DType: tensor.Float64, K: tensor.Axes{{Extent: 3}}}
		}
		w.Target = kernel.Target{Data: unsafe.Pointer(&b.arena[2]), DType: tensor.Float64, Alpha: 1}
		if tile == nil || tile.arithmetic != compensated {
			b.compare(t, w, func() { b.multiply(b.streams[device.Compute], w, choice{tiling: tile, run: 3, runs: 1, blocks: 1}) })
			if !math.Signbit(b.arena[2]) {
				t.Errorf("the sum is %v", b.arena[2])
			}
		}
	}
}
