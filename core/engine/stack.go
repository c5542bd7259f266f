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
	if p.Whole() {
		err = r.contract()
	} else {
		err = r.addToStack(rows)
	}
	if r.tailed = r.tailed || r.task.Tail && rows.End == r.task.End; err != nil || r.task.Tail || r.task.Early {
		return err
	}
	if rows.End == r.task.End && p.Overtaken(r.task) {
		rows.End = r.catchUp()
	}
	r.cover(rows.End)
	return nil
}

// catchUp puts the subtrees of the early tasks on the relayed leaf, and returns where they end.
func (r *Run) catchUp() int {
	p, end := r.Part, r.Part.Run(r.task).End
	values := p.Width(r.tile, plan.Out) * p.DType().Lanes()
	for leaf, entry := r.task.End/tensor.Leaf, 1; leaf < tensor.Leaves(end); entry++ {
		subtree := tensor.Span{First: leaf, End: p.Tree.NextNode(leaf, tensor.Leaves(end))}
		r.copier.mover.Merge(&r.sums, subtree, 0, r.sums.Stack[entry][:values])
		leaf = subtree.End
	}
	return end
}

// contract sums a whole tile, into the output if all of the tile stays on this rank.
func (r *Run) contract() error {
	target, f := r.Target, &r.stored[plan.Out]
	if r.Sizes.Height == 0 {
		target.Data = unsafe.Add(f.data, f.corner(r.tile, tensor.Span{End: r.Part.Free}))
	} else {
		f, target = &r.buffered, kernel.Target{Data: address(r.sums.Stack[0]), DType: r.Part.DType(), Alpha: 1}
		r.frameTile(f, plan.Out, r.Part.Member, r.task.Tile, nil)
	}
	r.useStrides(plan.Out, f)
	if r.target = target; r.Part.Copies {
		return r.device.Store(&r.product, &r.target)
	}
	return r.device.Contract(&r.product, &r.target)
}

func (r *Run) addToStack(rows tensor.Span) (err error) {
	p, stack := r.Part, r.sums.Stack
	run, compensated := p.Run(r.task), p.Summation == tensor.Compensated
	r.sums.Start = p.StackStart(run) / tensor.Leaf
	r.frameTile(&r.buffered, plan.Out, p.Member, r.task.Tile, nil)
	r.useStrides(plan.Out, &r.buffered)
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
	p, leaf, sums := r.Part, rows.First/tensor.Leaf, &r.adding
	if *sums = r.sums; r.task.Early {
		sums.Stack, sums.Start = sums.Stack[1:], sums.Start+1
	}
	ends := rows.End%tensor.Leaf == 0 || rows.End == p.K
	if r.task.Tail {
		r.tail = kernel.Sums{Stack: sums.Stack[len(sums.Stack)-1:], Tree: p.Tree, Start: leaf}
		return r.device.Accumulate(&r.product, &r.tail)
	} else if p.Summation == tensor.Compensated || leaf == sums.Start || ends && rows.First%tensor.Leaf == 0 {
		return r.device.Accumulate(&r.product, sums)
	}
	top := p.Tree.Height(sums.Start, leaf)
	r.chains = kernel.Sums{Stack: sums.Stack[top : top+1], Tree: p.Tree, Start: leaf}
	if finite, err = r.device.Accumulate(&r.product, &r.chains); err == nil && ends {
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
