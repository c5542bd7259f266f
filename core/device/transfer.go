package device

import (
	"slices"
	"unsafe"

	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// ring is the pinned slots of one direction.
type ring struct {
	slots       [ringSlots]Span
	begun, over int // chunks so far
}

// arrival is a chunk on its way to the host.
type arrival struct {
	slab  slab
	chunk box
	// mirrors asks for its mirror image too.
	mirrors bool
	target  kernel.Target
}

// departure is a finished entry of a block's stack, of which some bytes have been asked for.
type departure struct {
	arrival
	block, sent int
}

// await waits for an event, and meanwhile serves the downloads and the engine.
func (p *pipeline) await(e Event) {
	for !p.done(e) {
		p.serve()
	}
}

func (p *pipeline) serve() {
	p.download()
	if p.failure == nil {
		p.fail(p.host.Pause())
	}
}

// copier enters a strided box into a target.
type copier func(to kernel.Target, from unsafe.Pointer, dtype tensor.DType, loops []kernel.Loop)

// copyOnHost has the threads copy a strided box.
func (p *pipeline) copyOnHost(target kernel.Target, from unsafe.Pointer, dtype tensor.DType, loops []kernel.Loop) {
	p.copying = kernel.Product{Operands: [2]kernel.Operand{{Data: from, DType: dtype}}, Loops: loops}
	if p.copied = target; p.failure == nil {
		p.fail(p.host.Team.Store(&p.copying, &p.copied))
	}
}

func copyLoop(extent, to, from int) kernel.Loop {
	return kernel.Loop{Role: kernel.Row, Extent: extent, Stride: [3]int{kernel.Left: from, kernel.Out: to}}
}

// upload queues a slab's way to its slot, once that slot's last consumer is done, and makes Compute wait for it.
func (p *pipeline) upload(s *slab, consumed Event) {
	p.driver.Wait(Upload, consumed)
	for offset := 0; offset < s.bytes() && p.failure == nil; p.up.begun++ {
		slot, sent := p.up.slots[p.up.begun%ringSlots], uploadEvents+Event(p.up.begun%ringSlots)
		p.serve()
		p.await(sent)
		bytes := s.chunk(offset, slot.Bytes, p.chunk)
		if p.gather(s, p.chunk, slot.Data, p.copyOnHost); p.failure != nil {
			return
		}
		p.driver.Transfer(Upload, unsafe.Add(s.data, offset), slot.Data, bytes)
		p.driver.Record(Upload, sent)
		if offset += bytes; offset == s.bytes() {
			p.driver.Wait(Compute, sent)
		}
	}
}

// gather copies a chunk of a slab from its owner's memory.
func (p *pipeline) gather(s *slab, chunk box, to unsafe.Pointer, store copier) {
	depth, corner, loops := len(s.strides), s.corner(chunk), p.loops[:0]
	for _, axis := range s.order {
		if axis != depth {
			loops = append(loops, copyLoop(chunk.extent[axis], s.stride(axis), s.strides[axis]))
		}
	}
	target := kernel.Target{Data: to, DType: s.DType, Alpha: 1, Streams: true}
	if !slices.Contains(s.order, depth) {
		store(target, unsafe.Add(s.Data, corner), s.DType, loops)
		return
	}
	first := chunk.first[depth]
	s.overDepth(tensor.Span{First: first, End: first + chunk.extent[depth]}, func(k, offset int, axes tensor.Axes) {
		all, stride := loops, s.stride(depth)
		target.Data = unsafe.Add(to, (k-first)*stride)
		for _, axis := range slices.Backward(axes) {
			all, stride = append(all, copyLoop(axis.Extent, stride, axis.Stride)), stride*axis.Extent
		}
		store(target, unsafe.Add(s.Data, corner+offset), s.DType, all)
	})
}

// download stores one chunk that has arrived, and asks for as many as the ring has room for.
func (p *pipeline) download() {
	if index := p.down.over % ringSlots; p.down.over < p.down.begun && p.done(downloadEvents+Event(index)) {
		a := &p.arrivals[index]
		p.enter(a, p.down.slots[index].Data, p.copyOnHost)
		p.down.over++
	}
	for ; len(p.departures) > 0 && p.down.begun-p.down.over < ringSlots && p.failure == nil; p.down.begun++ {
		d, index := &p.departures[0], p.down.begun%ringSlots
		a, slot := &p.arrivals[index], p.down.slots[index]
		a.slab.view, a.mirrors, a.target = d.slab.view, d.mirrors, d.target
		a.slab.set(d.slab.box)
		bytes := d.slab.chunk(d.sent, slot.Bytes, a.chunk)
		if d.sent == 0 {
			p.driver.Wait(Download, blockEvents+Event(d.block))
		}
		p.driver.Transfer(Download, slot.Data, unsafe.Add(d.slab.data, d.sent), bytes)
		p.driver.Record(Download, downloadEvents+Event(index))
		if d.sent += bytes; d.sent == d.slab.bytes() {
			p.driver.Record(Download, blockEvents+Event(d.block))
			p.departures = slices.Delete(p.departures, 0, 1)
		}
	}
}

// enter stores a chunk of sums in its target, and its mirror image if it has one.
func (p *pipeline) enter(a *arrival, sums unsafe.Pointer, store copier) {
	s, target := &a.slab, a.target
	for _, mirror := range [...]bool{false, true} {
		if mirror && !a.mirrors {
			return
		}
		loops, offset := p.entering[:0], 0
		for axis := range s.strides {
			stride := s.strides[axis]
			if mirror {
				stride = s.strides[twin(p.product.Loops, axis)]
			}
			loops, offset = append(loops, copyLoop(a.chunk.extent[axis], stride, s.stride(axis))), offset+a.chunk.first[axis]*stride
		}
		target.Data = unsafe.Add(a.target.Data, offset)
		target.Conjugate = a.target.Conjugate != (mirror && p.product.Symmetry == kernel.Hermitian)
		store(target, sums, s.DType, loops)
	}
}
