package engine

import (
	"unsafe"

	"vqtc/core/ints"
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
		err = r.contractIntoOutput()
	} else {
		r.frameSums(p.Member, r.task.Tile, nil)
		if r.useStrides(plan.Out, &r.buffered); r.carrying != nil {
			return r.extendChains()
		}
		if r.sums.Start = p.StackStart(p.Run(r.task)) / tensor.Leaf; p.Accumulates() && !p.Whole() {
			err = r.addToStack(rows)
		} else {
			err = r.contractSubtrees(rows)
		}
	}
	if err == nil {
		r.cover(rows.End)
	}
	return err
}

func (r *Run) contractIntoOutput() error {
	out := &r.stored[plan.Out]
	r.target = r.Target
	r.target.Data = unsafe.Add(out.data, out.corner(r.tile, tensor.Span{End: r.Part.Free}))
	r.useStrides(plan.Out, out)
	return r.contract()
}

func (r *Run) contract() error {
	if r.Part.Copies {
		return r.device.Store(&r.product, &r.target)
	}
	return r.device.Contract(&r.product, &r.target)
}

// contractSubtrees puts each subtree of some whole leaves on the stack, as a product of its own.
func (r *Run) contractSubtrees(rows tensor.Span) (err error) {
	p, s := r.Part, &r.sums
	for k := rows.First; k < rows.End && err == nil; k += r.product.K.End {
		leaves := tensor.Span{First: k / tensor.Leaf, End: p.Tree.NextNode(k/tensor.Leaf, tensor.Leaves(rows.End))}
		below := p.Tree.Height(s.Start, leaves.First)
		joins := ints.Bit(p.Tree.Height(s.Start, leaves.End) <= below) // its sibling
		entry := s.Stack[below-joins][:p.Width(r.tile, plan.Out)*p.DType().Lanes()]
		r.product.K = tensor.Span{End: min(leaves.End*tensor.Leaf, rows.End) - k}
		r.target = kernel.Target{Data: address(entry), DType: p.DType(), Alpha: 1, Beta: complex(float64(joins), 0)}
		r.skipRows(k - rows.First)
		if err = r.contract(); joins == 1 {
			r.copier.mover.Merge(s, tensor.Span{First: p.Tree.ParentStart(leaves.First), End: leaves.End}, 0, entry)
		}
		r.skipRows(rows.First - k)
	}
	return err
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
	if !r.finished || p.Whole() || !p.Accumulates() || p.Locate(r.region, p.Member, r.sending.Tile) != plan.OnDiagonal {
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
