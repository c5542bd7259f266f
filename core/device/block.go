package device

import (
	"cmp"
	"slices"
	"unsafe"

	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// sumBlock queues all steps of one block of the output, and its way to the target.
func (p *pipeline) sumBlock(block [3]int) {
	p.locate(p.box, block)
	p.locate(p.mirror, [3]int{block[kernel.Batch], block[kernel.Column], block[kernel.Row]})
	w, out := &p.work, &p.views[kernel.Out]
	*w = Work{Product: kernel.Product{Loops: append(w.Loops[:0], p.product.Loops...), Summation: p.product.Summation}, Copies: p.copies, Scratch: p.scratch}
	for i := range w.Loops {
		w.Loops[i].Extent = p.box.extent[i]
	}
	mirrors := p.problem.mirrored && block[kernel.Row] != block[kernel.Column]
	if p.problem.mirrored && !mirrors {
		w.Symmetry = p.product.Symmetry
	}
	if p.cut.height == 0 {
		p.sumInPlace(block, mirrors)
		return
	}

	slot := p.blocks % p.cut.blocks
	p.blocks++
	consumed := blockEvents + Event(slot)
	for p.failure == nil && slices.ContainsFunc(p.departures, func(d departure) bool { return d.block == slot }) {
		p.serve()
	}
	entry := func(index int) *slab {
		return &slab{out, p.box, unsafe.Add(p.stacks.Data, (slot*p.cut.height+index)*p.cut.entryBytes)}
	}
	targets := []kernel.Target{p.target, {Data: p.corrections, DType: out.DType, Alpha: 1}}
	if p.corrections == nil {
		targets = targets[:1]
	}
	p.driver.Wait(Compute, consumed)
	for i := 0; i < len(targets) && p.resumes; i++ {
		source, s := *out, entry(i)
		source.Data, s.view = targets[i].Data, &source
		p.upload(s, consumed)
	}
	if p.sumOnStack(block, entry); p.failure != nil {
		return
	}

	if !p.problem.staged[kernel.Out] {
		p.enter(&arrival{*entry(0), p.box, mirrors, p.target}, entry(0).data, p.copyOnDevice)
	}
	p.driver.Record(Compute, consumed)
	for i := 0; i < len(targets) && p.problem.staged[kernel.Out]; i++ {
		s := entry(i)
		s.box = box{slices.Clone(s.first), slices.Clone(s.extent)}
		p.departures = append(p.departures, departure{arrival: arrival{slab: *s, mirrors: mirrors, target: targets[i]}, block: slot})
	}
	p.serve()
}

// sumInPlace multiplies a block with all of k straight into a target on the device.
func (p *pipeline) sumInPlace(block [3]int, mirrors bool) {
	w := &p.work
	w.Target = p.target
	w.Target.Data = unsafe.Add(p.target.Data, p.views[kernel.Out].corner(p.box))
	if p.step(block, 0); !mirrors {
		return
	}
	// With no buffer to copy it from, the mirror image is computed too.
	for i := range w.Loops {
		w.Loops[i].Stride[kernel.Out] = p.product.Loops[twin(w.Loops, i)].Stride[kernel.Out]
	}
	w.Target.Data = unsafe.Add(p.target.Data, p.views[kernel.Out].corner(p.mirror))
	w.Target.Conjugate = w.Target.Conjugate != (p.product.Symmetry == kernel.Hermitian)
	p.step(block, 0)
}

// sumOnStack leaves a block's sums in the bottom entry of its stack, and any corrections in the next.
func (p *pipeline) sumOnStack(block [3]int, entry func(int) *slab) {
	w, sums, boxes := &p.work, entry(0), p.cut.rungs[depthRole].boxes
	for i := range w.Loops {
		w.Loops[i].Stride[kernel.Out] = sums.stride(i)
	}
	for index := 0; index < boxes && p.failure == nil; index++ {
		if p.problem.compensated || p.resumes {
			w.Target, w.Corrections = onto(sums.data, sums.DType, false), entry(p.cut.height-1).data
			w.Resumes, w.Suspends = p.resumes || index > 0, p.problem.compensated && (p.corrections != nil || index < boxes-1)
			if w.Resumes || w.Suspends {
				w.Symmetry = kernel.General
			}
			p.step(block, index)
			continue
		}
		push(tensor.Tree(boxes), 0, tensor.Span{First: index, End: index + 1}, func(into int, adds bool) {
			w.Target = onto(entry(into).data, sums.DType, adds)
			p.step(block, index)
		}, func(into int) {
			p.copyOnDevice(onto(entry(into).data, sums.DType, true), entry(into+1).data, sums.DType, denseLoop(sums.bytes(), sums.DType))
		})
	}
}

// push has a subtree made in an entry of a stack or added to one, and then each entry added to the one
// below it, as far as the tree asks.
func push(tree tensor.Tree, start int, leaves tensor.Span, produce func(into int, adds bool), merge func(into int)) {
	into, top := tree.Height(start, leaves.End)-1, tree.Height(start, leaves.First)
	produce(max(into, top-1), into < top)
	for entry := top - 2; entry >= into; entry-- {
		merge(entry)
	}
}

// onto is the target that sums replace or are added to.
func onto(data unsafe.Pointer, dtype tensor.DType, adds bool) kernel.Target {
	target := kernel.Target{Data: data, DType: dtype, Alpha: 1}
	if adds {
		target.Beta = 1
	}
	return target
}

func denseLoop(bytes int, dtype tensor.DType) []kernel.Loop {
	return []kernel.Loop{copyLoop(bytes/dtype.Bytes(), dtype.Bytes(), dtype.Bytes())}
}

func copyWork(target kernel.Target, from unsafe.Pointer, dtype tensor.DType, loops []kernel.Loop) Work {
	return Work{Product: kernel.Product{Operands: [2]kernel.Operand{{Data: from, DType: dtype}}, Loops: loops}, Target: target, Copies: true}
}

func (p *pipeline) copyOnDevice(target kernel.Target, from unsafe.Pointer, dtype tensor.DType, loops []kernel.Loop) {
	if p.adding = copyWork(target, from, dtype, loops); p.failure == nil {
		p.driver.Launch(Compute, &p.adding)
	}
}

// step queues the product of one box of each operand.
func (p *pipeline) step(block [3]int, index int) {
	w, depth := &p.work, len(p.sizes)-1
	p.box.first[depth] = p.rows.First + index*p.sizes[depth]
	p.box.extent[depth] = min(p.sizes[depth], p.rows.End-p.box.first[depth])
	p.mirror.first[depth], p.mirror.extent[depth] = p.box.first[depth], p.box.extent[depth]
	w.K = tensor.Span{End: p.box.extent[depth]}
	used := make([]Event, 0, 2)
	for side := range w.Operands {
		operand := &w.Operands[side]
		if *operand = p.product.Operands[side]; p.problem.staged[side] || p.problem.gathered[side] {
			used = append(used, p.fetch(side, [3]int{block[kernel.Batch], block[int(kernel.Row)+side], index}))
		} else {
			operand.Data, operand.Origin = unsafe.Add(operand.Data, p.views[side].corner(p.box)), operand.Origin+p.box.first[depth]
		}
	}
	if p.failure != nil {
		return
	}
	p.driver.Launch(Compute, w)
	for _, consumed := range used {
		p.driver.Record(Compute, consumed)
	}
	flops := float64(2 * w.K.End * w.Operands[kernel.Left].DType.Lanes() * w.Operands[kernel.Right].DType.Lanes())
	for _, loop := range w.Loops {
		flops *= float64(loop.Extent)
	}
	p.host.Advance(flops)
}

// fetch points the work at an operand's box, which it uploads unless the device still has it. It
// returns the event that frees the box's slot.
func (p *pipeline) fetch(side int, key [3]int) Event {
	pool, s := side, slab{view: &p.views[side], box: p.box}
	if p.problem.mirrored && side == kernel.Right {
		pool, s = kernel.Left, slab{view: &p.views[kernel.Left], box: p.mirror}
	}
	slots := p.kept[pool]
	slot := slices.IndexFunc(slots, func(k kept) bool { return k.lastUse > 0 && k.key == key })
	missing := slot < 0
	if missing {
		slot = slices.Index(slots, slices.MinFunc(slots, func(a, b kept) int { return cmp.Compare(a.lastUse, b.lastUse) }))
	}
	p.uses++
	consumed := poolEvents + Event(pool*maxPoolSlots+slot)
	if slots[slot], s.data = (kept{key, p.uses}), unsafe.Add(p.pools[pool].Data, slot*p.cut.slotBytes[pool]); missing && p.problem.staged[pool] {
		p.upload(&s, consumed)
	} else if missing {
		p.gather(&s, s.box, s.data, p.copyOnDevice)
	}

	w, depth := &p.work, len(p.sizes)-1
	operand := &w.Operands[side]
	operand.Data, operand.Origin, operand.Depth = s.data, 0, nil
	operand.K = tensor.Axes(p.depths[side][:0]).With(w.K.End, s.stride(depth))
	for i := range w.Loops {
		if w.Loops[i].Stride[side] = s.stride(i); pool != side {
			w.Loops[i].Stride[side] = s.stride(twin(w.Loops, i))
		}
	}
	return consumed
}
