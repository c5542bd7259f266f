package engine

import (
	"math"

	"vqtc/core/device"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/record"
)

// Device multiplies: it is the rank's threads or its accelerator. Each method returns only once the
// final consumer of its operands has finished, so the engine may then release their slots.
type Device interface {
	Contract(*kernel.Product, *kernel.Target) error
	Accumulate(*kernel.Product, *kernel.Sums) (finite bool, err error)
	Store(*kernel.Product, *kernel.Target) error
}

// Need describes the run's largest product to the accelerator.
func (s *Setup) Need() device.Need {
	p, z := s.Part, &s.Sizes
	need := device.Need{Shape: z.Shape, Summation: p.Summation, Copies: p.Copies, Mirrored: p.Triangular && p.Tiles() == 1 && p.Members == 1}
	for side := range need.DTypes {
		need.DTypes[side], need.Scalar[side] = p.Tensors[side].DType, len(p.Tensors[side].Labels) == 0
		need.Staged[side] = side < p.Operands() && (!s.Accelerator.Holds(s.Arrays[side].Data) || z.InboxSlots > 0 || z.PanelBytes[side] > 0)
		need.Scattered[side] = !p.Copies && s.scattered(side)
	}
	need.Staged[plan.Out] = !s.Accelerator.Holds(s.Arrays[plan.Out].Data) || z.Height > 0
	if z.SlabBytes > 0 { // the run also makes slabs of other steps, whose operands may be anywhere
		need.Staged, need.Scalar, need.Copies, need.Mirrored = [3]bool{true, true, true}, [2]bool{}, false, false
	}
	return need
}

// scattered reports whether an operand's finest step is along the batch or an outer summed label.
func (s *Setup) scattered(side int) bool {
	p, array, finest, step := s.Part, &s.Arrays[side], plan.Broadcast, math.MaxInt
	for axis := range array.Shape {
		if stride := ints.Abs(array.Stride(axis)); stride != 0 && stride < step {
			finest, step = p.Tensors[side].Labels[axis], stride
		}
	}
	return finest != plan.Broadcast && (finest >= p.Free && p.Inner(finest) > 1 || finest < p.Free && p.Labels[finest].Role == kernel.Batch)
}

// startDevice has the threads multiply or, beside an accelerator, fill its pinned slots.
func (r *Run) startDevice() {
	if r.device, r.copier.accelerator = r.team, r.Accelerator; r.Accelerator != nil {
		r.device = timed{r.Accelerator, r.Recorder}
		r.Accelerator.Start(device.Host{Team: r.team, Pause: r.pause, Advance: r.Recorder.Advance, Checks: r.Part.Streamed})
	}
}

// timed counts the time in which an accelerator is awaited as arithmetic.
type timed struct {
	*device.Device
	recorder *record.Recorder
}

func (t timed) Contract(p *kernel.Product, target *kernel.Target) error {
	defer t.recorder.Enter(t.recorder.Enter(record.Arithmetic))
	return t.Device.Contract(p, target)
}

func (t timed) Accumulate(p *kernel.Product, s *kernel.Sums) (finite bool, err error) {
	defer t.recorder.Enter(t.recorder.Enter(record.Arithmetic))
	return t.Device.Accumulate(p, s)
}
