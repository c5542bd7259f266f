package device

import (
	"unsafe"

	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// mover makes the engine's copies to and from the device, through a pinned slot that kernels reach.
type mover struct {
	*Device
	moving Work
}

// Move is kernel.Mover's Store, wherever the two ends are. It returns when the copy is complete, and
// Finish reports a failure. On a nil device it is the host's alone.
func (d *Device) Move(host *kernel.Mover, t *kernel.Target, offset int, from unsafe.Pointer, dtype tensor.DType, steps []kernel.Step) {
	toDevice, fromDevice := d.Holds(unsafe.Add(t.Data, offset)), d.Holds(from)
	if !toDevice && !fromDevice {
		host.Store(t, offset, from, dtype, steps)
		return
	}
	var loops []kernel.Loop
	for _, step := range steps {
		if step.Extent == 0 {
			return
		} else if step.Extent > 1 {
			loops = append(loops, copyLoop(step.Extent, step.To, step.From))
		}
	}
	target := *t
	if target.Data = unsafe.Add(t.Data, offset); toDevice && fromDevice {
		d.launch(target, from, dtype, loops)
		return
	}

	// The slot follows the destination's order, so that the kernel's side of it is contiguous.
	to, source := newView(kernel.Operand{DType: dtype}, loops, kernel.Out), newView(kernel.Operand{}, loops, kernel.Left)
	s, chunk := slab{view: &to, box: newBox(len(loops))}, newBox(len(loops))
	for i, loop := range loops {
		s.extent[i] = loop.Extent
	}
	hostSteps := make([]kernel.Step, len(loops))
	for done := 0; done < s.bytes() && d.failure == nil; {
		done += s.chunk(done, d.side.Bytes, chunk)
		slot, origin := onto(d.side.Data, dtype, false), unsafe.Add(from, source.corner(chunk))
		target.Data = unsafe.Add(t.Data, offset+to.corner(chunk))
		for i, extent := range chunk.extent {
			loops[i], hostSteps[i] = copyLoop(extent, s.stride(i), source.strides[i]), kernel.Step{Extent: extent, To: to.strides[i], From: s.stride(i)}
			if toDevice {
				loops[i], hostSteps[i] = copyLoop(extent, to.strides[i], s.stride(i)), kernel.Step{Extent: extent, To: s.stride(i), From: source.strides[i]}
			}
		}
		if toDevice {
			host.Store(&slot, 0, origin, dtype, hostSteps)
			d.launch(target, slot.Data, dtype, loops)
		} else {
			d.launch(slot, origin, dtype, loops)
			host.Store(&target, 0, slot.Data, dtype, hostSteps)
		}
	}
}

func (m *mover) launch(target kernel.Target, from unsafe.Pointer, dtype tensor.DType, loops []kernel.Loop) {
	if m.failure != nil {
		return
	}
	m.moving = copyWork(target, from, dtype, loops)
	m.driver.Launch(Side, &m.moving)
	for m.driver.Record(Side, sideEvent); !m.done(sideEvent); {
	}
}
