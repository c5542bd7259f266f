package engine

import (
	"unsafe"

	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// accumulate adds the current operands, which hold those values of k, to the current tile.
func (r *Run) accumulate(rows tensor.Span) (err error) {
	p, product := r.Part, &r.product
	r.span(rows)
	if product.Symmetry = kernel.General; r.diagonal == plan.OnDiagonal {
		r.useLeftTwice()
		product.Symmetry = p.Symmetry
	}
	if r.Sizes.Height == 0 && r.carrying == nil {
		out := &r.stored[plan.Out]
		r.useStrides(plan.Out, out)
		err = r.contract(r.Target, unsafe.Add(out.data, out.corner(r.tile, tensor.Span{End: p.Free})))
	} else {
		r.frameSums(p.Member, r.task.Tile, nil)
		if r.useStrides(plan.Out, &r.buffered); r.carrying != nil {
			return r.extendChains()
		}
		r.sums.Start = p.StackStart(p.Run(r.task)) / tensor.Leaf
		if entry, alone := r.ownEntry(rows); alone {
			err = r.contract(kernel.Target{DType: p.DType(), Alpha: 1}, address(r.sums.Stack[entry]))
		} else {
			err = r.addToStack(rows)
		}
	}
	if err == nil {
		r.cover(rows.End)
	}
	return err
}

// ownEntry reports whether some rows are a subtree that gets an entry of the stack to itself. The kernel
// may then arrange their product as it likes.
func (r *Run) ownEntry(rows tensor.Span) (entry int, alone bool) {
	p, first, end := r.Part, rows.First/tensor.Leaf, tensor.Leaves(rows.End)
	if p.Whole() || p.Piecemeal() {
		return 0, p.Whole()
	}
	entry = p.Tree.Height(r.sums.Start, first)
	return entry, p.Tree.NextNode(first, end) == end && p.Tree.Height(r.sums.Start, end) > entry
}

// contract enters the current product, as a whole sum, into a target that starts at an address.
func (r *Run) contract(target kernel.Target, start unsafe.Pointer) error {
	r.target, r.product.K = target, tensor.Span{End: r.product.K.Len()}
	if r.target.Data = start; r.Part.Copies {
		return r.device.Store(&r.product, &r.target)
	}
	return r.device.Contract(&r.product, &r.target)
}

func (r *Run) addToStack(rows tensor.Span) (err error) {
	p, stack := r.Part, r.sums.Stack
	run, compensated := p.Run(r.task), p.Summation == tensor.Compensated
	if compensated && rows.First == run.First {
		clear(stack[0])
		clear(stack[1])
	}
	finite := false // an empty output shows nothing of the rows
	if r.Sizes.TileValues > 0 {
		finite, err = r.addRows(rows)
	}
	if err == nil && !finite && p.Streamed {
		err = r.findNonFinite(rows)
	}
	if err == nil && compensated && rows.End == run.End {
		err = r.check(kernel.Finish(stack[0], stack[1]), rows)
	}
	return err
}

// addRows puts whole leaves on the stack. The chains of a part of one have an entry to themselves.
func (r *Run) addRows(rows tensor.Span) (finite bool, err error) {
	p, leaf, sums := r.Part, rows.First/tensor.Leaf, &r.sums
	ends := rows.End%tensor.Leaf == 0 || rows.End == p.K
	if p.Summation == tensor.Compensated || leaf == sums.Start || ends && rows.First%tensor.Leaf == 0 {
		return r.device.Accumulate(&r.product, sums)
	}
	top := p.Tree.Height(sums.Start, leaf)
	r.unfinished = kernel.Sums{Stack: sums.Stack[top : top+1], Tree: p.Tree, Start: leaf}
	if finite, err = r.device.Accumulate(&r.product, &r.unfinished); err == nil && ends {
		r.copier.mover.Merge(sums, tensor.Span{First: leaf, End: leaf + 1}, 0, sums.Stack[top][:p.Width(r.tile, plan.Out)*p.DType().Lanes()])
	}
	return finite, err
}

// cover extends the stack, and finishes the tile once that reaches the end of k.
func (r *Run) cover(end int) {
	p := r.Part
	r.covered, r.finished = end, end == p.K && p.Delivers()
	if !r.finished || p.Whole() || p.Locate(r.region, p.Member, r.sending.Tile) != plan.OnDiagonal {
		return
	}
	side := 1
	for label, l := range p.Labels[:p.Free] {
		if l.Role == kernel.Row {
			side *= r.region.Labels[label].Count()
		}
	}
	r.copier.mover.Mirror(r.sums.Stack[0][:p.Width(r.region, plan.Out)*p.DType().Lanes()], side, p.DType(), p.Symmetry)
}
