package sim

import (
	"slices"
	"unsafe"

	"vqtc/core/device"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// Multiply does a device's work with the CPU's kernels.
func Multiply(w device.Work) {
	w.Loops = slices.Clone(w.Loops)
	set, _ := kernel.Named("") // fails only for a name
	dtype, shape := w.DType(), kernel.Shape{Batch: 1, Rows: 256, Columns: 256, Depth: max(w.K.Len(), 1), Whole: true}
	workspace := shape.Workspace(1, true)
	team := kernel.NewTeam(set, workspace, [][]byte{make([]byte, workspace.Bytes())}, func() error { return nil })
	defer team.Disband()
	// Only a pause can fail these.
	if w.Copies {
		_ = team.Store(&w.Product, &w.Target)
		return
	} else if !w.Resumes && !w.Suspends {
		_ = team.Contract(&w.Product, &w.Target)
		return
	}

	// The kernel goes on from a dense stack.
	var in, out []kernel.Step
	bytes := dtype.Bytes()
	for i, loop := range slices.Backward(w.Loops) {
		in, out = append(in, kernel.Step{Extent: loop.Extent, To: bytes, From: loop.Stride[kernel.Out]}), append(out, kernel.Step{Extent: loop.Extent, To: loop.Stride[kernel.Out], From: bytes})
		w.Loops[i].Stride[kernel.Out], bytes = bytes, bytes*loop.Extent
	}
	sums, mover := kernel.Sums{Stack: [][]float64{make([]float64, bytes/8), make([]float64, bytes/8)}, Tree: 1}, kernel.Mover{Set: set}
	places := []unsafe.Pointer{w.Target.Data, w.Corrections}
	if w.Summation == tensor.Pairwise {
		w.K, places = tensor.Span{First: tensor.Leaf - w.K.Len(), End: tensor.Leaf}, places[:1]
	}
	for i := 0; i < len(places) && w.Resumes; i++ {
		mover.Copy(unsafe.Pointer(&sums.Stack[i][0]), places[i], dtype, in)
	}
	if _, _ = team.Accumulate(&w.Product, &sums); !w.Suspends {
		kernel.Finish(sums.Stack[0], sums.Stack[1][:bytes/8*(len(places)-1)])
		places = places[:1]
	}
	for i, place := range places {
		mover.Copy(place, unsafe.Pointer(&sums.Stack[i][0]), dtype, out)
	}
}
