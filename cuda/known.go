package cuda

import (
	"math"
	"math/rand/v2"
	"slices"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/device"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// The known product has a whole square of fragments and a part of one, and two leaves.
const knownSide, knownDepth = 20, tensor.Leaf + 22

// knownOperand draws values whose sums depend on the order of their terms and on each rounding. A
// quarter of its rows make products that are subnormal or underflow.
func knownOperand(values []float64, random *rand.Rand) {
	for i := range values {
		exponent := random.IntN(16)
		if i%knownSide%4 == 3 {
			exponent -= 545
		}
		values[i] = math.Ldexp(random.NormFloat64(), exponent)
	}
}

// givesKnownAnswers compares the bits of each kernel that would be used with the CPU's. NVIDIA does
// not promise the order in which the tensor cores add.
func (d *driver) givesKnownAnswers() (bool, error) {
	const operandValues, outValues = knownSide * knownDepth, knownSide * knownSide
	pinned, err := d.Allocate(device.Pinned, 8*(2*operandValues+outValues)+device.LeastScratch)
	if err != nil {
		return false, err
	}
	defer d.Free(device.Pinned, pinned)
	values := unsafe.Slice((*float64)(pinned), 2*operandValues+outValues)
	knownOperand(values[:2*operandValues], rand.New(rand.NewPCG(1, 2))) //nolint:gosec // any fixed values do
	got := values[2*operandValues:]

	w := device.Work{Scratch: device.Span{Data: unsafe.Add(pinned, 8*len(values)), Bytes: device.LeastScratch}}
	w.K, w.Target = tensor.Span{End: knownDepth}, kernel.Target{Data: unsafe.Pointer(&got[0]), DType: tensor.Float64, Alpha: 1}
	w.Loops = []kernel.Loop{
		{Role: kernel.Row, Extent: knownSide, Stride: [3]int{8, 0, 8 * knownSide}},
		{Role: kernel.Column, Extent: knownSide, Stride: [3]int{0, 8, 8}},
	}
	for side := range w.Operands {
		w.Operands[side] = kernel.Operand{Data: unsafe.Pointer(&values[side*operandValues]), DType: tensor.Float64, K: tensor.Axes{{Extent: knownDepth, Stride: 8 * knownSide}}}
	}
	for _, w.Summation = range [...]tensor.Summation{tensor.Pairwise, tensor.Compensated} {
		if err := onCPU(&w); err != nil {
			return false, err
		}
		want, tilings := slices.Clone(got), []*tiling{nil}
		for i, t := range d.tilings {
			if t.arithmetic == [...]arithmetic{tensor.Compensated: compensated, tensor.Pairwise: d.arithmetic}[w.Summation] {
				tilings = append(tilings, &d.tilings[i])
			}
		}
		for _, t := range tilings {
			clear(got)
			d.multiply(d.streams[device.Compute], w, choice{tiling: t, run: knownDepth, runs: 1, blocks: 1})
			err := d.Settle()
			if err != nil || !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }) {
				return false, err
			}
		}
	}
	return true, nil
}

func onCPU(w *device.Work) error {
	set, err := kernel.Named("")
	if err != nil {
		return err
	}
	workspace := kernel.Shape{Batch: 1, Rows: knownSide, Columns: knownSide, Depth: knownDepth, Whole: true}.Workspace(1, false)
	memory, err := budget.Map(workspace.Bytes())
	if err != nil {
		return err
	}
	defer memory.Free()
	team := kernel.NewTeam(set, workspace, [][]byte{memory.Bytes}, func() error { return nil })
	defer team.Disband()
	return team.Contract(&w.Product, &w.Target)
}
