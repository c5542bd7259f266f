package device

import (
	"slices"
	"unsafe"

	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// Contract is kernel.Team's, on the device.
func (d *Device) Contract(p *kernel.Product, target *kernel.Target) error {
	d.run(job{product: p, rows: tensor.Span{End: p.K.Len()}, target: *target, resumes: p.K.First > 0})
	return d.failure
}

// Store is kernel.Team's. Only what starts or ends on the device goes through it.
func (d *Device) Store(p *kernel.Product, target *kernel.Target) error {
	if left := &p.Operands[kernel.Left]; !d.Holds(unsafe.Add(left.Data, left.K.Offset(left.Origin))) && !d.Holds(target.Data) {
		return d.host.Team.Store(p, target)
	}
	d.run(job{product: p, rows: tensor.Span{End: 1}, target: *target, copies: true})
	return d.failure
}

// Accumulate is kernel.Team's. The stack stays in the host's memory, where MPI reaches it: the device
// sums each subtree of the range, and that is added to the stack as it arrives.
func (d *Device) Accumulate(p *kernel.Product, s *kernel.Sums) (finite bool, err error) {
	dtype, values := p.DType(), p.DType().Lanes()
	for _, loop := range p.Loops {
		values *= loop.Extent
	}
	entry := func(index int) unsafe.Pointer { return unsafe.Pointer(&s.Stack[index][0]) }
	height := 1
	if p.Summation == tensor.Compensated || p.K.First%tensor.Leaf != 0 {
		j := job{product: p, rows: tensor.Span{End: p.K.Len()}, target: onto(entry(0), dtype, false), resumes: true}
		if p.Summation == tensor.Compensated {
			j.corrections = entry(1)
		}
		d.run(j)
	} else {
		end := tensor.Leaves(p.K.End)
		for leaf := p.K.First / tensor.Leaf; leaf < end; leaf = s.Tree.NextNode(leaf, end) {
			leaves := tensor.Span{First: leaf, End: s.Tree.NextNode(leaf, end)}
			rows := tensor.Span{First: leaf*tensor.Leaf - p.K.First, End: min(leaves.End*tensor.Leaf, p.K.End) - p.K.First}
			push(s.Tree, s.Start, leaves, func(into int, adds bool) {
				d.run(job{product: p, rows: rows, target: onto(entry(into), dtype, adds)})
			}, func(into int) {
				d.copyOnHost(onto(entry(into), dtype, true), entry(into+1), dtype, denseLoop(8*values, dtype))
			})
		}
		height = s.Tree.Height(s.Start, end)
	}
	finite = d.host.Checks && !slices.ContainsFunc(s.Stack[:height], func(sums []float64) bool {
		return slices.ContainsFunc(sums[:values], func(sum float64) bool { return !kernel.Finite(sum) })
	})
	return finite, d.failure
}
